"""The answers of the what-ifs."""

from typing import Literal, NamedTuple

from otel_cache.records.record import CodeLocation, LabelValue

Withheld = Literal["sampled", "memory", "too_few_calls", "unpriced"]


class Subject(NamedTuple):
    """The calls that one edit applies to."""

    service: str | None = None
    agent: str | None = None
    provider: str | None = None
    model: str | None = None


class Edit(NamedTuple):
    """A change, and how to make it."""

    change: str  # fix_prefix, mark, unmark, ttl_5m and its like, keep_alive, and so on, or all
    how: str  # in the words of the provider, and of the framework
    locations: tuple[str, ...] = ()
    ttl: str | None = None  # of the markers, as they were replayed
    pings: int | None = None
    turns: int | None = None


class WhatIf(NamedTuple):
    edit: Edit
    subject: Subject | None  # None for `all`
    saving: float | None  # USD over the period, net of what the edit costs. Negative if it would be dearer.
    recommended: bool = False
    in_all: bool = False  # it is one of the best combination, whose saving `all` gives
    instead_of: tuple[str, ...] = ()  # the changes of that combination to which it is an alternative
    why_not: str | None = None  # for a change that saves something and is not to be made
    withheld: Withheld | None = None  # why its saving cannot be known
    labels: tuple[tuple[str, LabelValue], ...] = ()  # those that all of its calls have
    code: CodeLocation | None = None  # of the calls that lose most
    models: tuple[str, ...] = ()  # where the subject has none, since the edit is the same for all of these


class Forecast(NamedTuple):
    what_ifs: tuple[WhatIf, ...] = ()  # the largest saving first
    calls: int = 0  # that were replayed, and have a price
    billed: float = 0  # USD for their input
    model_error: float | None = None  # the model's bill for the calls as they were over the real one, less 1
    anchored_share: float | None = None  # of `billed`, paid for misses that the model cannot explain
    # What each subject's best combination saves. None where that is not known. They add up to `avoidable`.
    by_subject: tuple[tuple[Subject, float | None], ...] = ()

    def listed(self, *, is_advised: bool) -> list[WhatIf]:
        """The single changes that are to be made, or those that make a difference and are not."""
        single = [each for each in self.what_ifs if each.subject and (each.saving != 0 or each.in_all)]
        return [each for each in single if (each.recommended or each.in_all) == is_advised]

    @property
    def avoidable(self) -> float | None:
        """What the recommended changes would save together."""
        return next((each.saving for each in self.what_ifs if each.subject is None), None)

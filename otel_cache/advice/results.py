"""The answers of the what-ifs."""

from typing import NamedTuple


class WhatIf(NamedTuple):
    change: str  # fix_prefix, mark, unmark, ttl_5m and its like, keep_alive, or all
    group: int | None  # the calls to change; None for `all`
    saving: float  # USD over the period, negative for a change that would be dearer
    recommended: bool
    how: str  # in the provider's own spelling
    locations: tuple[str, ...] = ()
    pings: int | None = None
    in_all: bool = False  # it is one of the best combination, whose saving `all` gives
    why_not: str | None = None  # for a change that saves something and is not to be made


class Forecast(NamedTuple):
    what_ifs: tuple[WhatIf, ...] = ()  # the largest saving first
    calls: int = 0  # that were replayed
    billed: float = 0  # USD for their input
    model_error: float | None = None  # the anchored model's cost over `billed`, less 1
    anchored_share: float | None = None  # of `billed`, paid for misses that the model cannot explain

    def listed(self, *, is_advised: bool) -> list[WhatIf]:
        """The single changes that are to be made, or those that make a difference and are not."""
        single = [each for each in self.what_ifs if each.group is not None and (each.saving or each.in_all)]
        return [each for each in single if (each.recommended or each.in_all) == is_advised]

    @property
    def avoidable(self) -> float | None:
        """What the recommended changes would save together."""
        return next((each.saving for each in self.what_ifs if each.change == "all"), None)

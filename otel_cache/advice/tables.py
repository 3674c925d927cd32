"""What one agent's calls would have saved under every combination of changes. Tables add up."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, NamedTuple

from otel_cache.advice.fixes import Setting
from otel_cache.advice.keep_alive import Pings
from otel_cache.advice.mark import Layout, MarkerPlaces
from otel_cache.advice.results import Subject, Withheld
from otel_cache.advice.step import Lifetime
from otel_cache.advice.sums import Sums
from otel_cache.advice.trim_in_steps import Trim
from otel_cache.records.miss import Miss
from otel_cache.records.record import CodeLocation, Labels

_NEARLY_ALL = 0.9

# A change to the prompts or to their order.
Mend = Literal["fix_prefix", "send_one_first", "share_prefix", "handoff"] | Trim
Needs = tuple[Mend, ...]  # those that a gain takes: none, one, or `fix_prefix` and a trim


class Policy(NamedTuple):
    """The default changes nothing."""

    layout: Layout | None = Layout.PRESENT  # None for no markers
    lifetime: Lifetime = None
    pings: int = 0
    mends: tuple[Mend, ...] = ()


@dataclass(slots=True)
class Table:
    """Money is in USD."""

    dialect: str
    places: MarkerPlaces
    calls: int = 0
    billed: float = 0
    checked: float = 0  # the part of `billed` against which the model was checked
    error: float = 0  # the model's cost for that part, less that part
    anchored: float = 0
    withheld: Withheld | None = None
    framework: str | None = None
    labels: Labels | None = None  # those that all calls have

    # Against the calls as they were. An entry with needs is what it adds to those with fewer.
    saved: Sums[tuple[Layout, Lifetime, Needs]] = field(default_factory=Sums)
    has_skipped: bool = False  # some calls were not replayed, so of the other layouts only LAST is whole
    billed_by_opening: Sums[int] = field(default_factory=Sums)  # by the offset at which it was replayed
    unmarked_saving: float | None = None  # None unless some call had a marker
    lifetimes: set[float] = field(default_factory=set)  # those in use
    pings: Pings = field(default_factory=Pings)  # under the present layout
    changes: Sums[Miss] = field(default_factory=Sums)  # the tokens that each change of the prefix lost
    drops_turns: bool = False  # its cuts drop turns, and do not just clear results
    price_of_longer_prompt: float = 0  # of one more token ahead of the messages of every call
    own_prompts: dict[Subject, float] = field(default_factory=dict)  # see `handoff`
    sources: set[Subject] = field(default_factory=set)  # whose conversations `share_prefix` goes on from
    losses: Sums[tuple[Mend | None, CodeLocation]] = field(default_factory=Sums)  # by the line that lost

    @property
    def setting(self) -> Setting:
        return Setting(self.dialect, max(self.lifetimes, default=None), self.framework)

    @property
    def has_one_opening(self) -> bool:
        """Each shard learns where the opening ends, and savings at different places do not add up."""
        return self.billed_by_opening[self.places.offset] >= _NEARLY_ALL * sum(
            self.billed_by_opening.values()
        )

    def saving(self, policy: Policy) -> float:
        layout, lifetime, pings, mends = policy
        if layout is None:
            return self.unmarked_saving or 0
        met = [needs for count in range(3) for needs in combinations(mends, count)]
        return sum([self.saved[layout, lifetime, needs] for needs in met]) + self.pings.saving(pings)

    def share_labels(self, labels: Labels) -> None:
        if self.labels is None or self.labels != labels:
            ours = labels if self.labels is None else self.labels
            self.labels = {name: value for name, value in ours.items() if labels.get(name) == value}

    def code_of(self, mend: Mend | None) -> CodeLocation | None:
        """The line that lost most to what this mends, or to anything."""
        lines = self.losses.largest_first()
        return next((code for kind, code in lines if kind == mend), lines[0][1] if lines else None)

    def merge(self, other: "Table") -> None:
        """`other` stays as it is."""
        if other.places.calls > self.places.calls:
            self.dialect, self.places = other.dialect, other.places
        self.calls += other.calls
        self.billed += other.billed
        self.checked += other.checked
        self.error += other.error
        self.anchored += other.anchored
        self.price_of_longer_prompt += other.price_of_longer_prompt
        self.withheld, self.framework = self.withheld or other.withheld, self.framework or other.framework
        self.has_skipped |= other.has_skipped
        self.drops_turns |= other.drops_turns
        self.lifetimes |= other.lifetimes
        self.own_prompts |= other.own_prompts
        self.sources |= other.sources
        if other.labels is not None:
            self.share_labels(other.labels)
        if other.unmarked_saving is not None:
            self.unmarked_saving = (self.unmarked_saving or 0) + other.unmarked_saving
        self.saved.merge(other.saved)
        self.billed_by_opening.merge(other.billed_by_opening)
        self.changes.merge(other.changes)
        self.losses.merge(other.losses)
        self.pings.merge(other.pings)


class Tables(dict[Subject, Table]):
    def merge(self, other: "Tables") -> None:
        """`other` stays as it is."""
        for subject, table in other.items():
            self.setdefault(subject, Table(table.dialect, table.places)).merge(table)

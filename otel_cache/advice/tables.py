"""What one group's calls would have saved under every combination of changes."""

import copy
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.advice.layouts import Layout, Places
from otel_cache.advice.savings import Actual, PingBill, Replayed, Savings, Timing
from otel_cache.advice.step import Change, Step


class Policy(NamedTuple):
    """The default changes nothing."""

    fixes_prefix: bool = False
    layout: Layout | None = Layout.PRESENT  # None for no markers
    timing: Timing = Timing()


@dataclass(slots=True)
class LayoutTable:
    steady: Savings = field(default_factory=Savings)  # of the calls whose prefix did not change
    broken: Savings = field(default_factory=Savings)  # of the others
    fixed: Savings = field(default_factory=Savings)  # of the others, had it not changed

    def add(self, actual: Actual, layout: Layout, call: Replayed) -> None:
        fault, is_remarked = actual.step.fault, layout is not Layout.PRESENT
        if fault is None:
            self.steady.add(actual, call, with_pings=not is_remarked)
            return
        if fault.needs_split and layout is Layout.OPENING:
            constant, _, lifetime = fault.repeated
            call = Replayed(call.entries, [(constant, lifetime)], constant)
        # New markers come with the split or the extra marker that they need.
        is_mended = is_remarked or not (fault.is_misplaced or fault.needs_split)
        if fault.change and layout is Layout.BEFORE_LAST:
            is_mended = False  # what it sent again ends with a last message, which this layout does not store
        mended = (actual.unanchored(), call.holding(fault.repeated)) if is_mended else (actual, call)
        if fault.change:
            self.broken.add(actual, call, with_pings=not is_remarked)
        (self.fixed if fault.change else self.steady).add(*mended, with_pings=not is_remarked)


@dataclass(slots=True)
class GroupTable:
    dialect: str
    places: Places = field(default_factory=Places)
    layouts: defaultdict[Layout, LayoutTable] = field(default_factory=lambda: defaultdict(LayoutTable))
    has_skipped: bool = False  # some calls were not replayed, so only LAST's table is whole
    billed: float = 0
    error: float = 0  # the anchored model's cost, less `billed`
    unmarked_saving: float | None = None  # None unless some call had a marker
    lifetimes: set[float] = field(default_factory=set)  # those in use
    pings: PingBill = field(default_factory=PingBill)  # under the present layout
    ping_lifetime: float | None = None  # None where pings cannot help
    changes: Counter[Change] = field(default_factory=Counter)  # the tokens that each lost

    def tries_layouts(self, step: Step) -> bool:
        """Replays are most of the work, so they begin only when another layout might win. Then they go on."""
        rules = step.lookup.sketch.rules
        # A cache that is never renewed is a gateway's explicit one, which takes one marker only.
        if rules.storage != "markers" or not rules.renews:
            return False
        if Layout.LAST in self.layouts:
            return True
        # A shorter lifetime is judged by the opening's entry, which only the replay has.
        if self.places.are_well_marked and (step.lifetime or 0) <= step.shortest:
            self.has_skipped = True
            return False
        self.layouts[Layout.LAST] = copy.deepcopy(self.layouts[Layout.PRESENT])  # so far, they are the same
        return True

    def saving(self, policy: Policy) -> float:
        if policy.layout is None:
            return self.unmarked_saving or 0
        table, timing = self.layouts.get(policy.layout) or self.layouts[Layout.PRESENT], policy.timing
        changed = table.fixed if policy.fixes_prefix else table.broken
        return table.steady.under(timing) + changed.under(timing) - self.pings.cost(timing.pings)

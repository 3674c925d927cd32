"""One call as the what-ifs replay it, and the real counts that hold the replay in place."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.billing.input_prices import InputPrices
from otel_cache.cache.model import Lookup
from otel_cache.catalog.cache_rules import DIALECTS, highest_minimum
from otel_cache.diagnosis.measure import SMALLEST_FAULT
from otel_cache.records.miss import PREFIX_CHANGES, Hint, Miss, Reason
from otel_cache.records.usage import Usage
from otel_cache.sketch.options import seconds_in

# Token counts at a block's end are estimated from its size, and may be off by this share.
_ESTIMATE_ERROR = 0.1
# An estimate comes with its lower bound. A prefix of dense text may lie this many times as far above it.
_SPREAD_UPWARDS = 2

Lifetime = float | None  # seconds
Writes = Sequence[tuple[float, float]]  # the tokens up to each marker that stores, with its lifetime


@functools.cache
def lifetimes_on_offer(dialect: str) -> Mapping[float, str]:
    """In seconds and by name, the shortest first."""
    return {seconds_in(name) or 0: name for name in DIALECTS[dialect].lifetimes}


class Entry(NamedTuple):
    """A prefix of the call that the cache was given."""

    tokens: float
    idle: float  # seconds since it was last used
    lifetime: float  # infinite where none is documented


class Change(NamedTuple):
    """How a call's prefix differed from what had been sent."""

    reason: Reason
    location: str | None = None
    hint: Hint | None = None


class Fault(NamedTuple):
    """A miss whose fix edits the prompt. A sketch cannot be edited, so the replay is told the result."""

    repeated: Entry  # all that the call sent again, whether it was read or lost
    change: Change | None
    is_misplaced: bool  # its marker would still be in the wrong place
    needs_split: bool  # constant and varying text share a block
    is_too_far: bool  # its turn added more blocks than a marker looks back over


@dataclass(slots=True)
class Step:
    group: int
    lookup: Lookup  # in the model of what really happened
    usage: Usage
    miss: Miss | None
    prices: InputPrices
    billed: float  # USD for its input
    conversation_id: str | None = None  # the application's own
    total: int = field(init=False)
    offered: Mapping[float, str] = field(init=False)
    shortest: float = field(init=False)  # of the lifetimes on offer
    lifetime: Lifetime = field(init=False)  # the longest that it asks for, or else the provider's own
    fault: Fault | None = field(init=False)
    counted: dict[int, int] = field(init=False)  # the provider's own count of tokens, at some positions

    def __post_init__(self) -> None:
        self.total = self.usage.input_tokens or 0
        self.offered = lifetimes_on_offer(self.lookup.sketch.rules.dialect)
        self.shortest = next(iter(self.offered), math.inf)
        sketch = self.lookup.sketch
        self.lifetime = max([marker.lifetime or 0 for marker in sketch.markers] or [0]) or sketch.lifetime
        self.fault = self.miss and self._fault_of(self.miss)
        self.counted = self._counts()

    @property
    def has_ignored_markers(self) -> bool:
        """The endpoint stored nothing for a marker that the rules accept, so no other marker would help."""
        sketch, usage = self.lookup.sketch, self.usage
        if self.miss and "unsupported" in (self.miss.reason, *self.miss.also):
            return True
        if usage.cache_read or usage.cache_write != 0 or not sketch.markers:
            return False
        return sketch.tokens_at(sketch.last_marker, self.total).at_least >= max(
            1, highest_minimum(sketch.rules)
        )

    def _counts(self) -> dict[int, int]:
        """A read counts the entry that was read, and a write the prompt up to the last marker."""
        counts, readable, read = {}, self.lookup.held.readable, self.usage.cache_read or 0
        if readable and read:
            at_least, likely = readable.tokens
            if at_least <= read <= likely + _SPREAD_UPWARDS * (likely - at_least):
                counts[readable.position] = read
        if self.usage.cache_write is not None and (stored := read + self.usage.cache_write):
            counts[self.lookup.sketch.last_marker] = min(stored, self.total)
        return counts

    def _fault_of(self, miss: Miss) -> Fault | None:
        if miss.reason in PREFIX_CHANGES:
            change: Change | None = Change(miss.reason, miss.location, miss.hint)
        else:
            change = next((Change(reason) for reason in miss.also if reason in PREFIX_CHANGES), None)
        is_misplaced = "marker_misplaced" in (miss.reason, *miss.also)
        needs_split = miss.reason in ("marker_misplaced", "not_marked") and bool(miss.offset)
        is_too_far = is_misplaced and self.lookup.held.out_of_reach is not None
        if not (miss.lost_tokens and (change or needs_split or is_too_far)):
            return None
        tokens = (self.usage.cache_read or 0) + miss.lost_tokens
        repeated = Entry(tokens, miss.idle_seconds or 0, self.lifetime or math.inf)
        return Fault(repeated, change, is_misplaced, needs_split, is_too_far)

    def cost(self, read: float, writes: Writes, lifetime: Lifetime = None) -> float:
        """Of the input. A `lifetime` replaces those of the markers."""
        plain, read_price, write, long_write = self.prices
        cost, done = read * read_price, read
        for end, own_lifetime in writes:
            if end > done:
                cost += (end - done) * (long_write if (lifetime or own_lifetime) > self.shortest else write)
                done = end
        return cost + (self.total - done) * plain

    def tokens_at(self, position: int) -> float:
        sketch, total = self.lookup.sketch, self.total
        if position in self.counted:
            return self.counted[position]
        return min(sketch.tokens_at(position, total).likely, sketch.rules.maximum or total)


class Anchor(NamedTuple):
    """How a call's real read differed from the model's. The difference stays under every policy."""

    most: float = math.inf  # a miss that the model cannot explain
    least: float = 0  # a hit that it cannot explain
    shortfall: float = 0  # the provider's rounding

    @classmethod
    def of(cls, real: int, predicted: float, slack: int) -> "Anchor":
        tolerance = max(SMALLEST_FAULT, slack, _ESTIMATE_ERROR * predicted)
        if real and predicted and abs(predicted - real) <= tolerance:
            return cls(shortfall=predicted - real)
        return cls(most=real) if real < predicted else cls(least=real)

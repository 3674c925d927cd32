"""One call as the what-ifs replay it, and the real counts that hold the replay in place."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.advice.results import Subject
from otel_cache.billing.input_prices import InputPrices
from otel_cache.cache.model import Lookup
from otel_cache.catalog.cache_rules import HOUR, highest_minimum
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.diagnosis.changes import Change
from otel_cache.diagnosis.measure import SMALLEST_FAULT
from otel_cache.records.miss import Miss, Reason
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import Usage
from otel_cache.sketch.options import seconds_in

# Token counts at a block's end are estimated from its size, and may be off by this share.
_ESTIMATE_ERROR = 0.1
# An estimate comes with its lower bound. A prefix of dense text may lie this many times as far above it.
_SPREAD_UPWARDS = 2

UNDOCUMENTED_LIFETIME = HOUR  # no saving counts on such a cache for longer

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


@dataclass(slots=True)
class Step:
    subject: Subject
    record: CallRecord  # with the verdict of the analysis
    lookup: Lookup  # in the model of what really happened
    change: Change | None  # against the earlier request that it is a version of
    prices: InputPrices
    billed: float  # USD for its input
    conversation: int
    usage: Usage = field(init=False)
    miss: Miss | None = field(init=False)
    reasons: tuple[Reason, ...] = field(init=False)  # of its loss
    total: int = field(init=False)
    offered: Mapping[float, str] = field(init=False)
    shortest: float = field(init=False)  # of the lifetimes on offer
    lifetime: Lifetime = field(init=False)  # the longest that it asks for, or else the provider's own
    counted: dict[int, int] = field(init=False)  # the provider's own count of tokens, at some positions

    def __post_init__(self) -> None:
        self.usage, self.miss = self.record.usage, self.record.miss
        self.reasons = (self.miss.reason, *self.miss.also) if self.miss and self.miss.lost_tokens else ()
        self.total = self.usage.input_tokens or 0
        self.offered = lifetimes_on_offer(self.lookup.sketch.rules.dialect)
        self.shortest = next(iter(self.offered), math.inf)
        self.lifetime = self.lookup.sketch.longest_lifetime
        self.counted = self._counts()

    @property
    def repeated(self) -> Entry:
        """All that it sent again, whether it was read or lost. A sketch cannot be edited, so a replay of a
        change to the prompt is told that the cache holds this."""
        lost, idle = (self.miss.lost_tokens, self.miss.idle_seconds) if self.miss else (0, 0)
        if self.change and self.change.relation != "side_call":
            idle = self.lookup.started - self.change.earlier.started
        return Entry(
            (self.usage.cache_read or 0) + (lost or 0), idle or 0, self.lifetime or UNDOCUMENTED_LIFETIME
        )

    @property
    def dropped(self) -> float:
        """The tokens of its conversation's last request that it no longer has."""
        if not (self.change and self.change.continues):
            return 0
        earlier = self.change.earlier
        tokens = earlier.tokens_in(self.change.dropped, earlier.sketch.length).likely
        return tokens if tokens >= SMALLEST_FAULT else 0

    @property
    def replaced_in_head(self) -> float:
        """The tokens of its last turn's head that it no longer has. Under a marker, a fix keeps them."""
        if not (self.change and self.change.continues and self.lookup.storage.needs_markers):
            return 0
        earlier, old = self.change.earlier, self.change.earlier.sketch
        return earlier.tokens_in(max(0, old.system_size - self.change.in_system), old.head).likely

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

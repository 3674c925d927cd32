"""Sums over calls, in constant memory."""

from collections import Counter
from dataclasses import dataclass, field

from otel_cache.records.miss import Reason
from otel_cache.records.record import CACHE_STORAGE, CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES, Outcome


@dataclass(eq=False)
class Totals:
    """Token counts are sums of what was reported. A rate or a sum of money with nothing behind it is None."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    errors: int = 0
    unpriced: int = 0  # calls that had usage but no price
    unmeasured: int = 0  # calls that succeeded and did not say how the cache did
    cost_missing: set[str] = field(default_factory=set)  # what was billed and has no price here
    storage_cost: float = 0  # the part of `cost` that paid for keeping explicit caches
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    uncached: int = 0  # of the calls whose provider reported on its cache
    cost: float | None = None
    uncached_cost: float | None = None
    lost_tokens: int = 0
    lost_cost: float | None = None
    _knows_savings: bool = False
    _unbilled: int = 0  # calls that succeeded with no usage, so that their cost is unknown
    _rated_read: int = 0
    rated_input: int = 0

    def add(self, record: CallRecord) -> None:
        self.cost_missing.update(record.cost_missing)
        if record.cost is not None:
            self.cost = (self.cost or 0) + record.cost
            uncached_cost = record.cost if record.uncached_cost is None else record.uncached_cost
            self.uncached_cost = (self.uncached_cost or 0) + uncached_cost
        if record.operation == CACHE_STORAGE:
            self.storage_cost += record.cost or 0
            self._knows_savings |= record.savings is not None
        else:
            self._add_call(record)

    def _add_call(self, record: CallRecord) -> None:
        usage, is_rated = record.usage, record.outcome in CACHE_OUTCOMES
        self.outcomes[record.outcome] += 1
        self.errors += record.error_type is not None
        self.unpriced += record.cost is None and record.outcome != "no_usage"
        self._unbilled += record.cost is None and record.outcome == "no_usage" and record.error_type is None
        self.unmeasured += not is_rated and record.outcome != "replay" and record.error_type is None
        self.input_tokens += usage.input_tokens or 0
        self.output_tokens += usage.output_tokens or 0
        self.cache_read += usage.cache_read or 0
        self.cache_write += usage.cache_write or 0
        if is_rated and (uncached := usage.uncached) is not None:
            self.uncached += uncached
            self._rated_read += usage.cache_read or 0
            self.rated_input += (usage.cache_read or 0) + (usage.cache_write or 0) + uncached
        self._knows_savings |= is_rated and record.savings is not None
        if miss := record.miss:
            self.reasons[miss.reason] += 1
            self.lost_tokens += miss.lost_tokens or 0
            if miss.lost_cost is not None:
                self.lost_cost = (self.lost_cost or 0) + miss.lost_cost

    @property
    def measured(self) -> float | None:
        """The share of calls whose cache use is known. A call that failed with no counts is left out."""
        known = self.calls - self.outcomes["unreported"] - self.outcomes["no_usage"]
        return known / (known + self.unmeasured) if known or self.unmeasured else None

    @property
    def is_cost_whole(self) -> bool:
        """False when `cost` is only a lower bound."""
        return not (self.cost_missing or self.unpriced or self._unbilled)

    @property
    def calls(self) -> int:
        return self.outcomes.total()

    @property
    def hit_rate(self) -> float | None:
        """The share of input tokens read from the cache, as `otel_cache.input_tokens` gives it."""
        return self._rated_read / self.rated_input if self.rated_input else None

    @property
    def call_hit_rate(self) -> float | None:
        rated = self.outcomes["hit"] + self.outcomes["write"] + self.outcomes["miss"]
        return self.outcomes["hit"] / rated if rated else None

    @property
    def savings(self) -> float | None:
        return (self.uncached_cost or 0) - (self.cost or 0) if self._knows_savings else None

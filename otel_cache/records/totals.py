"""Sums over calls, in constant memory."""

from collections import Counter
from dataclasses import dataclass, field

from otel_cache.records.miss import Reason
from otel_cache.records.record import CACHE_STORAGE, CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES, Outcome

# Money is summed as whole numbers of a tiny unit, so that a sum is the same in any order.
_UNITS_A_DOLLAR = 2.0**80
_LARGEST_AMOUNT = 1e100  # so that no damaged figure overflows


def to_units(usd: float) -> int:
    return int((usd if usd < _LARGEST_AMOUNT else _LARGEST_AMOUNT) * _UNITS_A_DOLLAR)


def to_usd(units: int) -> float:
    return units / _UNITS_A_DOLLAR


@dataclass(eq=False, slots=True)
class Totals:
    """Token counts are sums of what was reported. A rate or a sum of money with nothing behind it is None."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    errors: int = 0
    unpriced: int = 0  # calls that had usage but no price
    unmeasured: int = 0  # calls that succeeded and did not say how the cache did
    cost_missing: set[str] = field(default_factory=set)  # what was billed and has no price here
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    uncached: int = 0  # of the calls whose provider reported on its cache
    lost_tokens: int = 0
    rated_input: int = 0
    _rated_read: int = 0
    _cost: int = 0
    _uncached_cost: int = 0
    _storage_cost: int = 0
    _lost_cost: int = 0
    _with_cost: int = 0  # this and the rest count records
    _with_savings: int = 0
    _with_lost_cost: int = 0
    _unbilled: int = 0  # calls that succeeded with no usage, so that their cost is unknown

    def add(self, record: CallRecord) -> None:
        cost, uncached_cost, is_fee = record.cost, record.uncached_cost, record.operation == CACHE_STORAGE
        if record.cost_missing:
            self.cost_missing.update(record.cost_missing)
        if cost is not None:
            units = to_units(cost)
            self._with_cost += 1
            self._cost += units
            self._uncached_cost += units if uncached_cost is None else to_units(uncached_cost)
            if uncached_cost is not None and (is_fee or record.outcome in CACHE_OUTCOMES):
                self._with_savings += 1
            if is_fee:
                self._storage_cost += units
        if not is_fee:
            self._add_call(record)

    def _add_call(self, record: CallRecord) -> None:
        usage, outcome, has_failed = record.usage, record.outcome, record.error_type is not None
        read, write = usage.cache_read or 0, usage.cache_write or 0
        self.outcomes[outcome] += 1
        self.errors += has_failed
        if record.cost is None:
            self.unpriced += outcome != "no_usage"
            self._unbilled += outcome == "no_usage" and not has_failed
        self.input_tokens += usage.input_tokens or 0
        self.output_tokens += usage.output_tokens or 0
        self.cache_read += read
        self.cache_write += write
        if outcome not in CACHE_OUTCOMES:
            self.unmeasured += outcome != "replay" and not has_failed
        elif (uncached := usage.uncached) is not None:
            self.uncached += uncached
            self._rated_read += read
            self.rated_input += read + write + uncached
        if miss := record.miss:
            self.reasons[miss.reason] += 1
            self.lost_tokens += miss.lost_tokens or 0
            if miss.lost_cost is not None:
                self._with_lost_cost += 1
                self._lost_cost += to_units(miss.lost_cost)

    @property
    def cost(self) -> float | None:
        return to_usd(self._cost) if self._with_cost else None

    @property
    def uncached_cost(self) -> float | None:
        return to_usd(self._uncached_cost) if self._with_cost else None

    @property
    def savings(self) -> float | None:
        return to_usd(self._uncached_cost - self._cost) if self._with_savings else None

    @property
    def storage_cost(self) -> float:
        """The part of `cost` that paid for keeping explicit caches."""
        return to_usd(self._storage_cost)

    @property
    def lost_cost(self) -> float | None:
        return to_usd(self._lost_cost) if self._with_lost_cost else None

    @property
    def measured(self) -> float | None:
        """The share of calls whose cache use is known. A call that failed with no counts is left out."""
        known = self.calls - self.outcomes["unreported"] - self.outcomes["no_usage"]
        return known / (known + self.unmeasured) if known or self.unmeasured else None

    @property
    def is_cost_whole(self) -> bool:
        """False when something that was billed has no sure price."""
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

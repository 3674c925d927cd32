"""The sums of one row of a report."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass

from otel_cache.records.record import CACHE_STORAGE, CallRecord, CodeLocation
from otel_cache.records.totals import Totals, to_units, to_usd
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import JudgedCall

# Of `cost_missing`: the standard price stands in for these, and the real one may be lower.
_MAYBE_CHEAPER = frozenset({"service_tier", "reseller"})


@dataclass(eq=False, slots=True)
class Tally(Totals):
    """Totals that can be merged, and that tell a sum of zeros from a sum of nothing."""

    first_code: tuple[float, CodeLocation] | None = None  # with the start of its call
    judged: int = 0  # calls whose loss is known, even if it is none
    uncompared: int = 0
    silent_streams: int = 0  # that ended with no error and no usage
    _input_cost: int = 0
    _with_input_cost: int = 0  # this and the rest count calls
    _with_input: int = 0
    _with_output: int = 0
    _with_write: int = 0
    _maybe_overpriced: int = 0

    def count(self, call: JudgedCall) -> None:
        record, usage = call.record, call.record.usage
        self.add(record)
        if record.operation == CACHE_STORAGE:
            return
        if record.code and (self.first_code is None or record.start_time <= self.first_code[0]):
            self._offer_code((record.start_time, record.code))
        self._with_input += usage.input_tokens is not None
        self._with_output += usage.output_tokens is not None
        self.uncompared += call.is_uncompared
        if record.outcome in CACHE_OUTCOMES:
            self._with_write += usage.cache_write is not None
            self.judged += record.miss is not None or not call.is_uncompared
        elif record.miss:
            self.judged += 1
        elif record.stream and record.outcome == "no_usage" and not record.error_type:
            self.silent_streams += 1
        if call.input_cost is not None:
            self._with_input_cost += 1
            self._input_cost += to_units(call.input_cost)
        if record.cost and record.cost_source != "provider":
            self._maybe_overpriced += _may_be_overpriced(record)

    def merge(self, other: "Tally") -> None:
        for name in _NUMBERS:
            if amount := getattr(other, name):
                setattr(self, name, getattr(self, name) + amount)
        self.outcomes.update(other.outcomes)
        self.reasons.update(other.reasons)
        self.cost_missing |= other.cost_missing
        if other.first_code:
            self._offer_code(other.first_code)

    def _offer_code(self, code: tuple[float, CodeLocation]) -> None:
        self.first_code = min(code, self.first_code or code)

    @classmethod
    def sum_of(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            total.merge(tally)
        return total

    @property
    def size(self) -> tuple[float, int, int]:
        """By which rows are ranked."""
        return self.cost or 0, self.input_tokens, self.calls

    @property
    def input_cost(self) -> float | None:
        return to_usd(self._input_cost) if self._with_input_cost else None

    @property
    def has_read(self) -> bool:
        return self.call_hit_rate is not None

    @property
    def is_cost_approximate(self) -> bool:
        """The cost may be too high, whether or not it also lacks something."""
        return self._maybe_overpriced > 0

    @property
    def is_cost_lower_bound(self) -> bool:
        return not (self.is_cost_whole or self.is_cost_approximate)

    def known(self) -> dict[str, float | None]:
        lost_tokens = self.lost_tokens if self.lost_tokens or (self.has_read and self.judged) else None
        return {
            "hit_rate": self.hit_rate,
            "call_hit_rate": self.call_hit_rate,
            "measured": self.measured,
            "input_tokens": self.input_tokens if self._with_input else None,
            "output_tokens": self.output_tokens if self._with_output else None,
            "cache_read": self.cache_read if self.has_read else None,
            "cache_write": self.cache_write if self._with_write else None,
            "uncached": None if self.hit_rate is None else self.uncached,
            "cost": self.cost,
            "input_cost": self.input_cost,
            "savings": self.savings,
            "lost_tokens": lost_tokens,
            "lost_cost": 0.0 if lost_tokens == 0 and self.cost is not None else self.lost_cost,
        }


def _may_be_overpriced(record: CallRecord) -> bool:
    """A read is priced as plain input if it was not reported, or if the user gave no price for it."""
    if record.outcome == "unreported" or not _MAYBE_CHEAPER.isdisjoint(record.cost_missing):
        return True
    has_own_prices = record.cost_source == "override" and bool(record.usage.cache_read)
    return has_own_prices and math.isclose(record.cost or 0, record.uncached_cost or 0)


_NUMBERS = [field.name for field in dataclasses.fields(Tally) if field.type is int]

"""The sums of a report. They stay the same size however many calls they have heard."""

from collections import deque
from dataclasses import dataclass

from otel_cache.records.record import CACHE_STORAGE, CodeLocation
from otel_cache.records.totals import Totals
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import JudgedCall, Series, split_of
from otel_cache.report.causes import Causes
from otel_cache.report.conversations import Conversations
from otel_cache.report.timeline import Timeline

LATEST_CALLS = 24
MOST_SERIES = 200


@dataclass(eq=False)
class Tally(Totals):
    """Totals that also tell a sum of zeros from a sum of nothing."""

    code: CodeLocation | None = None  # of the first call that had one
    input_cost: float | None = None
    has_input: bool = False
    has_output: bool = False
    has_read: bool = False
    has_write: bool = False
    has_verdict: bool = False  # diagnosis has looked at some call
    uncompared: int = 0
    silent_streams: int = 0  # that ended with no error and no usage

    def count(self, call: JudgedCall) -> None:
        record = call.record
        self.add(record)
        if record.operation == CACHE_STORAGE:
            return
        is_rated = record.outcome in CACHE_OUTCOMES
        self.code = self.code or record.code
        self.has_input |= record.usage.input_tokens is not None
        self.has_output |= record.usage.output_tokens is not None
        self.has_read |= is_rated
        self.has_write |= is_rated and record.usage.cache_write is not None
        self.has_verdict |= record.miss is not None or (is_rated and not call.is_uncompared)
        self.uncompared += call.is_uncompared
        if record.stream and record.outcome == "no_usage" and not record.error_type:
            self.silent_streams += 1
        if call.input_cost is not None:
            self.input_cost = (self.input_cost or 0) + call.input_cost

    def known(self) -> dict[str, float | None]:
        lost_tokens = self.lost_tokens if self.lost_tokens or (self.has_read and self.has_verdict) else None
        return {
            "hit_rate": self.hit_rate,
            "call_hit_rate": self.call_hit_rate,
            "measured": self.measured,
            "input_tokens": self.input_tokens if self.has_input else None,
            "output_tokens": self.output_tokens if self.has_output else None,
            "cache_read": self.cache_read if self.has_read else None,
            "cache_write": self.cache_write if self.has_write else None,
            "uncached": None if self.hit_rate is None else self.uncached,
            "cost": self.cost,
            "input_cost": self.input_cost,
            "savings": self.savings,
            "lost_tokens": lost_tokens,
            "lost_cost": 0.0 if lost_tokens == 0 and self.cost is not None else self.lost_cost,
        }


class Summary:
    def __init__(self) -> None:
        self.total = Tally()
        self.by_series: dict[Series, Tally] = {}
        self.latest: deque[tuple[int, JudgedCall]] = deque(maxlen=LATEST_CALLS)  # each with its number
        self.causes = Causes()
        self.timeline = Timeline()
        self.conversations = Conversations()

    def row_of(self, series: Series) -> Series:
        """The series itself, or the row that it shares once there are too many."""
        if series not in self.by_series and len(self.by_series) >= MOST_SERIES:
            series = Series(series.provider, series.model, None)
        if series not in self.by_series and len(self.by_series) >= 2 * MOST_SERIES:
            series = Series(None, None, None)
        return series

    def add(self, call: JudgedCall) -> None:
        row = self.row_of(call.series)
        if row not in self.by_series:
            self.by_series[row] = Tally()
        self.by_series[row].count(call)
        self.total.count(call)
        if call.record.operation == CACHE_STORAGE:
            return
        split = split_of(call.record)
        self.latest.append((self.total.calls, call))
        self.causes.add(call)
        self.timeline.add(call.record.start_time, split, call.service)
        self.conversations.add(call, split)

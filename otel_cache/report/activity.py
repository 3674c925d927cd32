"""When one version of an agent made its calls, and how soon they were answered."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import JudgedCall
from otel_cache.report.timeline import CallTimes


class Wait(NamedTuple):
    """For a stream's first chunk."""

    model: str | None
    is_hit: bool
    seconds: float  # to two digits, so that there are few of them


@dataclass(eq=False, slots=True)
class Activity:
    judged: CallTimes = field(default_factory=CallTimes)  # the calls that could have shown a fault
    unjudged: CallTimes = field(default_factory=CallTimes)
    waits: Counter[Wait] = field(default_factory=Counter)

    def add(self, call: JudgedCall) -> None:
        record, is_rated = call.record, call.record.outcome in CACHE_OUTCOMES
        is_judged = record.miss or (is_rated and not call.is_uncompared)
        (self.judged if is_judged else self.unjudged).add(record.start_time, 1)
        if is_rated and record.time_to_first_chunk is not None:
            seconds = float(f"{record.time_to_first_chunk:.2g}")
            self.waits[Wait(call.series.model, record.outcome == "hit", seconds)] += 1

    def merge(self, other: "Activity") -> None:
        self.judged.merge(other.judged)
        self.unjudged.merge(other.unjudged)
        self.waits.update(other.waits)

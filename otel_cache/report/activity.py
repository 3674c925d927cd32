"""When one version of an agent made its calls, and how soon they were answered."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import JudgedCall, Service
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


class Median(NamedTuple):
    calls: int
    seconds: float | None


class FirstChunks(NamedTuple):
    """Of one agent and model, since others differ in more than their hits."""

    service: str | None
    agent: str | None
    model: str | None
    hits: Median
    misses: Median


def first_chunks(activity: Mapping[tuple[Service, str | None], Activity]) -> list[FirstChunks]:
    """The busiest first."""
    waits: dict[tuple[str | None, str | None, str | None], dict[bool, Counter[float]]] = {}
    for (service, agent), own in activity.items():
        for (model, is_hit, seconds), calls in own.waits.items():
            sides = waits.setdefault((service.name, agent, model), {True: Counter(), False: Counter()})
            sides[is_hit][seconds] += calls
    found = [FirstChunks(*key, _median(sides[True]), _median(sides[False])) for key, sides in waits.items()]
    return sorted(found, key=lambda each: (-each.hits.calls - each.misses.calls, repr(each)))


def _median(waits: Counter[float]) -> Median:
    calls, passed = waits.total(), 0
    for seconds in sorted(waits):
        passed += waits[seconds]
        if 2 * passed >= calls:
            return Median(calls, seconds)
    return Median(0, None)

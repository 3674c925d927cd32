"""Groups misses by the fix that they need."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeVar

from otel_cache.advice import fixes as advice
from otel_cache.records.miss import Miss, Reason
from otel_cache.records.record import CodeLocation
from otel_cache.report.calls import JudgedCall, Series, Service

MOST_CAUSES = 100
_MOST_EXAMPLES = 3  # of a cause's rows, and of its lines of code
_MOST_VERSIONS = 10
# One fault of these kinds moves along a conversation as it grows.
_MOVING_REASONS = frozenset(
    {"messages_changed", "history_trimmed", "marker_misplaced", "below_minimum", "not_marked"}
)

_Example = TypeVar("_Example")


@dataclass(eq=False)
class ReportedCause:
    """Misses that have one fix."""

    first: Miss
    fix: str
    began: float  # seconds since the epoch
    service: Service  # in which it began
    agent: str | None
    last_seen: float = 0
    calls: int = 0
    lost_tokens: int | None = None
    lost_cost: float | None = None
    also: dict[Reason, None] = field(default_factory=dict)  # a set that keeps its order
    idle_seconds: tuple[float, float] | None = None  # the shortest and the longest
    excerpt: str | None = None
    has_other_places: bool = False
    series: list[Series] = field(default_factory=list)
    has_other_series: bool = False
    code: list[CodeLocation] = field(default_factory=list)
    calls_by_version: Counter[str] = field(default_factory=Counter)

    def add(self, miss: Miss, call: JudgedCall) -> None:
        self.calls += 1
        self.last_seen = max(self.last_seen, call.record.start_time)
        self.has_other_places |= miss.location != self.first.location
        self.also.update(dict.fromkeys(miss.also))
        self.excerpt = self.excerpt or call.excerpt
        if miss.lost_tokens is not None:
            self.lost_tokens = (self.lost_tokens or 0) + miss.lost_tokens
        if miss.lost_cost is not None:
            self.lost_cost = (self.lost_cost or 0) + miss.lost_cost
        if miss.idle_seconds is not None:
            idle = (miss.idle_seconds, *(self.idle_seconds or ()))
            self.idle_seconds = min(idle), max(idle)
        self.has_other_series |= not _keep(self.series, call.series)
        if call.record.code:
            _keep(self.code, call.record.code)
        version = call.service.version
        if version and (version in self.calls_by_version or len(self.calls_by_version) < _MOST_VERSIONS):
            self.calls_by_version[version] += 1


def _keep(examples: list[_Example], example: _Example) -> bool:
    """Whether the example is now among them."""
    if example not in examples and len(examples) < _MOST_EXAMPLES:
        examples.append(example)
    return example in examples


class Causes:
    def __init__(self) -> None:
        self._causes: dict[tuple[object, ...], ReportedCause] = {}

    def add(self, call: JudgedCall) -> None:
        record, miss = call.record, call.record.miss
        if miss is None or miss.reason == "first_seen":
            return
        place = miss.location
        if place and miss.reason in _MOVING_REASONS | {"tools_changed"}:
            place = place.partition("[")[0]
        agent = call.series.agent
        key: tuple[object, ...] = (
            miss.reason,
            None if miss.hint == "constant_after" else miss.hint,  # which shows only in some of the calls
            place,
            record.provider,
            call.service.name,
            agent,
        )
        if key not in self._causes and len(self._causes) >= MOST_CAUSES:
            key, agent = (miss.reason, miss.hint), None
        if key not in self._causes:
            self._causes[key] = ReportedCause(
                miss, advice.usual_fix(miss, record.framework), record.start_time, call.service, agent
            )
        self._causes[key].add(miss, call)

    def ranked(self) -> list[ReportedCause]:
        """The costliest first. Those without a price follow, by tokens."""
        return sorted(
            self._causes.values(),
            key=lambda cause: (cause.lost_cost or 0, cause.lost_tokens or 0, cause.calls),
            reverse=True,
        )

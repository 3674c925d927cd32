"""Sums over time, in bounded memory. The columns depend on the calls alone, and not on their order."""

import itertools
import math
from collections.abc import Iterable
from typing import Generic, Self, TypeVar

from otel_cache.report.calls import Split

MOST_COLUMNS = 120  # in a chart, each is then still a few pixels wide
_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
# Milliseconds. Each divides the next, so narrow columns merge into wide ones exactly.
ROUND_WIDTHS = (
    *(1, 5, 10, 50, 100, 500, 1000, 5000, 10_000, 30_000),
    *(_MINUTE, 5 * _MINUTE, 10 * _MINUTE, 30 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR),
    *(_DAY << doublings for doublings in range(32)),
)

_Amount = TypeVar("_Amount", int, Split)


class Timeline(Generic[_Amount]):
    """Times are seconds since the epoch."""

    __slots__ = ("_width", "columns", "end", "start")

    def __init__(self) -> None:
        self.start, self.end, self._width = math.inf, -math.inf, ROUND_WIDTHS[0]
        self.columns: dict[int, _Amount] = {}  # by their start, in widths

    @classmethod
    def sum_of(cls, timelines: Iterable[Self]) -> Self:
        total = cls()
        for timeline in timelines:
            total.merge(timeline)
        return total

    @property
    def column_seconds(self) -> float:
        return self._width / 1000

    def add(self, time: float, amount: _Amount) -> None:
        if time > self.end:
            self.end = time
        if time < self.start:
            self.start = time
        index = int(time * 1000) // self._width
        if index in self.columns:
            self.columns[index] += amount
        else:
            self.columns[index] = amount
            self._fit()

    def merge(self, other: Self) -> None:
        if other.columns:
            self.start, self.end = min(self.start, other.start), max(self.end, other.end)
            self._fit()
            self._absorb(other.columns, other._width)

    def _fit(self) -> None:
        first, last, narrow = int(self.start * 1000), int(self.end * 1000), self._width
        if last // narrow - first // narrow >= MOST_COLUMNS:
            self._width = next(each for each in ROUND_WIDTHS if last // each - first // each < MOST_COLUMNS)
            columns, self.columns = self.columns, {}
            self._absorb(columns, narrow)

    def _absorb(self, columns: dict[int, _Amount], width: int) -> None:
        for narrow, amount in columns.items():
            index = narrow * width // self._width
            self.columns[index] = self.columns[index] + amount if index in self.columns else amount


class CallTimes(Timeline[int]):
    """When some calls began."""

    __slots__ = ()

    @property
    def calls(self) -> int:
        return sum(self.columns.values())

    def calls_between(self, start: float, end: float) -> float:
        """An estimate, which takes a column's calls to be evenly spread."""
        counts = []
        for index, calls in self.columns.items():
            left, right = self._edges(index)
            if left < right:
                counts.append(calls * max(0, min(end, right) - max(start, left)) / (right - left))
            elif start <= left <= end:
                counts.append(calls)
        return math.fsum(counts)

    def pauses(self) -> list[tuple[float, float]]:
        """The start and the end of each stretch of empty columns."""
        pairs = itertools.pairwise(sorted(self.columns))
        return [(self._edges(one)[1], self._edges(other)[0]) for one, other in pairs if other > one + 1]

    def without(self, some: "CallTimes") -> "CallTimes":
        """`some` are among these calls."""
        rest = CallTimes.sum_of([self])
        rest._absorb({index: -calls for index, calls in some.columns.items()}, some._width)
        rest.columns = {index: calls for index, calls in rest.columns.items() if calls > 0}
        return rest

    def is_absent(self, others: "CallTimes", start: float, end: float) -> bool:
        """Whether so many of the others came in that time, which has none of these, that it is no chance."""
        run, gaps = others.calls_between(start, end), max(1, self.calls - 1)
        spread = gaps + others.calls_between(self.start, self.end)
        # How often calls at random would leave such a run. Bursts do so more often, as their pauses show.
        chance = (spread / (spread + run)) ** gaps
        return chance < 0.01 and all(run > 2 * others.calls_between(*pause) for pause in self.pauses())

    def _edges(self, index: int) -> tuple[float, float]:
        seconds = self.column_seconds
        return max(self.start, index * seconds), min(self.end, (index + 1) * seconds)

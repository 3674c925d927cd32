"""The results of the last hours, in slices of time, of which the oldest is dropped as a new one begins."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_cache.fleet.analysis import Result
from otel_cache.fleet.sampling import Sampling, Share
from otel_cache.report.report import Report
from otel_cache.report.summary import MOST_TURNS

SLICES = 24  # so the window reaches back up to this part further than was asked for
_CALLS_BETWEEN_FOLDS = 10_000


@dataclass(slots=True)
class Slice:
    result: Result = field(default_factory=Result)
    share: Share = field(default_factory=Share)
    calls: int = 0
    calls_at_fold: int = 0

    def fold(self, most: int) -> None:
        summary, tables = self.result.summary, self.result.tables
        if max(len(summary.rows), len(summary.misses), len(summary.activity)) > most or summary.turns is None:
            summary.fold(most)
        for subject in heapq.nsmallest(len(tables) - most, tables, lambda subject: tables[subject].billed):
            del tables[subject]
        self.share.keep_busiest(most)
        self.calls_at_fold = self.calls


class Window:
    def __init__(self, seconds: float, most_rows: int) -> None:
        """Each slice keeps its `most_rows` costliest rows, causes and agents, and folds the rest together."""
        self._width, self._most_rows = seconds / SLICES, most_rows
        self._slices: dict[int, Slice] = {}
        self._newest = 0

    @property
    def calls(self) -> int:
        return sum(each.calls for each in self._slices.values())

    def end_at(self, time: float) -> None:
        """It moves back only where it had followed a wrong clock."""
        self._newest = math.floor(time / self._width)
        self._slices = {n: each for n, each in self._slices.items() if abs(n - self._newest) <= SLICES}

    def number_of(self, start: float) -> int:
        """All calls from before the window have one number, and those after it go into its newest slice."""
        return max(self._newest - SLICES - 1, min(self._newest, math.floor(start / self._width)))

    def slice(self, number: int) -> Slice:
        if number < self._newest - SLICES:
            return Slice()
        return self._slices.get(number) or self._slices.setdefault(number, Slice())

    def trim(self) -> None:
        """After calls were added. A slice that is still filling is folded seldom, since that takes time."""
        has_many_calls = self.calls > MOST_TURNS
        for number, each in self._slices.items():
            if has_many_calls:  # merging would drop them
                each.result.summary.turns = None
            if each.calls - each.calls_at_fold > (_CALLS_BETWEEN_FOLDS if number == self._newest else 0):
                each.fold(self._most_rows)

    def sampling(self) -> Sampling:
        return Share.sum_of(each.share for each in self._slices.values()).sampling()

    def report(self, notes: Iterable[str]) -> Report:
        whole = Result()
        for number in sorted(self._slices):
            whole.merge(self._slices[number].result)
        return whole.report(notes, self.sampling())

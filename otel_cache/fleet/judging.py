"""Diagnoses the calls of many processes from their exported sketches."""

import heapq
import itertools
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.cache.model import Lookup, PastRequest
from otel_cache.diagnosis.accountant import Accountant, OpenCall, Verdict
from otel_cache.records.miss import Miss
from otel_cache.records.usage import Outcome, Usage
from otel_cache.sketch.export import Exported

BUDGET = 200_000_000  # bytes: the latest 20,000 or so agent turns
_MOST_OPEN_CALLS = 10_000  # beyond this, the one that is answered first is taken to be answered
MOST_PROCESSES = 100_000  # whose sequences are followed


class Finding(NamedTuple):
    exported: Exported
    miss: Miss | None
    lookup: Lookup  # what the cache held for it
    relative: PastRequest | None = None  # the request against which the miss names a change


class Fleet:
    def __init__(self, budget: int = BUDGET) -> None:
        self._accountant = Accountant(budget)
        self._unanswered: list[tuple[float, int, OpenCall, Verdict]] = []  # a heap
        self._order = itertools.count()
        # The lowest and the highest sequence number of each process.
        self._sequences: BoundedMap[int, tuple[int, int]] = BoundedMap(MOST_PROCESSES)
        self._seen = self._made = 0

    @property
    def share_seen(self) -> float | None:
        """Of the calls that each process made between the first and the last one that we got from it."""
        return min(1.0, self._seen / self._made) if self._made else None

    def add(
        self, exported: Exported, started: float, answered: float, usage: Usage, outcome: Outcome
    ) -> Finding:
        """Best in the order of `started`. `answered` is when the response began, on the same clock."""
        self._count(exported)
        if outcome == "replay":
            return Finding(exported, None, self._accountant.model.look_up(exported.sketch, started))
        unanswered = self._unanswered
        while unanswered and (unanswered[0][0] <= started or len(unanswered) > _MOST_OPEN_CALLS):
            self._accountant.close(*heapq.heappop(unanswered)[2:])
        call = self._accountant.open(exported.sketch, started)
        call.answered = answered
        verdict = self._accountant.judge(call, usage, outcome, exported.prices)
        heapq.heappush(unanswered, (answered, next(self._order), call, verdict))
        miss = verdict.miss
        if miss and miss.reason in ("unexplained", "concurrent") and _follows_a_later_call(call):
            miss = None
        return Finding(exported, miss, call.lookup, verdict.change.earlier if verdict.change else None)

    def _count(self, exported: Exported) -> None:
        sequence = exported.sequence
        low, high = self._sequences.get(exported.process, (sequence, sequence - 1))
        wider = min(low, sequence), max(high, sequence)
        self._sequences.put(exported.process, wider)
        self._seen += 1
        self._made += wider[1] - wider[0] - (high - low)


def _follows_a_later_call(call: OpenCall) -> bool:
    """It was added out of order, so the model holds a prefix that the provider did not have yet."""
    others = (call.lookup.sharer, call.rival.lookup if call.rival else None)
    return any(other and other.started > call.lookup.started for other in others)

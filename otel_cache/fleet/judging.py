"""Judges the calls of many processes together, from their sketches and with hindsight."""

import heapq
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.cache.model import Lookup
from otel_cache.diagnosis.changes import Change
from otel_cache.diagnosis.habits import Caller, Habits
from otel_cache.diagnosis.judge import Judge, OpenCall
from otel_cache.fleet.roster import Identity
from otel_cache.records.miss import Miss
from otel_cache.records.record import CallRecord
from otel_cache.report.calls import conversation_id_of
from otel_cache.sketch.export import Exported

BUDGET = 1_000_000_000  # bytes: the latest 100,000 or so requests
_MOST_OPEN_CALLS = 10_000  # beyond this, the one that is answered first is taken to be answered
_MOST_FAMILIES, _MOST_REQUESTS = 10_000, 200_000


class Sketched(NamedTuple):
    record: CallRecord
    exported: Exported
    identity: Identity
    is_sampled: bool = False  # other calls of its service went unseen


class Finding(NamedTuple):
    miss: Miss | None
    lookup: Lookup  # what the cache held for it
    change: Change | None
    conversation: int  # holds through a changed system prompt, a trimmed history or a handoff
    forgotten_until: float  # the start of the latest request that the model had had to forget by then


def callers_of(calls: Sequence[Sketched], habits: Habits | None = None) -> list[Caller]:
    """Each knows what the whole batch shows of its agent."""
    habits, callers = habits or Habits(_MOST_FAMILIES, _MOST_REQUESTS), []
    for record, exported, (family, agent, stays_in_use), _ in calls:
        habit, neighbours = habits.note(exported.sketch, family)
        callers.append(Caller(agent, conversation_id_of(record), habit, stays_in_use, neighbours))
    return callers


class Fleet:
    def __init__(self, budget: int = BUDGET) -> None:
        self.judge, self._habits = Judge(budget), Habits(_MOST_FAMILIES, _MOST_REQUESTS)
        self._unanswered: list[tuple[float, int, OpenCall]] = []  # a heap
        self._order = itertools.count()
        self._conversations: BoundedMap[tuple[float, int], int] = BoundedMap(_MOST_REQUESTS)  # by request

    def add(self, calls: Sequence[Sketched]) -> list[Finding]:
        """Best in the order that they began."""
        return list(map(self._add, calls, callers_of(calls, self._habits)))

    def _add(self, sketched: Sketched, caller: Caller) -> Finding:
        (record, exported, _, is_sampled), judge, unanswered = sketched, self.judge, self._unanswered
        started, judge.sees_all = record.start_time, not is_sampled
        while unanswered and (unanswered[0][0] <= started or len(unanswered) > _MOST_OPEN_CALLS):
            judge.close(heapq.heappop(unanswered)[2], was_processed=True)
        call = judge.open(exported.sketch, caller, started)
        finding = Finding(
            None, call.lookup, call.change, self._conversation_of(call), judge.model.forgotten_until
        )
        if record.outcome == "replay":
            judge.close(call, was_processed=False)
            return finding
        call.answered = started + (record.time_to_first_chunk or record.duration)
        miss = judge.judge(call, record.usage, record.outcome, exported.prices)
        heapq.heappush(unanswered, (call.answered, next(self._order), call))
        return finding if miss is None or _is_unfounded(miss, call) else finding._replace(miss=miss)

    def _conversation_of(self, call: OpenCall) -> int:
        """A conversation is numbered by its first request."""
        lookup, sketch, earlier = call.lookup, call.lookup.sketch, None
        if call.change and call.change.continues:
            earlier = call.change.earlier
        elif sketch.head < lookup.shared < sketch.length and (lookup.extends or sketch.last_answer):
            earlier = lookup.sharer
        own = (lookup.started, sketch.chain[-1])
        number = self._conversations.get((earlier.started, earlier.sketch.chain[-1])) if earlier else None
        self._conversations.put(own, number := hash(own) if number is None else number)
        return number


def _is_unfounded(miss: Miss, call: OpenCall) -> bool:
    if miss.reason == "history_unread":
        # In a sample, most histories were not seen being sent. They may be examples, or another agent's.
        return not call.caller.habit.holds_conversations
    return miss.reason in ("unexplained", "concurrent") and _follows_a_later_call(call)


def _follows_a_later_call(call: OpenCall) -> bool:
    """It was added out of order, so the model holds a prefix that the provider did not have yet."""
    others = (call.lookup.sharer, call.rival.lookup if call.rival else None)
    return any(other and other.started > call.lookup.started for other in others)

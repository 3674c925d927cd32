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

BUDGET = 1_000_000_000  # bytes, for the model
_USUAL_REQUEST = 10_000  # bytes
_MOST_OPEN_CALLS = 10_000  # beyond this, the one that is answered first is taken to be answered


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
    is_unjudged: bool = False  # it came too late for a verdict


def requests_in(budget: int) -> int:
    """About how many the model holds. The tables beside it are sized by this."""
    return max(1000, budget // _USUAL_REQUEST)


def _habits_for(budget: int) -> Habits:
    return Habits(requests_in(budget) // 10, 2 * requests_in(budget))


def callers_of(calls: Sequence[Sketched], habits: Habits | None = None) -> list[Caller]:
    """Each knows what the whole batch shows of its agent."""
    habits, callers = habits or _habits_for(BUDGET), []
    for record, exported, (family, agent, stays_in_use, caller), _ in calls:
        if caller is None:
            habit, neighbours = habits.note(exported.sketch, family)
            caller = Caller(agent, conversation_id_of(record), habit, stays_in_use, neighbours)
        callers.append(caller)
    return callers


class Fleet:
    def __init__(self, budget: int = BUDGET) -> None:
        self.judge, self.habits = Judge(budget), _habits_for(budget)
        self._unanswered: list[tuple[float, int, OpenCall]] = []  # a heap
        self._order = itertools.count()
        self._conversations: BoundedMap[tuple[float, int], int] = BoundedMap(2 * requests_in(budget))

    def add(self, calls: Sequence[Sketched]) -> list[Finding]:
        """Best in the order that they began."""
        return list(map(self._add, calls, callers_of(calls, self.habits)))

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
        # In a sample, most histories were not seen being sent. They may be examples, or another agent's.
        if miss is None or (miss.reason == "history_unread" and not caller.habit.holds_conversations):
            return finding
        if _rests_on_a_later_call(miss, call):
            return finding._replace(is_unjudged=True)
        return finding._replace(miss=miss)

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


def _rests_on_a_later_call(miss: Miss, call: OpenCall) -> bool:
    """A call that was added out of order finds requests in the model that the provider did not have yet."""
    lookup, change = call.lookup, call.change
    if miss.reason in ("unexplained", "concurrent"):
        others, readable = (lookup.sharer, call.rival.lookup if call.rival else None), lookup.held.readable
        was_renewed_later = readable is not None and readable.used > lookup.started
        return was_renewed_later or any(other and other.started > lookup.started for other in others)
    if not miss.lost_tokens:
        return False
    if lookup.sharer and lookup.sharer.started > lookup.started and lookup.shared > lookup.sketch.head:
        return True
    if change is None or change.earlier.started <= lookup.started:
        return False
    # What varies from one conversation to the next does so in either order. A deploy's edit does not.
    return change.relation != "version" or miss.hint is None

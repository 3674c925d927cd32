"""The costliest conversations, turn by turn, in bounded memory."""

import heapq
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.records.miss import Reason
from otel_cache.report.calls import JudgedCall, Series, Split, conversation_id_of

MOST_SHOWN = 6
MOST_TURNS = 80  # later turns add to the sums, and get no bar
MOST_OPEN = 5000  # beyond these, the one that has been idle longest is taken to have ended


class Turn(NamedTuple):
    split: Split
    reason: Reason | None


@dataclass(eq=False, slots=True)
class Conversation:
    series: Series
    began: float
    name: str | None  # the application's own id for it
    calls: int = 0
    input_tokens: int = 0
    cost: float | None = None
    lost_cost: float = 0
    turns: list[Turn] = field(default_factory=list)


class Conversations:
    def __init__(self) -> None:
        self._open: BoundedMap[int, Conversation] = BoundedMap(MOST_OPEN)
        self._ended: list[Conversation] = []

    def add(self, call: JudgedCall, split: Split) -> None:
        record, key = call.record, call.conversation
        if key is None:
            return
        conversation = self._open.get(key) or Conversation(
            call.series, record.start_time, conversation_id_of(record)
        )
        conversation.calls += 1
        conversation.input_tokens += sum(split)
        conversation.lost_cost += (record.miss and record.miss.lost_cost) or 0
        if record.cost is not None:
            conversation.cost = (conversation.cost or 0) + record.cost
        if len(conversation.turns) < MOST_TURNS:
            conversation.turns.append(Turn(split, record.miss.reason if record.miss else None))
        if ended := self._open.put(key, conversation):
            self._ended = _costliest([*self._ended, ended])

    def costliest(self) -> list[Conversation]:
        return _costliest([*self._ended, *self._open.values()])


def _costliest(conversations: list[Conversation]) -> list[Conversation]:
    several_turns = [conversation for conversation in conversations if conversation.calls > 1]
    return heapq.nlargest(MOST_SHOWN, several_turns, key=lambda each: (each.cost or 0, each.input_tokens))

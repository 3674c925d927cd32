"""The costliest conversations, turn by turn."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from otel_cache.report.calls import JudgedCall, Series, Split, conversation_id_of

MOST_SHOWN = 6


class Turn(NamedTuple):
    """What a chart needs of one call."""

    time: float
    split: Split
    series: Series
    conversation: int | None
    conversation_id: str | None  # the application's own
    cost: float | None
    lost_cost: float | None

    @classmethod
    def of(cls, call: JudgedCall, split: Split) -> "Turn":
        record = call.record
        lost_cost = record.miss.lost_cost if record.miss else None
        name = conversation_id_of(record)
        return cls(record.start_time, split, call.series, call.conversation, name, record.cost, lost_cost)


def in_order(turns: Iterable[Turn]) -> list[Turn]:
    return sorted(turns, key=lambda turn: (turn.time, turn.split, repr(turn[2:])))


class Conversation(NamedTuple):
    turns: list[Turn]

    @property
    def cost(self) -> float | None:
        costs = [turn.cost for turn in self.turns if turn.cost is not None]
        return math.fsum(costs) if costs else None

    @property
    def lost_cost(self) -> float:
        return math.fsum(turn.lost_cost or 0 for turn in self.turns)

    @property
    def input_tokens(self) -> int:
        return sum(sum(turn.split) for turn in self.turns)


def costliest(turns: Iterable[Turn]) -> list[Conversation]:
    """A single call is no conversation."""
    by_number: dict[int, list[Turn]] = {}
    for turn in in_order(turns):
        if turn.conversation is not None:
            by_number.setdefault(turn.conversation, []).append(turn)
    found = [Conversation(turns) for turns in by_number.values() if len(turns) > 1]
    return sorted(found, key=lambda each: (each.cost or 0, each.input_tokens), reverse=True)[:MOST_SHOWN]

"""What an agent's calls are like: whether it holds conversations, and which of its text is constant."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.sketch.samples import Sample
from otel_cache.sketch.sketch import Param, Sketch

NEIGHBOURS = 5  # a retrieved passage seldom recurs in so many calls in a row
_BLOCKS_AN_END = 24


class Opening(NamedTuple):
    """A request that continues no other."""

    system: Sample
    messages: Sample
    hashes: Sequence[int]  # of its blocks, and of the edges of its texts
    params: tuple[Param, ...]

    @classmethod
    def of(cls, sketch: Sketch) -> "Opening":
        blocks = sketch.contents[sketch.tool_count :]
        edges = [edge for text in sketch.texts.values() for edge in text.edges]
        hashes = (*blocks[:_BLOCKS_AN_END], *blocks[_BLOCKS_AN_END:][-_BLOCKS_AN_END:], *edges)
        return cls(sketch.system_sample, sketch.messages_sample, hashes, sketch.params)


@dataclass(slots=True, eq=False)
class Habit:
    """Of one family of prompts."""

    family: int
    holds_conversations: bool = False  # a request of its own has come back with an answer
    was_cached_elsewhere: bool = False  # it read what this process had not sent
    latest: deque[tuple[Opening, list[Opening]]] = field(default_factory=lambda: deque(maxlen=NEIGHBOURS))

    @property
    def shows_real_turns(self) -> bool:
        """Whether the turns in its requests are likely to be a model's, and not worked examples."""
        return self.holds_conversations or (self.was_cached_elsewhere and len(self.latest) < NEIGHBOURS)


class Caller(NamedTuple):
    """Who sent a request."""

    name: object
    conversation_id: str | None
    habit: Habit
    stays_in_use: bool  # its prompt
    neighbours: Sequence[Opening] = ()  # its agent's nearest other openings


class Habits:
    def __init__(self, most_families: int, most_requests: int) -> None:
        self._habits: BoundedMap[int, Habit] = BoundedMap(most_families)
        self._senders: BoundedMap[int, Habit] = BoundedMap(most_requests)  # by a hash of the messages

    def note(self, sketch: Sketch, family: int) -> tuple[Habit, Sequence[Opening]]:
        """Both keep learning from the requests that are noted later, which is hindsight."""
        habit = self._habits.get(family) or Habit(family)
        self._habits.put(family, habit)
        if sketch.length > sketch.head:
            self._senders.keep_first(sketch.chain[-1], habit)
        if sketch.last_answer > sketch.head:
            if previous := self._senders.get(sketch.chain[sketch.last_answer - 1]):
                previous.holds_conversations = True
                return habit, ()
            for earlier in filter(
                None, map(self._senders.get, sketch.chain[sketch.head : sketch.last_answer])
            ):
                earlier.holds_conversations = True
        return habit, _join(habit, Opening.of(sketch))


def _join(habit: Habit, opening: Opening) -> list[Opening]:
    neighbours = [other for other, _ in habit.latest if other != opening]
    if len(neighbours) == len(habit.latest):  # a retry tells nothing new
        for _, theirs in habit.latest:
            if len(theirs) < NEIGHBOURS:
                theirs.append(opening)
        habit.latest.append((opening, neighbours))
    return neighbours

"""The places at which a person could put markers, and which of them suit a group of calls."""

import enum
from bisect import bisect_left
from dataclasses import dataclass

from otel_cache.advice.step import Step
from otel_cache.sketch.sketch import Marker, Sketch

_MOST_FORKS = 32  # places; prompts that part at more than these have no one opening
# As a share of calls. Fewer are edits and retries, for which no layout is worth a replay.
_FEWEST_DROPPED_ENDINGS = 0.1


class Layout(enum.IntEnum):
    PRESENT = 0  # the markers as they were sent
    OPENING = 1  # only the end of what all calls begin with
    BEFORE_LAST = 2  # also the last message but one, for a last message that is not sent again
    LAST = 3  # also the last block, for conversations


@dataclass(slots=True)
class _Fork:
    path: str
    size: int
    calls: int = 0


class Places:
    """Learns where a group's constant opening ends. By default, it ends with the system prompt."""

    def __init__(self) -> None:
        self._forks: dict[int, _Fork] = {}  # by blocks after the system prompt; negative inside it
        self._offset = 0
        self._head_path: str | None = None
        self._messages_path = "messages"
        self._calls = self._dropped_endings = 0
        self._marks_last = True
        self._history_gain = self._write_fees = 0.0  # USD, the fees at their highest
        self.drops_last_message = False  # calls often repeat all of an earlier one but its last message
        self.has_long_turns = False  # some add more blocks than a marker looks back over
        self.split: str | None = None  # a block that must be split for a marker to help

    def learn(self, step: Step) -> None:
        lookup, sketch = step.lookup, step.lookup.sketch
        self._messages_path = sketch.messages_path
        if sketch.head:
            path = sketch.path(sketch.head - 1)
            is_other_length = self._head_path not in (None, path) and path.startswith("system[")
            self._head_path = "system[-1]" if is_other_length else path
        self._calls += 1
        self._weigh_markers(step)
        self.has_long_turns |= step.fault is not None and step.fault.is_too_far
        if step.miss and step.fault and step.fault.needs_split:
            self.split = step.miss.location
        elif lookup.sharer is None or lookup.extends:
            return
        elif _can_end_opening(sketch, lookup.shared):
            # Where a fault parts two calls, their opening is longer than what they share.
            if step.fault is None or step.fault.is_misplaced:
                self._count_fork(sketch, lookup.shared)
        elif (
            sketch.ends[lookup.shared]
            == lookup.sharer.sketch.ends[_before_last_message(lookup.sharer.sketch)]
        ):
            self._dropped_endings += 1
            self.drops_last_message |= self._dropped_endings >= _FEWEST_DROPPED_ENDINGS * self._calls

    def _weigh_markers(self, step: Step) -> None:
        sketch, usage, prices = step.lookup.sketch, step.usage, step.prices
        marked = {position for position, lifetime, _ in sketch.markers if lifetime == step.lifetime}
        self._marks_last &= sketch.length in marked and (sketch.head in marked or not sketch.head)
        # What a fix or a longer lifetime would turn into a read counts as one.
        miss = step.miss
        is_mendable = miss and (step.fault or 0 < (miss.idle_seconds or 0) <= max(step.offered, default=0))
        mended = (miss.lost_tokens or 0) if miss and is_mendable else 0
        history = max(0, (usage.cache_read or 0) + mended - step.tokens_at(sketch.head))
        self._history_gain += history * (prices.input - prices.read)
        self._write_fees += max(0, (usage.cache_write or 0) - mended) * (prices.long_write - prices.input)

    @property
    def are_well_marked(self) -> bool:
        """Whether the calls have the markers of LAST, and repeat so much that no other layout can win."""
        has_other_needs = self._offset or self.split or self.has_long_turns or self.drops_last_message
        return self._marks_last and not has_other_needs and self._history_gain > self._write_fees

    def _count_fork(self, sketch: Sketch, position: int) -> None:
        offset = position - sketch.head
        if offset not in self._forks:
            if len(self._forks) >= _MOST_FORKS:
                return
            self._forks[offset] = _Fork(sketch.path(position - 1), sketch.ends[position])
        self._forks[offset].calls += 1
        # A marker serves the calls that part at it, and those that part later.
        served = best = 0
        for offset, fork in sorted(self._forks.items(), reverse=True):
            served += fork.calls
            if served * fork.size > best:
                best, self._offset = served * fork.size, offset

    @property
    def is_inside_first_message(self) -> bool:
        return self._offset > 0

    def opening(self, sketch: Sketch) -> int:
        return max(0, min(sketch.length, sketch.head + self._offset))

    def is_shared_by_many(self, sketch: Sketch, position: int) -> bool:
        """Where only one call ever parted from another, a conversation began anew, as after a compaction."""
        fork = self._forks.get(position - sketch.head)
        return position <= sketch.head or (fork is not None and fork.calls > 1)

    def marked(self, step: Step, layout: Layout) -> Sketch:
        """The call's sketch with the markers of LAST or BEFORE_LAST."""
        sketch = step.lookup.sketch
        last = sketch.length if layout is Layout.LAST else _before_last_message(sketch)
        ends = {self.opening(sketch), sketch.head, last}
        return sketch._replace(markers=tuple([Marker(end, step.lifetime) for end in sorted(ends) if end]))

    def locations(self, layout: Layout) -> tuple[str, ...]:
        opening = self.split or (self._forks[self._offset].path if self._offset else self._head_path)
        if layout is Layout.OPENING:
            paths = [opening]
        else:
            paths = [opening, self._head_path] if self._offset <= 0 else [self._head_path, opening]
            paths.append(f"{self._messages_path}[{-1 if layout is Layout.LAST else -2}]")
        return tuple(dict.fromkeys(filter(None, paths)))


def _can_end_opening(sketch: Sketch, position: int) -> bool:
    if position > sketch.head:
        return sketch.message_at(position - 1) == sketch.message_at(sketch.head)
    takes_marked_tools = sketch.rules.dialect.startswith("claude")
    return position > sketch.tool_count or (position == sketch.tool_count and takes_marked_tools)


def _before_last_message(sketch: Sketch) -> int:
    owners = sketch.owners
    return sketch.head + (bisect_left(owners, owners[-1]) if owners else 0)

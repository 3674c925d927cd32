"""`mark` and `unmark`: the places at which a person could put markers, and which of them suit an agent."""

import enum
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from otel_cache.advice.fixes import Setting, marker_spelling
from otel_cache.advice.results import Edit
from otel_cache.advice.step import Step, lifetimes_on_offer
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.records.miss import PREFIX_CHANGES
from otel_cache.sketch.sketch import ANSWER, CALL, REASONING, Marker, Sketch

_MOST_FORKS = 32  # places; prompts that part at more than these have no one opening
# As a share of calls. Fewer are edits and retries, for which no layout is worth a replay.
_FEWEST_DROPPED_ENDINGS = 0.1
_EXPLICIT_MODE = 'prompt_cache_options: {"mode": "explicit"}'


class Layout(enum.IntEnum):
    PRESENT = 0  # the markers as they were sent
    OPENING = 1  # only the end of what all calls begin with
    BEFORE_LAST = 2  # also the last message but one, for a last message that is not sent again
    LAST = 3  # also the last block, for conversations


_TOPICS = {Layout.OPENING: "mark_opening", Layout.BEFORE_LAST: "mark_before_last", Layout.LAST: "mark"}


@dataclass(slots=True)
class _Fork:
    path: str
    size: int
    calls: int = 0


class MarkerPlaces:
    """Learns where an agent's constant opening ends. By default, it ends with the system prompt."""

    def __init__(self) -> None:
        self._forks: dict[int, _Fork] = {}  # by blocks after the system prompt; negative inside it
        self.offset = 0  # of the opening's end: one of the keys of `_forks`
        self._head_path: str | None = None
        self._messages_path = "messages"
        self._before_last: Counter[int] = Counter()  # by how many messages from the end it is marked
        self.calls = self._dropped_endings = 0
        self.has_implicit_marker = self.opens_with_tools = False
        self._marks_last = True
        self._history_gain = self._write_fees = 0.0  # USD, the fees at their highest
        self.drops_last_message = False  # calls often repeat all of an earlier one but its last message
        self.has_long_turns = False  # some add more blocks than a marker looks back over
        self.split: str | None = None  # a block that must be split for a marker to help

    def learn(self, step: Step) -> None:
        lookup, sketch = step.lookup, step.lookup.sketch
        self._messages_path = sketch.messages_path
        if sketch.head:
            path, self.opens_with_tools = sketch.path(sketch.head - 1), sketch.head == sketch.tool_count
            is_other_length = self._head_path not in (None, path) and path.startswith("system[")
            self._head_path = "system[-1]" if is_other_length else path
        self.calls += 1
        self._weigh_markers(step)
        self.has_implicit_marker |= sketch.rules.marks_last_input
        self.has_long_turns |= is_too_far(step)
        if step.miss and needs_split(step):
            self.split = step.miss.location
        elif (end := constant_end(step)) is not None:
            if _can_end_opening(sketch, end):
                self._count_fork(sketch, end)
        elif lookup.sharer is None or lookup.extends:
            return
        elif _can_end_opening(sketch, lookup.shared):
            if "marker_misplaced" in step.reasons or PREFIX_CHANGES.isdisjoint(step.reasons):
                self._count_fork(sketch, lookup.shared)
        elif (
            sketch.ends[lookup.shared]
            == lookup.sharer.sketch.ends[_before_last_message(lookup.sharer.sketch)]
        ):
            self._dropped_endings += 1
            if (position := _legal(sketch, _before_last_message(sketch))) > sketch.head:
                self._before_last[sketch.message_at(position - 1) - sketch.owners[-1] - 1] += 1
            self.drops_last_message |= self._dropped_endings >= _FEWEST_DROPPED_ENDINGS * self.calls

    def _weigh_markers(self, step: Step) -> None:
        sketch, usage, prices = step.lookup.sketch, step.usage, step.prices
        marked = {position for position, lifetime, _ in sketch.markers if lifetime == step.lifetime}
        self._marks_last &= sketch.length in marked and (sketch.head in marked or not sketch.head)
        # What a fix or a longer lifetime would turn into a read counts as one.
        miss = step.miss
        has_changed = not PREFIX_CHANGES.isdisjoint(step.reasons)
        is_mendable = miss and (has_changed or 0 < (miss.idle_seconds or 0) <= max(step.offered, default=0))
        mended = (miss.lost_tokens or 0) if miss and is_mendable else 0
        history = max(0, (usage.cache_read or 0) + mended - step.tokens_at(sketch.head))
        self._history_gain += history * (prices.input - prices.read)
        self._write_fees += max(0, (usage.cache_write or 0) - mended) * (prices.long_write - prices.input)

    @property
    def are_well_marked(self) -> bool:
        """Whether the calls have the markers of LAST, and repeat so much that no other layout can win."""
        has_other_needs = self.offset or self.split or self.has_long_turns or self.drops_last_message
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
                best, self.offset = served * fork.size, offset

    @property
    def is_inside_first_message(self) -> bool:
        return self.offset > 0

    def opening(self, sketch: Sketch) -> int:
        return _legal(sketch, max(0, min(sketch.length, sketch.head + self.offset)))

    def is_shared_by_many(self, sketch: Sketch, position: int) -> bool:
        """Where only one call ever parted from another, a conversation began anew, as after a compaction."""
        fork = self._forks.get(position - sketch.head)
        return position <= sketch.head or (fork is not None and fork.calls > 1)

    def marked(self, step: Step, layout: Layout) -> Sketch:
        """The call's sketch with the markers of LAST or BEFORE_LAST."""
        sketch = step.lookup.sketch
        last = sketch.length if layout is Layout.LAST else _before_last_message(sketch)
        ends = {self.opening(sketch), _legal(sketch, sketch.head), _legal(sketch, last)}
        return replace(sketch, markers=tuple([Marker(end, step.lifetime) for end in sorted(ends) if end]))

    def locations(self, layout: Layout, dialect: str) -> tuple[str, ...]:
        is_head_legal = not self.opens_with_tools or _takes_marker_after_tools(dialect)
        head = self._head_path if is_head_legal else None
        opening = self.split or (self._forks[self.offset].path if self.offset else head)
        if layout is Layout.OPENING:
            paths = [opening]
        else:
            paths = [opening, head] if self.offset <= 0 else [head, opening]
            if layout is Layout.LAST and not self.has_implicit_marker:
                paths.append(f"{self._messages_path}[-1]")
            elif layout is Layout.BEFORE_LAST and self._before_last:
                paths.append(f"{self._messages_path}[{self._before_last.most_common(1)[0][0]}]")
        return tuple(dict.fromkeys(filter(None, paths)))


def _can_end_opening(sketch: Sketch, position: int) -> bool:
    if position > sketch.head:
        return sketch.message_at(position - 1) == sketch.message_at(sketch.head)
    return position > sketch.tool_count or (
        position == sketch.tool_count and DIALECTS[sketch.rules.dialect].marks_tools
    )


def _before_last_message(sketch: Sketch) -> int:
    owners = sketch.owners
    return sketch.head + (bisect_left(owners, owners[-1]) if owners else 0)


def _takes_marker_after_tools(dialect: str) -> bool:
    """Where only input takes one, a short message can be put behind the tools for it."""
    return DIALECTS[dialect].marks_tools or DIALECTS[dialect].marks_inputs_only


def _legal(sketch: Sketch, position: int) -> int:
    """The last position up to this one at which the provider takes a marker."""
    dialect = sketch.rules.dialect
    refused = (REASONING, ANSWER, CALL) if DIALECTS[dialect].marks_inputs_only else (REASONING,)
    while position > sketch.head and sketch.kinds[position - 1] in refused:
        position -= 1
    return position if position > sketch.tool_count or _takes_marker_after_tools(dialect) else 0


def constant_end(step: Step) -> int | None:
    """Where a change in the head parts it from another conversation: the position of what the two share."""
    change, sketch = step.change, step.lookup.sketch
    if (
        change is None
        or change.continues
        or change.start >= sketch.head
        or PREFIX_CHANGES.isdisjoint(step.reasons)
    ):
        return None
    is_in_whole_blocks = change.size - change.in_head == sketch.size_between(sketch.head, change.end)
    return change.end if is_in_whole_blocks else sketch.head


def needs_split(step: Step) -> bool:
    """Constant and varying text share a block."""
    return bool(
        step.miss and step.miss.offset and step.reasons[:1] in [("marker_misplaced",), ("not_marked",)]
    )


def is_too_far(step: Step) -> bool:
    """Its turn added more blocks than a marker looks back over."""
    return step.lookup.held.out_of_reach is not None and "marker_misplaced" in step.reasons


def mark(layout: Layout, places: MarkerPlaces, setting: Setting) -> Edit:
    dialect, locations = DIALECTS[setting.dialect], places.locations(layout, setting.dialect)
    listed = " and ".join(filter(None, (", ".join(locations[:-1]), locations[-1])))
    steps = [f"Put {marker_spelling(setting)} at the end of {listed}, and remove any other marker."]
    if places.split:
        steps.insert(
            0, f"Split {places.split} where its text begins to vary, and mark its constant part only."
        )
    elif places.is_inside_first_message:
        steps.append("In the first message, it goes on the last block that all calls share.")
    if places.has_long_turns and layout is not Layout.OPENING:
        steps.append(
            "Keep one more where the previous request had its last, since turns outgrow the look-back."
        )
    if dialect.marks_inputs_only:
        if "instructions" in locations:
            steps.append(
                "`instructions` takes none, so move its text into a developer message's input_text part."
            )
        elif places.opens_with_tools:
            steps.append(
                "A tool takes none, so put it on a short, constant developer message ahead of the input."
            )
        steps.append("A plain string must become a list of parts.")
    if places.has_implicit_marker and layout is not Layout.LAST:
        steps.append(f"Send {_EXPLICIT_MODE} too.")
    ttl = lifetimes_on_offer(setting.dialect).get(setting.lifetime or 0)
    return Edit("mark", setting.worded(_TOPICS[layout], " ".join(steps)), locations, ttl)


def unmark(places: MarkerPlaces, setting: Setting) -> Edit:
    marker = DIALECTS[setting.dialect].marker or "cache marker"
    mode = f", and send {_EXPLICIT_MODE}" if places.has_implicit_marker else ""
    return Edit(
        "unmark", setting.worded("unmark", f"Remove every {marker}{mode}, so that no write is billed.")
    )

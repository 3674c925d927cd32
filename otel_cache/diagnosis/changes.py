"""Finds the earlier request that a request is a version of, and says how the two differ."""

from dataclasses import dataclass

from otel_cache.cache.model import CacheModel, Lookup, PastRequest
from otel_cache.catalog.cache_rules import IMAGES, MESSAGES, SYSTEM, TOOLS
from otel_cache.diagnosis.habits import Caller
from otel_cache.diagnosis.overlap import Overlap, compare_messages, compare_system, compare_tools
from otel_cache.diagnosis.recall import recall
from otel_cache.diagnosis.relations import Comparison, Relation, constant_part, growth_of, relation_of
from otel_cache.records.miss import Miss
from otel_cache.sketch.sketch import RESULT, Sketch
from otel_cache.sketch.texts import PIECE


@dataclass(slots=True)
class Change:
    """How a request differs from an earlier one. Sizes and positions are in the new request."""

    earlier: PastRequest
    relation: Relation
    differences: list[Miss]  # in the order that the cache meets them
    start: int  # the position of the first
    old_start: int  # and that in the earlier request
    inside: int  # how much of the block at `start` is equal ahead of the difference
    size: int  # of all that had been sent before
    behind: int  # of what of that comes after the first difference
    behind_in_part: int  # and lies in the same part of the prompt
    in_head: int  # the size of what the two share of their tools and system prompts
    in_system: int
    end: int  # the position after the last block that the two share
    old_end: int
    dropped: int  # the size of the earlier messages that a later turn no longer has
    is_alike: bool  # it has nearly the same tools and system prompt
    is_joined: bool  # its turns are in one text
    side_call: "Change | None" = None  # of a version: how it also repeats another agent's conversation

    @property
    def continues(self) -> bool:
        return self.relation in ("turn", "handoff")


def find_change(model: CacheModel, lookup: Lookup, request: PastRequest, caller: Caller) -> Change | None:
    """Also notes on the request how it grew, and whether its conversation came from another prompt."""
    sketch, found, most_shared = lookup.sketch, list[Change](), 0
    for earlier in () if lookup.is_next_turn else recall(model, lookup, request):
        old = earlier.sketch
        comparison = Comparison(
            earlier, compare_tools(old, sketch), compare_system(old, sketch), compare_messages(old, sketch)
        )
        relation, is_joined = relation_of(request, caller, comparison), False
        if relation == "version" and (growth := growth_of(request, comparison)):
            if growth.carries_on:
                relation, is_joined = "turn" if growth.is_turn else None, True
            if (shared := comparison.system.size + comparison.messages.size) > most_shared:
                request.growth, most_shared = growth, shared
        if relation and (change := _change(lookup, request, caller, comparison, relation, is_joined)):
            found.append(change)
            is_previous_turn = change.continues and change.end >= sketch.last_answer > 0
            if is_previous_turn and earlier.family == request.family and len(change.differences) == 1:
                break  # none can be closer
    if not found:
        return None
    best, *others = sorted(found, key=lambda change: _closeness(change, request), reverse=True)
    if best.relation == "version":
        best.side_call = next((other for other in others if other.relation == "side_call"), None)
    request.was_taken_over = best.earlier.family != request.family
    return best


def _closeness(change: Change, request: PastRequest) -> tuple[float, ...]:
    is_own, fewest = change.earlier.family == request.family, -len(change.differences)
    if change.continues:
        return (
            True,
            min(change.end, request.sketch.last_answer),
            is_own,
            fewest,
            change.size,
            change.earlier.started,
        )
    return False, is_own, change.size, fewest, change.earlier.started


def _change(
    lookup: Lookup,
    request: PastRequest,
    caller: Caller,
    comparison: Comparison,
    relation: Relation,
    is_joined: bool,
) -> Change | None:
    earlier, tools, system, messages = comparison
    old, new = earlier.sketch, request.sketch
    if relation == "version":
        if (constant := constant_part(request, caller, comparison)) is None:
            return None
        system, messages = system._replace(size=constant[0]), messages._replace(size=constant[1])
        if messages.size <= messages.ahead and (tools.difference or system.difference):
            messages = messages._replace(difference=None)  # two conversations are meant to differ
    end, old_end = _ends(old, new, messages)
    if relation != "version" and messages.difference:
        messages = (
            _as_window(request, earlier, messages) if is_joined else _as_rewrite(old, new, messages, end)
        )
    parts = (tools, system, messages)
    if not (found := _differences(old, new, parts)):
        return None
    # Another request may have sent more of the prefix than this one did.
    intact, bounds = new.ends[lookup.shared], [new.ends[n] for n in (0, new.tool_count, new.head, new.length)]
    sizes = [max(part.size, min(intact, bounds[n + 1]) - bounds[n]) for n, part in enumerate(parts)]
    part, first = found[0]
    ahead = max(intact, bounds[part] + first.ahead)
    if sum(sizes) <= intact and not end > lookup.shared == first.start:
        return None
    return Change(
        earlier,
        relation,
        [overlap.difference for _, overlap in found if overlap.difference],
        start=first.start,
        old_start=first.old_start,
        inside=max(0, bounds[part] + first.ahead - new.ends[first.start]),
        size=sum(sizes),
        behind=max(0, sum(sizes) - ahead),
        behind_in_part=max(0, bounds[part] + sizes[part] - ahead),
        in_head=tools.size + system.size,
        in_system=system.size,
        end=end,
        old_end=old_end,
        dropped=max(0, old.messages_sample.size - messages.size) * (relation != "version"),
        is_alike=tools.is_alike and system.is_alike,
        is_joined=is_joined,
    )


def _ends(old: Sketch, new: Sketch, messages: Overlap) -> tuple[int, int]:
    """The positions after the last messages that the two share, in the new request and in the old."""
    if messages.difference is None:
        return messages.start, messages.old_start
    in_blocks = new.size_of(messages.same)
    if messages.size > new.size_between(new.head, messages.start) + in_blocks:  # in edited texts too
        has_turns = new.last_answer > messages.start
        return new.last_answer if has_turns else new.length, old.length
    # One tool call has one result, so another one in its place stands for it.
    if old.kinds[messages.old_start] == new.kinds[messages.start] == RESULT and not messages.same:
        return messages.start + 1, old.length
    returned = [n for n in messages.same if n < new.last_answer] or messages.same
    if not returned:
        return messages.start, messages.old_start
    return returned[-1] + 1, old.length - old.contents[::-1].index(new.contents[returned[-1]])


def _as_window(request: PastRequest, earlier: PastRequest, messages: Overlap) -> Overlap:
    """For turns in one text. A window cuts at the same place each time, and what it keeps has moved."""
    is_same_place = earlier.growth is not None and abs(messages.ahead - earlier.growth.parted_at) <= PIECE
    has_moved = (
        2 * max(messages.ahead, messages.in_texts) < messages.size < earlier.sketch.messages_sample.size
    )
    trimmed = Miss("history_trimmed", request.sketch.path_of_difference(messages.start))
    return messages._replace(difference=trimmed) if is_same_place and has_moved else messages


def _as_rewrite(old: Sketch, new: Sketch, messages: Overlap, end: int) -> Overlap:
    """Tells a history whose oldest turns were dropped from one that was edited."""
    if not messages.same:
        return messages
    start, old_start, size, first = messages.start, messages.old_start, messages.size, messages.same[0]
    old_first = old.contents.index(new.contents[first], old_start)
    fewer = old.messages_between(old_start, old_first + 1) - new.messages_between(start, first + 1)
    # Behind a pinned opening it takes a whole turn: one message less is an edit.
    is_trimmed = fewer >= (1 if old_start == old.head else 2)
    if old.gaps or new.gaps:  # what was left out of either is taken to have come back too
        first_gap = min([end, *[gap for gap in new.gaps if gap >= start]])
        replaced = [] if is_trimmed else [n for n in range(start, first_gap) if n not in messages.same]
        size = min(
            max(size, new.size_between(new.head, end) - new.size_of(replaced)), old.messages_sample.size
        )
    moved = [n for n in range(old_start, old_first) if old.contents[n] in new.contents]
    if is_trimmed and 2 * old.size_of(moved) <= old.size_between(old_start, old_first):
        return messages._replace(size=size, difference=Miss("history_trimmed", new.path_of_difference(start)))
    return messages._replace(size=size)


def _differences(old: Sketch, new: Sketch, parts: tuple[Overlap, ...]) -> list[tuple[int, Overlap]]:
    """Each with the first part of the prompt that it loses."""
    found = []
    if old.model != new.model:
        found.append((TOOLS, Overlap(0, 0, 0, 0, Miss("model_changed", "model"))))
    for part in (TOOLS, SYSTEM, MESSAGES):
        if old.params != new.params and (miss := _changed_param(old, new, part)):
            found.append((part, Overlap(0, old.part_start(part), new.part_start(part), 0, miss)))
        if parts[part].difference:
            found.append((part, parts[part]))
    if old.account != new.account:
        # Keys of one organisation share a cache, so any other difference is the likelier cause. Another
        # host does not, whatever it calls the model and however its API spells tools and their calls.
        has_moved = old.host != new.host and (old.model == new.model or old.rules == new.rules)
        if has_moved and old.tool_names == new.tool_names:
            found = [each for each in found if each[1] is not parts[TOOLS] and each[1] is not parts[MESSAGES]]
        found.insert(0 if has_moved else len(found), (TOOLS, Overlap(0, 0, 0, 0, Miss("account_changed"))))
    return found


def _changed_param(old: Sketch, new: Sketch, part: int) -> Miss | None:
    """The first of those that lose this part of the prompt."""
    for param in new.params + old.params:
        if param.part == part and not (param in old.params and param in new.params):
            if param.name != IMAGES:
                return Miss("params_changed", param.name)
            shown = new if new.first_image else old
            return Miss("messages_changed", shown.path(shown.first_image - 1))
    return None

"""Says how a request differs from each of its relatives, and whether it continues or resembles them."""

from dataclasses import dataclass

from otel_cache.cache.model import Lookup, PastRequest
from otel_cache.catalog.cache_rules import IMAGES, MESSAGES, ROUTING_PARAMS, SYSTEM, TOOLS
from otel_cache.diagnosis.conversations import is_same_conversation
from otel_cache.diagnosis.overlap import (
    SMALLEST_CONSTANT,
    Overlap,
    compare_messages,
    compare_system,
    compare_tools,
)
from otel_cache.diagnosis.versions import FIRST_VERSION, MORE_VERSIONS_THAN_FEATURES, Version, version_after
from otel_cache.records.miss import Miss
from otel_cache.sketch.sketch import INPUT, Sketch


@dataclass(slots=True)
class Change:
    """How a request differs from an earlier one. Sizes and positions are in the new request."""

    earlier: PastRequest
    differences: list[Miss]  # in the order that the cache meets them
    start: int  # the position of the first
    old_start: int  # and that in the earlier request
    inside: int  # how much of the block at `start` is equal ahead of the difference
    size: int  # of all that the earlier request had sent too
    behind: int  # of what comes after the first difference
    behind_in_part: int  # and lies in the same part of the prompt
    replaced: int  # of the tools and system text that stand where the conversation had others
    end: int  # the position after the last block that the two share
    old_end: int
    continues: bool  # it is a later turn of the same conversation
    progress: int  # how far into the earlier turns of that conversation it reaches
    resembles: bool  # it has nearly the same tools and system prompt
    version: Version
    is_rewrite: bool  # of the history, and not just of context that came with the last question

    @property
    def is_certain(self) -> bool:
        """Otherwise the earlier request may belong to another feature."""
        return self.continues or self.resembles or self.version.is_template

    @property
    def closeness(self) -> tuple[float, ...]:
        """Another feature may have been sent the same messages, so a request that does both is closest."""
        ties = (-len(self.differences), self.start, self.size, self.earlier.started)
        return self.continues + self.resembles, self.continues, self.progress, *ties


def find_changes(lookup: Lookup, request: PastRequest, relatives: list[PastRequest]) -> list[Change]:
    """Also notes on the request which version of its prompt it is."""
    sketch, shared, changes = lookup.sketch, lookup.shared, []
    # A request that extends another one unchanged has no need of a relative with a prompt of its own.
    has_own_history = lookup.extends and shared > sketch.head
    for earlier in relatives:
        change = _compare(earlier, request, has_own_history)
        if change is None or not (change.size > sketch.ends[shared] or change.end > shared == change.start):
            continue
        changes.append(change)
        if change.version.number > request.versions:
            request.versions, request.constant_hashes = change.version.number, change.version.constant_hashes
        request.grown_from = max(request.grown_from, change.version.grown_from)
        is_previous_turn = change.resembles and change.progress == sketch.last_answer > 0
        if is_previous_turn and len(change.differences) == 1:
            break  # none can be closer
    if any(change.version.is_aside for change in changes):  # side calls share their conversation, no template
        request.versions = 1
        for change in changes:
            change.version = FIRST_VERSION
    elif len(changes) > 1:  # the closest version need not be the latest, which is the one that has the count
        latest = max([change.version for change in changes], key=lambda version: version.number)
        for change in changes:
            if change.resembles:
                change.version = latest
    return changes


def _compare(earlier: PastRequest, request: PastRequest, has_own_history: bool) -> Change | None:
    old, new = earlier.sketch, request.sketch
    tools, system = compare_tools(old, new), compare_system(old, new)
    is_alike = tools.is_alike and system.is_alike
    if has_own_history and not (is_alike and old.model == new.model):
        return None
    messages = compare_messages(old, new)
    found = _differences(old, new, (tools, system, messages.overlap))
    continues = is_same_conversation(old, new, tools, system, messages)
    if not found or (old.account != new.account and not continues):
        return None
    first = found[0]
    differences = [overlap.difference for overlap in found if overlap.difference]
    size = tools.size + system.size + messages.overlap.size
    version = version_after(earlier, request, size, system, messages.overlap)
    if not continues and all(miss.location in ROUTING_PARAMS for miss in differences):
        # Each conversation may have a key of its own. It is a fault when no key is ever used again.
        if earlier.has_turns or earlier.is_head_reused:
            return None
        resembles = version.number >= MORE_VERSIONS_THAN_FEATURES
        version = version._replace(is_template=resembles)
    elif first is messages.overlap:
        resembles = bool(first.difference and first.difference.hint and _is_most(first.size, new))
    else:
        resembles = is_alike and (new.head > 0 or messages.overlap.size >= SMALLEST_CONSTANT)
    ahead = new.ends[first.new_start] + first.inside
    part_start = new.head if first is messages.overlap else new.tool_count if first is system else 0
    return Change(
        earlier,
        differences,
        start=first.new_start,
        old_start=first.old_start,
        inside=first.inside,
        size=size,
        behind=max(0, size - ahead),
        behind_in_part=max(0, new.ends[part_start] + first.size - ahead),
        replaced=max(0, min(old.ends[old.head], new.ends[new.head]) - tools.size - system.size) * continues,
        end=messages.new_end,
        old_end=messages.old_end,
        continues=continues,
        progress=min(messages.new_end, new.last_answer) * continues,
        resembles=resembles,
        version=version,
        is_rewrite=messages.is_rewrite and not _is_in_last_question(old, messages.overlap.old_start),
    )


def _is_in_last_question(sketch: Sketch, block: int) -> bool:
    return block >= sketch.last_answer and sketch.kinds[block] == INPUT


def _is_most(size: int, sketch: Sketch) -> bool:
    return 2 * size >= sketch.size_between(sketch.head, sketch.length)


def _differences(old: Sketch, new: Sketch, parts: tuple[Overlap, ...]) -> list[Overlap]:
    found = []
    if old.model != new.model:
        found.append(Overlap(0, 0, 0, Miss("model_changed", "model")))
    for part in (TOOLS, SYSTEM, MESSAGES):
        if old.params != new.params and (miss := _changed_param(old, new, part)):
            found.append(Overlap(0, old.part_start(part), new.part_start(part), miss))
        if parts[part].difference:
            found.append(parts[part])
    if old.account != new.account:
        # Keys of one organisation share a cache, so any other difference is the likelier cause. Another
        # host does not, whatever it calls the model and however its API spells a tool.
        has_moved = old.host != new.host and (old.model == new.model or old.rules == new.rules)
        if has_moved and old.tool_names == new.tool_names:
            found = [overlap for overlap in found if overlap is not parts[TOOLS]]
        found.insert(0 if has_moved else len(found), Overlap(0, 0, 0, Miss("account_changed")))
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

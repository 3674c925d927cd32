"""What two requests have in common in each part of the prompt, and where they first differ."""

from collections.abc import Sequence
from typing import NamedTuple

from otel_cache.diagnosis.families import are_alike
from otel_cache.diagnosis.habits import Opening
from otel_cache.records.miss import Hint, Miss, Reason
from otel_cache.sketch.samples import Sample, sampling_error, share_in_all, size_in_both
from otel_cache.sketch.sketch import Sketch
from otel_cache.sketch.texts import compare_texts


class Overlap(NamedTuple):
    """Of one part of the prompt. Sizes are in the new request."""

    size: int  # of what the old request had too, in any place
    old_start: int  # the positions up to which they are equal
    start: int
    ahead: int  # the size of what is equal ahead of the difference
    difference: Miss | None = None
    is_alike: bool = True  # nearly the same
    same: Sequence[int] = ()  # the blocks behind the difference that the old request had too
    in_texts: int = 0  # the size of what its other texts share at their ends, behind the difference


def _equal_up_to(old: Sketch, old_blocks: range, new: Sketch, new_blocks: range) -> tuple[int, int]:
    """The two may have left out different blocks, so equal links are looked for and not counted."""
    if not (old_blocks and new_blocks):
        return old_blocks.start, new_blocks.start
    if old.chain[old_blocks[-1]] == new.chain[new_blocks[-1]]:
        return old_blocks.stop, new_blocks.stop
    theirs = dict(zip(old.chain[old_blocks.start : old_blocks.stop], old_blocks, strict=True))
    for block in reversed(new_blocks):
        if new.chain[block] in theirs:
            return theirs[new.chain[block]] + 1, block + 1
    return old_blocks.start, new_blocks.start


def compare_tools(old: Sketch, new: Sketch) -> Overlap:
    size = new.ends[new.tool_count]
    old_start, start = _equal_up_to(old, range(old.tool_count), new, range(new.tool_count))
    if (old_start, start) == (old.tool_count, new.tool_count):
        return Overlap(size, old_start, start, size)
    hint: Hint | None = None
    theirs = set(old.contents[: old.tool_count])
    is_in_both = old_start < old.tool_count and start < new.tool_count
    if old.tool_contents == new.tool_contents:
        hint = "reordered"
    elif is_in_both and (hint := _hint_in_tool(old, old_start, new, start)):
        theirs.add(new.contents[start])
    known = [block for block in range(new.tool_count) if new.contents[block] in theirs]
    if old.tool_contents != new.tool_contents:
        size = min(new.size_of(known), old.ends[old.tool_count])
    place = new.path_of_difference(start) if start < new.tool_count else old.path_of_difference(old_start)
    # The same names alone are not enough: extractors all call their one tool "submit".
    is_alike = old.tool_names == new.tool_names and (bool(hint) or 2 * len(known) >= new.tool_count)
    return Overlap(size, old_start, start, new.ends[start], Miss("tools_changed", place, hint=hint), is_alike)


def _hint_in_tool(old: Sketch, old_block: int, new: Sketch, new_block: int) -> Hint | None:
    if old.contents[old_block] == new.contents[new_block]:
        return None if new_block in new.gaps else "reordered"
    ours, theirs = new.volatile_tools.get(new_block), old.volatile_tools.get(old_block)
    if ours and theirs and ours.masked == theirs.masked:
        return "timestamp" if ours.times != theirs.times else "random_id"
    return None


def compare_system(old: Sketch, new: Sketch) -> Overlap:
    old_blocks, blocks = range(old.tool_count, old.head), range(new.tool_count, new.head)
    old_start, start = _equal_up_to(old, old_blocks, new, blocks)
    ahead = new.size_between(blocks.start, start)
    if (old_start, start) == (old.head, new.head):
        return Overlap(ahead, old_start, start, ahead)
    overlap = _compare_rest(
        old, range(old_start, old.head), new, range(start, new.head), ahead, "system_changed"
    )
    return _with_sentences(overlap, old.system_sample, new.system_sample)


def compare_messages(old: Sketch, new: Sketch) -> Overlap:
    """Messages that only one of the two has at its end are no difference."""
    old_start, start = _equal_up_to(old, range(old.head, old.length), new, range(new.head, new.length))
    ahead = new.size_between(new.head, start)
    if old_start == old.length or start == new.length:
        return Overlap(ahead, old_start, start, ahead)
    old_blocks, blocks = range(old_start, old.length), range(start, new.length)
    overlap = _compare_rest(old, old_blocks, new, blocks, ahead, "messages_changed")
    return _with_sentences(overlap, old.messages_sample, new.messages_sample)


def _compare_rest(
    old: Sketch, old_blocks: range, new: Sketch, blocks: range, ahead: int, reason: Reason
) -> Overlap:
    """For blocks that begin with a difference. Whole blocks are matched first, then the texts that remain."""
    old_start, start = old_blocks.start, blocks.start
    if not old_blocks or not blocks:  # a block was added or removed at the end
        return Overlap(
            ahead,
            old_start,
            start,
            ahead,
            Miss(reason, new.path(start) if blocks else old.path(old_start), 0),
        )
    theirs, ours = set(old.contents[old_start : old_blocks.stop]), set(new.contents[start : blocks.stop])
    same = [n for n in blocks if new.contents[n] in theirs]
    old_texts = [n for n in old.texts if n in old_blocks and old.contents[n] not in ours]
    texts = [n for n in new.texts if n in blocks and new.contents[n] not in theirs]
    difference, in_texts = Miss(reason, new.path_of_difference(start), None if start in new.gaps else 0), 0
    while old_texts and texts:
        pairs = [(compare_texts(old.texts[a], new.texts[b]), a, b) for a in old_texts for b in texts]
        text, old_block, block = max(pairs, key=lambda pair: pair[0].shared)
        scale = new.size_between(block, block + 1) / max(1, new.texts[block].length)
        in_texts += round(text.shared * scale)
        if (old_block, block) == (old_start, start):
            difference, inside = (
                Miss(reason, new.path(start), text.offset, text.hint),
                round(text.before * scale),
            )
            ahead, in_texts = ahead + inside, in_texts - inside
        old_texts.remove(old_block)
        texts.remove(block)
    in_blocks = new.size_of([n for n in same if n not in new.gaps])
    return Overlap(ahead + in_blocks + in_texts, old_start, start, ahead, difference, False, same, in_texts)


def _with_sentences(overlap: Overlap, old: Sample, new: Sample) -> Overlap:
    shorter, longer = sorted((old.size, new.size))
    exact, sampled = overlap.size, size_in_both(old, new)
    # A sample finds text wherever it stands, but counts only where it finds clearly more.
    size = min(shorter, sampled if sampled > exact + sampling_error(exact, [old, new]) else exact)
    return overlap._replace(size=size, is_alike=are_alike(size, longer))


def constant_size(new: Sketch, overlap: Overlap, neighbours: Sequence[Opening]) -> int:
    """Of what the two requests share in the system prompt or the messages, that which all neighbours have."""
    is_system = overlap.start < new.head
    part = range(new.head) if is_system else range(new.head, new.length)
    ours = new.system_sample if is_system else new.messages_sample
    theirs = [other.system if is_system else other.messages for other in neighbours]
    in_all = set(neighbours[0].hashes).intersection(*[other.hashes for other in neighbours[1:]])
    sampled = round(ours.size * share_in_all(ours, theirs))
    exact = new.size_of([n for n in overlap.same if new.contents[n] in in_all])
    if 2 * sampled >= overlap.ahead:  # its opening is what the others have too
        exact += overlap.ahead
    endings = [text.edges[1:] for n, text in new.texts.items() if n in part and n >= overlap.start]
    if any(map(in_all.intersection, endings)):
        exact += overlap.in_texts
    return min(overlap.size, sampled if sampled > exact + sampling_error(exact, [ours, *theirs]) else exact)

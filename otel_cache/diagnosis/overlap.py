"""What two requests have in common in each part of the prompt, and where they first differ."""

from typing import NamedTuple

from otel_cache.diagnosis.rewrites import find_restatement, find_rewrite, has_same_shape
from otel_cache.records.miss import Hint, Miss, Reason
from otel_cache.sketch.sketch import CALL, RESULT, Sketch
from otel_cache.sketch.texts import NEARLY_ALL, PIECE, compare_texts

SMALLEST_CONSTANT = 2048  # characters; less than this is boilerplate that unrelated prompts share
# One edit spoils the pieces on both sides of it, which weighs much in a short text.
_MOST_OF_A_SHORT_TEXT, _ONE_EDIT = 0.7, 3 * PIECE
_LONGEST_WRAPPING = 128  # characters by which two APIs' forms of one call or result differ


class Overlap(NamedTuple):
    """Of one part of the prompt. Sizes are in the new request."""

    size: int  # of what the old request had too, in any place
    old_start: int  # the positions up to which they are equal
    new_start: int
    difference: Miss | None = None
    inside: int = 0  # how much of the block that differs is equal ahead of the difference
    is_alike: bool = True  # nearly the same
    is_extended: bool = False  # the block that differs is a long text, and has only gained more


class MessageOverlap(NamedTuple):
    overlap: Overlap
    old_end: int  # the positions after the last block that they share
    new_end: int
    is_rewrite: bool = False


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
        return Overlap(size, old_start, start)
    hint: Hint | None = None
    theirs = set(old.contents[: old.tool_count])
    is_in_both = old_start < old.tool_count and start < new.tool_count
    if old.tool_contents == new.tool_contents:
        hint = "reordered"
    elif is_in_both and (hint := _hint_in_tool(old, old_start, new, start)):
        theirs.add(new.contents[start])
    known = [block for block in range(new.tool_count) if new.contents[block] in theirs]
    if old.tool_contents != new.tool_contents:
        size = min(_size_of(new, known), old.ends[old.tool_count])
    place = new.path_of_difference(start) if start < new.tool_count else old.path_of_difference(old_start)
    # The same names alone are not enough: extractors all call their one tool "submit".
    is_alike = old.tool_names == new.tool_names and (bool(hint) or 2 * len(known) >= new.tool_count)
    return Overlap(size, old_start, start, Miss("tools_changed", place, hint=hint), is_alike=is_alike)


def _hint_in_tool(old: Sketch, old_block: int, new: Sketch, new_block: int) -> Hint | None:
    if old.contents[old_block] == new.contents[new_block]:
        return None if new_block in new.gaps else "reordered"
    ours, theirs = new.volatile_tools.get(new_block), old.volatile_tools.get(old_block)
    if ours and theirs and ours.masked == theirs.masked:
        return "timestamp" if ours.times != theirs.times else "random_id"
    return None


def compare_system(old: Sketch, new: Sketch) -> Overlap:
    old_blocks, new_blocks = range(old.tool_count, old.head), range(new.tool_count, new.head)
    old_start, start = _equal_up_to(old, old_blocks, new, new_blocks)
    if (old_start, start) == (old.head, new.head):
        return Overlap(new.system_size, old_start, start)
    overlap = _compare_blocks(old, range(old_start, old.head), new, range(start, new.head), "system_changed")
    size = new.size_between(new.tool_count, start) + overlap.size
    longer = max(old.system_size, new.system_size)
    is_one_edit = size >= _MOST_OF_A_SHORT_TEXT * longer and longer - size <= _ONE_EDIT
    is_alike = is_one_edit or size >= NEARLY_ALL * longer
    return overlap._replace(size=size, is_alike=is_alike)


def compare_messages(old: Sketch, new: Sketch) -> MessageOverlap:
    old_start, start = _equal_up_to(old, range(old.head, old.length), new, range(new.head, new.length))
    equal = Overlap(new.size_between(new.head, start), old_start, start)
    if old_start == old.length or start == new.length:
        return MessageOverlap(equal, old_start, start)
    return (
        _respelled_calls(old, new, equal)
        or _rewritten_history(old, new, equal)
        or _shared_text(old, new, equal)
        or MessageOverlap(equal, old_start, start)
    )


def _respelled_calls(old: Sketch, new: Sketch, equal: Overlap) -> MessageOverlap | None:
    """A tool loop that moved to another API is the same, although each call and result is spelled anew."""
    old_start, start = equal.old_start, equal.new_start
    has_moved = old.host != new.host and start > new.head and new.kinds[start] == CALL
    if not (has_moved and has_same_shape(old, new, old_start, start, _LONGEST_WRAPPING)):
        return None
    end = start + old.length - old_start
    return MessageOverlap(Overlap(new.size_between(new.head, end), old.length, end), old.length, end)


def _rewritten_history(old: Sketch, new: Sketch, equal: Overlap) -> MessageOverlap | None:
    old_start, start = equal.old_start, equal.new_start
    rewrite = find_rewrite(old, new, old_start, start) or find_restatement(old, new, old_start, start)
    if rewrite is None:
        return None
    difference, inside = Miss(rewrite.reason, new.path_of_difference(start)), 0
    has_texts = old_start in old.texts and start in new.texts
    if rewrite.reason == "messages_changed" and has_texts and old.contents[old_start] != new.contents[start]:
        edit = _compare_blocks(
            old, range(old_start, old_start + 1), new, range(start, start + 1), rewrite.reason
        )
        difference, inside = edit.difference or difference, edit.inside
    overlap = Overlap(equal.size + rewrite.size, old_start, start, difference, inside)
    return MessageOverlap(overlap, rewrite.old_end, rewrite.new_end, is_rewrite=True)


def _shared_text(old: Sketch, new: Sketch, equal: Overlap) -> MessageOverlap | None:
    """The last message with a small edit and an answer to it, or much of the same text in another input."""
    old_start, start = equal.old_start, equal.new_start
    if 0 < start == new.last_answer:  # a reminder that trails each turn, behind a conversation that moved on
        return None
    is_answered = old_start == old.length - 1 and start == new.last_answer - 1 and start in new.texts
    if not is_answered and new.size_between(start, new.length) < SMALLEST_CONSTANT:
        return None
    old_blocks, new_blocks = range(old_start, old.length), range(start, new.length)
    rest = _compare_blocks(old, old_blocks, new, new_blocks, "messages_changed")
    overlap = rest._replace(size=equal.size + rest.size)
    if is_answered and rest.size >= NEARLY_ALL * old.size_between(old_start, old.length):
        return MessageOverlap(overlap, old.length, start + 1, is_rewrite=True)
    if rest.size < SMALLEST_CONSTANT:
        return None
    return MessageOverlap(overlap, _end_of_shared(old, old_blocks, new), _end_of_shared(new, new_blocks, old))


def _size_of(sketch: Sketch, blocks: list[int]) -> int:
    return sum([sketch.ends[block + 1] - sketch.ends[block] for block in blocks])


def _end_of_shared(ours: Sketch, blocks: range, theirs: Sketch) -> int:
    known = set(theirs.contents)
    return 1 + max((n for n in blocks if ours.contents[n] in known or n in ours.texts), default=blocks.start)


def _compare_blocks(
    old: Sketch, old_blocks: range, new: Sketch, new_blocks: range, reason: Reason
) -> Overlap:
    """For blocks that begin with a difference. Whole blocks are matched first, then the texts that remain."""
    old_start, start = old_blocks.start, new_blocks.start
    if not old_blocks or not new_blocks:  # a block was added or removed at the end
        return Overlap(
            0, old_start, start, Miss(reason, new.path(start) if new_blocks else old.path(old_start), 0)
        )
    theirs, ours = set(old.contents[old_start : old_blocks.stop]), set(new.contents[start : new_blocks.stop])
    # Two conversations that read the same file cannot share it, so a tool's results do not count.
    same = [n for n in new_blocks if new.contents[n] in theirs and new.kinds[n] != RESULT]
    size = _size_of(new, same)
    old_texts = [n for n in old.texts if n in old_blocks and old.contents[n] not in ours]
    new_texts = [n for n in new.texts if n in new_blocks and new.contents[n] not in theirs]
    difference = Miss(reason, new.path_of_difference(start), None if start in new.gaps else 0)
    inside, is_extended = 0, False
    for block in new_texts if old_texts else ():
        versions = [(compare_texts(old.texts[n], new.texts[block]), n) for n in old_texts]
        text, old_block = max(versions, key=lambda pair: (pair[0].shared, -pair[1]))
        scale = new.size_between(block, block + 1) / max(1, new.texts[block].length)
        size += round(text.shared * scale)
        if (old_block, block) == (old_start, start):
            difference = Miss(reason, new.path(start), text.offset, text.hint)
            inside = round(text.before * scale)
            is_extended = text.is_extended and text.shared >= SMALLEST_CONSTANT
    return Overlap(size, old_start, start, difference, inside, is_extended=is_extended)

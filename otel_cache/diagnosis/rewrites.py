"""Tells a rewritten history from a branch: both differ at some message, but only in a rewrite do the
earlier request's later messages come back."""

from typing import NamedTuple

from otel_cache.records.miss import Reason
from otel_cache.sketch.sketch import ANSWER, INPUT, RESULT, Sketch
from otel_cache.sketch.texts import compare_texts

# Sizes in characters: more than a greeting; more than a stock phrase; unlikely to be sent twice by chance.
PHRASE, SENTENCE, PARAGRAPH = 16, 48, 200
SHORTEST_WINDOW = 12  # characters; a window's messages come back in a row, so fewer will do
_MOST_PINNED_MESSAGES = 2  # a window may keep the opening of a conversation
_MOST_EXAMPLE_MESSAGES_IN_A_ROW = 4  # two worked examples may follow each other again by chance
_MOST_WINDOW_TRIES = 50  # keeps the time linear where one message recurs throughout
_LONGEST_STAMP = 16  # characters by which a message's time or number may grow
_SMALLEST_KEPT_TURNS = 1024  # characters; a shorter history is no loss worth naming

_Pair = tuple[int, int]  # a block of the old request, and one of the new
_Pairs = list[_Pair]


class Rewrite(NamedTuple):
    reason: Reason
    size: int  # of what came back
    old_end: int  # how far the requests would match but for it
    new_end: int


def find_rewrite(old: Sketch, new: Sketch, old_start: int, new_start: int) -> Rewrite | None:
    """The messages differ first at these blocks, and both requests have a block there."""
    # One tool call has one result, so another one in its place is neither a branch nor a window.
    is_other_result = old.kinds[old_start] == new.kinds[new_start] == RESULT
    has_grown = new.owners[-1] > old.owners[-1]
    again = _what_comes_back(old, new, old_start, new_start)
    if again and again[-1][0] >= old.length - 2:
        is_trimmed = not is_other_result and _drops_oldest(old, new, (old_start, new_start), again[0])
        if _is_no_coincidence(old, new, old_start, again, is_trimmed):
            old_end, new_end = again[-1][0] + 1, again[-1][1] + 1
            if has_grown and not is_trimmed:
                return _edited(old, new, old_start, new_start, old_end, new_end)
            if old.gaps or new.gaps:
                size = _size_with_gaps(old, new, range(new_start, new_end), again, is_trimmed)
            else:
                size = _size(old, again)
            return Rewrite("history_trimmed" if is_trimmed else "messages_changed", size, old_end, new_end)
    if is_other_result and has_grown:  # if it was the last thing sent, nothing can come back after it
        return _edited(old, new, old_start, new_start, old.length, new_start + 1)
    return None


def _what_comes_back(old: Sketch, new: Sketch, old_start: int, new_start: int) -> _Pairs:
    old_blocks, new_blocks = range(old_start, old.length), range(new_start, new.length)
    if set(old.contents[old_start:]).isdisjoint(new.contents[new_start:]):
        return []
    # A repeated block can mislead a greedy match from one end, but seldom from both.
    return _window(old, new, old_start, new_start) or max(
        _matches(old, old_blocks, new, new_blocks),
        _matches(old, old_blocks[::-1], new, new_blocks[::-1])[::-1],
        key=lambda pairs: _size(old, pairs),
    )


def _drops_oldest(old: Sketch, new: Sketch, difference: _Pair, first_again: _Pair) -> bool:
    """Behind a pinned opening it takes a whole turn: one message less is an edit."""
    (old_start, new_start), (old_first, new_first) = difference, first_again
    pinned = old.message_at(old_start) - old.message_at(old.head)
    dropped = old.messages_between(old_start, old_first + 1) - new.messages_between(new_start, new_first + 1)
    return pinned <= _MOST_PINNED_MESSAGES and dropped >= (2 if pinned else 1)


def _edited(old: Sketch, new: Sketch, old_start: int, new_start: int, old_end: int, new_end: int) -> Rewrite:
    """The earlier turns were sent again, edited or not, and no more of them than both requests hold."""
    end = next((position for position in new.turn_ends() if position >= new_end), new_end)
    size = min(old.size_between(old_start, old.length), new.size_between(new_start, end))
    # A last input may have been a passing reminder. A last result was edited like the others.
    return Rewrite("messages_changed", size, old.length if old.kinds[-1] == RESULT else old_end, new_end)


def find_restatement(old: Sketch, new: Sketch, old_start: int, new_start: int) -> Rewrite | None:
    """Every message came back with a small edit, such as its age, so only their sizes still match."""
    ours, theirs = new.texts.get(new_start), old.texts.get(old_start)
    if not (ours and theirs and has_same_shape(old, new, old_start, new_start, _LONGEST_STAMP)):
        return None
    if ours.masked != theirs.masked and 2 * compare_texts(theirs, ours).shared < ours.length:
        return None
    end = new_start + old.length - old_start
    return Rewrite("messages_changed", old.size_between(old_start, old.length), old.length, end)


def has_same_shape(old: Sketch, new: Sketch, old_start: int, new_start: int, tolerance: int) -> bool:
    """Whether the new request's history has blocks of the same kinds and sizes as the rest of the old."""
    end = new_start + old.length - old_start
    if old.last_answer < old_start or end > new.last_answer or old.gaps or new.gaps:
        return False
    pairs = zip(range(old_start, old.length), range(new_start, end), strict=True)
    return (
        old.size_between(old_start + 1, old.length) >= _SMALLEST_KEPT_TURNS
        and old.kinds[old_start:] == new.kinds[new_start:end]
        and all(abs(old.size_between(a, a + 1) - new.size_between(b, b + 1)) <= tolerance for a, b in pairs)
    )


def _is_no_coincidence(old: Sketch, new: Sketch, start: int, again: _Pairs, is_trimmed: bool) -> bool:
    """Stock phrases and templates recur in unrelated requests, but as a small part of them."""
    (old_first, new_first), (old_last, new_last) = again[0], again[-1]
    size, messages = _size(old, again), old.messages_between(old_first, old_last + 1)
    goes_on = new.message_at(new_last) < new.owners[-1]
    is_summarised = is_trimmed and start == old.head and new_first > new.head
    if is_summarised and size < _SMALLEST_KEPT_TURNS <= old.size_between(start, old_first):
        return False
    is_window = is_trimmed and goes_on and old_last - old_first + 1 == len(again)
    # Worked examples that are picked for each question recur too, but that question does not come back.
    is_question_gone = old.kinds[old_last:] == bytes([ANSWER, INPUT])
    if is_question_gone and new.owners[-1] == old.owners[-1]:
        return is_window and messages > _MOST_EXAMPLE_MESSAGES_IN_A_ROW
    if is_window:
        return messages > 1 or size >= SHORTEST_WINDOW
    if not goes_on:
        # Two runs of one task can make the same calls and get the same results, under other ids.
        only_ids_differ = old_first == start and new_first - new.head == start - old.head
        if only_ids_differ or messages == 1 or new.owners[-1] > old.owners[-1]:
            return False
    elif messages == 1 and size < SENTENCE:
        return False
    is_history = goes_on and messages > 1
    if old.gaps or new.gaps:  # too few of the blocks are known to take a share of them
        return is_history and size >= PARAGRAPH
    is_most_text = 2 * size >= old.size_between(start, old.length)
    if start == old.head and not (is_most_text or (goes_on and size >= PARAGRAPH)):
        return False  # nothing ahead of the difference shows that this is the same conversation
    is_most_blocks = 2 * (start - old.head + len(again)) >= old.length - old.head
    return is_most_blocks or (is_history and is_most_text)


def _size(old: Sketch, pairs: _Pairs) -> int:
    return sum([old.ends[block + 1] - old.ends[block] for block, _ in pairs])


def _size_with_gaps(old: Sketch, new: Sketch, blocks: range, again: _Pairs, is_trimmed: bool) -> int:
    """What was left out of a sketch is taken to have come back too."""
    first_gap, matched = min(new.gaps & set(blocks), default=blocks.stop), {block for _, block in again}
    replaced = () if is_trimmed else [n for n in range(blocks.start, first_gap) if n not in matched]
    size = new.size_between(blocks.start, blocks.stop) - sum(new.size_between(n, n + 1) for n in replaced)
    return min(size, old.size_between(old.head, old.length))


def _window(old: Sketch, new: Sketch, old_start: int, new_start: int) -> _Pairs:
    """The longest end of the old request with which the new one carries on."""
    firsts = [n for n in range(old_start, old.length) if old.contents[n] == new.contents[new_start]]
    for first in firsts[:_MOST_WINDOW_TRIES]:
        if old.contents[first:] == new.contents[new_start : new_start + old.length - first]:
            return [(block, block - first + new_start) for block in range(first, old.length)]
    return []


def _matches(old: Sketch, old_blocks: range, new: Sketch, new_blocks: range) -> _Pairs:
    """Pairs of equal blocks that come in the same order in both requests, found greedily."""
    places: dict[int, list[int]] = {}
    for rank in reversed(range(len(new_blocks))):
        places.setdefault(new.contents[new_blocks[rank]], []).append(rank)
    pairs, last = [], -1
    for block in old_blocks:
        ranks = places.get(old.contents[block], [])
        while ranks and ranks[-1] <= last:
            ranks.pop()
        if ranks:
            last = ranks.pop()
            pairs.append((block, new_blocks[last]))
    return pairs

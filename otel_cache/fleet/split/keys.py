"""The hashes by which a call finds the others that bear on its verdict. They are equal in every process."""

from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from otel_cache.catalog.cache_rules import MESSAGES, SYSTEM, TOOLS
from otel_cache.sketch.sketch import Sketch

_SMALLEST_OWN_BLOCK = 64  # characters; shorter blocks recur in unrelated conversations
_BLOCKS_OF_AN_OPENING = 2
_SENTENCES = 6  # as many as a request leaves for the judge to find it by


class Keys(NamedTuple):
    turns: list[int]  # that it shares with its previous or next turn, the surest first
    sentences: list[int]  # for a conversation that is pasted into one text
    prefixes: list[int]  # that other conversations may keep warm; first the longest that it stores


NO_KEYS = Keys([], [], [])


def keys_of(sketch: Sketch, conversation_id: str | None) -> Keys:
    # An early turn whose opening was edited has no block of the turn before, and few of its first sentences.
    is_early_turn = 0 < sketch.last_answer - sketch.head <= _BLOCKS_OF_AN_OPENING
    sentences = list(sketch.messages_sample.sentences[: None if is_early_turn else _SENTENCES])
    return Keys(_turn_keys(sketch, conversation_id), sentences, _prefix_keys(sketch))


def _turn_keys(sketch: Sketch, conversation_id: str | None) -> list[int]:
    """They leave out the head, so they hold through a handoff or a changed system prompt."""
    head, length, answer, ends = sketch.head, sketch.length, sketch.last_answer, sketch.ends
    # Sizes go into each hash because 32 bits alone would often be equal among millions of calls.
    keys = [
        hash((sketch.chain[end - 1], sketch.contents[end - 1], ends[end] - ends[head]))
        for end in (answer, answer - 1, length, length - 1)
        if end > head
    ]
    # A history that was trimmed or edited still has the last blocks of the turn before.
    keys += [
        hash((sketch.contents[block], size))
        for block in (answer - 1, answer - 2, length - 1, length - 2, head)
        if head <= block < length and (size := ends[block + 1] - ends[block]) >= _SMALLEST_OWN_BLOCK
    ]
    if conversation_id is not None:
        keys.append(xxh3_64_intdigest(conversation_id.encode()) >> 1)
    return list(dict.fromkeys(keys))


def _prefix_keys(sketch: Sketch) -> list[int]:
    """As in `Sketch.prefix_keys`, whose hashes of names differ from one process to the next."""
    tools, head, length, chain = sketch.tool_count, sketch.head, sketch.length, sketch.chain
    positions = [
        sketch.last_marker or length,
        *range(tools, head + 2),
        sketch.last_answer,
        length - 1,
        length,
    ]
    positions += [marker.position for marker in sketch.markers]
    salts, salt = [], hash((sketch.account, sketch.model))
    for part, start in ((TOOLS, 0), (SYSTEM, tools), (MESSAGES, head)):
        values = [param.value for param in sketch.params if param.part == part] if sketch.params else ()
        salts.append(salt := hash((salt, chain[start - 1] if start else 0, *values)))
    return [
        salts[(end > tools) + (end > head)] ^ chain[end - 1] ^ sketch.ends[end] << 24
        for end in dict.fromkeys(positions)
        if 0 < end <= length
    ]

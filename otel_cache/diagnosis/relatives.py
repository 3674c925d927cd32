"""Finds the earlier requests that are worth comparing with a request, although their prefixes differ.

Each request leaves *clues* in the model: hashes that a later turn or version of it would have too.
"""

from collections.abc import Sequence

from otel_cache.cache.model import CacheModel, Lookup, PastRequest
from otel_cache.diagnosis.overlap import SMALLEST_CONSTANT
from otel_cache.diagnosis.rewrites import SHORTEST_WINDOW
from otel_cache.sketch.sketch import CALL, Sketch

_LAST_BLOCKS_SEARCHED = 64  # for the end of an earlier request: two turns for each of 16 workers
_MOST_RELATIVES = 4  # of each sort: by the messages, and by the texts


def clues_left_by(sketch: Sketch) -> list[int]:
    """Those of its texts hold only within its account, and those of its last messages anywhere."""
    account, head, clues = sketch.account, sketch.head, []
    with_tools = hash((account, sketch.tool_names))
    for block, text in sketch.texts.items():
        if block < head or text.length >= SMALLEST_CONSTANT:
            clues.append(with_tools ^ text.masked)
            clues += [account ^ clue for clue in text.clues]
        elif text.volatiles:
            clues.append(account ^ text.masked)
    conversation, has_messages = sketch.conversation, sketch.length > head
    if has_messages:
        clues.append(account ^ conversation)
    if CALL in sketch.kinds:  # each API spells calls its own way, so only the task leads to another host
        clues.append(sketch.model ^ conversation)
    if sketch.tool_count:
        clues.append(with_tools)
    if has_messages:
        clues.append(sketch.chain[-1])
        clues += _block_clues(sketch, range(max(head, sketch.length - 2), sketch.length))
    return clues


def find_relatives(model: CacheModel, lookup: Lookup, own_clues: Sequence[int]) -> list[PastRequest]:
    """Those with the same messages first, as the previous turn is most likely among them."""
    sketch = lookup.sketch
    if lookup.is_next_turn:
        return []
    last_blocks = range(sketch.length - 1, max(sketch.head, sketch.length - _LAST_BLOCKS_SEARCHED) - 1, -1)
    relatives = [
        *model.find(sketch.chain[sketch.head :][::-1])[:_MOST_RELATIVES],
        *model.find(_block_clues(sketch, last_blocks))[:_MOST_RELATIVES],
        *([lookup.sharer] if lookup.sharer else ()),
        *model.find(own_clues)[:_MOST_RELATIVES],
    ]
    return list(dict.fromkeys(relatives))


def _block_clues(sketch: Sketch, blocks: range) -> list[int]:
    """For a message's block wherever it stands: with the one before it, and alone."""
    contents, ends, head = sketch.contents, sketch.ends, sketch.head
    pairs = [hash((contents[n], contents[n - 1])) for n in blocks if n > head]
    return pairs + [contents[n] for n in blocks if ends[n + 1] - ends[n] >= SHORTEST_WINDOW]

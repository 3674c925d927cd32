"""Chooses the blocks of a sketch that are exported: those that another request is likely to have too."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

from otel_cache.sketch.samples import SAMPLED_SENTENCES
from otel_cache.sketch.sketch import Sketch

LONGEST = 2048  # characters of a span's sketch


class Allowance(NamedTuple):
    """How many of each thing are kept."""

    tools: int
    system: int
    last_blocks: int  # a turn seldom adds more, and a rewrite is recognised by them
    turns: int  # the ends of earlier turns, at which other processes' requests ended
    texts: int  # of the head, and again of the messages
    text_steps: int
    sentences: int  # likewise
    longest: int = LONGEST


# The first that fits is taken.
FOR_A_SPAN = (
    Allowance(10, 6, 10, 12, 2, 12, 20),
    Allowance(6, 4, 8, 8, 1, 12, 16),
    Allowance(2, 2, 6, 3, 1, 6, 10),
    Allowance(0, 0, 2, 1, 0, 0, 0),
)
FOR_THIS_MACHINE = (Allowance(256, 64, 256, 16, 12, 128, SAMPLED_SENTENCES, sys.maxsize),)
_FIRST_BLOCKS = 3  # where a window cuts, and a summary stands
_MOST_MARKERS = 4  # no provider takes more
_MOST_LANDMARKS = 5


def choose_texts(sketch: Sketch, part: range, allowance: Allowance) -> list[int]:
    """The longest text, then those with a time or an id, then the others."""
    texts = sketch.texts
    by_length = sorted([block for block in texts if block in part], key=lambda block: -texts[block].length)
    by_length[1:] = sorted(by_length[1:], key=lambda block: not texts[block].volatiles)
    return by_length[: allowance.texts]


def choose_in_head(sketch: Sketch, allowance: Allowance, texts: list[int]) -> list[int]:
    tools, head = sketch.tool_count, sketch.head
    # Those with the smallest hashes are the same tools, however the list is ordered.
    blocks = sorted(range(tools), key=sketch.contents.__getitem__)[: allowance.tools]
    blocks += [tools - 1, *range(tools, tools + allowance.system), head - 1]
    return _chosen(sketch, range(head), blocks, texts)


def choose_in_messages(sketch: Sketch, allowance: Allowance, texts: list[int]) -> list[int]:
    head, length = sketch.head, sketch.length
    if length - head <= _FIRST_BLOCKS + allowance.last_blocks:
        return list(range(head, length))
    blocks = [*range(head, head + _FIRST_BLOCKS), *range(length - allowance.last_blocks, length)]
    blocks += [end - 1 for end in sketch.turn_ends()[-allowance.turns :]]
    blocks += [head + count - 1 for count in _landmarks(length - head)]
    return _chosen(sketch, range(head, length), blocks, texts)


def _chosen(sketch: Sketch, part: range, blocks: Iterable[int], texts: list[int]) -> list[int]:
    marked = [marker.position - 1 for marker in sketch.markers[-_MOST_MARKERS:]]
    wanted = {*blocks, *marked, sketch.first_image - 1, *texts, *[block - 1 for block in texts]}
    return sorted(filter(part.__contains__, wanted))


def _landmarks(count: int) -> list[int]:
    """Round numbers below `count`, which conversations of about that length have in common."""
    top = count.bit_length()
    return [count >> bits << bits for bits in range(max(0, top - _MOST_LANDMARKS + 1), top)] + [1 << top >> 2]

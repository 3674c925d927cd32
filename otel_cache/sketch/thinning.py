"""Chooses the blocks of a sketch that are exported: those that another request is likely to have too."""

from typing import NamedTuple

from otel_cache.sketch.sketch import Sketch


class Allowance(NamedTuple):
    """How many of each thing are kept."""

    tools: int
    system: int
    last_blocks: int  # a turn seldom adds more, and a rewrite is recognised by them
    turns: int  # the ends of earlier turns, at which other processes' requests ended
    texts: int


# The first that fits is taken.
ALLOWANCES = (
    Allowance(16, 6, 12, 16, 3),
    Allowance(8, 4, 10, 8, 2),
    Allowance(2, 2, 6, 3, 1),
    Allowance(0, 0, 2, 1, 0),
)
_FIRST_BLOCKS = 3  # where a window cuts, and a summary stands
_MOST_MARKERS = 4  # no provider takes more
_MOST_LANDMARKS = 5


def choose_texts(sketch: Sketch, allowance: Allowance) -> list[int]:
    """The longest text, then those with a time or an id, then the others."""
    texts = sketch.texts
    by_length = sorted(texts, key=lambda block: -texts[block].length)
    return (by_length[:1] + sorted(by_length[1:], key=lambda block: not texts[block].volatiles))[
        : allowance.texts
    ]


def choose_blocks(sketch: Sketch, allowance: Allowance, texts: list[int]) -> list[int]:
    tool_count, head, length = sketch.tool_count, sketch.head, sketch.length
    ends = {
        tool_count,
        head,
        sketch.first_image,
        *[marker.position for marker in sketch.markers[-_MOST_MARKERS:]],
    }
    ends.update(texts, [block + 1 for block in texts])
    # Those with the smallest hashes are the same tools, however the list is ordered.
    ends.update(
        [n + 1 for n in sorted(range(tool_count), key=sketch.contents.__getitem__)[: allowance.tools]]
    )
    ends.update(range(tool_count + 1, min(head, tool_count + allowance.system) + 1))
    ends.update(range(head + 1, min(length, head + _FIRST_BLOCKS) + 1))
    ends.update(range(max(head, length - allowance.last_blocks) + 1, length + 1))
    if length - head > _FIRST_BLOCKS + allowance.last_blocks:
        ends.update(sketch.turn_ends()[-allowance.turns :])
        ends.update([head + count for count in _landmarks(length - head)])
    return sorted([end - 1 for end in ends if end])


def _landmarks(count: int) -> list[int]:
    """Round numbers below `count`, which conversations of about that length have in common."""
    top = count.bit_length()
    return [count >> bits << bits for bits in range(max(0, top - _MOST_LANDMARKS + 1), top)] + [1 << top >> 2]

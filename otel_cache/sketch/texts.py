"""Hashes of the beginnings and endings of a text, which tell where two versions of it differ."""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, starmap
from typing import NamedTuple

from xxhash import xxh32_intdigest

from otel_cache.records.miss import Hint
from otel_cache.sketch.volatile import Volatile, find_volatiles, hint_between, without

PIECE = 64  # characters; a change is located to within one piece
_PIECES = struct.Struct(f"{4 * PIECE}s")  # in UTF-32, a slice of bytes is a slice of characters
_EDGE_PIECES = 8
_MOST_COARSE_STEPS = 64
NEARLY_ALL = 0.9  # texts that share this much are two versions of one
_MOST_MASKED = 128  # characters; times and ids that take more, and do not leave nearly all, are the content


@dataclass(slots=True, weakref_slot=True, eq=False)
class TextDigest:
    length: int
    step: int  # characters between two entries of `forward` or `backward`
    forward: Sequence[int]  # hashes of ever longer beginnings
    backward: Sequence[int]  # and endings
    volatiles: Sequence[Volatile]
    masked: int  # the hash without times and ids
    edges: tuple[int, ...]  # hashes of the opening and of the close, if it is long enough to have them

    @property
    def nbytes(self) -> int:
        return 650 + 17 * len(self.forward) + 200 * len(self.volatiles)


class TextOverlap(NamedTuple):
    offset: int  # the texts are equal up to here, and differ within the next step
    before: int  # characters that they share ahead of the first difference
    shared: int  # and after the last one too
    hint: Hint | None


def digest_text(text: str) -> TextDigest:
    wide = memoryview(text.encode("utf-32-le"))
    odd = len(wide) % _PIECES.size
    forward = array("Q", accumulate(_piece_hashes(wide[: len(wide) - odd])))
    backward = array("Q", accumulate(reversed(_piece_hashes(wide[odd:]))))
    volatiles = find_volatiles(text, text.encode())
    masked = without(volatiles, text)
    if len(text) - len(masked) > _MOST_MASKED and len(masked) < NEARLY_ALL * len(text):
        masked = text
    edges = (*forward[_EDGE_PIECES - 1 : _EDGE_PIECES], *backward[_EDGE_PIECES - 1 : _EDGE_PIECES])
    return TextDigest(len(text), PIECE, forward, backward, volatiles, xxh32_intdigest(masked.encode()), edges)


def _piece_hashes(wide: memoryview) -> list[int]:
    return list(starmap(xxh32_intdigest, _PIECES.iter_unpack(wide)))


def compare_texts(old: TextDigest, new: TextDigest) -> TextOverlap:
    step, shorter = max(old.step, new.step), min(old.length, new.length)
    offset = _equal_length(old.forward, old.step, new.forward, new.step)
    hint = hint_between(new.volatiles, old.volatiles, offset, offset + step)
    # The difference lies somewhere in the next step: on average, halfway.
    before = min(shorter, offset + step // 2) if offset else 0
    if old.masked == new.masked:
        return TextOverlap(offset, before, new.length, hint)
    closing = _equal_length(old.backward, old.step, new.backward, new.step)
    return TextOverlap(offset, before, min(shorter, before + (closing + step // 2 if closing else 0)), hint)


def _equal_length(ours: Sequence[int], our_step: int, theirs: Sequence[int], their_step: int) -> int:
    """Steps are powers of two, so the coarser one is a multiple of the finer."""
    step = our_step
    if our_step != their_step:
        step = max(our_step, their_step)
        ours, theirs = thinned(ours, step // our_step), thinned(theirs, step // their_step)
    if not (ours and theirs and ours[0] == theirs[0]):
        return 0
    # Running hashes that differ once differ from there on.
    return step * bisect_left(range(min(len(ours), len(theirs))), True, key=lambda n: ours[n] != theirs[n])


def thinned(hashes: Sequence[int], factor: int) -> Sequence[int]:
    return hashes[factor - 1 :: factor]


def coarse(text: TextDigest) -> TextDigest:
    """Of a bounded size, however long the text."""
    every = 1 << (len(text.forward) // _MOST_COARSE_STEPS).bit_length()
    forward, backward = thinned(text.forward, every), thinned(text.backward, every)
    return TextDigest(text.length, text.step * every, forward, backward, (), text.masked, text.edges)

"""Hashes of the pieces of a text, from which two versions can be compared without either."""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, starmap
from typing import NamedTuple

from xxhash import xxh32_intdigest

from otel_cache.records.miss import Hint
from otel_cache.sketch.volatile import Volatile, find_volatiles, hint_between, without

PIECE = 64  # characters; a change is located to within one piece
_PIECES = struct.Struct(f"{4 * PIECE}s")  # in UTF-32, a slice of bytes is a slice of characters
_CLUE_PIECES = 8  # so many pieces at either end lead to other versions of a text
_SAMPLED_SENTENCES = 96  # enough to estimate a shared part to about a twentieth of the text
_SENTENCE_CLUES = 10
_SHORTEST_SENTENCE = 8
_MOST_SENTENCES = 4000  # bounds the time; the rest of the text counts as one more
_LONGEST_MEAN_SENTENCE = 256
_SAMPLING_ERROR = 0.125  # of a text's length
NEARLY_ALL = 0.9  # texts that share this much are two versions of one
_MOST_MASKED = 128  # characters; times and ids that take more, and do not leave nearly all, are the content


@dataclass(slots=True, weakref_slot=True, eq=False)
class TextDigest:
    length: int
    step: int  # characters between two entries of `forward` or `backward`
    forward: Sequence[int]  # hashes of ever longer beginnings
    backward: Sequence[int]  # and endings
    sentences: Mapping[int, int]  # lengths by hash, of those with the smallest hashes: this survives a shift
    volatiles: Sequence[Volatile]
    masked: int  # the hash without times and ids
    edges: tuple[int, ...]  # hashes of the opening and of the close
    clues: tuple[int, ...] = field(init=False)  # another version of this text very likely has one of them too

    def __post_init__(self) -> None:
        self.clues = (self.masked, *self.edges, *islice(self.sentences, _SENTENCE_CLUES))

    @property
    def nbytes(self) -> int:
        return 950 + 17 * len(self.forward) + 110 * len(self.sentences) + 200 * len(self.volatiles)


class TextOverlap(NamedTuple):
    offset: int  # the texts are equal up to here, and differ within the next step
    before: int  # characters that they share ahead of the first difference
    shared: int  # characters that they share in all
    hint: Hint | None
    is_extended: bool  # the new text is the old one with more put in at the offset


def digest_text(text: str) -> TextDigest:
    wide = memoryview(text.encode("utf-32-le"))
    odd = len(wide) % _PIECES.size
    forward = array("Q", accumulate(_piece_hashes(wide[: len(wide) - odd])))
    backward = array("Q", accumulate(reversed(_piece_hashes(wide[odd:]))))
    encoded = text.encode()
    volatiles = find_volatiles(text, encoded)
    masked = without(volatiles, text)
    if len(text) - len(masked) > _MOST_MASKED and len(masked) < NEARLY_ALL * len(text):
        masked = text
    edges = (*forward[_CLUE_PIECES - 1 : _CLUE_PIECES], *backward[_CLUE_PIECES - 1 : _CLUE_PIECES])
    sentences = _sample_sentences(encoded)
    return TextDigest(
        len(text), PIECE, forward, backward, sentences, volatiles, xxh32_intdigest(masked.encode()), edges
    )


def _piece_hashes(wide: memoryview) -> list[int]:
    return list(starmap(xxh32_intdigest, _PIECES.iter_unpack(wide)))


def _sample_sentences(encoded: bytes) -> dict[int, int]:
    lines = (encoded if encoded.isascii() else encoded.replace("。".encode(), b".")).replace(b".", b"\n")
    sentences = lines.split(b"\n", _MOST_SENTENCES)
    if len(sentences) * _LONGEST_MEAN_SENTENCE < min(len(encoded), _MOST_SENTENCES * _LONGEST_MEAN_SENTENCE):
        sentences = encoded.split(b"e ", _MOST_SENTENCES)  # any cut that follows the content will do
    lengths = {xxh32_intdigest(line): len(line) for line in sentences if len(line) >= _SHORTEST_SENTENCE}
    return {key: lengths[key] for key in sorted(lengths)[:_SAMPLED_SENTENCES]}


def compare_texts(old: TextDigest, new: TextDigest) -> TextOverlap:
    step, shorter = max(old.step, new.step), min(old.length, new.length)
    offset = _equal_length(old.forward, old.step, new.forward, new.step)
    closing = _equal_length(old.backward, old.step, new.backward, new.step)
    hint = hint_between(new.volatiles, old.volatiles, offset, offset + step)
    # The difference lies somewhere in the next step: on average, halfway.
    before, after = (min(shorter, length + step // 2) if length else 0 for length in (offset, closing))
    if old.masked == new.masked:
        return TextOverlap(offset, before, new.length, hint, is_extended=False)
    longer = old if old.length >= new.length else new
    in_both = sum([length for key, length in new.sentences.items() if key in old.sentences])
    by_sentence = longer.length * in_both // max(1, sum(longer.sentences.values()))
    # The ends are exact and the sample is not, so it counts only where it finds clearly more, or nearly all.
    is_telling = by_sentence >= min(
        before + after + _SAMPLING_ERROR * longer.length, NEARLY_ALL * longer.length
    )
    shared = max(before + after, by_sentence * is_telling)
    is_extended = old.length < min(new.length, offset + closing + 2 * step)
    return TextOverlap(offset, before, min(shorter, shared), hint, is_extended)


def _equal_length(ours: Sequence[int], our_step: int, theirs: Sequence[int], their_step: int) -> int:
    """Steps are powers of two, so the coarser one is a multiple of the finer."""
    step = max(our_step, their_step)
    if our_step != their_step:
        ours, theirs = thinned(ours, step // our_step), thinned(theirs, step // their_step)
    # Running hashes that differ once differ from there on.
    return step * bisect_left(range(min(len(ours), len(theirs))), True, key=lambda n: ours[n] != theirs[n])


def thinned(hashes: Sequence[int], factor: int) -> Sequence[int]:
    return hashes[factor - 1 :: factor]

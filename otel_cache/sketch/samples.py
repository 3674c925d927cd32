"""A few of a text's sentences, as hashes. They tell how much of it another text has, wherever it stands."""

import math
import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import floordiv
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

SAMPLED_SENTENCES = 48  # enough to estimate a shared part to about a tenth of the text
_SHORTEST_SENTENCE = 16  # bytes; shorter ones recur by chance
_LONGEST_MEAN_SENTENCE = 256  # a text with longer ones is no prose, and is cut elsewhere
_MOST_SENTENCES = 4000  # bounds the time; the rest of the text counts as one more
_FULL_STOP = "。".encode()
_OTHER_CUTS = re.compile(rb",|\x8b|\xb7")  # for tables and JSON, and bytes that most scripts have


class Sample(NamedTuple):
    """Each sentence has a rank by its hash, and the first in that order are kept."""

    size: int = 0  # of the whole text
    sentences: Sequence[int] = ()


def sample_sentences(text: bytes) -> Sequence[int]:
    """A long sentence ranks early in proportion, so that a share of the sample is a share of the text."""
    if len(text) < _SHORTEST_SENTENCE:
        return ()
    pieces = [piece for piece in _cut(text) if len(piece) >= _SHORTEST_SENTENCE]
    ranks = set(map(floordiv, map(xxh3_64_intdigest, pieces), map(len, pieces)))
    return array("Q", sorted(ranks)[:SAMPLED_SENTENCES])


def _cut(text: bytes) -> Iterable[bytes]:
    fewest = min(len(text) // _LONGEST_MEAN_SENTENCE, _MOST_SENTENCES)
    lines = text.replace(b"\\n", b"\n") if b"\\" in text else text  # a tool's result is JSON, with escapes
    lines = lines.replace(b". ", b"\n")
    if not text.isascii():
        lines = lines.replace(_FULL_STOP, b"\n")
    if len(sentences := lines.split(b"\n", _MOST_SENTENCES)) >= fewest:
        return map(bytes.strip, sentences, repeat(b" ."))
    # It is no prose. Any cut will do that follows the content.
    pieces = text.split(b"e ", _MOST_SENTENCES)
    return pieces if len(pieces) >= fewest else _OTHER_CUTS.split(text, _MOST_SENTENCES)


def merged(sentences: Sequence[int], others: Iterable[Sequence[int]]) -> Sequence[int]:
    """The sample of several texts, one after another."""
    cutoff = sentences[-1] if len(sentences) == SAMPLED_SENTENCES else math.inf
    ranks = set(sentences)
    for other in others:
        ranks.update(other[: bisect_left(other, cutoff)])
        if len(ranks) > 2 * SAMPLED_SENTENCES:
            kept = sorted(ranks)[:SAMPLED_SENTENCES]
            ranks, cutoff = set(kept), kept[-1]
    return array("Q", sorted(ranks)[:SAMPLED_SENTENCES])


def share_in_all(ours: Sample, others: Sequence[Sample]) -> float:
    """The share of a text that each of the others has too."""
    common = set(ours.sentences).intersection(*[other.sentences for other in others])
    if not common:
        return 0
    # The sample of a longer text stops at an earlier rank, and says nothing of our later sentences.
    in_reach = ours.size * min([len(other.sentences) / max(1, other.size) for other in others])
    last_found = max(map(ours.sentences.index, common)) + 1
    surely_in_reach = min(len(ours.sentences), in_reach - in_reach**0.5)
    return len(common) / max(last_found, surely_in_reach)


def size_in_both(one: Sample, other: Sample) -> int:
    shorter, longer = (one, other) if one.size <= other.size else (other, one)
    return round(shorter.size * share_in_all(shorter, [longer]))


def sampling_error(shared: int, samples: Sequence[Sample]) -> float:
    """How far an estimate from these samples may be off, where their texts really share so much."""
    whole = max(1, min([sample.size for sample in samples]))
    in_reach = max(1, whole * min([len(sample.sentences) / max(1, sample.size) for sample in samples]))
    share = min(1, shared / whole)
    return whole * (2 * math.sqrt(share * (1 - share) / in_reach) + 1 / in_reach)

"""Finds times and random ids in text, so that a change can be recognised as one later."""

import re
import string
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from xxhash import xxh32_intdigest

from otel_cache.records.miss import Hint

# Every match starts at a digit, which lets the engine skip prose quickly.
_PATTERN = re.compile(
    r"""[0-9](?:
        (?P<time>
            (?: \d{3}[-/.年]\d\d?[-/.月]\d\d? | \d?[-/.]\d\d?[-/.]\d{4}\b | \d?/\d\d/\d\d\b | \d?:\d\d
              | (?<=\b2)0\d\d[01]\d[0-3]\d(?:[T_-]?\d{4}|\b) | \d?-[A-Z][a-z]{2}-\d\d
              | \d?(?:st|nd|rd|th)?,?\ (?:[A-Z][a-z]{2,8},?\ )?20\d\d\b
            ) [\dTZ:.+-]*
          | (?<=\b1)[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b
        )
      | \d{4,}+[\w-]* | \d*+[A-Za-z]++\d[\w-]* | \d*+[a-f]{3,}\b
    )""",
    re.VERBOSE | re.ASCII,
)
_ID_CHARACTERS = string.ascii_letters + string.digits + "_-"
_SHORTEST_ID = 6  # shorter runs are mostly versions and part numbers
_LONGEST_ID_PREFIX = 40  # letters before an id's first digit
_DAY_AND_MONTH = len("Wednesday, September ")  # may stand before a date's first digit
# These bound the time that a table of numbers takes: only its two ends are searched.
_MOST_DIGITS, _MOST_VALUES_AN_END = 3000, 48
_LONGEST_SEARCH = 64_000  # characters from each end


class Volatile(NamedTuple):
    """A time or an id in a text."""

    start: int
    end: int
    is_time: bool
    value: int  # its hash


class Masked(NamedTuple):
    """Two hashes that tell whether a text changed only in its times, or only in its ids."""

    masked: int
    times: int


def mask(text: str) -> Masked | None:
    """None for a text without times and ids."""
    volatiles = find_volatiles(text, text.encode())
    if not volatiles:
        return None
    times = sum(found.value for found in volatiles if found.is_time)
    return Masked(xxh32_intdigest(without(volatiles, text).encode()), times)


def find_volatiles(text: str, encoded: bytes) -> list[Volatile]:
    digits = len(encoded) - len(encoded.translate(None, string.digits.encode()))
    if not digits:
        return []
    reach = min(len(text) * _MOST_DIGITS // digits, _LONGEST_SEARCH)
    first = list(islice(_search(text, 0, reach), _MOST_VALUES_AN_END))
    searched = first[-1].end if len(first) == _MOST_VALUES_AN_END else reach
    return (
        first + list(_search(text, max(searched, len(text) - reach // 2), len(text)))[-_MOST_VALUES_AN_END:]
    )


def _search(text: str, start: int, stop: int) -> Iterator[Volatile]:
    for match in _PATTERN.finditer(text, start, stop):
        first, is_time = match.start(), match.lastgroup == "time"
        if not is_time:
            before = text[max(start, first - _LONGEST_ID_PREFIX) : first]
            first -= len(before) - len(before.rstrip(_ID_CHARACTERS))
        if is_time or match.end() - first >= _SHORTEST_ID:
            start = match.end()
            yield Volatile(first, start, is_time, xxh32_intdigest(text[first:start].encode()))


def without(volatiles: Sequence[Volatile], text: str) -> str:
    starts, ends = [0, *(found.end for found in volatiles)], [*(found.start for found in volatiles), None]
    return "".join([text[start:end] for start, end in zip(starts, ends, strict=True)])


def hint_between(ours: Sequence[Volatile], theirs: Sequence[Volatile], start: int, end: int) -> Hint | None:
    """The kind of the first value between two offsets that only one of two texts has."""
    in_both = {found.value for found in ours} & {found.value for found in theirs}
    changed = [
        (found.end, found.is_time)
        for found in chain(ours, theirs)
        if found.start - found.is_time * _DAY_AND_MONTH < end and found.end > start
        if found.value not in in_both
    ]
    if not changed:
        return None
    return "timestamp" if min(changed)[1] else "random_id"

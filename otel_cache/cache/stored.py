"""The prefixes that a provider has stored, and the rules by which a request finds and writes them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.sketch.sketch import Sketch, Tokens


class Stored(NamedTuple):
    """A prefix in the provider's cache."""

    position: int  # in the request at hand
    tokens: Tokens
    used: float
    lifetime: float | None

    @property
    def expiry(self) -> float:
        return math.inf if self.lifetime is None else self.used + self.lifetime

    def renewed(self, now: float) -> "Stored":
        return Stored(self.position, self.tokens, now, self.lifetime)


class Held(NamedTuple):
    """What a cache holds of a request."""

    readable: Stored | None = None  # the longest prefix that the rules say it reads
    expired: Stored | None = None  # a longer one whose time is up
    out_of_reach: Stored | None = None  # a longer one that no marker looks back to


NOTHING_HELD = Held()


class MarkedPrefixes:
    """For a cache that stores only some prefixes. `keys` are those of `Sketch.prefix_keys()`."""

    def __init__(self, most_entries: int) -> None:
        self._stored: BoundedMap[int, Stored] = BoundedMap(most_entries)

    def look_up(self, sketch: Sketch, keys: Sequence[int], shared: int, now: float) -> Held:
        """For the prefixes up to the position `shared`."""
        return sort_out(sketch, self._longest_first(keys, shared), now)

    def _longest_first(self, keys: Sequence[int], reach: int) -> Iterator[Stored]:
        for position in range(reach, 0, -1):
            if stored := self._stored.get(keys[position - 1]):
                # Two exported sketches number their blocks differently.
                yield stored if stored.position == position else Stored(position, *stored[1:])

    def store(
        self, sketch: Sketch, keys: Sequence[int], now: float, tokens: int | None, read: Stored | None
    ) -> None:
        """Renews the prefix that was `read`, and stores one at each marker. `tokens` is the whole input."""
        written = [
            Stored(at, sketch.tokens_at(at, tokens), now, lifetime) for at, lifetime, _ in sketch.markers
        ]
        self.keep(sketch, keys, [read.renewed(now), *written] if read else written)

    def keep(self, sketch: Sketch, keys: Sequence[int], prefixes: Iterable[Stored]) -> None:
        minimum = sketch.rules.minimum or 1
        for stored in prefixes:
            if stored.tokens.likely < minimum:
                continue
            key = keys[stored.position - 1]
            known = self._stored.get(key)
            if known and (expiry := known.expiry) >= stored.used:
                if not sketch.rules.renews or expiry > stored.expiry:
                    stored = known
                elif known.tokens.at_least > stored.tokens.at_least:
                    stored = Stored(stored.position, known.tokens, stored.used, stored.lifetime)
            self._stored.put(key, stored)


def sort_out(sketch: Sketch, longest_first: Iterable[Stored], now: float) -> Held:
    expired = out_of_reach = None
    for stored in longest_first:
        if stored.expiry < now:
            expired = expired or stored
        elif _is_in_reach(sketch, stored.position):
            return Held(stored, expired, out_of_reach)
        else:
            out_of_reach = out_of_reach or stored
    return Held(None, expired, out_of_reach)


def _is_in_reach(sketch: Sketch, position: int) -> bool:
    rules = sketch.rules
    if not (rules.look_back and sketch.markers):
        return True
    if rules.marks_last_input and position == sketch.head:
        return True
    for marker in sketch.markers:
        if marker.position >= position:  # a later one is further off still
            return sketch.steps_along((position, marker.position))[0] < rules.look_back
    return False


def readable_part(sketch: Sketch, tokens: float, total: int, read: int = 0) -> float:
    """How much of a stored prefix a hit returns. An actual `read` shows where the intervals fall."""
    rules = sketch.rules
    if rules.held_back and total - tokens < rules.held_back:
        tokens -= rules.held_back
    if rules.interval and tokens > read:
        tokens -= (tokens - read) % rules.interval
    return max(0, min(tokens, rules.maximum or tokens))

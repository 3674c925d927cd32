"""The kinds of cache: which prefixes of a request each one stores, and which it can read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from otel_cache.cache.stored import NOTHING_HELD, Held, MarkedPrefixes, Stored, sort_out
from otel_cache.catalog import cache_rules
from otel_cache.sketch.sketch import Marker, Sketch, Tokens


class Sender(Protocol):
    """A request that had a prefix."""

    started: float
    stored_tokens: int | None

    @property
    def lifetime(self) -> float | None: ...
    def tokens_in(self, size: int) -> Tokens: ...


class Tables(Protocol):
    marked: MarkedPrefixes

    @property
    def senders(self) -> Mapping[int, Sender]: ...


class Storage:
    """Stores nothing."""

    needs_markers = False  # the application chooses what is stored
    reads_inside_blocks = False  # up to the very character that differs

    def reach(self, sketch: Sketch) -> int:
        """The position of the longest prefix that the request can read."""
        return 0

    def entries(self, sketch: Sketch, shared: int) -> Sequence[Marker]:
        """Where it stores a prefix of a request that parts from all others at `shared`."""
        return ()

    def written(self, sketch: Sketch) -> list[int]:
        """The positions of the prefixes that other requests may be waiting for."""
        return [marker.position for marker in self.entries(sketch, 0)]

    def held(self, tables: Tables, sketch: Sketch, keys: Sequence[int], shared: int, now: float) -> Held:
        reach = min(shared, self.reach(sketch))
        return tables.marked.look_up(sketch, keys, reach, now) if reach else NOTHING_HELD


class AtMarkers(Storage):
    needs_markers = True

    def reach(self, sketch: Sketch) -> int:
        return sketch.last_marker

    def entries(self, sketch: Sketch, shared: int) -> Sequence[Marker]:
        return sketch.markers


class Whole(Storage):
    """An explicit cache, which holds all of the request that created it."""

    def reach(self, sketch: Sketch) -> int:
        return sketch.length

    def entries(self, sketch: Sketch, shared: int) -> Sequence[Marker]:
        return (Marker(sketch.length, sketch.lifetime),)


class Automatic(Storage):
    def reach(self, sketch: Sketch) -> int:
        return sketch.length

    def written(self, sketch: Sketch) -> list[int]:
        return [end for end in (sketch.head, sketch.length - 1, sketch.length) if end]


class InUnits(Automatic):
    def entries(self, sketch: Sketch, shared: int) -> Sequence[Marker]:
        return Marker(shared, sketch.lifetime), Marker(sketch.length, sketch.lifetime)


class EveryPrefix(Automatic):
    """It needs no entries: whatever was sent is stored."""

    reads_inside_blocks = True

    def held(self, tables: Tables, sketch: Sketch, keys: Sequence[int], shared: int, now: float) -> Held:
        return sort_out(sketch, self._longest_first(tables.senders, sketch, keys[:shared]), now)

    def _longest_first(
        self, senders: Mapping[int, Sender], sketch: Sketch, keys: Sequence[int]
    ) -> Iterator[Stored]:
        previous = None
        for position in range(len(keys), 0, -1):
            if (sender := senders.get(keys[position - 1])) and sender is not previous:
                previous = sender
                tokens = sender.tokens_in(sketch.ends[position]).capped(sender.stored_tokens or math.inf)
                yield Stored(position, tokens, sender.started, sender.lifetime)


NOTHING, WHOLE = Storage(), Whole()
STORAGES: Mapping[cache_rules.Storage, Storage] = {
    "prefixes": EveryPrefix(),
    "markers": AtMarkers(),
    "units": InUnits(),
    "whole": WHOLE,
    "nothing": NOTHING,
}

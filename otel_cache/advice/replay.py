"""Sends each call through the cache model again, once for each layout of markers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from otel_cache.advice.mark import Layout, MarkerPlaces, needs_split
from otel_cache.advice.step import Anchor, Entry, Lifetime, Step, Writes
from otel_cache.cache.storage import NOTHING
from otel_cache.cache.stored import MarkedPrefixes, Stored, readable_part
from otel_cache.sketch.sketch import Marker, Sketch


class Replayed(NamedTuple):
    """A call under one layout. An entry's last use does not depend on its lifetime, so it serves for all."""

    entries: Sequence[Entry]  # the longest first
    writes: Writes
    reach: float  # the most tokens that its markers let it read
    stored_at: int = 0  # the position of the longest prefix that it stores
    found_at: int = 0  # and of its longest entry
    markers: Sequence[Marker] = ()

    def predicted(self, lifetime: Lifetime = None) -> float:
        for tokens, idle, own_lifetime in self.entries:
            if idle <= (lifetime or own_lifetime):
                return tokens
        return 0

    def read(self, anchor: Anchor, predicted: float) -> float:
        most, least, shortfall = anchor
        read = predicted - shortfall if predicted else 0
        read = most if read > most else read  # here, `min` and `max` would take most of the time
        read = least if read < least else read
        return read if read < self.reach else self.reach

    def holding(self, entry: Entry) -> "Replayed":
        known = [each for each in self.entries if each.lifetime < math.inf or each.idle <= entry.lifetime]
        return Replayed(sorted([entry, *known], reverse=True), *self[1:])

    def costs(self, step: Step, anchor: Anchor) -> dict[Lifetime, float]:
        """Of its input: under None as it is, and under each lifetime on offer."""
        costs: dict[Lifetime, float] = {None: step.cost(self.read(anchor, self.predicted()), self.writes)}
        for lifetime in step.offered:
            if not self.writes or (len(self.writes) == 1 and lifetime == self.writes[0][1]):
                costs[lifetime] = costs[None]
                continue
            # Nothing says how long ago an unexplained hit was written, so a shorter lifetime may lose it.
            is_shorter = anchor.least and any(lifetime < own for _, own in self.writes)
            read = self.read(Anchor() if is_shorter else anchor, self.predicted(lifetime))
            costs[lifetime] = step.cost(read, self.writes, lifetime)
        return costs


NOT_CACHED = Replayed((), (), 0)


class Replay:
    def __init__(self, most_entries: int) -> None:
        self._last, self._before_last = MarkedPrefixes(most_entries), MarkedPrefixes(most_entries)

    def send(self, step: Step, places: MarkerPlaces, *, tries_layouts: bool) -> dict[Layout, Replayed]:
        """The present layout has been through the model already, when the call was judged."""
        lookup, sketch = step.lookup, step.lookup.sketch
        present = [stored for stored in (lookup.held.expired, lookup.held.readable) if stored]
        if not lookup.storage.needs_markers:
            return {Layout.PRESENT: _automatic(step, present)}
        if not tries_layouts:
            return {Layout.PRESENT: _marked(step, sketch.markers, present)}
        marked, opening = places.marked(step, Layout.LAST), places.opening(sketch)
        # The opening is marked in this layout too, so its entry is the one that it would have alone.
        alone = list(_stored_prefixes(self._last, marked, step, min(lookup.shared, opening)))
        opening_marker = [marker for marker in marked.markers if marker.position == opening]
        is_marked_now = opening in [marker.position for marker in sketch.markers]
        if is_marked_now and present and opening < present[-1].position:
            present += alone[:1]  # what a shorter lifetime would fall back on
        replayed = {
            Layout.PRESENT: _marked(step, sketch.markers, present),
            Layout.OPENING: _marked(step, opening_marker, alone),
            Layout.LAST: _send(self._last, marked, step, present if marked.markers == sketch.markers else []),
        }
        if places.drops_last_message:
            marked = places.marked(step, Layout.BEFORE_LAST)
            replayed[Layout.BEFORE_LAST] = _send(self._before_last, marked, step, [])
        if needs_split(step):  # the constant part of that block then ends the opening
            constant, _, lifetime = step.repeated
            replayed[Layout.OPENING] = Replayed(
                replayed[Layout.OPENING].entries, [(constant, lifetime)], constant
            )
        return replayed


def _send(cache: MarkedPrefixes, marked: Sketch, step: Step, known: list[Stored]) -> Replayed:
    """`known` stands in for what was stored before this cache's replay began."""
    lookup = step.lookup
    found = list(_stored_prefixes(cache, marked, step, lookup.shared)) or known
    read = next((stored for stored in found if stored.expiry >= lookup.started), None)
    cache.store(marked, lookup.keys, lookup.started, step.total, read)
    return _marked(step, marked.markers, found)


def _stored_prefixes(cache: MarkedPrefixes, sketch: Sketch, step: Step, longest: int) -> Iterator[Stored]:
    """The longest first, down to one that would be read under any lifetime."""
    lookup = step.lookup
    longest = min(longest, sketch.last_marker)
    while longest:
        held = cache.look_up(sketch, lookup.keys, longest, lookup.started)
        if (stored := held.expired or held.readable) is None:
            return
        if stored.position == lookup.shared and lookup.sharer and stored.used > lookup.sharer.started:
            stored = stored._replace(used=lookup.sharer.started)  # the later writer has not answered yet
        yield stored
        if lookup.started - stored.used <= min(step.shortest, stored.lifetime or math.inf):
            return
        longest = stored.position - 1


def _entries(step: Step, found: Iterable[Stored]) -> list[Entry]:
    sketch, total, entries = step.lookup.sketch, step.total, []
    for position, estimate, used, lifetime in found:
        if estimate.likely >= sketch.rules.minimum:
            tokens = step.counted.get(position) or readable_part(sketch, min(estimate.likely, total), total)
            entries.append(Entry(tokens, step.lookup.started - used, lifetime or math.inf))
    return entries


def _marked(step: Step, markers: Sequence[Marker], found: list[Stored]) -> Replayed:
    """All that lies before a long-lived marker is written at its price."""
    minimum = step.lookup.sketch.rules.minimum
    writes: list[tuple[float, float]] = []
    for position, lifetime, _ in reversed(markers):
        if (not writes or (lifetime or 0) > writes[0][1]) and (tokens := step.tokens_at(position)) >= minimum:
            writes.insert(0, (tokens, lifetime or 0))
    if not writes:
        return NOT_CACHED
    found_at = found[0].position if found else 0
    return Replayed(_entries(step, found), writes, writes[-1][0], markers[-1].position, found_at, markers)


def _automatic(step: Step, found: list[Stored]) -> Replayed:
    sketch, usage = step.lookup.sketch, step.usage
    if step.lookup.storage is NOTHING or step.total < sketch.rules.minimum:
        return NOT_CACHED
    # Where no write was billed, writing is free.
    writes = (
        [((usage.cache_read or 0) + usage.cache_write, sketch.lifetime or 0)] if usage.cache_write else []
    )
    reach = min(step.total, sketch.rules.maximum or step.total)
    return Replayed(_entries(step, found), writes, reach, sketch.length, found[0].position if found else 0)

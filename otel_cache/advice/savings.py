"""Adds up what a group's calls would have saved under one layout of markers, for every timing at once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from otel_cache.advice.step import Anchor, Entry, Lifetime, Step, Writes

MOST_PINGS = 12  # at a tenth of the input price each, more cost more than writing the prefix again
PING_EARLY = 10  # seconds before the lifetime ends


class Timing(NamedTuple):
    """With neither, the lifetimes stay as they are."""

    lifetime: Lifetime = None
    pings: int = 0


class Replayed(NamedTuple):
    """A call under one layout. An entry's last use does not depend on its lifetime, so it serves for all."""

    entries: Sequence[Entry]  # the longest first
    writes: Writes
    reach: float  # the most tokens that its markers let it read
    stored_at: int = 0  # the position of the longest prefix that it stores
    found_at: int = 0  # and of its longest entry

    def predicted(self, lifetime: Lifetime = None) -> float:
        for tokens, idle, own_lifetime in self.entries:
            if idle <= (lifetime or own_lifetime):
                return tokens
        return 0

    def read(self, anchor: Anchor, predicted: float) -> float:
        anchored = min(anchor.most, predicted - anchor.shortfall) if predicted else 0
        return min(self.reach, max(anchor.least, anchored))

    def holding(self, entry: Entry) -> "Replayed":
        return Replayed(sorted([entry, *self.entries], reverse=True), self.writes, self.reach)


NOT_CACHED = Replayed((), (), 0)


class Actual(NamedTuple):
    """What really happened to a call, which every layout is held against."""

    step: Step
    anchor: Anchor
    cost: float
    gap: float  # the seconds that its conversation was idle; an entry that was idle for longer got no pings

    def unanchored(self) -> "Actual":
        """For a call whose miss has been mended: it reads no less than it did."""
        return Actual(self.step, Anchor(least=self.step.usage.cache_read or 0), self.cost, self.gap)


class Savings:
    """In USD, against the calls as they were."""

    def __init__(self) -> None:
        self._plain = 0.0
        self._by_lifetime: defaultdict[Lifetime, float] = defaultdict(float)  # on top of `_plain`
        self._by_pings = [0.0] * (MOST_PINGS + 1)  # what the last of so many pings adds

    def under(self, timing: Timing) -> float:
        return (
            self._plain + self._by_lifetime.get(timing.lifetime, 0) + sum(self._by_pings[: timing.pings + 1])
        )

    def add(self, actual: Actual, call: Replayed, *, with_pings: bool) -> None:
        step, anchor, actual_cost, gap = actual
        usual_read = call.read(anchor, call.predicted())
        cost = step.cost(usual_read, call.writes)
        self._plain += actual_cost - cost
        for lifetime in step.offered if call.writes else ():
            if len(call.writes) == 1 and lifetime == call.writes[0][1]:
                continue
            # Nothing says how long ago an unexplained hit was written, so a shorter lifetime may lose it.
            is_shorter = anchor.least and any(lifetime < own for _, own in call.writes)
            other_read = call.read(Anchor() if is_shorter else anchor, call.predicted(lifetime))
            self._by_lifetime[lifetime] += cost - step.cost(other_read, call.writes, lifetime)
        for tokens, idle, lifetime in reversed(call.entries) if with_pings else ():
            if lifetime < idle <= gap and (read := call.read(anchor, tokens)) > usual_read:
                pings = math.ceil((idle - lifetime) / (lifetime - PING_EARLY))
                if pings <= MOST_PINGS:
                    usual_read, dearer = read, cost
                    cost = step.cost(usual_read, call.writes)
                    self._by_pings[pings] += dearer - cost


class PingBill:
    """What the pings of a group's idle gaps would have cost."""

    def __init__(self) -> None:
        # One ping's price, summed over the gaps that have room for so many pings.
        self._by_room = [0.0] * (MOST_PINGS + 1)

    def open_gap(self, price: float) -> None:
        """Until it is closed, a gap is one after a conversation's end."""
        self._by_room[MOST_PINGS] += price

    def close_gap(self, price: float, seconds: float, lifetime: float) -> None:
        self._by_room[MOST_PINGS] -= price
        self._by_room[max(0, min(MOST_PINGS, int(seconds / (lifetime - PING_EARLY))))] += price

    def cost(self, pings: int) -> float:
        return sum(price * min(room, pings) for room, price in enumerate(self._by_room))

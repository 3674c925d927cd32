"""`keep_alive`: pings that renew a prefix while its conversation is idle."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.advice.fixes import Setting
from otel_cache.advice.mark import MarkerPlaces
from otel_cache.advice.replay import Replayed
from otel_cache.advice.results import Edit
from otel_cache.advice.step import Anchor, Step
from otel_cache.advice.sums import Sums
from otel_cache.bounded import BoundedMap
from otel_cache.catalog.dialects import DIALECTS

MOST_PINGS = 12  # at a tenth of the input price each, more cost more than writing the prefix again
_PING_EARLY = 10  # seconds before the lifetime ends
_PING_TOKENS = 20  # of its short question and answer, at the price of input


@dataclass(slots=True)
class Pings:
    """What an agent's pings would have cost and saved, in USD."""

    lifetime: float | None = None  # None where pings cannot help
    are_refused: bool = False
    keep_history: bool = False  # and not just a prefix that all conversations share
    gains: Sums[int] = field(default_factory=Sums)  # what the last of so many pings in a gap adds
    prices: Sums[int] = field(default_factory=Sums)  # of one ping, by how many the gap has room for

    def saving(self, pings: int) -> float:
        gain = sum(gain for count, gain in self.gains.items() if count <= pings)
        return gain - sum(price * min(room, pings) for room, price in self.prices.items())

    def merge(self, other: "Pings") -> None:
        self.lifetime = self.lifetime or other.lifetime
        self.are_refused |= other.are_refused
        self.keep_history |= other.keep_history
        self.gains.merge(other.gains)
        self.prices.merge(other.prices)


class _Gap(NamedTuple):
    began: float
    lifetime: float
    price: float  # of one ping
    pings: Pings


class Gaps:
    """A request's longest prefix is pinged until another reads it, or its conversation moves on."""

    def __init__(self, most: int) -> None:
        """Beyond `most` gaps, the oldest is paid for as if its conversation had ended."""
        self._by_prefix: BoundedMap[int, _Gap] = BoundedMap(most)
        self._latest: BoundedMap[int, int] = BoundedMap(most)  # each conversation's prefix

    def add(self, step: Step, places: MarkerPlaces, call: Replayed, anchor: Anchor, pings: Pings) -> None:
        """Ends the idle gap before the call, and begins the one after it."""
        lookup, sketch = step.lookup, step.lookup.sketch
        lifetime = call.writes[-1][1] if call.writes else sketch.lifetime
        if not (call.reach and sketch.rules.renews and lifetime and lifetime > _PING_EARLY):
            return
        conversation = step.conversation if sketch.last_answer else hash((step.subject, sketch.conversation))
        is_first_turn = not sketch.last_answer and places.is_shared_by_many(sketch, lookup.shared)
        prefix = lookup.keys[call.found_at - 1] if call.found_at else None
        if prefix not in self._by_prefix and not is_first_turn:
            prefix = self._latest.get(conversation) or self._latest.get(
                hash((step.subject, sketch.conversation))
            )
        idle = self._close(prefix, lookup.started) if prefix in self._by_prefix else math.inf
        for count, gain in _gains(step, call, anchor, idle):
            pings.gains[count] += gain

        prefix, price = lookup.keys[call.stored_at - 1], call.reach * step.prices.read
        self._close(prefix, lookup.started)
        gap = _Gap(lookup.started, lifetime, price + _PING_TOKENS * step.prices.input, pings)
        self._by_prefix.put(prefix, gap)
        for key in {step.conversation, hash((step.subject, sketch.conversation))}:
            self._latest.put(key, prefix)
        pings.prices[MOST_PINGS] += gap.price
        pings.lifetime, pings.are_refused = lifetime, pings.are_refused or sketch.needs_output
        pings.keep_history |= not places.is_shared_by_many(sketch, call.stored_at)

    def _close(self, prefix: int | None, now: float) -> float:
        """Until then, a gap is one after a conversation's end. Returns its length."""
        if (gap := self._by_prefix.pop(prefix or 0, None)) is None:
            return 0
        room = max(0, min(MOST_PINGS, int((now - gap.began) / (gap.lifetime - _PING_EARLY))))
        gap.pings.prices[MOST_PINGS] -= gap.price
        gap.pings.prices[room] += gap.price
        return now - gap.began


def _gains(step: Step, call: Replayed, anchor: Anchor, gap: float) -> Iterator[tuple[int, float]]:
    """An entry that was idle for longer than the gap got no pings."""
    read = call.read(anchor, call.predicted())
    for tokens, idle, lifetime in reversed(call.entries):
        if lifetime < idle <= gap and (more := call.read(anchor, tokens)) > read:
            count = math.ceil((idle - lifetime) / (lifetime - _PING_EARLY))
            if count <= MOST_PINGS:
                yield count, step.cost(read, call.writes) - step.cost(more, call.writes)
                read = more


def keep_alive(count: int, pings: Pings, setting: Setting) -> Edit:
    dialect, times = DIALECTS[setting.dialect], "once" if count == 1 else f"up to {count} times"
    interval = (pings.lifetime or 0) - _PING_EARLY
    idle = "a conversation" if pings.keep_history else "this agent"
    when = f"After each {interval:,.0f} s that {idle} is idle, {times} in a gap,"
    what = "send its last request again"
    if dialect.marker:
        what += " up to its last marker, with at most a one-word message after that,"
    how = f"{when} {what} without stream and with {dialect.ping or 'the smallest output limit'}."
    return Edit("keep_alive", how, pings=count)

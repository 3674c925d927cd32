"""Tells what share of the calls a trace sampler has let through. Each process numbers its sketches."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.report.calls import NO_NAME
from otel_cache.report.figures import percent
from otel_cache.report.report import ALL_SEEN

MOST_PROCESSES = 100_000
_CHANCE = 0.01


class Sampling(NamedTuple):
    seen: float | None = None  # the share of all calls, where that can be told
    shares: Mapping[str | None, float] = {}  # of the services whose own gaps show a sample
    suspected: frozenset[str | None] = frozenset()  # too few calls show whether they have that sampler too

    @property
    def services(self) -> frozenset[str | None]:
        """Those whose calls may not all be there."""
        return self.suspected.union(self.shares)

    def notes(self) -> list[str]:
        """A report says by itself what share of all calls it has."""
        if not self.shares or list(self.shares.values()) == [self.seen]:
            return []
        names = sorted(f"{name or NO_NAME} ({percent(share)})" for name, share in self.shares.items())
        return [f"The spans of these services are a sample of their calls: {', '.join(names)}."]


NO_SAMPLING = Sampling()


@dataclass(slots=True)
class Share:
    """How many calls of each service were seen, and how many were made."""

    seen: Counter[str | None] = field(default_factory=Counter)
    made: Counter[str | None] = field(default_factory=Counter)
    followers: Counter[str | None] = field(default_factory=Counter)  # seen, and not their process's first

    @classmethod
    def sum_of(cls, shares: Iterable["Share"]) -> "Share":
        total = cls()
        for share in shares:
            total.seen.update(share.seen)
            total.made.update(share.made)
            total.followers.update(share.followers)
        return total

    def keep_busiest(self, most: int) -> None:
        for service, _ in self.seen.most_common()[most:]:
            del self.seen[service], self.made[service], self.followers[service]

    def sampling(self) -> Sampling:
        if not self.made.total():
            return NO_SAMPLING
        seen = min(1.0, self.seen.total() / self.made.total())
        shares = {
            service: self.seen[service] / made
            for service, made in self.made.items()
            if self.seen[service] < ALL_SEEN * made
        }
        if not shares or seen >= ALL_SEEN:
            return Sampling(seen, shares)
        # Under the others' sampler, a call would follow the one before it with no gap only this often.
        usual = sum(self.seen[each] for each in shares) / sum(self.made[each] for each in shares)
        suspected = [each for each in self.seen if usual ** self.followers[each] > _CHANCE]
        return Sampling(seen, shares, frozenset(suspected))


class ShareSeen:
    """Estimates it from the gaps between the calls that we got from each process."""

    def __init__(self) -> None:
        # The lowest number, the highest, and how many were seen.
        self._sequences: BoundedMap[Hashable, tuple[int, int, int]] = BoundedMap(MOST_PROCESSES)
        self.share = Share()

    def count(self, service: str | None, process: Hashable, sequence: int) -> None:
        low, high, seen = before = self._sequences.get(process, (sequence, sequence, 0))
        after = min(low, sequence), max(high, sequence), seen + 1
        self._sequences.put(process, after)
        self.share.seen[service] += 1
        self.share.followers[service] += seen > 0
        self.share.made[service] += _made(*after) - _made(*before)

    def sampling(self) -> Sampling:
        return self.share.sampling()


def _made(low: int, high: int, seen: int) -> int:
    """As many calls are likely to be missing before the first and after the last as in any gap."""
    return (high - low) * (seen + 1) // (seen - 1) - 1 if seen > 1 and high > low else seen

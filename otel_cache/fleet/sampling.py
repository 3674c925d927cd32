"""Tells what share of the calls a trace sampler has let through. Each process numbers its sketches."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.report.report import ALL_SEEN

MOST_PROCESSES = 100_000


class Sampling(NamedTuple):
    seen: float | None = None  # the share of all calls, where that can be told
    services: frozenset[str | None] = frozenset()  # those whose own calls are a sample

    @property
    def covers_all(self) -> bool:
        """A service with few calls shows no gaps, and most likely has the sampler that the others have."""
        return self.seen is not None and self.seen < ALL_SEEN

    def covers(self, service: str | None) -> bool:
        return service in self.services or self.covers_all

    def notes(self) -> list[str]:
        """A report says by itself that all of its calls are a sample."""
        names = [] if self.covers_all else sorted(name or "one with no name" for name in self.services)
        return [f"The spans of these services are a sample of their calls: {', '.join(names)}."] * bool(names)


NO_SAMPLING = Sampling()


@dataclass(slots=True)
class Share:
    """How many calls of each service were seen, and how many were made."""

    seen: Counter[str | None] = field(default_factory=Counter)
    made: Counter[str | None] = field(default_factory=Counter)

    @classmethod
    def sum_of(cls, shares: Iterable["Share"]) -> "Share":
        total = cls()
        for share in shares:
            total.seen.update(share.seen)
            total.made.update(share.made)
        return total

    def keep_busiest(self, most: int) -> None:
        for service, _ in self.seen.most_common()[most:]:
            del self.seen[service], self.made[service]

    def sampling(self) -> Sampling:
        if not self.made.total():
            return NO_SAMPLING
        sampled = [service for service, made in self.made.items() if self.seen[service] < ALL_SEEN * made]
        return Sampling(min(1.0, self.seen.total() / self.made.total()), frozenset(sampled))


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
        self.share.made[service] += _made(*after) - _made(*before)

    def sampling(self) -> Sampling:
        return self.share.sampling()


def _made(low: int, high: int, seen: int) -> int:
    """As many calls are likely to be missing before the first and after the last as in any gap."""
    return (high - low) * (seen + 1) // (seen - 1) - 1 if seen > 1 and high > low else seen

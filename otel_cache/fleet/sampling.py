"""Tells what share of the calls a trace sampler has let through. Each process numbers its sketches."""

from otel_cache.bounded import BoundedMap

MOST_PROCESSES = 100_000


class ShareSeen:
    def __init__(self) -> None:
        self._sequences: BoundedMap[int, tuple[int, int]] = BoundedMap(MOST_PROCESSES)  # lowest and highest
        self._seen = self._made = 0

    @property
    def share(self) -> float | None:
        """Of the calls that each process made between the first and the last one that we got from it."""
        return min(1.0, self._seen / self._made) if self._made else None

    def count(self, process: int, sequence: int) -> None:
        low, high = self._sequences.get(process, (sequence, sequence - 1))
        wider = min(low, sequence), max(high, sequence)
        self._sequences.put(process, wider)
        self._seen += 1
        self._made += wider[1] - wider[0] - (high - low)

"""Counts the calls that never came, without taking those that are still on their way for a sampler's work."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator

from otel_cache.sketch.decoding import numbering_of

Process = tuple[str | None, int]  # its service, and its own number


class Numbers:
    """Those that processes gave their sketches."""

    def __init__(self) -> None:
        self._arrived: dict[Process, list[int]] = {}  # heaps
        self._batches: deque[tuple[float, dict[Process, int]]] = deque()  # when each is due, and its highest

    def put(self, sketches: Iterable[tuple[str | None, str | None]], due: float) -> None:
        """Each comes after the name of its service."""
        highest: dict[Process, int] = {}
        for service, sketch in sketches:
            if numbering := sketch and numbering_of(sketch):
                process, number = (service, numbering[0]), numbering[1]
                heapq.heappush(self._arrived.setdefault(process, []), number)
                highest[process] = max(number, highest.get(process, number))
        self._batches.append((due, highest))

    def take_due(self, now: float) -> Iterator[tuple[Process, int]]:
        """With all lower ones that have come since. What is still missing among them has had its time."""
        while self._batches and self._batches[0][0] <= now:
            for process, highest in self._batches.popleft()[1].items():
                arrived = self._arrived.pop(process, [])
                while arrived and arrived[0] <= highest:
                    yield process, heapq.heappop(arrived)
                if arrived:
                    self._arrived[process] = arrived

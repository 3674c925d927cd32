"""Holds calls for a while after they arrive, and gives them up in the order that they began."""

import bisect
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import msgspec

from otel_cache.fleet.roster import Identity
from otel_cache.records.record import CallRecord
from otel_cache.report.calls import IncomingCall, Service

_BYTES_A_CALL = 300  # of memory, beside its packed form

_START = attrgetter("start")

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[CallRecord, Service]).decode


def pack(record: CallRecord, service: Service) -> bytes:
    """Half the size of the objects. Raises OverflowError for a count beyond 64 bits."""
    return bytes(memoryview(_encode((record, service))))  # the copy drops the encoder's spare room


@dataclass(slots=True, eq=False)
class Waiting:
    start: float
    packed: bytes
    known: tuple[IncomingCall, Identity] | None = None  # once the analysis has looked ahead to it

    def unpacked(self) -> IncomingCall:
        record, service = _decode(self.packed)
        return IncomingCall(record, service=service)


class Queue:
    """A call that is due takes with it all that began before it, however lately they came."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._calls: list[Waiting] = []  # sorted only when some are due, which is quick when most already are
        self._batches: deque[tuple[float, float]] = deque()  # when each is due, and its latest start
        self._due_until: float | None = None

    def put(self, calls: Sequence[Waiting], due: float) -> None:
        self._calls += calls
        self._batches.append((due, max(map(_START, calls))))
        self.nbytes += _size_of(calls)

    def take_due(self, now: float, most: int) -> list[Waiting]:
        while self._batches and self._batches[0][0] <= now:
            self._due_until = max(self._due_until or 0, self._batches.popleft()[1])
        if self._due_until is None:
            return []
        self._calls.sort(key=_START)
        count = bisect.bisect_right(self._calls, self._due_until, key=_START)
        if count <= most:
            self._due_until = None  # calls that come late wait for each other too
        taken = self._calls[: min(count, most)]
        del self._calls[: len(taken)]
        self.nbytes -= _size_of(taken)
        return taken

    def upcoming(self, most: int) -> list[Waiting]:
        """Those that follow the ones just taken."""
        return self._calls[:most]


def _size_of(calls: Sequence[Waiting]) -> int:
    return sum(len(call.packed) + _BYTES_A_CALL for call in calls)

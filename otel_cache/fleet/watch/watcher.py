"""Takes spans as they come, and has the analysis judge their calls once the late ones have had their time."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from otel_cache.bounded import BoundedMap
from otel_cache.faults import logger
from otel_cache.fleet.analysis import CALLS_A_BATCH, Analysis, decoded
from otel_cache.fleet.inputs.documents import MALFORMED
from otel_cache.fleet.inputs.reader import UNREADABLE
from otel_cache.fleet.inputs.records import record_of
from otel_cache.fleet.inputs.spans import Span
from otel_cache.fleet.roster import Identity
from otel_cache.fleet.sampling import Sampling, ShareSeen
from otel_cache.fleet.watch.budget import Budget
from otel_cache.fleet.watch.clock import Clock
from otel_cache.fleet.watch.numbering import Numbers
from otel_cache.fleet.watch.repeats import Repeats
from otel_cache.fleet.watch.waiting import Queue, Waiting, pack
from otel_cache.fleet.watch.window import Window
from otel_cache.records.notes import MOST_NOTES, Notes
from otel_cache.records.record import CallRecord
from otel_cache.report.calls import IncomingCall, JudgedCall, Service
from otel_cache.report.report import Report

_LARGEST_CALL = 2**16  # bytes; twenty times what otel_cache writes
_CALLS_A_TURN = 1000  # that are judged before any waiting request is answered
_REMEMBERED = 25 * 3600  # seconds; no provider keeps a prefix for more than a day
_SHORT_LIFETIME, _LONG_LIFETIME = 300, 3600  # seconds; the usual ones
_SECONDS_BETWEEN_WARNINGS = 600

_ALL_WAITING = "Calls have arrived, and will be shown once they have waited for --delay."
_WRONG_CLOCK = "Some calls began in the future, so a clock is wrong. They are counted, and not judged."
_UNJUDGED = "Calls that came later than --delay, or follow unseen turns, may be counted and not judged."
_FORGETS_EARLY = "Requests are forgotten within five minutes, so losses may be too low. Give more --memory."
_FORGETS_PAUSES = "Requests are forgotten within an hour, so expiries may be missed. Give more --memory."


class Watcher:
    """Not safe for threads. A `moment` is a monotonic time."""

    def __init__(
        self, count: Callable[[list[JudgedCall]], object], *, delay: float, hours: float, budget: Budget
    ) -> None:
        """`count` is given each call once it is judged."""
        self._count, self._delay, self._seconds, self._budget = count, delay, hours * 3600, budget
        self._repeats, self._clock = Repeats(budget.repeats), Clock()
        self._queue, self._numbers, self._seen = Queue(), Numbers(), ShareSeen()
        self._analysis = Analysis(is_exported=True, budget=budget.analysis, is_live=True)
        self._window = Window(self._seconds, budget.rows)
        self._warned: BoundedMap[str, float] = BoundedMap(MOST_NOTES)  # the moment of each note

    @property
    def is_full(self) -> bool:
        return self._queue.nbytes >= self._budget.waiting

    def take(self, spans: Iterable[Span], moment: float, now: float) -> int:
        """Returns how many could not be read. If `spans` raises, none is taken."""
        calls = [_read(span) for span in spans]
        new = [call for call in calls if call and self._repeats.is_new(call.identity, call.record)]
        if new:
            due = moment + self._delay
            self._clock.note([call.record for call in new], now)
            self._queue.put([Waiting(self._place_of(call.record, now), call.packed) for call in new], due)
            self._numbers.put([(call.service.name, call.record.sketch) for call in new], due)
        if unreadable := calls.count(None):
            self.warn(UNREADABLE)
        return unreadable

    def judge_due(self, moment: float) -> bool:
        """Only some, if there are many. Returns whether more may be due."""
        if not (due := self._queue.take_due(moment, _CALLS_A_TURN)):
            return False
        present = self._present()
        self._window.end_at(present)
        self._seen.share = self._window.slice(self._window.number_of(present)).share
        for (service, process), number in self._numbers.take_due(moment):
            self._seen.count(service, process, number)
        is_caught_up = 2 * sum(call.known is None for call in due) > len(
            due
        )  # and not just joined by late ones
        self._look_ahead([*due, *self._queue.upcoming(CALLS_A_BATCH - len(due))] if is_caught_up else due)
        sampling, known = self._window.sampling(), [call.known for call in due if call.known]
        for number, some in itertools.groupby(
            known, lambda pair: self._window.number_of(pair[0].record.start_time)
        ):
            self._judge(list(some), number, sampling)
        self._window.trim()
        return len(due) == _CALLS_A_TURN

    def report(self) -> Report:
        recent = [note for note, moment in self._warned.items() if time.monotonic() - moment < self._seconds]
        is_starting = self._queue.nbytes and not self._window.calls
        return self._window.report([*sorted(recent), *[_ALL_WAITING] * bool(is_starting)])

    def warn(self, note: str) -> None:
        """In the report, and now and then in the log."""
        if time.monotonic() - self._warned.get(note, -math.inf) > min(
            _SECONDS_BETWEEN_WARNINGS, self._seconds
        ):
            self._warned.put(note, time.monotonic())
            logger.warning("%s", note)

    def _present(self) -> float:
        return self._clock.present if self._clock.present >= 0 else time.time()

    def _place_of(self, record: CallRecord, now: float) -> float:
        """A clock that is ahead must not cut the wait of all other calls short."""
        if record.start_time > self._clock.horizon:
            return self._present()
        return min(record.start_time, now) if self._clock.is_live else record.start_time

    def _look_ahead(self, waiting: Sequence[Waiting]) -> None:
        """The calls that are not yet due are the hindsight for those that are."""
        strangers, notes = [call for call in waiting if not call.known], Notes()
        calls = [self._opened(call, notes) for call in strangers]
        for stranger, call, identity in zip(strangers, calls, self._analysis.look_ahead(calls), strict=True):
            stranger.known = call, identity
        for note in notes:
            self.warn(note)

    def _opened(self, waiting: Waiting, notes: Notes) -> IncomingCall:
        call = waiting.unpacked()
        if call.record.start_time <= self._clock.horizon:
            return decoded(call, notes)
        notes.add(_WRONG_CLOCK)
        # With None for a sketch, the report would ask for a hash_key.
        return call._replace(record=call.record._replace(start_time=self._present(), miss=None, sketch=""))

    def _judge(self, known: list[tuple[IncomingCall, Identity]], number: int, sampling: Sampling) -> None:
        calls, part = [call for call, _ in known], self._window.slice(number)
        self._analysis.model.forget_before(calls[0].record.start_time - _REMEMBERED)
        self._analysis.write_to(part.result)
        judged = self._analysis.add(calls, [identity for _, identity in known], sampling)
        part.calls += len(judged)
        self._count(judged)
        if any(call.is_uncompared and call.conversation for call in judged):
            part.result.notes.add(_UNJUDGED)
        remembered = calls[-1].record.start_time - self._analysis.model.forgotten_until
        if 0 <= remembered < _SHORT_LIFETIME:
            self.warn(_FORGETS_EARLY)
        elif 0 <= remembered < _LONG_LIFETIME:
            part.result.notes.add(_FORGETS_PAUSES)


class _Read(NamedTuple):
    identity: str | None
    record: CallRecord
    service: Service
    packed: bytes


def _read(span: Span) -> _Read | None:
    """Of the span's attributes, only those of a record are kept."""
    try:
        record = record_of(span)
        packed = pack(record, span.service)
    except MALFORMED:
        return None
    return _Read(span.identity, record, span.service, packed) if len(packed) <= _LARGEST_CALL else None

"""One billed request: it starts once, hears the response, and ends once."""

import time
from collections.abc import Mapping

from opentelemetry.context import Context

from otel_cache.catalog import providers
from otel_cache.diagnosis.live import NO_DIAGNOSIS, Attempt, ShortAttempt
from otel_cache.faults import Guard, warn_once
from otel_cache.records.exchange import Exchange, Request
from otel_cache.runtime.caller import Caller
from otel_cache.runtime.finalizers import may_be_in_finalizer
from otel_cache.runtime.process import PROCESS, Runtime
from otel_cache.runtime.publishing import publish, publish_fees
from otel_cache.telemetry import at_exit
from otel_cache.telemetry.spans import CallSpan
from otel_cache.wire import headers as wire_headers
from otel_cache.wire.body import BodyReader
from otel_cache.wire.fields import Json
from otel_cache.wire.reply import Reply

_OPENING = Guard("reading a request")
_STARTING = Guard("starting a span")
_READING = Guard("reading a response")
_DIAGNOSING = Guard("diagnosing a miss")
_SETTLING = Guard("making a call's record")

# Reading a stream a batch at a time costs a fraction of reading it a chunk at a time.
_BATCH_CHUNKS, _BATCH_BYTES = 256, 2**18
_EXIT_PATIENCE = 1.0  # seconds


class Call:
    """None of its methods raises."""

    context: Context | None = None  # to make current while the request is sent
    kept_alive: object = None  # what the garbage collector must leave alone until the call ends
    is_asked = False  # the answer is to a request that we have made ask for usage
    has_lost_attempt = False  # an earlier attempt got no answer, and may have been billed too
    has_broken_off = False  # its answer began, and an exception came before any usage
    is_relayed = False  # a gateway in this process passed it on, and the gateway's calls count instead
    _span: CallSpan | None = None
    _attempt: Attempt | ShortAttempt | None = None
    _first_chunk: float | None = None
    _has_headers = False

    def __init__(self, caller: Caller, request: Request, may_be_relayed: bool = False) -> None:
        runtime, wire = caller.runtime, request.route.format
        self._caller, self.reply = caller, Reply()
        self.exchange = Exchange(
            request._replace(body={}, account=None),
            providers.identify(request.host, request.port, request.vendor, runtime.settings.providers),
            runtime.settings.models.get((request.model or "").lower()),
            caller.labels,
            caller.span_labels,
            caller.code,
            time.time(),
            self.reply,
            agent=caller.agent,
            framework=caller.framework,
        )
        self._started = self.last_heard = time.perf_counter()
        self._reader = BodyReader(wire, self.reply)
        self.unread: list[bytes] = []
        self._is_urgent = True
        with _OPENING:
            runtime.ledger.open(self.exchange, request.body)
            if runtime.settings.diagnose or caller.is_captured:
                show_text = any(listener.show_text for listener in caller.listeners)
                self._attempt = runtime.diagnoser.begin(
                    request,
                    self.exchange,
                    time.monotonic(),
                    is_listened_to=bool(caller.listeners),
                    show_text=show_text,
                )
        if runtime.sinks is not None:
            with _STARTING, PROCESS.fork_gate:
                self._span = CallSpan(runtime.sinks.spans(), self.exchange, caller.context)
                if request.route.retrieval:
                    self._span.put_off()
                else:
                    caller.host = self._span.start(
                        caller.host, self._end_with_host, is_sure=not may_be_relayed
                    )
                self.context = self._span.context_for_children
        PROCESS.open_calls[self] = None
        PROCESS.finalizers.start()
        if not runtime.has_seen_a_call:
            with _STARTING:
                _note_first_call(runtime, is_listened_to=bool(caller.listeners))

    @property
    def is_open(self) -> bool:
        return self in PROCESS.open_calls

    def hear_headers(self, headers: Mapping[str, str]) -> None:
        """By lower-cased name."""
        self._has_headers = True
        self.touch()
        with _READING:
            wire_headers.absorb(self.reply, headers)

    def hear(self, chunk: bytes) -> int:
        """The next piece of the decoded body.

        Returns how many more may simply be put in `unread`, with `last_heard` set, to save a call for each.
        """
        self.last_heard = time.perf_counter()
        self.unread.append(chunk)
        find_finish = self._reader.find_finish
        if (
            self._is_urgent
            or find_finish is None
            or len(self.unread) >= _BATCH_CHUNKS
            or find_finish(chunk)
            or not chunk.endswith(b"\n")  # a cut may hide the finish reason
        ):
            self._note_answer()
            self._catch_up()
            if self.reply.results:
                self._publish_results()
            if self.reply.is_exhausted:  # SDKs stop at [DONE], some by dropping the stream
                self.end()
        return 0 if find_finish or self._is_urgent else min(_BATCH_CHUNKS, _BATCH_BYTES // (len(chunk) + 1))

    def hear_body(self, body: bytes) -> None:
        """All of it. A file of batch results is still read in pieces, so that they do not pile up."""
        step = _BATCH_BYTES if self.exchange.request.route.format.json_lines else max(1, len(body))
        for start in range(0, len(body), step):
            self.hear(body[start : start + step])
        self.reply.is_exhausted = True

    def hear_event(self, event: Json) -> None:
        """A body or an event that the SDK has parsed."""
        self.touch()
        if not self.exchange.request.stream:  # on a websocket, a call starts only when its response does
            self._note_answer()
        with _READING:
            self.exchange.request.route.format.absorb(self.reply, event)

    def touch(self) -> None:
        self.last_heard = time.perf_counter()

    def awaits_usage(self) -> bool:
        """Whether the answer has been billed in full, and its usage is still to come."""
        if not self.is_open:
            return False
        self._catch_up()
        return self.reply.has_finished and not (self.reply.usage or self.reply.is_exhausted)

    def leave(self) -> None:
        """`end`, for where a finalizer may be running."""
        if self.is_open:
            if may_be_in_finalizer():
                PROCESS.finalizers.put(self.end)
            else:
                self.end()

    def end(self, error: BaseException | str | None = None) -> None:
        """The one way that a call ends. Without an error, that is as of when it was last heard from."""
        if isinstance(error, GeneratorExit):  # its coroutine or generator is being collected
            PROCESS.finalizers.put(self.end)
            return
        if PROCESS.open_calls.pop(self, False) is False or self.is_relayed:
            return
        caller, exchange, self.kept_alive = self._caller, self.exchange, None
        self._catch_up()
        with _READING:
            self._reader.finish()
        if self.reply.is_exhausted:  # whatever went wrong after the whole answer came, the call did not
            error = None
        exchange.duration = (time.perf_counter() if error else self.last_heard) - self._started
        if exchange.request.stream and self._first_chunk is not None:
            exchange.time_to_first_chunk = self._first_chunk - self._started
        if isinstance(error, Exception):  # which cancellation and interrupts are not
            self.has_broken_off = self._has_headers and not self.reply.usage
            error = type(error).__name__
        exchange.error_type = error if isinstance(error, str) else self.reply.error_type
        with _SETTLING:
            record, rates = caller.runtime.ledger.settle(exchange)
            if record is not None:
                if self.has_lost_attempt:
                    record = record._replace(cost_missing=(*record.cost_missing, "retry"))
                diagnosis = NO_DIAGNOSIS
                if self._attempt:
                    with _DIAGNOSING:
                        record, diagnosis = self._attempt.conclude(exchange, record, rates)
                publish(caller, record, diagnosis, self._span)
        self._publish_results()
        publish_fees(caller)

    def _end_with_host(self, *, body_is_over: bool) -> None:
        """Another tracer is ending its span for this call, which is our last chance to write on it."""
        if self.is_open and not may_be_in_finalizer():
            self._catch_up()
            if body_is_over or (self.reply.finish_reasons and self.reply.usage):
                self.end()

    def _note_answer(self) -> None:
        if self._first_chunk is None:
            self._first_chunk = self.last_heard
            if self._attempt:
                self._attempt.note_answer(time.monotonic())

    def _catch_up(self) -> None:
        if self.unread:
            data = b"".join(self.unread)
            self.unread.clear()
            with _READING:
                self._reader.feed(data)
            self._is_urgent = self.reply.has_finished or not self._reader.is_between_events

    def _publish_results(self) -> None:
        with _SETTLING:
            for record in self._caller.runtime.ledger.take_results(self.exchange):
                publish(self._caller, record)


def _end_everything() -> None:
    PROCESS.finalizers.drain(_EXIT_PATIENCE)
    for call in list(PROCESS.open_calls):
        call.end()
    if PROCESS.runtime:
        publish_fees(Caller(PROCESS.runtime), is_flush=True, is_exit=True)


def _note_first_call(runtime: Runtime, *, is_listened_to: bool) -> None:
    runtime.has_seen_a_call = True
    at_exit.register(_end_everything)  # only now, so that it runs before the providers shut down
    if runtime.sinks is not None and not is_listened_to and runtime.sinks.go_nowhere():
        warn_once(
            "no provider",
            "otel_cache: no OpenTelemetry provider is set, so calls are not recorded. Set one up, or pass"
            " export='otlp' or export='console' to instrument(), or set OTEL_CACHE_EXPORT.",
        )

"""Gives each record one span: our own, or that of a tracer which is already recording the call."""

import sys
from typing import Any, Protocol

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, TracerProvider

from otel_cache.faults import warn_once
from otel_cache.records.exchange import Exchange
from otel_cache.records.record import CallRecord
from otel_cache.telemetry import peers
from otel_cache.telemetry.attributes import (
    OPERATION,
    REQUEST_MODEL,
    SCHEMA_URL,
    SCOPE,
    USAGE_PREFIX,
    Attributes,
    request_attributes,
    result_attributes,
    without_account,
)
from otel_cache.telemetry.host import Host
from otel_cache.version import __version__


class Spans:
    """The tracer of one provider."""

    def __init__(self, provider: TracerProvider, *, is_global: bool, is_private: bool) -> None:
        self.provider, self.is_global, self.is_private = provider, is_global, is_private
        self._tracer: Tracer = provider.get_tracer(SCOPE, __version__, SCHEMA_URL)
        self.most_attributes = SpanLimits().max_span_attributes or sys.maxsize

    def receives(self, source: Any) -> bool:
        """Whether spans from a foreign span's or tracer's pipeline may end up beside ours."""
        ours, theirs = peers.resource_of(self.provider), peers.resource_of(source)
        return not self.is_private and (self.is_global or ours is None or theirs is None or ours is theirs)

    def start(self, attributes: Attributes, parent: Context, start_time: float) -> Span:
        operation, model = attributes[OPERATION], attributes.get(REQUEST_MODEL)
        name = f"{operation} {without_account(model)}" if model else operation
        return self._tracer.start_span(name, parent, SpanKind.CLIENT, attributes, start_time=_ns(start_time))


def write_span(spans: Spans, record: CallRecord, parent: Context, *, with_usage: bool = True) -> None:
    """For a record that had no span while it was made."""
    _end(spans.start(_known_at_start(record), parent, record.start_time), record, with_usage)


class EndCall(Protocol):
    def __call__(self, *, body_is_over: bool) -> None: ...


class CallSpan:
    context: Context | None = None  # in which our own span is current
    _own: Span | None = None
    _host: Host | None = None
    _end_call: EndCall | None = None
    _with_usage = True
    _has_moved_out = False

    def __init__(self, spans: Spans, exchange: Exchange, parent: Context) -> None:
        self._spans, self._exchange, self._parent = spans, exchange, parent
        # The record, until the host ends. That can be on another thread, and taking it out is atomic.
        self._waiting: list[CallRecord] = []

    @property
    def context_for_children(self) -> Context | None:
        """A span in the application's traces must not point at a parent that went elsewhere."""
        return None if self._spans.is_private else self.context

    def start(self, earlier_host: Host | None, end_call: EndCall, *, is_sure: bool) -> Host | None:
        """Returns the host, if there is one, which the next request of the same SDK call gives back.

        A call that is not sure to get a record has no span of its own until it does.
        """
        exchange, request = self._exchange, self._exchange.request
        self._host = earlier_host if earlier_host and earlier_host.is_open else self._find_host()
        if self._host:
            self._end_call, self._parent = end_call, trace.set_span_in_context(self._host.span, self._parent)
            self._host.admit(self)
            return self._host
        if not is_sure:
            self.move_out(with_usage=self._with_usage)
            return None
        provider = exchange.endpoint.provider.name
        attributes = request_attributes(
            request.route.operation, provider, request.model, request.host, request.port, request.stream
        )
        attributes.update(exchange.labels)
        attributes.update(exchange.span_labels)
        self._own = self._spans.start(attributes, self._parent, exchange.start_time)
        self.context = trace.set_span_in_context(self._own, self._parent)
        return None

    def put_off(self) -> None:
        """In place of `start`, for a retrieval. Most get no record, and a peer may trace every one."""
        request = self._exchange.request
        frame = peers.unannounced_peer(request.sdk)
        is_counted_by_peer = frame and self._spans.receives(frame.f_locals.get("tracer"))
        self.move_out(with_usage=not is_counted_by_peer or peers.omits_usage(request.path.rpartition("/")[2]))

    def end(self, record: CallRecord) -> None:
        self._end_call = None
        if self._own is not None:
            _end(self._own, record, self._with_usage)
        else:
            self._waiting.append(record)
            self._write_if_moved_out()

    def last_word(self) -> Attributes | None:
        if self._end_call and self._host:
            # Anthropic's own span lasts exactly as long as the reading of the body.
            self._end_call(body_is_over=peers.scope_of(self._host.span) == peers.ANTHROPIC_SCOPE)
        return next((_known_at_start(record) | result_attributes(record) for record in self._waiting), None)

    def move_out(self, *, with_usage: bool) -> None:
        self._host, self._with_usage, self._has_moved_out = None, with_usage, True
        self._write_if_moved_out()

    def _write_if_moved_out(self) -> None:
        while self._has_moved_out and self._waiting:
            write_span(self._spans, self._waiting.pop(), self._parent, with_usage=self._with_usage)

    def _find_host(self) -> Host | None:
        spans, request = self._spans, self._exchange.request
        current: Any = trace.get_current_span()
        current = getattr(current, "__wrapped__", current)  # OpenInference's proxy
        if current.is_recording() and peers.stands_for_call(current, request.sdk, request.model):
            if spans.receives(current):
                peers.warn_if_doubled(current, request.sdk)
                return Host.of(current, spans.most_attributes)
            if spans.is_private:
                warn_once(
                    "private beside a tracer",
                    "otel_cache: export= makes spans of its own, and another tracer records the same calls."
                    " If both reach one backend, sums of gen_ai.usage are doubled: leave export= out.",
                )
        elif frame := peers.unannounced_peer(request.sdk):
            self._with_usage = not spans.receives(frame.f_locals.get("tracer"))
        elif current is not trace.INVALID_SPAN and not current.is_recording() and not spans.is_private:
            self._parent = otel_context.get_current()  # follow the sampling of an SDK's own span
        return None


def _known_at_start(record: CallRecord) -> Attributes:
    attributes = request_attributes(
        record.operation,
        record.provider,
        record.request_model,
        record.server_address,
        record.server_port,
        record.stream,
    )
    return {**attributes, **record.labels, **record.span_labels}


def _end(span: Span, record: CallRecord, with_usage: bool) -> None:
    if span.is_recording():
        attributes = result_attributes(record)
        if not with_usage:
            attributes = {key: value for key, value in attributes.items() if not key.startswith(USAGE_PREFIX)}
        span.set_attributes(attributes)
        if record.error_type:
            span.set_status(StatusCode.ERROR)
    span.end(_ns(record.start_time) + _ns(record.duration))


def _ns(seconds: float) -> int:
    return int(seconds * 1e9)

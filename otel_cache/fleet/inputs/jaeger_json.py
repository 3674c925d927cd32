"""Spans in Jaeger's own JSON, which its page downloads and its older API answers with."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from otel_cache.fleet.inputs.spans import Span, identity_of, service_of
from otel_cache.telemetry.attributes import OUTCOME


class _Skipped(Struct, gc=False):
    """An object, which otel_cache never writes and which could take much memory."""


_Scalar = str | int | float | bool | _Skipped | None


class _Tag(Struct, gc=False):
    key: str
    value: _Scalar | tuple[_Scalar, ...] = None


class JaegerSpan(Struct, rename="camel", gc=False):
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    process_id: str = field(name="processID")
    start_time: int  # microseconds
    duration: int
    tags: tuple[_Tag, ...] | None = None


class Process(Struct, rename="camel", gc=False):
    service_name: str | None = None
    tags: tuple[_Tag, ...] | None = None


class Trace(Struct, gc=False):
    processes: dict[str, Process]
    spans: tuple[JaegerSpan, ...]


def spans_in(traces: Iterable[Trace]) -> Iterator[Span]:
    """Only those of model calls."""
    for trace in traces:
        for span in trace.spans:
            attributes = _tags(span)
            if OUTCOME in attributes:
                process = trace.processes[span.process_id]
                service = service_of(process.service_name, _tags(process).get("service.version"))
                identity = identity_of(span.trace_id, span.span_id)
                yield Span(identity, span.start_time / 1e6, span.duration / 1e6, service, attributes)


def starts_in(traces: Iterable[Trace]) -> Iterator[tuple[str | None, int]]:
    """Of every span: its trace, and its start in microseconds."""
    return ((span.trace_id, span.start_time) for trace in traces for span in trace.spans)


def _tags(owner: JaegerSpan | Process) -> dict[str, Any]:
    return {tag.key: tag.value for tag in owner.tags or ()}

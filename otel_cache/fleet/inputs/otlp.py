"""Spans in OTLP's JSON, which the Collector, Tempo and Jaeger's API v3 write."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from otel_cache.fleet.inputs.spans import Span, identity_of, service_of
from otel_cache.telemetry.attributes import OUTCOME


class _Value(Struct, rename="camel", gc=False):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None


class _Array(Struct, gc=False):
    values: tuple[_Value, ...] = ()


class _Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Resource(Struct, gc=False):
    attributes: tuple[_Attribute, ...] | None = None


class _Span(_Resource, rename="camel"):
    trace_id: str | None = None
    span_id: str | None = None
    start_time_unix_nano: int = -1
    end_time_unix_nano: int = -1


class _ScopeSpans(Struct, gc=False):
    spans: tuple[_Span, ...] | None = None


class ResourceSpans(Struct, rename="camel", gc=False):
    resource: _Resource | None = None
    scope_spans: tuple[_ScopeSpans, ...] | None = None
    instrumentation_library_spans: tuple[_ScopeSpans, ...] | None = None  # its name in Jaeger 1 and Tempo 1


class Traces(Struct, rename="camel", gc=False):
    resource_spans: tuple[ResourceSpans, ...] | None = None


def spans_in(batches: Iterable[ResourceSpans]) -> Iterator[Span]:
    """Only those of model calls."""
    for batch in batches:
        resource = _attributes(batch.resource)
        service = service_of(resource.get("service.name"), resource.get("service.version"))
        for span in _all_spans(batch):
            attributes = _attributes(span)
            if OUTCOME in attributes:
                start, end = span.start_time_unix_nano, span.end_time_unix_nano
                identity = identity_of(span.trace_id, span.span_id)
                yield Span(identity, start / 1e9, (end - start) / 1e9, service, attributes)


def starts_in(batches: Iterable[ResourceSpans]) -> Iterator[tuple[str | None, int]]:
    """Of every span: its trace, and its start in microseconds."""
    for batch in batches:
        for span in _all_spans(batch):
            yield span.trace_id, span.start_time_unix_nano // 1000


def _all_spans(batch: ResourceSpans) -> list[_Span]:
    scopes = batch.scope_spans or batch.instrumentation_library_spans or ()
    return [span for scope in scopes for span in scope.spans or ()]


def _attributes(owner: _Resource | None) -> dict[str, Any]:
    pairs = owner.attributes if owner else None
    # Most are texts and counts, which need no call.
    return {
        pair.key: value.string_value or value.int_value or _plain(value)
        for pair in pairs or ()
        if (value := pair.value)
    }


def _plain(value: _Value) -> Any:
    if value.array_value is not None:
        return list(map(_plain, value.array_value.values))
    for scalar in (value.double_value, value.int_value, value.string_value):
        if scalar is not None:
            return scalar
    return value.bool_value

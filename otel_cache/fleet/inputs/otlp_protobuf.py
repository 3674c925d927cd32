"""Spans in OTLP's protobuf, as a Collector or an SDK sends them."""

from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from otel_cache.fleet.inputs.spans import Span, identity_of, service_of
from otel_cache.telemetry.attributes import OUTCOME


def spans_in(batches: Iterable[ResourceSpans]) -> Iterator[Span]:
    """Only those of model calls."""
    for batch in batches:
        resource = _attributes(batch.resource.attributes)
        service = service_of(resource.get("service.name"), resource.get("service.version"))
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            attributes = _attributes(span.attributes)
            if OUTCOME in attributes:
                start, end = span.start_time_unix_nano, span.end_time_unix_nano
                identity = identity_of(span.trace_id.hex(), span.span_id.hex())
                yield Span(identity, start / 1e9, (end - start) / 1e9, service, attributes)


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    # Most are texts and counts, which need no call.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _plain(value) for pair in pairs
    }


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_plain, value.array_value.values))
    is_scalar = kind in ("string_value", "int_value", "double_value", "bool_value")
    return getattr(value, kind) if kind and is_scalar else None

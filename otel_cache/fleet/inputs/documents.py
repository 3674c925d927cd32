"""Finds our spans in a JSON document of OTLP or of Jaeger."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from otel_cache.report.calls import Service
from otel_cache.telemetry.attributes import OUTCOME

# Parsing takes up to ten times a document's size, and all of `analyze` is to fit in 1 GB.
LARGEST_DOCUMENT = 64 * 2**20
TOO_LARGE = f"larger than the limit of {LARGEST_DOCUMENT // 2**20} MiB"
MALFORMED = (AttributeError, KeyError, OverflowError, TypeError, ValueError)
_OTLP_SIGNALS = frozenset({"resourceSpans", "resourceMetrics", "resourceLogs"})


class Span(NamedTuple):
    identity: str | None
    start: float  # seconds since the epoch
    duration: float
    service: Service
    attributes: dict[str, Any]


def is_telemetry(document: object) -> bool:
    return isinstance(document, dict) and (_is_otlp(document) or _is_jaeger(document))


def spans_in(document: dict[str, Any]) -> Iterator[Span]:
    """Raises one of `MALFORMED` where the document departs from its format."""
    return _otlp_spans(document) if _is_otlp(document) else _jaeger_spans(document)


def _is_otlp(document: dict[str, Any]) -> bool:
    return not document or not _OTLP_SIGNALS.isdisjoint(document)


def _is_jaeger(document: dict[str, Any]) -> bool:
    """An answer of its API, which is also what its page downloads, or one trace out of such an answer."""
    traces = document.get("data", [document])
    return isinstance(traces, list) and all(isinstance(each, dict) and "processes" in each for each in traces)


def _jaeger_spans(document: dict[str, Any]) -> Iterator[Span]:
    for trace in document.get("data", [document]):
        for span in trace["spans"]:
            attributes = _tags(span)
            if OUTCOME in attributes:
                process = trace["processes"][span["processID"]]
                service = _service(process.get("serviceName"), _tags(process).get("service.version"))
                start, duration = span["startTime"] / 1e6, span["duration"] / 1e6
                yield Span(_identity(span["traceID"], span["spanID"]), start, duration, service, attributes)


def _tags(owner: dict[str, Any]) -> dict[str, Any]:
    return {tag["key"]: tag.get("value") for tag in owner.get("tags") or ()}


def _otlp_spans(document: dict[str, Any]) -> Iterator[Span]:
    for batch in document.get("resourceSpans") or ():
        resource = _attributes(batch.get("resource") or {})
        service = _service(resource.get("service.name"), resource.get("service.version"))
        for scope in batch.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                attributes = _attributes(span)
                if OUTCOME in attributes:
                    start, end = int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])
                    identity = _identity(span.get("traceId"), span.get("spanId"))
                    yield Span(identity, start / 1e9, (end - start) / 1e9, service, attributes)


def _attributes(owner: dict[str, Any]) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in owner.get("attributes") or ()}


def _value(typed: dict[str, Any]) -> Any:
    if "stringValue" in typed:
        return typed["stringValue"]
    if "intValue" in typed:
        return int(typed["intValue"])  # OTLP writes 64-bit numbers as strings
    if "doubleValue" in typed:
        return typed["doubleValue"]
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values", ())]
    return typed.get("boolValue")


def _service(name: object, version: object) -> Service:
    return Service(None if name is None else str(name), None if version is None else str(version))


def _identity(trace_id: str | None, span_id: str | None) -> str | None:
    """The same for a span in either format. Jaeger may leave out leading zeros."""
    return f"{trace_id.lstrip('0')}-{span_id.lstrip('0')}".lower() if trace_id and span_id else None

"""Rows of the table `otel_traces`, which the Collector's ClickHouse exporter fills."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from otel_cache.fleet.inputs.spans import Span, identity_of, service_of
from otel_cache.telemetry.attributes import OUTCOME


class Row(Struct, rename="pascal", gc=False):
    timestamp: str | None = None
    duration: int | None = None  # nanoseconds
    trace_id: str | None = None
    span_id: str | None = None
    service_name: str | None = None
    resource_attributes: dict[str, str] | None = None
    span_attributes: dict[str, str] | None = None


def spans_in(row: Row) -> Iterator[Span]:
    """One, if it is that of a model call."""
    if row.span_attributes and OUTCOME in row.span_attributes:
        if row.timestamp is None or row.duration is None:
            raise ValueError("a column is missing")
        start, resource = datetime.fromisoformat(row.timestamp), row.resource_attributes or {}
        yield Span(
            identity_of(row.trace_id, row.span_id),
            start.replace(tzinfo=start.tzinfo or UTC).timestamp(),
            row.duration / 1e9,
            service_of(row.service_name or resource.get("service.name"), resource.get("service.version")),
            row.span_attributes,
        )

"""A model call's span, in one form for all stores."""

import base64
from typing import Any, NamedTuple

from otel_cache.report.calls import Service

LONGEST_VALUE = 4096  # characters of an attribute that are kept, so that memory follows the number of calls


class Span(NamedTuple):
    identity: str | None
    start: float  # seconds since the epoch
    duration: float
    service: Service
    attributes: dict[str, Any]


def as_text(value: object) -> str | None:
    return None if value is None else str(value)[:LONGEST_VALUE]


def service_of(name: object, version: object) -> Service:
    return Service(as_text(name), as_text(version))


def identity_of(trace_id: str | None, span_id: str | None) -> str | None:
    """The same for a span in every store."""
    return f"{_hexadecimal(trace_id)}-{_hexadecimal(span_id)}" if trace_id and span_id else None


def _hexadecimal(text: str) -> str:
    """Tempo writes ids in base64, and Jaeger may leave out leading zeros."""
    return (base64.b64decode(text).hex() if text.endswith("=") else text.lower()).lstrip("0")

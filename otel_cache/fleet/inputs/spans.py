"""A model call's span, in one form for all stores."""

import base64
from typing import Any, NamedTuple

from otel_cache.report.calls import Service


class Span(NamedTuple):
    identity: str | None
    start: float  # seconds since the epoch
    duration: float
    service: Service
    attributes: dict[str, Any]


def service_of(name: object, version: object) -> Service:
    return Service(None if name is None else str(name), None if version is None else str(version))


def identity_of(trace_id: str | None, span_id: str | None) -> str | None:
    """The same for a span in every store."""
    return f"{_hexadecimal(trace_id)}-{_hexadecimal(span_id)}" if trace_id and span_id else None


def _hexadecimal(text: str) -> str:
    """Tempo writes ids in base64, and Jaeger may leave out leading zeros."""
    return (base64.b64decode(text).hex() if text.endswith("=") else text.lower()).lstrip("0")

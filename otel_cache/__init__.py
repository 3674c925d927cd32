"""LLM prompt caching, made visible in OpenTelemetry."""

from otel_cache.activation import flush
from otel_cache.calls import Calls
from otel_cache.capturing import capture
from otel_cache.instrumentor import OtelCacheInstrumentor, instrument, uninstrument
from otel_cache.labelling import labels, span_labels
from otel_cache.records.miss import Miss
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import Usage
from otel_cache.version import __version__
from otel_cache.wire.detect import read_usage

__all__ = [
    "CallRecord",
    "Calls",
    "Miss",
    "OtelCacheInstrumentor",
    "Usage",
    "__version__",
    "capture",
    "flush",
    "instrument",
    "labels",
    "read_usage",
    "span_labels",
    "uninstrument",
]

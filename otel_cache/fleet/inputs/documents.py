"""Tells which store wrote a JSON document, and finds the spans in it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from otel_cache.fleet.inputs import clickhouse, jaeger_json, otlp
from otel_cache.fleet.inputs.spans import Span

# With these limits, parsing a document takes under 1 GB. Spans have a value in every ten bytes or so.
LARGEST_DOCUMENT, _MOST_VALUES = 64 * 2**20, 8_000_000
TOO_LARGE = f"larger than the limit of {LARGEST_DOCUMENT // 2**20} MiB or {_MOST_VALUES:,} values"
MALFORMED = (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError)


class Text(NamedTuple):
    """One JSON document, or a line that should be one."""

    source: str
    line: int
    content: bytes
    is_call: bool = False  # it is no JSON, but what `logs` has made of a call: its record and its excerpt


class Document(clickhouse.Row, rename="camel"):
    """The members of every kind, so that one pass parses any. What is not named here takes no memory."""

    resource_spans: tuple[otlp.ResourceSpans, ...] | None = None
    resource_metrics: msgspec.Raw = msgspec.Raw()
    resource_logs: msgspec.Raw = msgspec.Raw()
    result: otlp.Traces | None = None  # Jaeger's API v3
    trace: otlp.Traces | None = None  # Tempo's API v2
    batches: tuple[otlp.ResourceSpans, ...] | None = None  # Tempo's first API, and Grafana's download
    data: tuple[jaeger_json.Trace, ...] | msgspec.UnsetType | None = msgspec.UNSET  # Jaeger's own JSON
    processes: dict[str, jaeger_json.Process] | None = None  # and one trace out of that
    spans: tuple[jaeger_json.JaegerSpan, ...] = ()

    @property
    def is_telemetry(self) -> bool:
        kinds = (self._otlp(), self._jaeger(), self.span_attributes, self.trace)
        return kinds != (None, None, None, None) or bool(self.resource_metrics or self.resource_logs)

    def model_calls(self) -> Iterator[Span]:
        """Raises one of `MALFORMED` where the document departs from its format."""
        if batches := self._otlp():
            return otlp.spans_in(batches)
        return jaeger_json.spans_in(traces) if (traces := self._jaeger()) else clickhouse.spans_in(self)

    def starts(self) -> list[tuple[str | None, int]]:
        """Of every span in an answer of Jaeger's: its trace, and its start in microseconds."""
        return [*otlp.starts_in(self._otlp() or ()), *jaeger_json.starts_in(self._jaeger() or ())]

    def _otlp(self) -> Sequence[otlp.ResourceSpans] | None:
        if wrapped := self.result or self.trace:
            return wrapped.resource_spans
        return self.batches if self.resource_spans is None else self.resource_spans

    def _jaeger(self) -> Sequence[jaeger_json.Trace] | None:
        if self.processes is not None:
            return [jaeger_json.Trace(self.processes, self.spans)]
        return None if self.data is msgspec.UNSET else self.data or ()


_decode = msgspec.json.Decoder(Document, strict=False).decode  # OTLP writes 64-bit numbers as strings
_skim = msgspec.json.Decoder(msgspec.Raw).decode


def is_too_large(content: bytes) -> bool:
    if len(content) <= _MOST_VALUES:
        return len(content) > LARGEST_DOCUMENT
    return len(content) > LARGEST_DOCUMENT or sum(map(content.count, b",[{")) > _MOST_VALUES


def parse(content: bytes) -> Document | None:
    """None for anything but sound telemetry."""
    try:
        document = _decode(content)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    # The Collector writes an empty export as an empty object.
    return document if document.is_telemetry or content.strip() == b"{}" else None


def is_json(content: bytes) -> bool:
    """Whatever the encoding of its strings."""
    try:
        _skim(content)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return False
    return True


def is_in_other_encoding(content: bytes) -> bool:
    """For what `parse` refused. Latin-1 can decode anything, so that leaves only the other faults."""
    return parse(content.decode("latin-1").encode()) is not None

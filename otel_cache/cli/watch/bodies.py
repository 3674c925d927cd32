"""The bodies of OTLP's requests and answers over HTTP."""

import gzip
import io
import zlib
from collections.abc import Iterator

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_cache.fleet.inputs import documents, otlp, otlp_protobuf
from otel_cache.fleet.inputs.spans import Span

PROTOBUF, JSON = "application/x-protobuf", "application/json"
LARGEST_BODY = 32 * 2**20  # bytes, as it is sent and once it is inflated


class Refusal(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


def too_large() -> Refusal:
    return Refusal(413, f"its body is larger than {LARGEST_BODY // 2**20} MiB, or has too many values")


def spans_in(body: bytes, content_type: str, *, is_gzipped: bool) -> Iterator[Span]:
    """Raises `Refusal`. Its message holds nothing of the body, which may be a prompt."""
    if is_gzipped:
        body = _inflated(body)
    try:
        yield from _from_json(body) if content_type == JSON else _from_protobuf(body)
    except (DecodeError, *documents.MALFORMED):
        raise Refusal(400, f"its body is not OTLP's traces as {content_type}") from None


def encoded(message: Message, content_type: str) -> bytes:
    if content_type == JSON:
        return str(json_format.MessageToJson(message, indent=None)).encode()
    return bytes(message.SerializeToString())


def _inflated(body: bytes) -> bytes:
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_BODY + 1)
    except (OSError, EOFError, zlib.error):
        raise Refusal(400, "its body is not whole gzip") from None
    if len(inflated) > LARGEST_BODY:
        raise too_large()
    return inflated


def _from_protobuf(body: bytes) -> Iterator[Span]:
    batches = ExportTraceServiceRequest.FromString(body).resource_spans
    if body and not batches:  # protobuf takes much junk for fields that it does not know
        raise ValueError
    return otlp_protobuf.spans_in(batches)


def _from_json(body: bytes) -> Iterator[Span]:
    if documents.is_too_large(body):
        raise too_large()
    document = documents.parse(body)
    if document is None or (document.resource_spans is None and document.is_telemetry):
        raise ValueError
    return otlp.spans_in(document.resource_spans or ())

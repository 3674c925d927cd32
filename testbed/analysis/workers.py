"""Sends requests through the real SDK in forked workers, on a clock that jumps, and exports their spans."""

import base64
import json
import multiprocessing
import time
from typing import NamedTuple

import anthropic
import genai_prices.data  # noqa: F401  (once, and not in every worker)
import httpx2
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

import otel_cache
from testbed.analysis.simulation import Counts

START = 1_799_053_200  # prices change by date, so every run starts on 2027-01-04 at 09:00 UTC
_TTL = {300: "5m", 3600: "1h"}


class Job(NamedTuple):
    time: float  # seconds after START
    body: dict
    counts: Counts  # what the provider answers
    labels: dict
    conversation: str | None = None


class FileExporter(SpanExporter):
    """Appends a line for each batch, as the Collector's file exporter does."""

    def __init__(self, path):
        self._path = path

    def export(self, spans):
        document = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
        for batch in document["resourceSpans"]:
            for span in (span for scope in batch["scopeSpans"] for span in scope["spans"]):
                for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                    span[key] = base64.b64decode(span[key]).hex()
        with open(self._path, "a") as file:
            file.write(json.dumps(document, separators=(",", ":")) + "\n")
        return SpanExportResult.SUCCESS


def marker(lifetime):
    return {"cache_control": {"type": "ephemeral", "ttl": _TTL[lifetime]}}


def in_a_process(jobs, exporter, resource=None, sampler=None, **settings):
    """`jobs` and `exporter` are called in the new process. Returns once it has ended."""

    def work():
        provider = TracerProvider(sampler, Resource.create(resource or {}))
        provider.add_span_processor(SimpleSpanProcessor(exporter()))
        otel_cache.instrument(tracer_provider=provider, **{"hash_key": "a secret of the fleet", **settings})
        _send_all(jobs())
        provider.shutdown()

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError("a worker failed")


def _send_all(jobs):
    def answer(_request):
        return httpx2.Response(200, json=_message(job))

    http_client = httpx2.Client(transport=httpx2.MockTransport(answer), trust_env=False)
    client = anthropic.Anthropic(
        api_key="none", base_url="https://api.anthropic.com", http_client=http_client
    )
    for job in jobs:
        _stop_clocks_at(START + job.time)
        ids = {"gen_ai.conversation.id": job.conversation} if job.conversation else {}
        with otel_cache.labels(**job.labels), otel_cache.span_labels(**ids):
            client.post("/v1/messages", body=job.body | {"max_tokens": 1}, cast_to=object)


def _stop_clocks_at(now):
    for name in ("time", "monotonic", "perf_counter"):
        setattr(time, name, lambda: now)
        setattr(time, f"{name}_ns", lambda: round(now * 1e9))


def _message(job):
    read, written, uncached = job.counts
    usage = {
        "input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": sum(written.values()),
        "cache_creation": {f"ephemeral_{ttl}_input_tokens": written.get(key, 0) for key, ttl in _TTL.items()},
        "output_tokens": 1,
    }
    content = [{"type": "text", "text": "Noted."}]
    return {
        "type": "message",
        "model": job.body["model"],
        "content": content,
        "stop_reason": "end_turn",
        "usage": usage,
    }

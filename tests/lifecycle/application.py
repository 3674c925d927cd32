"""The program that these tests stop: a plain module, a WSGI and an ASGI application."""

import atexit
import os
import threading
import time

import otel_cache
from testbed import plain

_held = []
atexit.register(_held.clear)  # after our hooks, and while httpx can still import what closing needs


def say(word):
    os.write(1, f"<{word}>\n".encode())


def call(times=1, stream=False):
    for _ in range(times):
        lines = plain.call(stream=stream)
        say("called")
    return lines if stream else None


def call_on_a_thread():
    thread = threading.Thread(target=call)
    thread.start()
    thread.join()


def leave_a_stream_open():
    _held.append(call(stream=True))
    next(_held[-1])


def idle():
    say("ready")
    while True:
        time.sleep(1)  # Python handles a signal that comes just before a sleep only after it


def wsgi(_environ, start_response):
    leave_a_stream_open()
    start_response("200 OK", [])
    return []


async def asgi(scope, _receive, send):
    if scope["type"] == "http":
        leave_a_stream_open()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})


def instrument(providers="ours"):
    if providers == "ours":
        otel_cache.instrument(export="otlp")
        return
    from opentelemetry import metrics, trace
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    otel_cache.instrument()
    trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    reader = PeriodicExportingMetricReader(OTLPMetricExporter())
    metrics.set_meter_provider(MeterProvider([reader], Resource({"service.instance.id": str(os.getpid())})))

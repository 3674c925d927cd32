"""A user's program, run by `callers.py`: `python caller.py SCENARIO [ARGUMENT...]`."""

import gc
import json
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import anthropic
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import otel_cache

otel_cache.instrument(export="otlp")


def call(count="1", labels="{}"):
    """Make calls that share a cached prefix, and print the usage that the SDK gave for each."""
    system = f"{os.environ['OTEL_SERVICE_NAME']} " + "Answer briefly. " * 500
    with anthropic.Anthropic() as client, otel_cache.labels(**json.loads(labels)):
        for _ in range(int(count)):
            message = client.messages.create(
                model="claude-sonnet-4-6",
                max_tokens=10,
                system=[{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
                messages=[{"role": "user", "content": "Hello"}],
            )
            os.write(1, message.usage.to_json(indent=None).encode() + b"\n")


def tenants(count, seed):
    """One call for each tenant, in an order of this process's own."""
    with anthropic.Anthropic() as client:
        for tenant in random.Random(seed).sample(range(int(count)), int(count)):
            with otel_cache.labels(tenant=f"t{tenant}"):
                question = {"role": "user", "content": "Hello"}
                client.messages.create(model="claude-sonnet-4-6", max_tokens=10, messages=[question])
    otel_cache.flush(timeout=60)  # on a busy machine, this export outlasts the wait at exit


def traced_requests(count):
    """An application with traces of its own. It prints whether each request's was sampled."""
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    for _ in range(int(count)):
        with trace.get_tracer("app").start_as_current_span("request") as span:
            call()
            os.write(1, json.dumps({"is_sampled": span.is_recording()}).encode() + b"\n")


def fork():
    call(2)
    for _ in range(2):
        if (child := os.fork()) == 0:
            call()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
    call()


def fork_and_idle():
    call(2)
    if (child := os.fork()) == 0:
        time.sleep(1)  # Many export intervals, for a reader that the child inherited to show itself.
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    call()


def pool(method):
    call(2)
    for _ in range(2):
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as executor:
            executor.submit(call).result()
    call()


def on_request():
    for count in sys.stdin:
        call(count)


def count_spans_held(count):
    call(count)
    gc.collect()
    print(json.dumps({"spans_held": sum(isinstance(each, ReadableSpan) for each in gc.get_objects())}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

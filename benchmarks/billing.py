"""Measures the CPU time of pricing, and the time and memory of counting a large batch result file.

uv run python -m benchmarks.billing
"""

import json
import time
import timeit
import tracemalloc

import httpx2
import openai
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import otel_cache
from otel_cache.billing.pricer import Pricer
from otel_cache.billing.purchase import Purchase
from otel_cache.catalog import providers
from testbed import answers

RESULTS, TEXT_BYTES, CHUNK_BYTES = 50_000, 3_650, 65_536  # OpenAI's largest batch, making 200 MB


def pricing():
    start = time.process_time()
    pricer = Pricer()
    print(f"Loading the table: {(time.process_time() - start) * 1e3:.0f} ms")
    for host, model in [
        ("api.openai.com", "gpt-5.6-sol"),
        ("openrouter.ai", "no-such-model"),
        ("bedrock-runtime.us-east-1.amazonaws.com", "no-such-model"),
        ("llm.example.com", "anthropic/claude-sonnet-4-6"),
    ]:
        endpoint, usage = providers.identify(host, 443, "openai", ()), otel_cache.Usage(2000, 50, 1024)
        purchase = Purchase(endpoint, host, "/", model, model, int(time.time() // 60))
        timer = timeit.Timer(lambda p=purchase, u=usage: pricer.bill(p, u), timer=time.process_time)
        first, later = timer.timeit(1) * 1e6, min(timer.repeat(5, 2000)) / 2000 * 1e6
        print(f"{model} at {host}: {first:.0f} µs at first, then {later:.1f} µs")


def result_file():
    line = {"custom_id": "NUMBER", "response": {"status_code": 200, "body": answers.chat("x" * TEXT_BYTES)}}
    template, held = json.dumps(line).encode() + b"\n", b""
    for number in range(RESULTS):
        held += template.replace(b"NUMBER", b"row-%d" % number)
        if len(held) >= CHUNK_BYTES:
            yield held[:CHUNK_BYTES]
            held = held[CHUNK_BYTES:]
    yield held


def download(is_watched):
    """Returns the bytes that came and the CPU seconds that they took."""
    reader = InMemoryMetricReader()
    if is_watched:
        otel_cache.instrument(tracer_provider=TracerProvider(), meter_provider=MeterProvider([reader]))
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=result_file()))
    client = openai.OpenAI(api_key="unused", http_client=httpx2.Client(transport=transport))
    start = time.process_time()
    with client.files.with_streaming_response.content("file-out") as response:
        size = sum(map(len, response.iter_bytes()))
    seconds = time.process_time() - start
    if is_watched:
        metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        (calls,) = (metric for metric in metrics if metric.name == "otel_cache.calls")
        assert sum(point.value for point in calls.data.data_points) == RESULTS
        otel_cache.uninstrument()
    return size, seconds


if __name__ == "__main__":
    pricing()
    (size, bare), (_, watched) = download(is_watched=False), download(is_watched=True)
    print(f"{size / 1e6:.0f} MB of results: {watched:.1f} s, and {bare:.1f} s without otel_cache")
    tracemalloc.start()  # in a run of its own, since it slows everything down
    download(is_watched=True)
    print(f"Peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")

"""What metrics cost, for a call and for an export over OTLP: `python -m benchmarks.metrics`."""

import asyncio
import gc
import itertools
import multiprocessing
import os
import statistics
import time
import timeit
from multiprocessing.connection import Connection

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import otel_cache
from otel_cache.faults import logger
from otel_cache.settings import DEFAULT_MAX_SERIES
from otel_cache.telemetry.metrics import Metrics
from testbed import plain
from testbed.records import HIT
from testbed.server import Answer, Server

ROUNDS = 5


def call_seconds(tenants: int, histograms: bool) -> float:
    metrics = Metrics(MeterProvider([InMemoryMetricReader()]))
    metrics.configure(max_series=DEFAULT_MAX_SERIES, histograms=histograms)
    records = [
        HIT._replace(labels={"feature": "chat", "tenant": f"t{number}"}, time_to_first_chunk=None)
        for number in range(tenants)
    ]
    for record in records:
        metrics.record(record, None)
    latest = itertools.cycle(records[-1000:])
    times = timeit.repeat(lambda: metrics.record(next(latest), None), timer=time.process_time, number=1000)
    return min(times) / 1000


def receive(pipe: Connection) -> None:
    """In a process of its own, whose CPU is not ours. It answers each question with the latest sizes."""
    server = Server(Answer([]))
    with server.on_loopback() as url:
        pipe.send(url)
        while pipe.recv():
            pipe.send([len(sent.content) for sent in server.requests])
            server.requests.clear()


async def longest_stall() -> float:
    exporting, longest = asyncio.create_task(asyncio.to_thread(otel_cache.flush, 60)), 0.0
    while not exporting.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start - 0.001)
    return longest


def measure_export(label_sets: int, histograms: bool, receiver: Connection) -> str:
    gc.collect()  # of what the last measurement left
    otel_cache.instrument(export="otlp", histograms=histograms)
    for number in range(label_sets):
        with otel_cache.labels(feature="chat", tenant=f"t{number}"):
            list(plain.call(stream=True))
    stall = statistics.median(asyncio.run(longest_stall()) for _ in range(ROUNDS))
    receiver.send(True)
    receiver.recv()
    cpu = min(timeit.repeat(lambda: otel_cache.flush(60), "gc.enable()", time.process_time, ROUNDS, 1))
    receiver.send(True)
    sizes = receiver.recv()
    otel_cache.uninstrument()
    total, largest = sum(sizes) / ROUNDS / 1e6, max(sizes) / 1e6
    return f"{cpu * 1e3:>7.0f} {total:>6.2f} {largest:>19.2f} {stall * 1e3:>9.0f}"


def main() -> None:
    logger.disabled = True  # merged series are expected
    print("label sets histograms call, µs")
    for label_sets, histograms in itertools.product((1, 1000, 3000), (True, False)):
        print(f"{label_sets:>10} {histograms!s:>10} {call_seconds(label_sets, histograms) * 1e6:>8.1f}")

    receiver, its_end = multiprocessing.Pipe()
    multiprocessing.Process(target=receive, args=(its_end,), daemon=True).start()
    os.environ.update(
        OTEL_EXPORTER_OTLP_ENDPOINT=receiver.recv(),
        OTEL_TRACES_EXPORTER="none",
        OTEL_METRIC_EXPORT_INTERVAL="3600000",
    )
    print("\nlabel sets histograms CPU, ms     MB largest request, MB stall, ms")
    for label_sets, histograms in itertools.product((10, 200, 1600), (True, False)):
        print(f"{label_sets:>10} {histograms!s:>10} {measure_export(label_sets, histograms, receiver)}")


if __name__ == "__main__":
    main()

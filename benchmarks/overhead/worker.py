"""One process for each set-up. It makes a round of calls whenever it is asked to."""

import gc
import time

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import otel_cache
from benchmarks.overhead.calls import CHUNKS, MOMENTS, prepare
from testbed import tracers

SMALL_CALLS_PER_ROUND = 10
# Each leaves out one more part than the one before, which shows where the time goes.
OURS = {
    "otel_cache": {"hash_key": "a key for the benchmark, and no secret"},
    "no hash_key": {},
    "nor diagnosis": {"diagnose": False},
    "nor histograms": {"diagnose": False, "histograms": False},
}


class DroppingProcessor(SpanProcessor):
    ended = 0

    def on_end(self, span):
        self.ended += 1


def install(setup):
    """Turns `setup` on, and returns the counter of its spans."""
    spans, tracer_provider = DroppingProcessor(), TracerProvider()
    tracer_provider.add_span_processor(spans)
    providers = {
        "tracer_provider": tracer_provider,
        "meter_provider": MeterProvider([InMemoryMetricReader()]),
    }
    if setup in OURS:
        otel_cache.instrument(**providers, **OURS[setup])
    tracers.start(setup, **providers)
    return spans


def work(setup, pipe):
    """Answers each (api, shape, round) with the spans per call, and the seconds: in all, before the
    request was sent, and after the answer's last byte.
    """
    spans = install(setup)
    for api, shape, number in iter(pipe.recv, None):
        calls = [prepare(api, shape, number) for _ in range(SMALL_CALLS_PER_ROUND if shape == "small" else 1)]
        gc.collect(1)
        spans.ended = 0
        start = time.process_time()
        for call in calls:
            result = call()
            if shape in CHUNKS:
                for _ in result:
                    pass
        end = time.process_time()
        pipe.send(
            (spans.ended / len(calls), ((end - start) / len(calls), MOMENTS[0] - start, end - MOMENTS[1]))
        )

"""The CPU time that metrics take, for a call and for a collection: `python -m benchmarks.metrics`."""

import itertools
import time
import timeit
from collections.abc import Callable

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from otel_cache.settings import DEFAULT_MAX_SERIES
from otel_cache.telemetry.metrics import Metrics
from testbed.records import HIT


def least_seconds(action: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(action, timer=time.process_time, number=number, repeat=5)) / number


def measure(tenants: int, histograms: bool) -> str:
    reader = InMemoryMetricReader()
    metrics = Metrics(MeterProvider([reader]))
    metrics.configure(max_series=DEFAULT_MAX_SERIES, histograms=histograms)
    records = [
        HIT._replace(labels={"feature": "chat", "tenant": f"t{number}"}, time_to_first_chunk=None)
        for number in range(tenants)
    ]
    for record in records:
        metrics.record(record, None)
    latest = itertools.cycle(records[-1000:])
    call = least_seconds(lambda: metrics.record(next(latest), None), 1000)
    collection = least_seconds(reader.get_metrics_data, 1)
    return f"{tenants:>7} {histograms!s:>10} {call * 1e6:>8.0f} {collection * 1e3:>14.1f}"


if __name__ == "__main__":
    print("tenants histograms call, µs collection, ms")
    for tenants, histograms in itertools.product((1, 1000, 3000), (True, False)):
        print(measure(tenants, histograms))

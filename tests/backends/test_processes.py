"""`export="otlp"` in processes that exit, fork, or lose their Collector."""

import json
import signal
import subprocess

import pytest

from testbed.programs import HANG
from tests.backends.callers import CALLER, environment, run, token_totals
from tests.backends.servers import retry

PROTOCOLS = ["http/protobuf", "grpc"]


@pytest.fixture
def service(request):
    return request.node.name


@pytest.fixture
def env(service, collector, provider_url):
    def make(protocol="http/protobuf", **more):
        url = collector.grpc_url if protocol == "grpc" else collector.http_url
        # An hour between exports: whatever arrives was flushed at exit.
        more = {"OTEL_METRIC_EXPORT_INTERVAL": "3600000", "OTEL_BSP_SCHEDULE_DELAY": "3600000", **more}
        more |= {"OTEL_EXPORTER_OTLP_PROTOCOL": protocol, "OTEL_EXPORTER_OTLP_ENDPOINT": url}
        return environment(service, collector, provider_url, **more)

    return make


@pytest.fixture
def totals_become(service, prometheus):
    def wait(usages):
        promql = f'sum by (otel_cache_token_type) (otel_cache_input_tokens_sum{{job="{service}"}})'

        def check():
            assert prometheus.by("otel_cache_token_type", promql) == token_totals(usages)

        retry(check)

    return wait


@pytest.fixture
def spans_become(service, jaeger):
    def wait(count):
        def check():
            spans = jaeger.spans(service)
            assert len(spans) == count
            return spans

        return retry(check)

    return wait


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_short_script_is_flushed_at_exit(env, protocol, totals_become, spans_become):
    totals_become(run(env(protocol), "call", "3"))
    spans_become(3)


@pytest.mark.parametrize(
    ("scenario", "protocol"),
    [
        ("fork", "http/protobuf"),
        ("fork", "grpc"),
        ("pool fork", "http/protobuf"),
        ("pool spawn", "http/protobuf"),
        ("pool forkserver", "http/protobuf"),
    ],
)
def test_children_report_their_own_calls_only(
    env, scenario, protocol, service, prometheus, totals_become, spans_become
):
    # The parent makes two calls, each of two children makes one, and the parent makes another.
    totals_become(run(env(protocol), *scenario.split()))

    calls = prometheus.by("instance", f'sum by (instance) (otel_cache_calls_total{{job="{service}"}})')
    assert sorted(calls.values()) == [1, 1, 3]
    assert {span["process"]["service.instance.id"] for span in spans_become(5)} == set(calls)


def test_an_idle_child_does_not_export_its_parents_counts(env, totals_become):
    totals_become(run(env(OTEL_METRIC_EXPORT_INTERVAL="50"), "fork_and_idle"))


@pytest.mark.parametrize("scenario", ["fork", "pool spawn", "pool forkserver"])
def test_children_do_not_share_a_configured_instance_id(env, scenario, service, prometheus, totals_become):
    totals_become(run(env(OTEL_RESOURCE_ATTRIBUTES="service.instance.id=pod-7"), *scenario.split()))

    calls = prometheus.by("instance", f'sum by (instance) (otel_cache_calls_total{{job="{service}"}})')
    assert calls.pop("pod-7") == 3
    assert list(calls.values()) == [1, 1]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_frozen_collector_holds_up_neither_calls_nor_exit(env, protocol, collector):
    # No export can finish or time out, so anything that waited for one would hang.
    settings = env(
        protocol,
        OTEL_EXPORTER_OTLP_TIMEOUT="3600",
        OTEL_METRIC_EXPORT_INTERVAL="50",
        OTEL_BSP_MAX_QUEUE_SIZE="32",
        OTEL_BSP_MAX_EXPORT_BATCH_SIZE="8",
    )
    collector.process.send_signal(signal.SIGSTOP)
    try:
        # Left to itself, the OpenTelemetry SDK would wait for 60 seconds at exit.
        *usages, last = run(settings, "count_spans_held", "100", timeout=55)
    finally:
        collector.process.send_signal(signal.SIGCONT)

    assert len(usages) == 100
    assert 0 < last["spans_held"] <= 32 + 8


def test_totals_are_whole_after_the_collector_returns(env, collector, totals_become):
    # A timeout shorter than the first back-off: exports during the outage fail and are not retried.
    settings = env(OTEL_METRIC_EXPORT_INTERVAL="200", OTEL_EXPORTER_OTLP_TIMEOUT="0.5")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    usages = []
    with subprocess.Popen([*CALLER, "on_request"], env=settings, text=True, **pipes) as caller:

        def call(count):
            print(count, file=caller.stdin, flush=True)
            usages.extend(json.loads(caller.stdout.readline()) for _ in range(count))

        call(2)
        totals_become(usages)
        collector.stop()
        try:
            call(3)
            assert any("Failed to export metrics" in line for line in caller.stderr)
        finally:
            collector.start()
        totals_become(usages)
        caller.communicate(timeout=HANG)

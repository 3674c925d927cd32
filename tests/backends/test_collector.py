"""collector-config.yaml and its overlays, in the real Collector."""

import gzip
import json
import re
import subprocess
from collections import Counter

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_DELTA
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from testbed.analysis.command import analyze
from testbed.programs import HANG
from testbed.server import Answer, Server
from tests.backends.callers import environment, run, token_totals
from tests.backends.servers import COLLECTOR_CONFIG, Collector, get, program, retry

WRITE = "gen_ai.usage.cache_write.input_tokens"
FORMER_WRITE = "gen_ai.usage.cache_creation.input_tokens"


def test_needs_no_variable_and_stays_on_loopback():
    def otelcol(action):
        command = [program("OTELCOL_BIN"), action, f"--config={COLLECTOR_CONFIG}"]
        return subprocess.check_output(command, env={}, text=True, timeout=HANG)

    otelcol("validate")
    assert re.findall(r"(?:endpoint|host): ([^:\s]+)", otelcol("print-config")) == ["127.0.0.1"] * 5


def test_starts_without_a_warning(collector):
    assert not re.search(r"\t(warn|error)\t|deprecat", collector.log.read_text(), re.IGNORECASE)


def test_labels_that_prometheus_reserves_are_renamed(collector, prometheus, provider_url):
    labels = {"job": "nightly", "instance": "eu-1"}
    run(environment("reserved", collector, provider_url), "call", "2", json.dumps(labels))

    def check():
        renamed = ", ".join(f'exported_{name}="{value}"' for name, value in labels.items())
        assert prometheus.by("job", f"sum by (job) (otel_cache_calls_total{{{renamed}}})") == {"reserved": 2}
        assert prometheus.query(f"otel_cache_input_tokens_sum{{{renamed}}}")

    retry(check)


def export_spans(collector, service, attribute_sets):
    provider = TracerProvider(resource=Resource({"service.name": service}), shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"{collector.http_url}/v1/traces")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for attributes in attribute_sets:
        with provider.get_tracer("another tracer").start_as_current_span(
            "chat", attributes=attributes
        ) as span:
            span.add_event("a prompt")
    provider.shutdown()


def spans_in(folder):
    return [
        span
        for path in folder.iterdir()
        for line in path.read_text().splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def test_files_overlay_writes_model_calls_and_takes_nothing_from_jaeger(tmp_path, jaeger, provider_url):
    folder = tmp_path / "new" / "spans"
    with Collector(tmp_path, jaeger, "files.yaml", COLLECTOR_SPANS_DIR=str(folder)) as collector:
        run(environment("files", collector, provider_url), "call", "2")
        export_spans(collector, "files", [{"otel_cache.outcome": "hit"}, {"http.route": "/"}])
        assert "otel_cache_calls_total" in get(f"http://{collector.scrape_target}/metrics")

    assert not re.search(r"\t(warn|error)\t|deprecat", collector.log.read_text(), re.IGNORECASE)
    assert [span.get("events") for span in spans_in(folder)] == [None] * 3
    assert sorted(len(span["logs"]) for span in jaeger.spans("files")) == [0, 0, 1, 1]


@pytest.mark.parametrize("sampler", ["parentbased_traceidratio", "traceidratio", "always_off"])
def test_every_call_reaches_the_files_and_only_sampled_ones_reach_jaeger(
    sampler, tmp_path, jaeger, provider_url
):
    folder, settings = tmp_path / "spans", {"OTEL_TRACES_SAMPLER": sampler, "OTEL_TRACES_SAMPLER_ARG": "0.3"}
    settings |= {"OTEL_CACHE_EVERY_CALL": "true", "OTEL_CACHE_HASH_KEY": "a secret of the fleet"}
    with Collector(tmp_path, jaeger, "files.yaml", COLLECTOR_SPANS_DIR=str(folder)) as collector:
        printed = run(environment(sampler, collector, provider_url, **settings), "traced_requests", "30")

    sampled, report = sum(line.get("is_sampled", 0) for line in printed), analyze(folder).report
    assert sampled < 30 and (report["total"]["calls"], report["total"]["seen"]) == (30, 1)
    assert report["total"]["cache_read"] == token_totals(printed[::2])["read"]
    assert "Answer briefly" not in (folder / "spans.jsonl").read_text()
    names = Counter(
        span["operationName"]
        for span in jaeger.spans(sampler)
        if span["tags"].get("otel.scope.name") in ("app", "otel_cache")
    )
    assert names == Counter({"request": sampled, "chat claude-sonnet-4-6": sampled})


def test_files_rotate_and_outlive_a_restart(tmp_path, jaeger):
    folder = tmp_path / "spans"
    settings = {"COLLECTOR_SPANS_DIR": str(folder), "COLLECTOR_SPANS_MEGABYTES": "1"}
    for _ in range(2):
        with Collector(tmp_path, jaeger, "files.yaml", **settings) as collector:
            export_spans(collector, "rotation", [{"otel_cache.outcome": "hit", "filler": "x" * 300_000}] * 2)

    assert len(list(folder.iterdir())) == 2
    assert len(spans_in(folder)) == 4


def test_honeycomb_overlay_delivers_spans_and_deltas(tmp_path, jaeger, provider_url):
    honeycomb = Server(Answer([]))
    with (
        honeycomb.on_loopback() as url,
        Collector(
            tmp_path, jaeger, "honeycomb.yaml", HONEYCOMB_ENDPOINT=url, HONEYCOMB_API_KEY="k3y"
        ) as collector,
    ):
        # Many exports, so that cumulative values would add up to too much.
        env = environment("honeycomb", collector, provider_url, OTEL_METRIC_EXPORT_INTERVAL="20")
        usages = run(env, "call", "20")

    received = [(sent.path, sent.headers, gzip.decompress(sent.content)) for sent in honeycomb.requests]
    assert {
        (path, sent["x-honeycomb-team"], sent.get("x-honeycomb-dataset")) for path, sent, _ in received
    } == {
        ("/v1/traces", "k3y", None),
        ("/v1/metrics", "k3y", "metrics"),
    }
    assert not re.search(r"k3y|deprecat", collector.log.read_text(), re.IGNORECASE)

    spans = [
        {each.key: each.value.int_value for each in span.attributes}
        for path, _, body in received
        if path == "/v1/traces"
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    assert len(spans) == 20
    for name in (WRITE, FORMER_WRITE):
        assert sum(span[name] for span in spans) == token_totals(usages)["write"]

    histograms = [
        metric.histogram
        for path, _, body in received
        if path == "/v1/metrics"
        for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics
        for scope in resource.scope_metrics
        for metric in scope.metrics
        if metric.name == "otel_cache.input_tokens"
    ]
    assert {each.aggregation_temporality for each in histograms} == {AGGREGATION_TEMPORALITY_DELTA}
    totals = Counter()
    for point in (point for each in histograms for point in each.data_points):
        (kind,) = (a.value.string_value for a in point.attributes if a.key == "otel_cache.token.type")
        totals[kind] += point.sum
    assert totals == token_totals(usages)

"""Sixteen workers, the Collector, `otel-cache watch` and Prometheus."""

import functools
import json
import re
import subprocess

import pytest
import yaml
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from testbed.analysis import fleet
from testbed.analysis.command import analyze
from testbed.analysis.watching import watching
from testbed.programs import HANG, free_port
from tests.backends.servers import (
    BACKENDS,
    COLLECTOR_CONFIG,
    Collector,
    Prometheus,
    dashboard_queries,
    documented,
    get,
    program,
    retry,
)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory, jaeger):
    """Version 1.8 puts a clock into a prompt. `watch` comes up late, so the Collector has to retry."""
    folder, port = tmp_path_factory.mktemp("watch"), free_port()
    before = [turn._replace(version="1.7", has_fault=False) for turn in fleet.plan(2, 2, 3, ["clock"])]
    after = [turn._replace(version="1.8") for turn in fleet.plan(16, 8, 5, ["clock", "healthy"], start=3600)]
    assert len({turn.worker for turn in after}) == 16
    env = {"WATCH_ENDPOINT": f"http://127.0.0.1:{port}", "COLLECTOR_SPANS_DIR": str(folder / "spans")}
    with (
        Collector(folder, jaeger, "files.yaml", "watch.yaml", **env) as collector,
        Prometheus(folder, collector) as prometheus,
    ):
        fleet.run(before + after, functools.partial(OTLPSpanExporter, f"{collector.http_url}/v1/traces"))
        with watching("--delay=2", export_to=collector.http_url, port=port) as watch:
            watch.report_of(len(before + after))
            watch.stop()
        report = analyze(folder / "spans").report

        def recorded():
            assert totals(prometheus).get("calls") == len(before + after)

        retry(recorded)
        prometheus.wait_for_rules("otel_cache", "otel_cache_alerts")
        yield prometheus, report


def totals(prometheus):
    promql = "sum by (otel_cache_counter) (sum_over_time(otel_cache:fleet:increase30s[1h]))"
    return prometheus.by("otel_cache_counter", promql)


def test_the_rules_count_what_analyze_does_from_the_first_export(deployed):
    prometheus, report = deployed
    names = ("calls", "input_cost", "lost_tokens", "lost_cost")
    assert totals(prometheus) == pytest.approx({name: report["total"][name] for name in names}, rel=0.02)


def test_the_alert_names_the_version_the_agent_and_the_reason(deployed):
    prometheus, report = deployed
    (alert,) = json.loads(get(f"{prometheus.url}/api/v1/alerts"))["data"]["alerts"]
    said = re.fullmatch(
        r"support 1\.8 loses \$([\d.]+) an hour in agent clock: system_changed at system\[0\]",
        alert["annotations"]["summary"],
    )
    assert float(said[1]) == pytest.approx(12 * report["total"]["lost_cost"], rel=0.05)


def test_its_panels_and_documented_queries_return_data(deployed):
    queries = [query for query in dashboard_queries() if "fleet" in query] + documented("watch.md", "promql")
    assert len(queries) == 4
    assert [query for query in queries if not deployed[0].query(query)] == []


def test_the_overlay_is_valid_alone_and_is_the_one_that_compose_mounts():
    overlay = BACKENDS / "collector" / "watch.yaml"
    command = [program("OTELCOL_BIN"), "validate", f"--config={COLLECTOR_CONFIG}", f"--config={overlay}"]
    subprocess.run(command, env={}, check=True, timeout=HANG)
    collector = yaml.safe_load((BACKENDS / "compose.yaml").read_text())["services"]["collector"]
    mounts = {
        inside: BACKENDS / outside
        for outside, inside, _ in (each.split(":") for each in collector["volumes"])
    }
    assert [mounts[path].resolve() for path in collector["command"][1::2]] == [COLLECTOR_CONFIG, overlay]

"""A forked fleet's spans, through the real Collector to files and to Jaeger."""

import functools
import time

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from otel_cache.fleet.inputs import jaeger as jaeger_input
from testbed.analysis import causes, fleet, workers
from tests.backends.servers import Collector, Jaeger, get, retry


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, turns = tmp_path_factory.mktemp("backends"), fleet.plan(4)
    with (
        pytest.MonkeyPatch.context() as patch,
        Jaeger(folder) as jaeger,
        Collector(folder, jaeger, "files.yaml", COLLECTOR_SPANS_DIR=str(folder / "spans")) as collector,
    ):
        patch.setattr(workers, "START", int(time.time()) - 2 * 3600)
        exporter = functools.partial(OTLPSpanExporter, f"{collector.http_url}/v1/traces")
        fleet.run(turns, exporter)

        def has_arrived():
            assert len(jaeger.spans("support")) == len(turns)
            assert (folder / "spans" / "spans.jsonl").read_text().count('"otel_cache.outcome"') == len(turns)

        retry(has_arrived)
        (folder / "download.json").write_text(get(f"{jaeger.url}/api/traces", service="support", limit=1500))
        sources = {"files": folder / "spans", "address": jaeger.url, "download": folder / "download.json"}
        query = {"service_name": "support", "num_traces": 1500}
        query |= {"start_time_min": "2020-01-01T00:00:00Z", "start_time_max": "2100-01-01T00:00:00Z"}
        saved = get(
            f"{jaeger.url}/api/v3/traces", **{f"query.{name}": value for name, value in query.items()}
        )
        (folder / "saved.json").write_text(saved)
        yield turns, sources | {"saved": folder / "saved.json"}


@pytest.mark.parametrize(
    ("names", "api"),
    [(names, "api") for names in ("files", "address", "download", "saved")]
    + [("address", "api/v3"), ("files address download saved", "api/v3")],
)
def test_the_planted_faults_are_named(names, api, exported, analyze, monkeypatch):
    turns, sources = exported
    monkeypatch.setattr(jaeger_input, "APIS", [each for each in jaeger_input.APIS if each.path == api])
    monkeypatch.setattr(jaeger_input, "SEARCH_DEPTH", 50)  # so that it takes many
    result = analyze(*map(sources.get, names.split()), "--service", "support")
    assert result.calls == len(turns) and not result.report["notes"]
    verdicts = dict(causes.judge(result.report, turns))
    assert len(verdicts) == len(fleet.FEATURES) and all(verdicts.values()), verdicts
    assert {(cause["service_name"], cause["service_version"]) for cause in result.report["causes"]} == {
        ("support", "1.0")
    }


def test_jaeger_is_asked_for_a_service_and_a_period(exported, analyze):
    address = exported[1]["address"]
    assert "needs --service. It has: support" in analyze(address).err
    assert "has no service typo" in analyze(address, "--service", "typo").err
    assert analyze(f"{address}/search?service=support", "--service", "support", "--hours", 0.1).calls == 0
    assert "is not Jaeger" in analyze(f"{address}/trace", "--service", "support").err

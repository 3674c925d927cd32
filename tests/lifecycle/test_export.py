"""What the standard variables do to `export="otlp"`."""

import time
from types import SimpleNamespace

import pytest

import otel_cache
from otel_cache.telemetry import at_exit, export
from testbed.programs import HANG, eventually
from tests.lifecycle.application import call


@pytest.fixture
def instrument(deployment, monkeypatch):
    def instrument(**variables):
        for name, value in (deployment.variables | variables).items():
            monkeypatch.setenv(name, value)
        otel_cache.instrument(export="otlp")

    yield instrument
    otel_cache.uninstrument()


@pytest.mark.parametrize(
    ("variables", "saved"),
    [
        ({}, (1, 1)),
        ({"OTEL_METRICS_EXPORTER": "none"}, (1, 0)),
        ({"OTEL_TRACES_EXPORTER": '"None"'}, (0, 1)),
        ({"OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "none"}, (0, 0)),
    ],
)
def test_a_signal_can_be_switched_off(variables, saved, instrument, deployment):
    instrument(**variables)
    call()
    otel_cache.uninstrument()
    assert deployment.saved == saved


@pytest.mark.parametrize("letter", ["a", "語"])
def test_no_request_is_over_a_megabyte_however_long_the_labels(letter, instrument, deployment):
    instrument()
    labels = {f"label{number}": letter * 128 for number in range(15)}
    for tenant in range(60):
        with otel_cache.labels(tenant=tenant, **labels), otel_cache.span_labels(note=letter * 30_000):
            call()
    otel_cache.flush(HANG)
    assert deployment.saved == (60, 60)
    for path in ("/v1/traces", "/v1/metrics"):
        sizes = [len(sent.content) for sent in deployment.server.requests if sent.url == path]
        assert max(sizes) < 1_000_000 < sum(sizes)


def test_the_users_interval_is_kept(instrument, deployment):
    instrument(OTEL_METRIC_EXPORT_INTERVAL="20")
    call()
    # At the default interval, the deadline would pass before this many exports.
    eventually(lambda: len(deployment.server.requests) > HANG / 5 + 1)
    assert deployment.saved == (0, 1)


@pytest.mark.parametrize(("text", "intervals"), [("", [5, 25, 60]), ("2000", [2, 2, 2])])
def test_only_the_default_interval_grows_with_the_cost_of_an_export(text, intervals, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", text)
    pace = export.metric_pace("otlp")
    assert [pace.interval_after(cpu_seconds) for cpu_seconds in (0.001, 0.5, 9)] == intervals


def test_an_idle_process_does_not_send_the_same_counts_again_and_again(instrument, deployment, monkeypatch):
    monkeypatch.setattr(export, "metric_pace", lambda _: export.Pace(0.01, HANG))
    monkeypatch.setattr(export, "_MOST_CPU_SHARE", 1)
    instrument(OTEL_TRACES_EXPORTER="none")
    for calls in (1, 2):
        call()
        eventually(lambda calls=calls: deployment.saved == (0, calls))
        time.sleep(0.3)
    assert len(deployment.server.requests) <= 4  # a call that came just before an export gets another


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("OTEL_METRIC_EXPORT_INTERVAL", "5s"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
    ],
)
def test_a_wrong_variable_is_named(variable, text, instrument):
    with pytest.raises(ValueError, match=variable):
        instrument(**{variable: text})


@pytest.mark.parametrize(("cpu_share", "seconds"), [(0.04, 3), (0.06, 8)])
def test_an_exit_waits_longer_for_work_than_for_a_backend(cpu_share, seconds, monkeypatch):
    class NeverDone:
        now = 0.0

        def is_alive(self):
            return True

        def join(self, timeout):
            self.now += timeout

    thread = NeverDone()
    clock = SimpleNamespace(monotonic=lambda: thread.now, process_time=lambda: thread.now * cpu_share)
    monkeypatch.setattr(at_exit, "time", clock)
    at_exit.wait_for_exports([thread])
    assert thread.now == pytest.approx(seconds, abs=0.15)

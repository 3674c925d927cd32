"""Calls reach the global providers that Logfire and ddtrace set. Each runs in a process of its own."""

import importlib.util
import os

import pytest

from testbed.answers import as_json
from testbed.programs import run_python
from testbed.server import Server

pytestmark = pytest.mark.skipif(
    os.environ.get("EXPECT_GROUP") != "beside" and not importlib.util.find_spec("ddtrace"),
    reason="needs the beside group, which .ci/environments.sh installs",
)


@pytest.mark.parametrize("is_first", [True, False])
def test_logfire(is_first):
    run_python(f"""
        import logfire, otel_cache
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from tests.lifecycle.application import call
        from testbed.telemetry import InMemoryMetricReader, Telemetry

        otel = Telemetry()
        otel.reader = InMemoryMetricReader()
        if {is_first}:
            otel_cache.instrument()
        logfire.configure(
            send_to_logfire=False,
            console=False,
            additional_span_processors=[BatchSpanProcessor(otel.exporter, schedule_delay_millis=3600_000)],
            metrics=logfire.MetricsOptions(additional_readers=[otel.reader]),
        )
        otel_cache.instrument()
        call(3)
        otel_cache.flush(30)
        assert otel.values("otel_cache.read.tokens") == [1024] * 3
        assert otel.total("otel_cache.calls") == 3
    """)


def test_ddtrace():
    import msgpack

    from tests.lifecycle.otlp import calls_by_instance

    agent = Server(as_json({}))
    with agent.on_loopback() as url:
        result = run_python(
            """
            import ddtrace.auto, otel_cache
            from tests.lifecycle.application import call
            otel_cache.instrument()
            call(3)
            """,
            DD_TRACE_OTEL_ENABLED="true",
            DD_METRICS_OTEL_ENABLED="true",
            DD_TRACE_AGENT_URL=url,
            DD_TRACE_API_VERSION="v0.4",
            DD_INSTRUMENTATION_TELEMETRY_ENABLED="false",
            DD_REMOTE_CONFIGURATION_ENABLED="false",
            DD_CRASHTRACKING_ENABLED="false",
            OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
            OTEL_EXPORTER_OTLP_ENDPOINT=url,
        )
    assert "otel_cache" not in result.stderr
    payloads = [msgpack.unpackb(sent.content) for sent in agent.requests if sent.url == "/v0.4/traces"]
    numbers = [span.get("metrics", {}) for traces in payloads for trace in traces for span in trace]
    assert [each["otel_cache.read.tokens"] for each in numbers if "otel_cache.read.tokens" in each] == [
        1024
    ] * 3
    assert sum(calls_by_instance(agent).values()) == 3

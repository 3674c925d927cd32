import pytest

from otel_cache.fleet.inputs.records import record_of
from otel_cache.fleet.inputs.spans import Span
from otel_cache.records.miss import Miss
from otel_cache.records.record import CodeLocation
from otel_cache.records.usage import Usage
from otel_cache.report.calls import Service
from otel_cache.telemetry.attributes import request_attributes, result_attributes
from tests.cli.records import record


def test_a_record_comes_back_from_its_span():
    sent = record(
        server_address="api.openai.com",
        server_port=443,
        stream=False,
        duration=2.0,
        time_to_first_chunk=0.5,
        response_model="model-1",
        error_type="Timeout",
        labels={"feature": "chat", "tier": 2},
        usage=Usage(1000, 5, 100, 300, write_by_lifetime={"1h": 300}, multi_turn=True),
        outcome="hit",
        cost=1.0,
        uncached_cost=2.0,
        cost_missing=("web_search",),
        miss=Miss("system_changed", "system[0]", 64, "timestamp", 500, 0.5, ("expired",), 600.0),
        code=CodeLocation("app.reply", "app.py", 7),
        sketch="1:[]",
        agent="planner",
        framework="langchain",
    )
    request = request_attributes(
        sent.operation, sent.provider, sent.request_model, sent.server_address, sent.server_port, sent.stream
    )
    attributes = {**request, **sent.labels, **result_attributes(sent), "llm.system": "another tracer's"}
    assert record_of(Span("id", sent.start_time, sent.duration, Service(), attributes)) == sent


@pytest.mark.parametrize(
    ("labels", "agent"),
    [({"feature": "chat", "agent": "title"}, "title"), ({"feature": 7}, "7"), ({"agent": ""}, "app.reply")],
)
def test_a_span_without_an_agent_takes_it_from_its_labels_or_its_function(labels, agent):
    attributes = labels | result_attributes(
        record(code=CodeLocation("app.reply", "app.py", 7))._replace(agent=None)
    )
    assert record_of(Span("id", 1.8e9, 1.0, Service(), attributes)).agent == agent

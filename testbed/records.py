"""A finished call, for what needs no request."""

from otel_cache import CallRecord, Usage

HIT = CallRecord(
    operation="chat",
    provider="anthropic",
    request_model="claude",
    server_address="api.anthropic.com",
    server_port=443,
    stream=True,
    labels={},
    start_time=0,
    duration=2.0,
    time_to_first_chunk=0.5,
    response_id="id",
    response_model="claude-1",
    finish_reasons=(),
    error_type=None,
    usage=Usage(2000, 10, 1500, 400),
    outcome="hit",
    cost=2.0,
    uncached_cost=5.0,
    cost_source="table",
    prefix_hash=None,
    miss=None,
    provider_reason=None,
)

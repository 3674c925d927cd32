"""Whatever JSON holds under the names that the formats read, the ledger settles it to sound records."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_cache.billing.ledger import Ledger
from otel_cache.billing.pricer import Pricer
from otel_cache.catalog.providers import identify
from otel_cache.records.exchange import Exchange, Request
from otel_cache.wire.reply import Reply
from otel_cache.wire.routes import find_route
from testbed import answers
from tests.billing.calls import gemini_answer

MARKER = {"ttl": "1h"}
REQUEST = {
    "serviceTier": {"type": "flex"},
    "background": True,
    "background_options": {"completion_window": "2h"},
    "conversation": {"id": "c"},
    "prompt_cache_options": MARKER,
    "messages": [{"content": [{"cache_control": MARKER}]}],
}
TOOLS = [{"type": "web_search_call", "action": {"type": "search"}}, {"type": "shell_call", "environment": {}}]
RESPONSE = answers.response(output=TOOLS, completed_at=5, tool_usage={"web_search": {"num_requests": 1}})
LINE = {"custom_id": "a", "response": {"status_code": 200, "body": answers.chat()}}
GROUNDING = {"groundingMetadata": {"webSearchQueries": ["a"], "groundingChunks": [{"maps": {}}]}}
GROUNDED = gemini_answer(answers.GEMINI, candidate=GROUNDING, trafficType="ON_DEMAND")
INLINE = {"inlinedResponses": {"inlinedResponses": [{"response": GROUNDED}]}}
CACHE = {"name": "a", "model": "gemini-2.5-pro", "createTime": "2027-01-01", "expireTime": "2027-01-02"}
CONNECTORS = {"prompt_tokens": 9, "completion_tokens": 1, "connector_tokens": 1, "connectors": {"a": 1}}
BODIES = {
    "POST /responses": RESPONSE,
    "POST /chat/completions": answers.chat(
        usage=answers.chat_usage(server_tool_use={"web_search_requests": 1})
    ),
    "POST /model/m/converse": answers.converse(trace={"promptRouter": {"invokedModelId": "a/b"}}),
    "GET /files/f/content": LINE,
    "GET /batch/jobs/j": {"id": "j", "output_file": "f", "outputs": [LINE]},
    "GET /batches/j": {"name": "j", "response": INLINE},
    "GET /batches": {"data": [{"id": "j", "output_file_id": "f"}]},
    "POST /cachedContents": CACHE | {"usageMetadata": {"totalTokenCount": 9}},
    "POST /conversations": {"conversation_id": "c", "outputs": [{"model": "m"}], "usage": CONNECTORS},
}
JUNK = st.sampled_from(
    [None, True, -1, 1e308, 10**30, "", "\ud800", "0001-01-01", [], [[]], [{}], {}, {"a": []}]
)


def spoiled(data, value):
    """With one member, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 4)) == 0:
        return data.draw(JUNK)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = spoiled(data, value[key])
    return copy


@pytest.mark.parametrize("target", BODIES)
@settings(max_examples=80)
@given(data=st.data())
def test_a_spoiled_member_raises_nothing_and_makes_no_unsound_cost(target, data):
    method, path = target.split()
    route, ledger = find_route(method, path).route, Ledger(Pricer())
    request = Request("test", route.vendor, route, "llm.example.com", 443, path, answers.CLAUDE, False, {})
    endpoint = identify(request.host, 443, route.vendor, ())
    exchange = Exchange(request, endpoint, None, {}, {}, None, 1.8e9, Reply())
    ledger.open(exchange, _as_object(spoiled(data, REQUEST)))
    route.format.absorb(exchange.reply, _as_object(spoiled(data, BODIES[target])))
    own = ledger.settle(exchange).record
    later = ledger.take_results(exchange) + ledger.take_fees(1.8e9, is_flush=True, is_exit=True)
    for record in filter(None, [own, *later]):
        assert record.cost is None or (math.isfinite(record.cost) and record.cost >= 0)


def _as_object(value):
    return value if isinstance(value, dict) else {}

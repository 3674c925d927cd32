"""Decisions, and Mistral's Conversations."""

import pytest

from testbed import answers, clients
from testbed.answers import as_json, as_sse
from testbed.server import Server
from tests.billing.calls import GEMINI_HOST, bill, google_at, listed, only_record, openai_at

MISTRAL = "mistral-large-2512"
USAGE = {"prompt_tokens": 2000, "completion_tokens": 50, "total_tokens": 2050}
PRICE = {"model": MISTRAL, "provider": "mistral", "cache_read_tokens": 0}
ACTIONS = {
    "start": {"model": MISTRAL},
    "append": {"conversation_id": "conv_1"},
    "restart": {"conversation_id": "conv_1", "from_entry_id": "entry_1"},
}


def test_openais_decisions_have_free_output():
    answer = {"model": "gpt-6-luna", "answers": [], "usage": answers.response()["usage"]}
    client = openai_at("api.openai.com", as_json(answer))
    record = only_record(lambda: client.decisions.create(model="gpt-6-luna", input="Hi", questions=[]))
    assert (record.outcome, *bill(record)) == ("hit", listed("gpt-6-luna", "openai", output_tokens=0), ())


def test_geminis_decisions():
    client = google_at(GEMINI_HOST, as_json({"answers": {}, "usage": {"total_input_tokens": 2000}}))
    record = only_record(lambda: client.decisions.create(model="gemini-decision-1", input="Hi", questions={}))
    assert bill(record) == (listed("gemini-decision-1", "google"), ())


def converse(action, reply):
    client = clients.mistral(Server(reply))
    method = getattr(client.beta.conversations, action)
    return only_record(lambda: list(method(inputs="Hi", **ACTIONS[action.removesuffix("_stream")])))


def whole(usage):
    output = {"type": "message.output", "content": "Hello", "model": MISTRAL}
    return as_json({"conversation_id": "conv_1", "outputs": [output], "usage": usage})


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize("stream", [False, True])
def test_mistrals_conversations(action, stream):
    events = [
        {"type": "conversation.response.started", "conversation_id": "conv_1"},
        *[{"type": "message.output.delta", "id": "entry_2", "content": "Hello", "model": MISTRAL}] * 9,
        {"type": "conversation.response.done", "usage": USAGE},
    ]
    record = converse(f"{action}_stream", as_sse(events)) if stream else converse(action, whole(USAGE))
    assert (record.stream, record.conversation_id, *bill(record)) == (stream, "conv_1", listed(**PRICE), ())


def test_connectors_add_input_and_a_fee():
    record = converse("start", whole(USAGE | {"connector_tokens": 500, "connectors": {"web_search": 1}}))
    assert bill(record) == (listed(**PRICE, input_tokens=2500), ("connectors",))


def test_an_error_event_fails_the_conversation():
    error = {"type": "conversation.response.error", "message": "Too busy", "code": 429}
    assert converse("start_stream", as_sse([error])).error_type == "429"


def test_openais_conversations_are_no_model_calls(otel):
    client = openai_at("api.openai.com", as_json({"id": "conv_1"}))
    client.conversations.create(items=[]), client.conversations.update("conv_1", metadata={})
    assert not otel.spans

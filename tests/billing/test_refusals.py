"""Claude bills a refusal that comes before any output only in some categories."""

import json

import pytest

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json, message_usage
from testbed.server import Answer, Server
from tests.billing.calls import bill, chat, converse, listed, message, only_record

FIRST, SECOND = "claude-opus-4-6", "claude-sonnet-4-6"
FREE, UNKNOWN = (0, ()), (0, ("refusal",))


def refusal(category):
    return {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": category}}


def whole(blocks, ending, usage):
    return message(SECOND, members={"content": blocks, **ending}, **usage)


def streamed(blocks, ending, usage):
    start = answers.message(model=SECOND, content=[], stop_reason=None, usage=message_usage(output=1))
    events = [
        {"type": "message_start", "message": start},
        *({"type": "content_block_start", "index": n, "content_block": b} for n, b in enumerate(blocks)),
        {"type": "message_delta", "delta": ending, "usage": message_usage(**usage)},
        {"type": "message_stop"},
    ]
    chunks = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]
    client = clients.anthropic(Server(Answer(chunks, {"content-type": "text/event-stream"})))
    request = {"model": SECOND, "max_tokens": 9, "messages": clients.HI, "stream": True}
    return only_record(lambda: list(client.messages.create(**request)))


def price(model, output, **more):
    return listed(model, "anthropic", output_tokens=output, **more)


@pytest.mark.parametrize("call", [whole, streamed])
def test_a_refusal_is_billed_by_its_output_and_its_category(call):
    def refused(ending, output=0):
        return bill(call([], ending, {"output": output}))

    assert refused(refusal("cyber")) == refused(refusal(None)) == FREE
    assert refused(refusal("bio")) == (price(SECOND, 0), ())
    assert refused(refusal("cyber"), output=7) == (price(SECOND, 7), ())
    assert refused(refusal("a_new_one")) == refused({"stop_reason": "refusal"}) == UNKNOWN
    assert refused({"stop_reason": "max_tokens"}) == (price(SECOND, 0), ())


def test_a_free_refusal_keeps_its_counts_and_saves_nothing():
    record = whole([], refusal("cyber"), {"output": 0})
    assert (record.usage.input_tokens, record.uncached_cost, record.savings) == (2000, 0, 0)


@pytest.mark.parametrize("call", [whole, streamed])
def test_each_attempt_of_a_fallback_is_billed_alone(call):
    def fallen_back(category, first_outputs, output=50, ending=None):
        block = {"type": "fallback", "from": {"model": FIRST}, "to": {"model": SECOND}}
        blocks = [block | {"trigger": {"type": "refusal", "category": category}}] if category else []
        turns = [message_usage(output=count, type="message", model=FIRST) for count in first_outputs]
        turns.append(message_usage(output=output, type="fallback_message", model=SECOND))
        return bill(
            call(blocks, ending or {"stop_reason": "end_turn"}, {"output": output, "iterations": turns})
        )

    answer = price(SECOND, 50)
    assert fallen_back("cyber", [0]) == (answer, ())
    assert fallen_back(None, [0]) == (answer, ("refusal",))
    assert fallen_back("bio", [0]) == (price(FIRST, 0, plus=answer.expected), ())
    assert fallen_back("cyber", [7]) == (price(FIRST, 7, plus=answer.expected), ())
    # It declined in the second turn of a server's tool, which is after some output.
    assert fallen_back("cyber", [8, 0]) == (price(FIRST, 4, times=2, plus=answer.expected), ())
    assert fallen_back("cyber", [0], 0, refusal("cyber")) == FREE
    assert fallen_back("cyber", [0], 0, refusal("bio")) == (price(SECOND, 0), ())


def test_a_refusal_in_a_batch():
    refused = answers.message(model=SECOND, content=[], usage=message_usage(output=0), **refusal("cyber"))
    line = json.dumps({"custom_id": "a", "result": {"type": "succeeded", "message": refused}})
    url = "https://api.anthropic.com/v1/messages/batches/b/results"
    client = clients.anthropic(Server(as_json({"id": "b", "results_url": url}), Answer([line.encode()])))
    with otel_cache.capture() as records:
        list(client.messages.batches.results("b"))
    assert list(map(bill, records)) == [FREE]


def test_other_apis_do_not_tell_the_category():
    usage = {"inputTokens": 2000, "outputTokens": 0, "totalTokens": 2000}
    assert bill(converse(f"us.anthropic.{SECOND}", usage=usage, stopReason="content_filtered")) == UNKNOWN
    filtered = {"finish": "content_filter", "usage": {"prompt_tokens": 2000, "completion_tokens": 0}}
    assert bill(chat(SECOND, "gateway.example.com", **filtered)) == UNKNOWN
    assert bill(chat("gpt-4o", **filtered)) == (
        listed("gpt-4o", "openai", output_tokens=0, cache_read_tokens=0),
        (),
    )

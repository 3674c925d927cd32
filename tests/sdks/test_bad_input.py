"""The application gets what it would have got, and what is sound is still recorded."""

import math

import pytest

import otel_cache
from otel_cache.wire.sse import BUFFER_LIMIT
from testbed import answers, clients
from testbed.answers import as_json, as_sse
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, OUTCOME, OUTPUT, READ, Telemetry
from testbed.ways import CHAT, CHAT_STREAM, MESSAGE

JUNK = [None, -5, "12", 1.5, True, [], {}, 2**53 + 1, 10**400, math.nan, math.inf]


def both_ways(call):
    def attempt():
        try:
            return repr(call())
        except Exception as error:
            return repr(error)

    otel_cache.uninstrument()
    bare = attempt()
    otel = Telemetry().instrument()
    assert attempt() == bare
    for name in otel.metrics():
        assert 0 <= otel.total(name) < math.inf
    return otel.span


@pytest.mark.parametrize("junk", JUNK, ids=lambda junk: repr(junk)[:20])
def test_one_unsound_count_leaves_the_others(junk):
    def span_for(usage):
        client = clients.openai(Server(as_json(answers.chat(usage=usage))))
        return both_ways(lambda: client.chat.completions.create(**CHAT))

    span = span_for(answers.chat_usage(read=junk))
    assert (span[INPUT], span.get(READ), span[OUTCOME]) == (2000, None, "unreported")
    span = span_for(answers.chat_usage() | {"prompt_tokens": junk})
    assert (span.get(INPUT), span[READ], span[OUTPUT], span.get("otel_cache.cost")) == (None, 1024, 50, None)
    assert span_for(junk)[OUTCOME] == "no_usage"


def test_junk_later_in_a_stream_does_not_erase_a_count():
    events = answers.message_events()
    events[-2]["usage"] |= {"input_tokens": "many", "cache_read_input_tokens": None}
    client = clients.anthropic(Server(as_sse(events)))
    assert both_ways(lambda: list(client.messages.create(**MESSAGE, stream=True)))[INPUT] == 2000


@pytest.mark.parametrize(
    "body", [b"", b"<html>Bad gateway</html>", b'{"usage": {', b"[1]", b"\xff\xfe\0", b"{" + b'"a":{' * 5000]
)
def test_a_body_that_is_not_a_json_object(body):
    client = clients.openai(Server(Answer([body], {"content-type": "application/json"})))
    assert both_ways(lambda: client.chat.completions.create(**CHAT))[OUTCOME] == "no_usage"


def test_a_stream_cut_mid_event():
    whole = as_sse(answers.message_events())
    client = clients.anthropic(Server(Answer([*whole.chunks[:4], whole.chunks[4][:70]], whole.headers)))
    span = both_ways(lambda: list(client.messages.create(**MESSAGE, stream=True)))
    assert (span[INPUT], span[OUTPUT]) == (2000, 1)


def test_a_corrupt_gzip_stream():
    client = clients.openai(Server(Answer([b"not gzip"], {"content-encoding": "gzip"})))
    assert both_ways(lambda: list(client.chat.completions.create(**CHAT, stream=True)))[OUTCOME] == "no_usage"


def test_a_lone_surrogate_in_the_model_name():
    client = clients.openai(Server(as_json(answers.chat(model="gpt\ud800"))))
    assert both_ways(lambda: client.chat.completions.create(**CHAT))["gen_ai.response.model"] == "gpt?"


@pytest.mark.parametrize(("megabytes", "outcome"), [(20, "hit"), (BUFFER_LIMIT // 2**20 + 1, "no_usage")])
@pytest.mark.parametrize("request_", [CHAT, CHAT_STREAM], ids=["body", "event"])
def test_the_buffer_limit(request_, megabytes, outcome, otel):
    text = "x" * megabytes * 2**20
    answer = (
        as_sse(answers.chat_events(text=text), done=True)
        if "stream" in request_
        else as_json(answers.chat(text))
    )
    client = clients.openai(Server(answer.split(2**16)))
    with client.chat.completions.with_streaming_response.create(**request_) as response:
        assert b"".join(response.iter_bytes()) == b"".join(answer)
    assert otel.span[OUTCOME] == outcome

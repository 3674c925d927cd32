"""Asking for usage on a plain chat stream, without the application noticing."""

import copy
import gzip
import json

import openai
import pytest

from testbed import answers, clients
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, OUTCOME
from testbed.ways import CHAT, gzipped, with_crlf

GATEWAY = "https://llm.example.com/v1"


def chunks_of(client, **more):
    return [
        chunk.model_dump(exclude_unset=True)
        for chunk in client.chat.completions.create(**CHAT, stream=True, **more)
    ]


def spaced(answer):
    """As json.dumps writes it by default, with the null first."""
    events = [json.loads(chunk[6:]) for chunk in answer.chunks[:-1]]
    events = [{key: event[key] for key in sorted(event, reverse=True)} for event in events]
    return Answer(
        [f"data: {json.dumps(event)}\n\n".encode() for event in events] + answer.chunks[-1:], answer.headers
    )


@pytest.mark.parametrize(
    "reshape",
    [
        lambda a: a,
        lambda a: a.split(1),
        lambda a: a.split(10_000),
        gzipped,
        lambda a: with_crlf(a).split(3),
        spaced,
    ],
    ids=["events", "bytes", "whole", "gzip", "crlf", "spaced"],
)
def test_the_application_sees_exactly_the_chunks_it_would_have(reshape, otel):
    chunks = chunks_of(clients.openai(Server(lambda sent: reshape(answers.chat_stream(sent)))))
    assert chunks == answers.chat_events(with_usage=False)
    assert otel.span[INPUT] == 2000


def test_a_body_that_the_transport_has_already_read(otel):
    httpx = clients.httpx_of(openai)
    body = b"".join(answers.as_sse(answers.chat_events(), done=True))
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=body))
    chunks = chunks_of(openai.OpenAI(api_key="k", http_client=httpx.Client(transport=transport)))
    assert chunks == answers.chat_events(with_usage=False)
    assert otel.span[INPUT] == 2000


@pytest.mark.parametrize("first", [[], [b'data: {"error": {"message": "no"}}\n\n']], ids=["taken", "refused"])
def test_a_compressed_body_that_the_transport_has_already_read(first, otel):
    def handle(request):
        answer = answers.as_sse(answers.chat_events(b"include_usage" in request.content), done=True)
        body = gzip.compress(waiting.pop() if waiting else b"".join(answer))
        return httpx.Response(200, content=body, headers={"content-encoding": "gzip"})

    httpx, waiting = clients.httpx_of(openai), list(first)
    otel.instrument(stream_usage=["llm.example.com"])
    client = clients.openai(
        Server(), base_url=GATEWAY, http_client=httpx.Client(transport=httpx.MockTransport(handle))
    )
    assert chunks_of(client) == answers.chat_events(with_usage=False)
    assert otel.span[OUTCOME] == ("no_usage" if first else "hit")


def test_text_that_looks_like_usage_is_untouched(otel):
    text = 'x,"usage":null, "usage":{"prompt_tokens":1}\n\ndata: [DONE]'
    chunks = chunks_of(clients.openai(Server(answers.as_sse(answers.chat_events(text=text), done=True))))
    assert chunks == answers.chat_events(with_usage=False, text=text)
    assert otel.span[INPUT] == 2000


def test_other_options_stay_and_the_callers_are_not_mutated(otel):
    server, more = (
        Server(answers.chat_stream),
        {"stream_options": {"include_obfuscation": False}, "extra_body": {"a": 1}},
    )
    before = copy.deepcopy(more)
    chunks_of(clients.openai(server), **more)
    assert more == before
    assert server.requests[0].body["stream_options"] == {"include_obfuscation": False, "include_usage": True}
    assert server.requests[0].body["a"] == 1


@pytest.mark.parametrize("choice", [True, False])
@pytest.mark.parametrize("in_extra_body", [True, False])
def test_the_callers_own_choice_stands(choice, in_extra_body, otel):
    options = {"stream_options": {"include_usage": choice}}
    chunks = chunks_of(
        clients.openai(Server(answers.chat_stream)), **{"extra_body": options} if in_extra_body else options
    )
    assert chunks == answers.chat_events(with_usage=choice)


def test_a_raw_reader_gets_the_bytes_and_the_request_that_it_would_have(otel):
    completions = clients.openai(Server(answers.chat_stream)).chat.completions
    with completions.with_streaming_response.create(**CHAT, stream=True) as response:
        assert response.read() == b"".join(answers.as_sse(answers.chat_events(with_usage=False), done=True))
        assert b"stream_options" not in response.http_request.content
    list(completions.with_raw_response.create(**CHAT, stream=True).parse())
    assert otel.values(OUTCOME) == ["hit", "hit"]


def was_asked(server):
    return ["stream_options" in sent.body for sent in server.requests]


@pytest.mark.parametrize(
    ("host", "version", "more", "at_once"),
    [
        ("api.x.ai", None, {}, True),
        ("dashscope-intl.aliyuncs.com", None, {}, True),
        ("demo.openai.azure.com", "2024-10-21", {}, True),
        ("demo.openai.azure.com", "2024-10-01-preview", {}, False),
        ("demo.openai.azure.com", "2024-10-21", {"data_sources": []}, False),
        ("demo.services.ai.azure.com", "2025-01-01", {}, False),
        ("llm.example.com", None, {}, False),
    ],
)
def test_where_it_is_asked_at_once_and_where_it_is_learned(host, version, more, at_once, otel):
    server = Server(answers.chat_stream)
    client = clients.openai(
        server, base_url=f"https://{host}/v1", default_query=version and {"api-version": version}
    )
    assert chunks_of(client, extra_body=more) == chunks_of(client, extra_body=more)
    assert was_asked(server) == [at_once, True]


def test_nothing_is_learned_from_another_model_or_from_a_stream_that_was_left(otel):
    server = Server(answers.chat_stream)
    client = clients.openai(server, base_url=GATEWAY)
    list(client.chat.completions.create(**CHAT | {"model": "other"}, stream=True))
    with client.chat.completions.create(**CHAT, stream=True) as stream:
        next(stream)
    chunks_of(client)
    assert was_asked(server) == [False] * 3


@pytest.mark.parametrize("prefix", [b"data: ", b""], ids=["no empty lines", "JSON lines"])
def test_nothing_is_learned_from_a_stream_whose_events_cannot_be_told_apart(prefix, otel):
    def lines(sent):
        events = answers.chat_events(with_usage="stream_options" in sent.body)
        return Answer([prefix + json.dumps(event).encode() + b"\n" for event in events])

    server = Server(lines)
    create = clients.openai(server, base_url=GATEWAY).chat.completions.with_streaming_response.create
    received = []
    for _ in range(2):
        with create(**CHAT, stream=True) as response:
            received.append(list(response.iter_bytes()))
    assert received[1] == received[0]
    assert was_asked(server) == [False, False]


def test_a_host_that_sends_usage_unasked_is_never_asked(otel):
    server = Server(answers.as_sse(answers.chat_events(), done=True))
    for _ in range(2):
        assert chunks_of(clients.openai(server, base_url=GATEWAY)) == answers.chat_events()
    assert was_asked(server) == [False, False]


@pytest.mark.parametrize("where", ["beside an empty choice", "on the finish chunk"])
def test_usage_is_hidden_wherever_the_server_puts_it(where, otel):
    def answer(sent):
        *events, last = answers.chat_events(with_usage=False)
        empty = {**last, "choices": [{"index": 0, "delta": {}}]}
        *tail, carrier = [last, empty] if where == "beside an empty choice" else [last]
        asked = [*tail, {**carrier, "usage": answers.chat_usage()}]
        return answers.as_sse(events + (asked if "stream_options" in sent.body else [last]), done=True)

    client = clients.openai(Server(answer), base_url=GATEWAY)
    assert chunks_of(client) == chunks_of(client)
    assert otel.values(OUTCOME) == ["no_usage", "hit"]


@pytest.mark.parametrize(
    ("host", "status"),
    [("llm.example.com", 500), ("api.openai.com", 400)],
)
def test_a_refusal_falls_back_unseen(host, status, otel, caplog):
    otel.instrument(stream_usage=["llm.example.com"])
    server = Server(answers.as_json({}, status), answers.chat_stream)
    for _ in range(2):
        assert chunks_of(clients.openai(server, base_url=f"https://{host}/v1")) == answers.chat_events(False)
    assert was_asked(server) == [True, False, False]
    assert otel.values("error.type") == [None, None]
    assert len([message for message in caplog.messages if "carried no usage" in message]) == 1


def test_the_applications_own_mistake_is_its_own_error_and_teaches_nothing(otel):
    server = Server(
        answers.as_json({}, 400), answers.as_json({"error": {"message": "own"}}, 400), answers.chat_stream
    )
    with pytest.raises(openai.BadRequestError, match="own"):
        chunks_of(clients.openai(server))
    chunks_of(clients.openai(server))
    assert (was_asked(server), otel.values(OUTCOME)) == ([True, False, True], ["no_usage", "hit"])


@pytest.mark.parametrize(("host", "earlier"), [("api.openai.com", 0), ("llm.example.com", 1)])
@pytest.mark.parametrize("status", [429, 503])
def test_where_asking_is_known_to_work_an_outage_is_not_sent_twice(host, earlier, status, otel):
    otel.instrument(stream_usage=["llm.example.com"])
    server = Server(*[answers.chat_stream] * earlier, answers.as_json({}, status))
    client = clients.openai(server, base_url=f"https://{host}/v1")
    for _ in range(earlier):
        chunks_of(client)
    with pytest.raises(openai.APIStatusError):
        chunks_of(client)
    assert was_asked(server) == [True] * (earlier + 1)


def test_a_refusal_in_an_error_event_is_not_seen_and_not_provoked_again(otel):
    refusal = answers.as_sse([{"error": {"message": "unknown field"}}])
    server = Server(lambda sent: refusal if "stream_options" in sent.body else answers.chat_stream(sent))
    client = clients.openai(server, base_url=GATEWAY)
    assert [chunks_of(client) for _ in range(3)] == [answers.chat_events(False)] * 3
    assert was_asked(server) == [False, True, False, False]
    assert otel.values("error.type") == [None] * 3


def test_a_stream_is_handed_over_before_its_first_event(otel):
    otel.instrument(stream_usage=["llm.example.com"])
    log = []
    server = Server(lambda sent: Answer([lambda: log.append("read"), *answers.chat_stream(sent)]))
    stream = clients.openai(server, base_url=GATEWAY).chat.completions.create(**CHAT, stream=True)
    assert not log
    assert len(list(stream)) == 3


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_a_vendor_that_documents_the_option_gets_a_failing_request_once(status, otel):
    server = Server(answers.as_json({}, status))
    with pytest.raises(openai.APIStatusError):
        chunks_of(clients.openai(server))
    assert was_asked(server) == [True]


def test_a_gateway_that_is_down_gets_one_request_more_and_is_asked_again_once_it_is_up(otel):
    otel.instrument(stream_usage=["llm.example.com"])
    server = Server(*[answers.as_json({}, 502)] * 4, answers.chat_stream)
    client = clients.openai(server, base_url=GATEWAY, max_retries=0)
    for _ in range(3):
        with pytest.raises(openai.InternalServerError):
            chunks_of(client)
    assert chunks_of(client) == chunks_of(client)
    assert was_asked(server) == [True, False, False, False, False, True]


def test_one_error_does_not_end_the_asking_where_it_has_worked(otel):
    otel.instrument(stream_usage=["llm.example.com"])
    client = clients.openai(
        Server(answers.chat_stream, answers.as_json({}, 500), answers.chat_stream), base_url=GATEWAY
    )
    assert [chunks_of(client) for _ in range(3)] == [answers.chat_events(False)] * 3
    assert otel.values(OUTCOME) == ["hit", "no_usage", "hit"]


@pytest.mark.parametrize(("host", "position"), [("llm.example.com", 1), ("openrouter.ai", 0)])
def test_a_stream_that_lacks_its_usage_takes_none_from_the_others(host, position, otel):
    sent = [answers.chat_events(with_usage=number != position) for number in range(3)]
    server = Server(*(answers.as_sse(events, done=True) for events in sent))
    assert [chunks_of(clients.openai(server, base_url=f"https://{host}/v1")) for _ in sent] == sent
    assert was_asked(server) == [False] * 3


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b'{"usage": {', b"[1]", b"\0\0\0\x09abcdefghijkl", b'data: {"usage":{\n\n']
)
def test_a_body_that_makes_no_sense_passes_the_filter(body, otel):
    completions = clients.openai(Server(Answer([body]))).chat.completions
    with completions.with_streaming_response.create(**CHAT, stream=True) as response:
        assert response.read() == body
    assert otel.span[OUTCOME] == "no_usage"


def test_a_length_that_hiding_has_made_wrong_is_not_left_in_the_headers(otel):
    body = b"".join(answers.as_sse(answers.chat_events(), done=True))
    completions = clients.openai(Server(Answer([body], {"content-length": str(len(body))}))).chat.completions
    with completions.with_streaming_response.create(**CHAT, stream=True) as response:
        assert "content-length" not in response.headers


def test_it_is_learned_from_a_compressed_stream(otel):
    server = Server(lambda sent: gzipped(answers.chat_stream(sent)))
    client = clients.openai(server, base_url=GATEWAY)
    assert chunks_of(client) == chunks_of(client)
    assert otel.values(OUTCOME) == ["no_usage", "hit"]


def test_a_response_hook_that_raises_for_status_does_not_see_through_it(otel):
    server = Server(answers.as_json({}, 400), answers.chat_stream)
    http = server.http_client(clients.httpx_of(openai))
    http.event_hooks["response"] = [lambda response: response.raise_for_status()]
    assert chunks_of(clients.openai(server, http_client=http)) == answers.chat_events(False)


@pytest.mark.parametrize(
    ("setting", "host", "outcome"),
    [
        (["llm.example.com"], "llm.example.com", "hit"),
        (["llm.example.com"], "api.openai.com", "hit"),
        (False, "api.openai.com", "no_usage"),
    ],
)
def test_the_setting(setting, host, outcome, otel):
    otel.instrument(stream_usage=setting)
    for _ in range(2):
        chunks_of(clients.openai(Server(answers.chat_stream), base_url=f"https://{host}/v1"))
    assert otel.values(OUTCOME) == [outcome] * 2


def test_chunks_are_not_held_back(otel):
    log, chunks = [], []
    for chunk in answers.as_sse(answers.chat_events(), done=True):
        chunks += [lambda: log.append("sent"), chunk]
    for _ in clients.openai(Server(Answer(chunks))).chat.completions.create(**CHAT, stream=True):
        log.append("seen")
    assert log[:6] == ["sent", "seen"] * 3

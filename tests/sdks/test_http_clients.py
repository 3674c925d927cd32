"""Model calls from each HTTP client, with no SDK above it. test_seams.py has the ways that they end."""

import asyncio
import gc
import io
import json
import threading

import aiohttp
import httpx
import pytest
import requests

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json, as_sse
from testbed.http_clients import PLAIN_CLIENTS, Post, send
from testbed.programs import HANG, eventually
from testbed.server import Answer, Server
from testbed.telemetry import INPUT, INPUT_COUNTER, OUTCOME, OUTPUT, READ, Telemetry
from testbed.ways import CHAT, CHAT_STREAM, CONVERSE, MESSAGE, gzipped, with_crlf

COMPLETIONS, UNASKED, FINISH = "/v1/chat/completions", {**CHAT, "stream": True}, '"finish_reason":"stop"'
GEMINI = f"/v1beta/models/{answers.GEMINI}"
CONTENTS = {"contents": [{"parts": [{"text": "Hello"}]}]}
EXCHANGES = {
    "chat": (COMPLETIONS, CHAT, as_json(answers.chat())),
    "chat gzip": (COMPLETIONS, CHAT, gzipped(as_json(answers.chat()))),
    "chat stream": (COMPLETIONS, CHAT_STREAM, as_sse(answers.chat_events(), done=True).split(9)),
    "messages stream": (
        "/v1/messages",
        {**MESSAGE, "stream": True},
        gzipped(as_sse(answers.message_events())),
    ),
    "responses": ("/v1/responses", {"model": answers.GPT, "input": "Hi"}, as_json(answers.response())),
    "gemini": (
        f"{GEMINI}:streamGenerateContent?alt=sse",
        CONTENTS,
        with_crlf(as_sse(answers.gemini_events())),
    ),
    "gemini array": (f"{GEMINI}:streamGenerateContent", CONTENTS, as_json(answers.gemini_events())),
    "converse": (
        f"/model/{answers.BEDROCK_CLAUDE}/converse",
        {"messages": CONVERSE["messages"]},
        as_json(answers.converse()),
    ),
}
each_client = pytest.mark.parametrize("client", PLAIN_CLIENTS)


def exchange(client, path, body, *replies):
    server = Server(*replies)
    with server.on_loopback() as url:
        return send(client, Post(url + path, body)), server


@each_client
@pytest.mark.parametrize("name", EXCHANGES)
def test_a_plain_post_is_one_span_and_gets_the_same_bytes(client, name):
    bare, bare_server = exchange(client, *EXCHANGES[name])
    otel = Telemetry().instrument()
    seen, server = exchange(client, *EXCHANGES[name])
    assert seen == bare
    assert server.requests[0].content == bare_server.requests[0].content
    assert (otel.span[INPUT], otel.span[READ], otel.span[OUTPUT]) == (2000, 1024, 50)
    assert otel.span["otel_cache.cost"] > 0
    assert otel.span["code.file.path"].endswith("http_clients.py")
    assert otel.total(INPUT_COUNTER) == 2000


@each_client
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/v10/channels/1/messages", {"content": "Hello"}),
        ("/v1/messages", {"messages": [{"to": "someone", "text": "Hello"}]}),
        ("/surveys/7/responses", {"input": "Good", "score": 5}),
        ("/v1/threads/t/messages", {"role": "user", "content": "Hello"}),
        ("/v1/embeddings", {"model": "m", "input": "Hello"}),
    ],
)
def test_other_traffic_is_no_call(client, path, body, otel):
    (status, _), _ = exchange(client, path, body, as_json(answers.chat()))
    assert (status, otel.spans) == (200, ())


def test_an_upload_is_not_read_and_its_response_is_not_touched(otel):
    server, upload = Server(as_json({})), io.BytesIO(json.dumps(MESSAGE).encode())
    with server.on_loopback() as url:
        response = requests.post(f"{url}/v1/messages", data=upload, stream=True)
    assert (server.requests[0].body, otel.spans) == (MESSAGE, ())
    assert type(response.raw).__module__.startswith("urllib3")


@each_client
def test_http_off_leaves_the_clients_alone_but_not_the_sdks(client, otel):
    otel.instrument(http=False)
    exchange(client, *EXCHANGES["chat"])
    assert otel.spans == ()
    clients.openai(Server(as_json(answers.chat()))).chat.completions.create(**CHAT)
    assert otel.span[INPUT] == 2000


def test_a_request_through_two_clients_counts_once(otel):
    def forward(request):
        answer = requests.post(url + request.url.path, data=request.content)
        return httpx.Response(200, content=answer.content)

    with Server(as_json(answers.chat())).on_loopback() as url:
        httpx.Client(transport=httpx.MockTransport(forward)).post(f"http://gateway{COMPLETIONS}", json=CHAT)
    assert otel.span[INPUT] == 2000


@each_client
@pytest.mark.parametrize("late_bytes", [0, 1], ids=["after the event", "before its empty line"])
def test_the_call_has_ended_when_the_reader_gets_done(client, late_bytes, otel):
    """Some SDKs drop the response there, without closing it."""
    stream, has_left, counts = b"".join(as_sse(answers.chat_events(), done=True)), threading.Event(), []

    def stop(line):
        counts[:] = otel.values(READ)
        return "[DONE]" in line

    with Server(
        Answer([stream[: len(stream) - late_bytes], lambda: has_left.wait(HANG)])
    ).on_loopback() as url:
        send(client, Post(url + COMPLETIONS, CHAT_STREAM), stop)
        has_left.set()
    assert counts == [1024]


@pytest.mark.parametrize("client", ["httpx", "requests", "aiohttp"])
def test_a_dropped_response_ends_its_call(client, otel):
    async def with_aiohttp(url):
        async with aiohttp.ClientSession() as session:
            await session.post(url, json=CHAT_STREAM)

    with Server(EXCHANGES["chat stream"][2]).on_loopback() as url, httpx.Client(trust_env=False) as http:
        if client == "httpx":
            http.send(http.build_request("POST", url + COMPLETIONS, json=CHAT_STREAM), stream=True)
        elif client == "requests":
            requests.post(url + COMPLETIONS, json=CHAT_STREAM, stream=True)
        else:
            asyncio.run(with_aiohttp(url + COMPLETIONS))
        gc.collect()
        assert len(eventually(lambda: otel.spans)) == 1


@each_client
@pytest.mark.parametrize(
    "body", [b"", b"<html>", b'{"usage": {', b"[1]", b"\0\0\0\x09abcdefghijkl", b"data: {\n\n"]
)
def test_a_body_that_makes_no_sense_passes_the_usage_filter(client, body):
    bare, _ = exchange(client, COMPLETIONS, UNASKED, Answer([body] * bool(body)))
    otel = Telemetry().instrument(stream_usage=["127.0.0.1"])
    assert exchange(client, COMPLETIONS, UNASKED, Answer([body] * bool(body)))[0] == bare
    assert otel.span[OUTCOME] == "no_usage"


@each_client
@pytest.mark.parametrize("piece", [5, 10_000])
def test_usage_is_learned_and_hidden(client, piece, otel):
    with Server(lambda sent: answers.chat_stream(sent).split(piece)).on_loopback() as url:
        untouched, asked = (send(client, Post(url + COMPLETIONS, UNASKED)) for _ in range(2))
    assert asked == untouched
    assert otel.values(OUTCOME) == ["no_usage", "hit"]


@each_client
def test_a_refusal_is_not_seen_and_not_repeated(client, otel):
    otel.instrument(stream_usage=["127.0.0.1"])
    server = Server(
        lambda sent: as_json({}, 422) if "stream_options" in sent.body else answers.chat_stream(sent)
    )
    with server.on_loopback() as url:
        assert [send(client, Post(url + COMPLETIONS, UNASKED))[0] for _ in range(2)] == [200, 200]
    assert ["stream_options" in sent.body for sent in server.requests] == [True, False, False]
    assert json.loads(server.requests[1].content) == UNASKED
    assert otel.values("error.type") == [None, None]


async def _collect(pieces):
    return b"".join([piece[0] if isinstance(piece, tuple) else piece async for piece in pieces])


async def _in_two_reads(response):
    return await response.content.readexactly(7) + await response.content.read()


@pytest.mark.parametrize("request_", [CHAT_STREAM, UNASKED], ids=["as sent", "usage hidden"])
@pytest.mark.parametrize(
    "read",
    [
        lambda response: response.read(),
        lambda response: _collect(response.content.iter_any()),
        lambda response: _collect(response.content.iter_chunks()),
        lambda response: _collect(response.content.iter_chunked(11)),
        _in_two_reads,
    ],
)
def test_each_way_of_reading_from_aiohttp(read, request_, otel):
    async def main(url):
        async with aiohttp.ClientSession(url, raise_for_status=True) as session:
            return await read(await session.post(COMPLETIONS, data=json.dumps(request_)))

    otel.instrument(stream_usage=["127.0.0.1"])
    with Server(answers.chat_stream).on_loopback() as url:
        body = asyncio.run(main(url))
    assert body == b"".join(as_sse(answers.chat_events("stream_options" in request_), done=True))
    assert otel.span[READ] == 1024


@pytest.mark.parametrize("request_", [CHAT_STREAM, UNASKED], ids=["as sent", "usage hidden"])
@pytest.mark.parametrize(
    ("stream", "read"),
    [
        (False, lambda response: response.content),
        (True, lambda response: response.content),
        (True, lambda response: response.raw.read()),
        (True, lambda response: b"".join(iter(lambda: response.raw.read(11), b""))),
        (True, lambda response: b"".join(response.raw.readlines())),
        (True, lambda response: b"".join(response.raw)),
    ],
)
def test_each_way_of_reading_from_requests(stream, read, request_, otel):
    otel.instrument(stream_usage=["127.0.0.1"])
    with Server(answers.chat_stream).on_loopback() as url:
        response = requests.post(url + COMPLETIONS, json=request_, stream=stream)
        assert read(response) == b"".join(
            as_sse(answers.chat_events("stream_options" in request_), done=True)
        )
    assert json.loads(response.request.body) == request_
    assert otel.span[READ] == 1024


def test_a_prompt_with_half_an_emoji_is_still_a_call(otel):
    body = {**CHAT, "messages": [{"role": "user", "content": "cut \ud83d"}]}
    exchange("requests", COMPLETIONS, body, as_json(answers.chat()))
    assert otel.span[INPUT] == 2000


def test_openais_stored_threads_and_conversations_are_no_calls(otel):
    client = clients.openai(Server(as_json({"id": "x"})))
    client.post("/threads/t/messages", body={"role": "user", "content": "Hello"}, cast_to=object)
    client.post("/conversations", body={"items": []}, cast_to=object)
    assert otel.spans == ()


@pytest.mark.parametrize("client", ["httpx", "requests", "aiohttp"])
def test_a_length_that_hiding_has_made_wrong_is_not_left_in_the_headers(client, otel):
    async def with_aiohttp(url):
        async with aiohttp.ClientSession() as session, session.post(url, json=UNASKED) as response:
            return response.headers, await response.read()

    otel.instrument(stream_usage=["127.0.0.1"])
    body = b"".join(as_sse(answers.chat_events(), done=True))
    with Server(Answer([body], {"content-length": str(len(body))})).on_loopback() as url:
        if client == "aiohttp":
            headers, content = asyncio.run(with_aiohttp(url + COMPLETIONS))
        elif client == "httpx":
            with httpx.stream("POST", url + COMPLETIONS, json=UNASKED) as response:
                headers, content = response.headers, response.read()
        else:
            response = requests.post(url + COMPLETIONS, json=UNASKED, stream=True)
            headers, content = response.headers, response.content
    assert content == b"".join(as_sse(answers.chat_events(with_usage=False), done=True))
    assert "content-length" not in headers


def test_a_response_of_requests_that_is_dropped_at_the_finish_reason_is_counted(otel):
    with Server(answers.chat_stream).on_loopback() as url:
        lines = requests.post(url + COMPLETIONS, json=CHAT_STREAM, stream=True).iter_lines(chunk_size=None)
        next(line for line in lines if FINISH.encode() in line)
        del lines
        otel_cache.flush(HANG)
    assert otel.span[READ] == 1024

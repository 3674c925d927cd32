"""Model calls from each HTTP client, with no SDK above it. test_seams.py has the ways that they end."""

import asyncio
import copy
import gc
import io
import json
import pickle
import threading
import weakref

import aiohttp
import httpx
import openai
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
def test_a_plain_stream_is_not_asked_for_usage_and_a_warning_says_how(client, otel, caplog):
    otel.instrument(stream_usage=["127.0.0.1"])
    server = Server(answers.chat_stream)
    with server.on_loopback() as url:
        for _ in range(2):
            send(client, Post(url + COMPLETIONS, UNASKED))
    assert [sent.body for sent in server.requests] == [UNASKED] * 2
    assert otel.values(OUTCOME) == ["no_usage"] * 2
    assert len([message for message in caplog.messages if "add stream_options.include_usage" in message]) == 1


async def _collect(pieces):
    return b"".join([piece[0] if isinstance(piece, tuple) else piece async for piece in pieces])


async def _in_two_reads(response):
    return await response.content.readexactly(7) + await response.content.read()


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
def test_each_way_of_reading_from_aiohttp(read, otel):
    async def main(url):
        async with aiohttp.ClientSession(url, raise_for_status=True) as session:
            return await read(await session.post(COMPLETIONS, data=json.dumps(CHAT_STREAM)))

    with Server(answers.chat_stream).on_loopback() as url:
        body = asyncio.run(main(url))
    assert body == b"".join(as_sse(answers.chat_events(), done=True))
    assert otel.span[READ] == 1024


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
def test_each_way_of_reading_from_requests(stream, read, otel):
    with Server(answers.chat_stream).on_loopback() as url:
        response = requests.post(url + COMPLETIONS, json=CHAT_STREAM, stream=stream)
        assert read(response) == b"".join(as_sse(answers.chat_events(), done=True))
    assert json.loads(response.request.body) == CHAT_STREAM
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


def test_a_response_of_requests_that_is_dropped_at_the_finish_reason_is_counted(otel):
    with Server(answers.chat_stream).on_loopback() as url:
        lines = requests.post(url + COMPLETIONS, json=CHAT_STREAM, stream=True).iter_lines(chunk_size=None)
        next(line for line in lines if FINISH.encode() in line)
        del lines
        otel_cache.flush(HANG)
    assert otel.span[READ] == 1024


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda method: pickle.loads(pickle.dumps(method))])
def test_a_patched_method_pickles_and_copies(duplicate, otel):
    session = requests.Session()
    session.trust_env = False
    method = duplicate(session.send)
    assert method.__self__ is not session
    assert duplicate(requests.Session.send) == requests.Session.send
    with Server(as_json(answers.chat())).on_loopback() as url:
        method(requests.Request("POST", url + COMPLETIONS, json=CHAT).prepare())
    assert otel.span[INPUT] == 2000


def test_a_patched_method_can_be_held_weakly(otel):
    session = requests.Session()
    session.trust_env = False
    with Server(as_json(answers.chat())).on_loopback() as url:
        weakref.WeakMethod(session.send)()(requests.Request("POST", url + COMPLETIONS, json=CHAT).prepare())
    assert otel.span[INPUT] == 2000


@pytest.mark.parametrize("outer", ["httpx", "openai"])
@pytest.mark.parametrize("inner", [["openai"], ["httpx", "httpx"], []], ids=["gateway", "agent", "stand-in"])
def test_an_application_in_this_process_adds_no_call_to_those_that_it_makes(outer, inner, otel):
    package, provider = clients.httpx_of(openai), Server(as_json(answers.chat()))

    def post(kind, http, base):
        if kind == "openai":
            return openai.OpenAI(api_key="k", base_url=base, http_client=http).chat.completions.create(**CHAT)
        return http.post(f"{base}/chat/completions", json=CHAT)

    def app(_environment, start_response):
        for kind in inner:
            post(kind, provider.http_client(package), "https://api.openai.com/v1")
        start_response("200 OK", [("content-type", "application/json")])
        return [json.dumps(answers.chat()).encode()]

    post(outer, package.Client(transport=package.WSGITransport(app)), "http://app.test/v1")
    assert otel.values("server.address") == (["api.openai.com"] * len(inner) or ["app.test"])
    assert otel.total(INPUT_COUNTER) == 2000 * max(1, len(inner))

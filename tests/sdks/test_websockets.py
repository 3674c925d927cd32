"""One span a response, against a loopback server."""

import asyncio
import contextlib
import json
import threading

import openai
import pytest
from google import genai
from websockets.exceptions import ConnectionClosedError
from websockets.sync.server import serve

from testbed import answers
from testbed.telemetry import INPUT, OUTCOME, READ
from testbed.ways import is_at_least

pytestmark = pytest.mark.skipif(not is_at_least("openai", "3.0"), reason="needs current websocket clients")


@contextlib.contextmanager
def websocket_server(messages, close_code=1000):
    def talk(connection):
        connection.recv()
        for message in messages:
            connection.send(json.dumps(message))
        connection.close(close_code)

    with serve(talk, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


def read_all(port, api, is_async=False, **options):
    client_options = {"api_key": "k", "websocket_base_url": f"ws://127.0.0.1:{port}/v1"}

    async def read():
        async with getattr(openai.AsyncOpenAI(**client_options), api).connect(**options) as connection:
            await connection.send({"type": "response.create"})
            return [event.type async for event in connection]

    if is_async:
        return asyncio.run(read())
    with getattr(openai.OpenAI(**client_options), api).connect(**options) as connection:
        connection.send({"type": "response.create"})
        return [event.type for event in connection]


@pytest.mark.parametrize("is_async", [False, True])
def test_responses_that_interleave(is_async, otel):
    first, second = answers.response_events(id="resp_1"), answers.response_events(id="resp_2")
    with websocket_server([first[0], second[0], second[1], first[1]]) as port:
        assert len(read_all(port, "responses", is_async)) == 4
    assert otel.values("gen_ai.response.id") == ["resp_2", "resp_1"]
    assert otel.values(READ) == [1024, 1024]
    assert (otel.spans[0].name, otel.spans[0].attributes["server.port"]) == (f"chat {answers.GPT}", port)


@pytest.mark.parametrize("is_async", [False, True])
def test_realtime(is_async, otel):
    cached = {"cached_tokens": 640, "cached_tokens_details": {"text_tokens": 600, "audio_tokens": 40}}
    usage = {
        "input_tokens": 900,
        "output_tokens": 20,
        "input_token_details": {"text_tokens": 700, "audio_tokens": 200, **cached},
    }
    events = [
        {"type": "session.created", "session": {"model": "gpt-realtime"}},
        {"type": "response.created", "response": {"id": "r1", "status": "in_progress"}},
        {"type": "error", "error": {"type": "invalid_request_error"}},
        {"type": "response.done", "response": {"id": "r1", "status": "completed", "usage": usage}},
    ]
    with websocket_server(events) as port:
        read_all(port, "realtime", is_async, model="gpt-realtime")
    assert otel.spans[0].name == "realtime_inference gpt-realtime"
    assert (otel.span[INPUT], otel.span["gen_ai.usage.audio.cache_read.input_tokens"]) == (900, 40)
    assert "error.type" not in otel.span
    assert otel.span["otel_cache.savings"] > 0


def test_a_connection_lost_mid_response(otel):
    with (
        websocket_server(answers.response_events()[:1], close_code=1011) as port,
        pytest.raises(ConnectionClosedError),
    ):
        read_all(port, "responses")
    assert (otel.span["error.type"], otel.span[OUTCOME]) == ("ConnectionClosedError", "no_usage")


def test_gemini_live(otel):
    text, done = (
        {"serverContent": {"modelTurn": {"parts": [{"text": "a"}]}}},
        {"serverContent": {"turnComplete": True}},
    )

    def usage(total):
        return {
            "usageMetadata": {
                "promptTokenCount": total,
                "responseTokenCount": 5,
                "totalTokenCount": total + 5,
            }
        }

    async def listen(port):
        client = genai.Client(
            api_key="k", vertexai=False, http_options={"base_url": f"http://127.0.0.1:{port}"}
        )
        # The SDK always asks for TLS.
        client._api_client._websocket_base_url = lambda *_, **__: f"ws://127.0.0.1:{port}"
        client._api_client._websocket_ssl_ctx = {}
        async with client.aio.live.connect(model="gemini-live-2.5-flash") as session:
            with contextlib.suppress(genai.errors.APIError):
                while True:
                    async for _ in session.receive():
                        pass

    turns = [
        text,
        done | usage(100),
        text | usage(200),
        done | usage(210),
        text,
        done,
        usage(300),
        text,
        done,
    ]
    with websocket_server([{"setupComplete": {}}, *turns]) as port:
        asyncio.run(listen(port))
    assert otel.values(INPUT) == [100, 210, 300, None]
    assert otel.values("error.type") == [None] * 4
    assert {span.name for span in otel.spans} == {"realtime_inference gemini-live-2.5-flash"}

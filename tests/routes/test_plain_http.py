"""A plain POST from each HTTP client: alone, beside that client's own tracer, and to a real llama.cpp."""

import json
import uuid

import pytest
import requests

import otel_cache
from testbed import answers
from testbed.answers import CLAUDE, GPT
from testbed.groups import package
from testbed.server import Server
from testbed.telemetry import INPUT, OUTCOME, READ
from tests.routes.driving import ALL_MODES, ASYNC, POLICY, SYNC, SYSTEMS, Ask, check, model_spans, modes

CLIENTS = {"httpx": ALL_MODES, "httpx2": ALL_MODES, "requests": SYNC, "aiohttp": ASYNC}
TRACERS = {
    "httpx": ("httpx", "HTTPXClientInstrumentor"),
    "requests": ("requests", "RequestsInstrumentor"),
    "aiohttp": ("aiohttp_client", "AioHttpClientInstrumentor"),
}


def poster(client, path, model):
    http = package(client)

    def with_httpx(ask, request):
        if not ask.stream:
            return http.post(**request).json()
        with http.stream("POST", **request) as response:
            return list(response.iter_lines())

    async def with_async_httpx(ask, request):
        async with http.AsyncClient() as session:
            if not ask.stream:
                assert (await session.post(**request)).json()
                return
            async with session.stream("POST", **request) as response:
                assert [line async for line in response.aiter_lines()]

    def with_requests(ask, request):
        response = http.post(**request, stream=ask.stream)
        return response.iter_lines() if ask.stream else response.json()

    async def with_aiohttp(ask, request):
        async with http.ClientSession() as session, session.post(**request) as response:
            assert [line async for line in response.content] if ask.stream else await response.json()

    def call(ask):
        body = ask.chat(model)
        if path == "/v1/messages":
            body["system"] = body["messages"].pop(0)["content"]
        send = {"requests": with_requests, "aiohttp": with_aiohttp}.get(client)
        return (send or (with_async_httpx if ask.is_async else with_httpx))(
            ask, {"url": ask.url + path, "json": body}
        )

    return call


@pytest.mark.parametrize(("client", "mode"), [(name, mode) for name in CLIENTS for mode in CLIENTS[name]])
@pytest.mark.parametrize(
    ("path", "model", "provider"),
    [("/v1/chat/completions", GPT, "openai"), ("/v1/messages", CLAUDE, "anthropic")],
)
def test_a_plain_post(client, path, model, provider, mode, otel):
    check(otel, poster(client, path, model), mode, provider)


@pytest.mark.parametrize("tracer_first", [True, False])
@pytest.mark.parametrize(("client", "mode"), [(name, mode) for name in TRACERS for mode in CLIENTS[name]])
def test_beside_the_clients_own_tracer(client, tracer_first, mode, otel):
    module, name = TRACERS[client]
    tracer = getattr(package(f"opentelemetry.instrumentation.{module}"), name)()
    post = poster(client, "/v1/chat/completions", GPT)

    def call(ask):
        if not tracer.is_instrumented_by_opentelemetry:
            tracer.instrument(**otel.providers)
        return post(ask)

    if tracer_first:
        tracer.instrument(**otel.providers)
    try:
        check(otel, call, mode, "openai")
    finally:
        tracer.uninstrument()
    assert sum(span.name == "POST" and OUTCOME not in span.attributes for span in otel.spans) == len(SYSTEMS)


@modes(*SYNC)
@pytest.mark.parametrize("client", ["httpx", "litellm"])
def test_against_llama_cpp(client, mode, otel, request):
    sdk, url = package(client), request.getfixturevalue("llama_url")
    ask = Ask(url, f"{uuid.uuid4()} {POLICY[:3000]}", "stream" in mode, is_async=False)
    options = {"max_tokens": 4, **({"stream_options": {"include_usage": True}} if ask.stream else {})}

    def usage():
        if client == "litellm":
            result = sdk.completion(**ask.chat("hosted_vllm/tiny"), api_base=f"{url}/v1", **options)
            return (list(result)[-1] if ask.stream else result).usage.model_dump()
        text = sdk.post(f"{url}/v1/chat/completions", json=ask.chat("tiny") | options, timeout=120).text
        return json.loads(text.split("data:")[-2] if ask.stream else text)["usage"]

    reported = [
        (each["prompt_tokens"], each["prompt_tokens_details"]["cached_tokens"]) for each in (usage(), usage())
    ]
    assert [(span[INPUT], span[READ]) for span in model_spans(otel)] == reported
    assert otel.values(OUTCOME) == ["miss", "hit"]


@pytest.mark.parametrize("first_off", ["theirs", "ours"])
def test_switching_off_beside_the_instrumentation_of_requests_takes_off_the_right_one(first_off, otel):
    tracer = package("opentelemetry.instrumentation.requests").RequestsInstrumentor()
    otel_cache.uninstrument()
    tracer.instrument(**otel.providers)
    otel.instrument()
    switches = [tracer.uninstrument, otel_cache.uninstrument]
    with Server(answers.as_json(answers.chat())).on_loopback() as url:
        for switch_off in switches if first_off == "theirs" else reversed(switches):
            switch_off()
            requests.post(f"{url}/v1/chat/completions", json={"model": GPT, "messages": [{}]})
    assert [span.name for span in otel.spans] == [f"chat {GPT}" if first_off == "theirs" else "POST"]

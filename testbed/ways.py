"""Every way of calling. Each takes a function that makes its server, and returns what the application saw."""

import asyncio
import gzip
import importlib.metadata
import inspect
import json
from dataclasses import dataclass

import pydantic

from testbed import answers, clients
from testbed.answers import BEDROCK_CLAUDE, CLAUDE, GEMINI, GPT, as_json, as_sse
from testbed.clients import HI
from testbed.server import Answer, Server

CHAT = {"model": GPT, "messages": HI}
CHAT_STREAM = {**CHAT, "stream": True, "stream_options": {"include_usage": True}}
RESPONSE = {"model": GPT, "input": "Hello"}
MESSAGE = {"model": CLAUDE, "messages": HI, "max_tokens": 64}
CONTENT = {"model": GEMINI, "contents": "Hello"}
CONVERSE = {"modelId": BEDROCK_CLAUDE, "messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
INVOKE = {
    "modelId": BEDROCK_CLAUDE,
    "body": json.dumps({"anthropic_version": "bedrock-2023-05-31", "messages": HI, "max_tokens": 64}),
}


class Verdict(pydantic.BaseModel):
    answer: str


def is_at_least(distribution, version):
    def numbers(text):
        return [int(part) for part in text.split(".")[:2]]

    return numbers(importlib.metadata.version(distribution)) >= numbers(version)


@dataclass
class Way:
    name: str
    sdk: str
    answers: list
    call: object
    billed: int = 1
    since: str = "0.0"
    is_async: bool = False
    options: dict | None = None

    @property
    def is_available(self):
        return is_at_least(self.sdk, self.since)

    def run(self):
        """Returns what the application saw, as plain data with type names, and the server."""
        server = Server(*self.answers)
        options = self.options() if callable(self.options) else self.options or {}
        if self.sdk == "google-genai":
            with clients.gemini(server) as client:
                return asyncio.run(self._see(client.aio if self.is_async else client)), server
        if self.sdk in ("openai", "anthropic"):
            client = getattr(clients, self.sdk)(server, self.is_async, **options)
        else:
            client = (clients.mistral if self.sdk == "mistralai" else clients.bedrock)(server)
        return asyncio.run(self._see(client)), server

    async def _see(self, client):
        return await seen(self.call(client), self.is_async)


class Then:
    """Applies `step` to a result once it has been awaited or entered."""

    def __init__(self, result, step, enter=False):
        self.result, self.step, self.enter = result, step, enter


def inside(manager, step=lambda entered: entered):
    return Then(manager, step, enter=True)


async def seen(value, is_async):
    """Awaits, enters and iterates as an application would, so that one way serves both kinds of client."""
    if inspect.isawaitable(value):
        return await seen(await value, is_async)
    if isinstance(value, Then):
        result = await value.result if inspect.isawaitable(value.result) else value.result
        if not value.enter:
            return await seen(value.step(result), is_async)
        if is_async:
            async with result as entered:
                return await seen(value.step(entered), is_async)
        with result as entered:
            return await seen(value.step(entered), is_async)
    kind = type(value).__name__
    if isinstance(value, pydantic.BaseModel):
        return kind, value.model_dump(warnings=False, exclude={"sdk_http_response"})
    if isinstance(value, dict):
        return {key: await seen(item, is_async) for key, item in value.items()}
    if isinstance(value, str | bytes | int | float | None):
        return value
    if is_async and hasattr(value, "__aiter__"):
        return kind, [await seen(item, is_async) async for item in value]
    return kind, [await seen(item, is_async) for item in value]


WAYS = []


def way(name, sdk, answer, call, both=True, **details):
    for is_async in (False, True) if both else (details.pop("is_async", False),):
        replies = answer if isinstance(answer, list) else [answer]
        WAYS.append(
            Way(f"{sdk}-{name}{'-async' * is_async}", sdk, replies, call, is_async=is_async, **details)
        )


def gzipped(answer):
    return Answer([gzip.compress(b"".join(answer))], {**answer.headers, "content-encoding": "gzip"}).split(40)


def with_crlf(answer):
    return Answer([chunk.replace(b"\n", b"\r\n") for chunk in answer], answer.headers)


def beta_chat(client):
    """Where `parse` and `stream` are, which was under `beta` in old releases."""
    return (
        client.chat.completions if hasattr(client.chat.completions, "parse") else client.beta.chat.completions
    )


def _openai_ways():
    body, events = as_json(answers.chat()), as_sse(answers.chat_events(), done=True)

    def chat(name, answer, call, **details):
        way(f"chat{name}", "openai", answer, lambda client: call(client.chat.completions), **details)

    chat("", body, lambda api: api.create(**CHAT))
    chat("-gzip", gzipped(body), lambda api: api.create(**CHAT))
    chat("-stream", events, lambda api: api.create(**CHAT_STREAM))
    chat("-stream-gzip", gzipped(events), lambda api: api.create(**CHAT_STREAM))
    chat("-stream-bytewise", events.split(1), lambda api: api.create(**CHAT_STREAM))
    chat("-stream-crlf", with_crlf(events).split(7), lambda api: api.create(**CHAT_STREAM))
    chat("-stream-with", events, lambda api: inside(api.create(**CHAT_STREAM)))
    chat("-stream-unasked", answers.chat_stream, lambda api: api.create(**CHAT, stream=True))
    chat("-raw", body, lambda api: Then(api.with_raw_response.create(**CHAT), lambda raw: raw.parse()))
    chat(
        "-raw-stream",
        events,
        lambda api: Then(api.with_raw_response.create(**CHAT_STREAM), lambda raw: raw.parse()),
    )
    for method in ("parse", "iter_lines", "iter_bytes"):
        for suffix, answer, request in (("", body.split(50), CHAT), ("-stream", events, CHAT_STREAM)):
            chat(
                f"-{method}{suffix}",
                answer,
                lambda api, m=method, r=request: inside(
                    api.with_streaming_response.create(**r), lambda raw: getattr(raw, m)()
                ),
            )
    retry = as_json({"error": {}}, 500, **{"retry-after-ms": "1"})
    chat("-retried", [retry, retry, body], lambda api: api.create(**CHAT), options={"max_retries": 2})
    azure = {
        "kind": "AzureOpenAI",
        "azure_endpoint": "https://demo.openai.azure.com",
        "api_version": "2024-10-21",
    }
    chat("-azure", body, lambda api: api.create(**CHAT), options=azure)
    way("chat-parse-helper", "openai", body, lambda c: beta_chat(c).parse(**CHAT, response_format=Verdict))
    way("chat-stream-helper", "openai", answers.chat_stream, lambda c: inside(beta_chat(c).stream(**CHAT)))
    way("post", "openai", body, lambda c: c.post("/chat/completions", body=CHAT, cast_to=object))
    completion = answers.chat(
        object="text_completion", choices=[{"index": 0, "text": "a", "finish_reason": "stop"}]
    )
    way(
        "completions",
        "openai",
        as_json(completion),
        lambda c: c.completions.create(model=GPT, prompt="Hello"),
    )
    way(
        "completions-stream",
        "openai",
        as_sse([completion], done=True),
        lambda c: c.completions.create(
            model=GPT, prompt="Hello", stream=True, stream_options={"include_usage": True}
        ),
    )

    body, events = as_json(answers.response()), as_sse(answers.response_events())
    for name, answer, call, since in (
        ("", body, lambda c: c.responses.create(**RESPONSE), "1.66"),
        ("-stream", events, lambda c: c.responses.create(**RESPONSE, stream=True), "1.66"),
        ("-parse", body, lambda c: c.responses.parse(**RESPONSE, text_format=Verdict), "1.66"),
        ("-stream-helper", events, lambda c: inside(c.responses.stream(**RESPONSE)), "1.66"),
        ("-compact", body, lambda c: c.responses.compact(**RESPONSE), "2.9"),
        ("-beta", body, lambda c: c.beta.responses.create(**RESPONSE), "3.70"),
    ):
        way(f"responses{name}", "openai", answer, call, since=since)


def _anthropic_ways():
    body, events = as_json(answers.message()), as_sse(answers.message_events())
    for prefix, api in (("", lambda c: c.messages), ("beta-", lambda c: c.beta.messages)):
        for name, answer, call, since in (
            ("create", body, lambda a: a.create(**MESSAGE), "0.0"),
            ("stream", events, lambda a: a.create(**MESSAGE, stream=True), "0.0"),
            ("stream-helper", events, lambda a: inside(a.stream(**MESSAGE), lambda s: s.text_stream), "0.50"),
            ("parse", body, lambda a: a.parse(**MESSAGE, output_format=Verdict), "2.0"),
            (
                "raw",
                body,
                lambda a: Then(a.with_raw_response.create(**MESSAGE), lambda raw: raw.parse()),
                "0.0",
            ),
            (
                "iter_lines",
                events,
                lambda a: inside(
                    a.with_streaming_response.create(**MESSAGE, stream=True), lambda raw: raw.iter_lines()
                ),
                "0.0",
            ),
            (
                "iter_bytes",
                body.split(50),
                lambda a: inside(a.with_streaming_response.create(**MESSAGE), lambda raw: raw.iter_bytes()),
                "0.0",
            ),
        ):
            way(prefix + name, "anthropic", answer, lambda c, call=call, api=api: call(api(c)), since=since)
    way("generator", "anthropic", body, lambda c: c.messages.create(**MESSAGE | {"messages": iter(HI)}))
    way("stream-gzip", "anthropic", gzipped(events), lambda c: c.messages.create(**MESSAGE, stream=True))
    frames = answers.as_invoke_stream(answers.message_events()).split(33)
    for options, stream, since in (
        ({"kind": "AnthropicBedrock"}, frames, "0.0"),
        ({"kind": "AnthropicVertex"}, events, "0.0"),
        ({"kind": "AnthropicFoundry", "resource": "demo"}, events, "0.74"),
    ):
        details = {"options": options, "since": since}
        way(options["kind"], "anthropic", body, lambda c: c.messages.create(**MESSAGE), **details)
        way(
            f"{options['kind']}-stream",
            "anthropic",
            stream,
            lambda c: c.messages.create(**MESSAGE, stream=True),
            **details,
        )

    def run_tools(client):
        import anthropic

        def weather() -> str:
            """The weather."""
            return "Sunny"

        async def async_weather() -> str:
            """The weather."""
            return "Sunny"

        is_async = isinstance(client, anthropic.AsyncAnthropic)
        tool = (
            anthropic.beta_async_tool(async_weather, name="weather")
            if is_async
            else anthropic.beta_tool(weather)
        )
        return client.beta.messages.tool_runner(**MESSAGE, tools=[tool]).until_done()

    tool_use = answers.message(
        content=[{"type": "tool_use", "id": "t1", "name": "weather", "input": {}}], stop_reason="tool_use"
    )
    way("tool-runner", "anthropic", [as_json(tool_use), body], run_tools, billed=2, since="2.0")

    def middleware(name, *arguments, **options):
        return lambda: {
            "middleware": [
                getattr(importlib.import_module("anthropic.lib.middleware"), name)(*arguments, **options)
            ]
        }

    for name, options, stop in (
        ("resume", middleware("BetaAutoResumeMiddleware", max_resumes=2), PAUSE),
        ("fallback", middleware("BetaRefusalFallbackMiddleware", [{"model": "claude-opus-4-8"}]), REFUSAL),
    ):
        details = {"options": options, "billed": 2, "since": "2.25"}
        way(
            name,
            "anthropic",
            [as_json(answers.message(**stop)), body],
            lambda c: c.beta.messages.create(**MESSAGE),
            **details,
        )
        first = as_sse(answers.message_events(**stop))
        way(
            f"{name}-stream",
            "anthropic",
            [first, events],
            lambda c: c.beta.messages.create(**MESSAGE, stream=True),
            **details,
        )


PAUSE = {
    "stop_reason": "pause_turn",
    "stop_details": {"type": "pause_turn", "resumption": {"type": "available", "token": "t"}},
}
REFUSAL = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "fallback_credit_token": "t"}}


def _gemini_ways():
    body, events, sdk = as_json(answers.gemini()), as_sse(answers.gemini_events()), "google-genai"
    way("generate", sdk, body, lambda c: c.models.generate_content(**CONTENT))
    way("stream", sdk, events, lambda c: c.models.generate_content_stream(**CONTENT))
    way("chat", sdk, body, lambda c: c.chats.create(model=GEMINI).send_message("Hello"))
    way("chat-stream", sdk, events, lambda c: c.chats.create(model=GEMINI).send_message_stream("Hello"))

    def weather(city: str) -> str:
        """The weather."""
        return "Sunny"

    function_call = answers.gemini({"functionCall": {"name": "weather", "args": {"city": "Oslo"}}})
    tools = {**CONTENT, "config": {"tools": [weather]}}
    way(
        "functions",
        sdk,
        [as_json(function_call), body],
        lambda c: c.models.generate_content(**tools),
        billed=2,
    )
    way(
        "functions-stream",
        sdk,
        [as_sse([function_call]), events],
        lambda c: c.models.generate_content_stream(**tools),
        billed=2,
        since="1.20",
    )
    unfinished = answers.gemini(finish="CONTINUATION")
    unfinished["candidates"][0]["continuationToken"] = "dG9rZW4="
    details = {"billed": 2, "since": "3.12"}
    way(
        "continuation",
        sdk,
        [as_json(unfinished), body],
        lambda c: c.models.generate_content(**CONTENT),
        **details,
    )
    way(
        "continuation-stream",
        sdk,
        [as_sse([unfinished]), events],
        lambda c: c.models.generate_content_stream(**CONTENT),
        **details,
    )

    ask = {"model": GEMINI, "input": "Hello"}
    stream = as_sse(
        [
            {
                "event_type": "interaction.created",
                "interaction": answers.interaction(status="in_progress", usage=None),
            },
            {"event_type": "interaction.completed", "interaction": answers.interaction()},
        ]
    )
    way(
        "interaction",
        sdk,
        as_json(answers.interaction()),
        lambda c: c.interactions.create(**ask),
        since="2.34",
    )
    way("interaction-stream", sdk, stream, lambda c: c.interactions.create(**ask, stream=True), since="2.34")


def _mistral_ways():
    *chunks, usage = answers.chat_events()
    events = as_sse([*chunks[:-1], {**chunks[-1], "usage": usage["usage"]}], done=True)
    events.chunks = [chunk.replace(b',"usage":null', b"") for chunk in events.chunks]
    for method, answer in (("complete", as_json(answers.chat())), ("stream", events)):
        for name in (method, f"{method}_async"):
            way(
                name,
                "mistralai",
                answer,
                lambda c, name=name: getattr(c.chat, name)(**CHAT),
                both=False,
                is_async=name != method,
            )


def _bedrock_ways():
    body, events = as_json(answers.message()), answers.as_invoke_stream(answers.message_events())

    def read_inside(client):
        with client.invoke_model(**INVOKE)["body"] as raw:
            return b"".join(raw)

    for name, answer, call in (
        ("converse", as_json(answers.converse()), lambda c: c.converse(**CONVERSE)),
        (
            "converse-stream",
            answers.as_frames(answers.converse_frames()),
            lambda c: c.converse_stream(**CONVERSE)["stream"],
        ),
        ("invoke", body, lambda c: c.invoke_model(**INVOKE)["body"].read()),
        ("invoke-chunks", body, lambda c: c.invoke_model(**INVOKE)["body"].iter_chunks(16)),
        ("invoke-with", body, read_inside),
        ("invoke-stream", events, lambda c: c.invoke_model_with_response_stream(**INVOKE)["body"]),
    ):
        way(name, "boto3", answer, call, both=False)


for _add in (_openai_ways, _anthropic_ways, _gemini_ways, _mistral_ways, _bedrock_ways):
    _add()

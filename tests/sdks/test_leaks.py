import contextlib

import pytest

import otel_cache
from testbed import answers, clients
from testbed.answers import as_json, as_sse
from testbed.server import Server
from testbed.telemetry import SECRET
from testbed.ways import CHAT, CONVERSE, MESSAGE

ECHO = {"message": f"Bad prompt: {SECRET}", "type": f"bad {SECRET}", "code": f"{SECRET}!"}
SAID = [{"role": "user", "content": SECRET}]


def call_every_sdk(answer_for):
    url = f"https://user:{SECRET}@llm.example.com/v1"
    options = {"api_key": SECRET, "base_url": url, "default_query": {"key": SECRET}}

    def chat(**more):
        messages = [{"role": "system", "content": SECRET}, *SAID]
        return clients.openai(Server(answer_for("chat")), **options).chat.completions.create(
            **CHAT | {"messages": messages}, **more
        )

    def message(**more):
        client = clients.anthropic(Server(answer_for("message")), **options)
        return client.messages.create(**MESSAGE | {"messages": SAID}, system=SECRET, **more)

    def gemini():
        with clients.gemini(Server(answer_for("gemini")), key=SECRET) as client:
            client.models.generate_content(model=answers.GEMINI, contents=SECRET)

    calls = [
        chat,
        lambda: list(chat(stream=True)),
        message,
        lambda: list(message(stream=True)),
        gemini,
        lambda: clients.mistral(Server(answer_for("chat")), api_key=SECRET).chat.complete(
            model="m", messages=SAID
        ),
        lambda: clients.bedrock(Server(answer_for("converse")), key=SECRET).converse(
            **CONVERSE, system=[{"text": SECRET}]
        ),
    ]
    for call in calls:
        with contextlib.suppress(Exception):
            call()
    return len(calls)


@pytest.mark.parametrize(
    "answer_for",
    [
        lambda kind: as_json(getattr(answers, kind)({"text": SECRET} if kind == "gemini" else SECRET)),
        lambda kind: as_json({"error": ECHO, "message": SECRET}, 400),
        lambda kind: as_sse([{"type": "error", "error": ECHO}]),
        lambda kind: as_sse([{"error": SECRET}]),
    ],
    ids=["answer", "error body", "error event", "error text"],
)
def test_no_prompt_completion_or_key_is_exported_or_logged(answer_for, otel, leaks):
    with otel_cache.capture() as calls:
        made = call_every_sdk(answer_for)
    assert len(otel.spans) == made
    assert not leaks() and SECRET not in repr(list(calls))

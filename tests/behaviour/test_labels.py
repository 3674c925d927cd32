import asyncio
import inspect

import pytest
from opentelemetry import baggage, context

from otel_cache import labels, span_labels
from testbed import answers, clients
from testbed.server import Server
from testbed.ways import CHAT, CONTENT


@pytest.fixture
def call():
    client = clients.openai(Server(answers.as_json(answers.chat())))
    return lambda **more: client.chat.completions.create(**CHAT | more)


def test_they_nest_and_reach_the_span_and_every_metric(otel, call):
    with labels(feature="search", tenant="a", shard=3):
        with labels(tenant="b", shard=None):
            call()
        assert all(p.attributes["tenant"] == "b" for name in otel.metrics() for p in otel.points(name))
        call()
    call()
    assert otel.values("tenant") == ["b", "a", None]
    assert otel.values("shard") == [None, 3, None]
    assert otel.values("feature") == ["search", "search", None]


def test_span_labels_reach_no_metric(otel, call):
    with labels(feature="search"), span_labels(user="u-77"):
        call()
    assert otel.span["user"] == "u-77"
    exported = otel.reader.get_metrics_data().to_json()
    assert "search" in exported
    assert "u-77" not in exported


def test_one_decorator_serves_concurrent_tasks(otel, call):
    @labels(feature="shared")
    async def work(tenant):
        with labels(tenant=tenant):
            await asyncio.sleep(0)
            await asyncio.create_task(asyncio.to_thread(call, model=tenant))

    async def main():
        await asyncio.gather(*map(work, "abc"))
        labels(feature="plain")(call)(model="none")

    assert inspect.iscoroutinefunction(work)
    asyncio.run(main())
    assert otel.values("tenant")[:3] == otel.values("gen_ai.request.model")[:3]
    assert otel.values("feature") == ["shared"] * 3 + ["plain"]


def test_generators_keep_their_labels_to_themselves(otel, call):
    @labels(feature="inside")
    def steps():
        yield call()
        yield call()

    @labels(feature="inside")
    async def async_steps():
        yield call()

    async def main():
        async for _ in async_steps():
            call()

    assert inspect.isgeneratorfunction(steps)
    assert inspect.isasyncgenfunction(async_steps)
    for _ in steps():
        call()
    asyncio.run(main())
    assert otel.values("feature") == ["inside", None] * 3


def test_a_stream_read_later_keeps_its_labels(otel):
    with clients.gemini(Server(answers.as_sse(answers.gemini_events()))) as gemini:
        with labels(feature="early"):
            streams = [
                clients.openai(Server(answers.chat_stream)).chat.completions.create(**CHAT, stream=True),
                gemini.models.generate_content_stream(**CONTENT),
            ]
        with labels(feature="late"):
            for stream in streams:
                list(stream)
    assert otel.values("feature") == ["early", "early"]


def test_baggage_is_used_only_when_named(otel, call):
    token = context.attach(baggage.set_baggage("tenant", "a", baggage.set_baggage("user", "u")))
    call()
    otel.instrument(baggage_labels=["tenant"])
    call()
    with labels(tenant="b"):
        call()
    context.detach(token)
    assert otel.values("tenant") == [None, "a", "b"]
    assert otel.values("user") == [None] * 3


def test_they_cannot_overwrite_the_telemetry(otel, call, caplog):
    names = [
        "gen_ai.provider.name",
        "gen_ai_provider_name",
        "otel_cache.miss.reason",
        "error.type",
        "server.port",
        "le",
    ]
    with labels(**dict.fromkeys(names, "mine")):
        call()
    assert "mine" not in otel.span.values()
    assert len(caplog.messages) == len(names)


def test_a_plain_function_that_returns_a_coroutine(otel):
    client = clients.openai(Server(answers.as_json(answers.chat())), is_async=True)
    asyncio.run(labels(feature="wrapped")(lambda: client.chat.completions.create(**CHAT))())
    assert otel.span["feature"] == "wrapped"


def test_a_gemini_stream_takes_no_labels_from_its_reader(otel):
    with clients.gemini(Server(answers.as_sse(answers.gemini_events()))) as gemini:
        stream = gemini.models.generate_content_stream(**CONTENT)
        with labels(feature="reader"):
            list(stream)
    assert "feature" not in otel.span

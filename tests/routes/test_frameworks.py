"""Through frameworks that call the official SDKs."""

import asyncio

import pytest

from testbed import answers, clients
from testbed.groups import package
from testbed.telemetry import INPUT_COUNTER
from tests.routes.driving import counts, model_spans
from tests.routes.provider import Provider


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
def url(provider, otel):
    otel.instrument(stream_usage=["127.0.0.1"])
    with provider.on_loopback() as url:
        yield url


def assert_counted(otel, provider, calls):
    assert len(provider.ledger) == calls
    assert counts(model_spans(otel)) == provider.counts
    assert otel.total(INPUT_COUNTER) == sum(bill.input for bill in provider.ledger)


def test_langchain(url, provider, otel):
    models = [
        package("langchain_openai").ChatOpenAI(
            model=answers.GPT, base_url=url, api_key="k", stream_usage=True
        ),
        package("langchain_openai").ChatOpenAI(
            model=answers.GPT, base_url=url, api_key="k", use_responses_api=True
        ),
        package("langchain_anthropic").ChatAnthropic(model=answers.CLAUDE, base_url=url, api_key="k"),
    ]

    async def ask_all():
        for model in models:
            await model.ainvoke("Hello")

    for model in models:
        assert model.invoke("Hello").text == answers.TEXT
        list(model.stream("Hello"))
    asyncio.run(ask_all())
    assert_counted(otel, provider, 9)
    assert otel.values("code.file.path") == [__file__] * 9


@pytest.mark.parametrize("model", [f"openai-chat:{answers.GPT}", f"anthropic:{answers.CLAUDE}"])
def test_pydantic_ai(model, url, provider, otel, monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_BASE_URL", url)
        monkeypatch.setenv(f"{vendor}_API_KEY", "k")
    agent = package("pydantic_ai").Agent(model)

    async def main():
        assert (await agent.run("Hello")).output == answers.TEXT
        async with agent.run_stream("Hello") as result:
            assert await result.get_output() == answers.TEXT

    asyncio.run(main())
    assert_counted(otel, provider, 2)
    assert otel.values("code.file.path") == [__file__] * 2


def test_openai_agents(provider, otel):
    agents = package("agents")
    model = agents.OpenAIResponsesModel(answers.GPT, clients.openai(provider, is_async=True))
    agent = agents.Agent(name="helper", instructions="Be brief.", model=model)

    async def main():
        assert (await agents.Runner.run(agent, "Hello")).final_output == answers.TEXT
        async for _ in agents.Runner.run_streamed(agent, "Hello").stream_events():
            pass

    asyncio.run(main())
    assert_counted(otel, provider, 2)

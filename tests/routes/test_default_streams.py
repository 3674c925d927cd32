"""Frameworks stream without asking for usage, except from OpenAI itself. otel_cache asks for them."""

import asyncio

import pytest

from testbed import clients
from testbed.answers import GPT, TEXT
from testbed.groups import package
from tests.routes.driving import KEY, QUESTION, SYSTEMS, counts, model_spans
from tests.routes.provider import Provider

AZURE = {"azure_endpoint": "https://demo.openai.azure.com", "api_version": "2024-10-21", "api_key": KEY}
GATEWAY = "https://gateway.test/v1"


def client(provider, is_azure, is_async=False):
    options = {"kind": "AzureOpenAI", **AZURE} if is_azure else {"base_url": GATEWAY}
    return clients.openai(provider, is_async, **options)


def transport(provider):
    return provider.http_client(clients.httpx_of(package("openai")))


def langchain(provider, is_azure):
    sdk, options = package("langchain_openai"), {"model": GPT, "http_client": transport(provider)}
    model = (
        sdk.AzureChatOpenAI(**AZURE, **options)
        if is_azure
        else sdk.ChatOpenAI(base_url=GATEWAY, api_key=KEY, **options)
    )
    return lambda system: "".join(
        chunk.text for chunk in model.stream([("system", system), ("user", QUESTION)])
    )


def agents_sdk(provider, is_azure):
    agents = package("agents")

    async def run(system):
        model = agents.OpenAIChatCompletionsModel(GPT, client(provider, is_azure, is_async=True))
        result = agents.Runner.run_streamed(
            agents.Agent(name="helper", instructions=system, model=model), QUESTION
        )
        assert [event async for event in result.stream_events()]
        return result.final_output

    return lambda system: asyncio.run(run(system))


def llama_index(provider, is_azure):
    options = {"model": GPT, "http_client": transport(provider)}
    if is_azure:
        llm = package("llama_index.llms.azure_openai").AzureOpenAI(engine=GPT, **AZURE, **options)
    else:
        llm = package("llama_index.llms.openai").OpenAI(api_base=GATEWAY, api_key=KEY, **options)
    message = package("llama_index.core.llms").ChatMessage
    return lambda system: (
        list(llm.stream_chat([message(system, role="system"), message(QUESTION)]))[-1].message.content
    )


def litellm(provider, is_azure):
    sdk = package("litellm")
    azure = {
        "model": f"azure/{GPT}",
        "api_base": AZURE["azure_endpoint"],
        "api_version": AZURE["api_version"],
    }
    route = azure if is_azure else {"model": f"litellm_proxy/{GPT}", "api_base": GATEWAY}

    def run(system):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": QUESTION}]
        chunks = sdk.completion(
            **route, api_key=KEY, messages=messages, stream=True, client=client(provider, is_azure)
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    return run


FRAMEWORKS = pytest.mark.parametrize("framework", [langchain, agents_sdk, llama_index, litellm])


def stream_three_times(framework, is_azure):
    provider = Provider()
    run = framework(provider, is_azure)
    assert [run(system) for system in SYSTEMS] == [TEXT] * len(SYSTEMS)
    return provider.counts


@FRAMEWORKS
def test_on_azure_every_stream_is_counted(framework, otel):
    ledger = stream_three_times(framework, is_azure=True)
    spans = model_spans(otel)
    assert counts(spans) == ledger
    assert all(span["otel_cache.cost"] > 0 for span in spans)
    assert spans[2]["otel_cache.miss.reason"] == "system_changed"


@FRAMEWORKS
def test_on_a_gateway_every_stream_after_the_first_is_counted(framework, otel):
    ledger = stream_three_times(framework, is_azure=False)
    first, *later = counts(model_spans(otel))
    assert first == (None, 0, None)
    assert later == ledger[1:]

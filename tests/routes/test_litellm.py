"""LiteLLM as a library, and the frameworks on top of it."""

import functools
import json

import pytest

from testbed.answers import BEDROCK_CLAUDE, CLAUDE, GEMINI, GPT
from testbed.groups import package
from tests.routes.driving import ASYNC, KEY, QUESTION, SYNC, check, counts, drive, model_spans, modes
from tests.routes.provider import Provider

AWS = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY, "aws_region_name": "us-east-1"}


@functools.cache
def private_key():
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


def connection(model, url):
    if model.startswith("bedrock/"):
        return {"api_base": url, **AWS}
    if model.startswith("vertex_ai/"):
        account = {"type": "service_account", "project_id": "demo", "client_email": "tests@demo.test"}
        credentials = account | {"token_uri": f"{url}/token", "private_key": private_key()}
        publisher = "anthropic" if "claude" in model else "google"
        path = f"v1/projects/demo/locations/us-east5/publishers/{publisher}/models/{model.partition('/')[2]}"
        where = {"vertex_project": "demo", "vertex_location": "us-east5"}
        return {"api_base": f"{url}/{path}", "vertex_credentials": json.dumps(credentials), **where}
    return {"api_base": url, "api_key": KEY}


@modes()
@pytest.mark.parametrize(
    ("model", "provider"),
    [
        (f"anthropic/{CLAUDE}", "anthropic"),
        (f"bedrock/{BEDROCK_CLAUDE}", "bedrock"),
        (f"bedrock/invoke/{BEDROCK_CLAUDE}", "bedrock"),
        (f"gemini/{GEMINI}", "gemini"),
        (f"vertex_ai/{GEMINI}", "vertex"),
        (f"vertex_ai/{CLAUDE}", "vertex"),
        (f"openrouter/openai/{GPT}", "openrouter"),
        ("deepseek/deepseek-chat", "deepseek"),
        ("hosted_vllm/my-model", "vllm"),
        ("groq/openai/gpt-oss-120b", "groq"),
        ("ollama_chat/qwen3", "ollama"),
        (f"openai/{GPT}", "openai"),
    ],
)
def test_completion(model, provider, mode, otel):
    litellm = package("litellm")

    def call(ask):
        return ask.pick(litellm, "completion", "acompletion")(**ask.chat(model), **connection(model, ask.url))

    check(otel, call, mode, provider, priced=provider not in ("vllm", "ollama"))


@modes("sync stream", "async stream")
@pytest.mark.parametrize(
    "route",
    [
        "openai",
        "litellm_proxy",
        "azure",
        "hosted_vllm",
        "deepseek",
        "together_ai",
        "xai",
        "groq",
    ],
)
def test_streams_at_a_gateway_are_counted_from_the_second_on(route, mode, otel):
    litellm, provider = package("litellm"), Provider()
    with provider.on_loopback() as url:
        options = {"api_base": url, "api_key": KEY}
        drive(
            lambda ask: ask.pick(litellm, "completion", "acompletion")(
                **ask.chat(f"{route}/{GPT}"), **options
            ),
            mode,
            url,
        )
    assert counts(model_spans(otel)) == [(None, 0, None), *provider.counts[1:]]


@modes()
def test_responses(mode, otel):
    litellm, model = package("litellm"), f"openai/{GPT}"

    def call(ask):
        request = {"model": model, "instructions": ask.system, "input": QUESTION, "stream": ask.stream}
        return ask.pick(litellm, "responses", "aresponses")(**request, **connection(model, ask.url))

    check(otel, call, mode, "openai")


@modes()
def test_router(mode, otel):
    litellm, model = package("litellm"), f"anthropic/{CLAUDE}"

    def call(ask):
        deployment = {
            "model_name": "claude",
            "litellm_params": {"model": model, **connection(model, ask.url)},
        }
        return ask.pick(litellm.Router([deployment]), "completion", "acompletion")(**ask.chat("claude"))

    check(otel, call, mode, "anthropic")


def marked_claude(ask):
    marker = [{"location": "message", "role": "system"}]
    return {"api_base": ask.url, "api_key": KEY, "cache_control_injection_points": marker}


@modes(*ASYNC)
def test_google_adk(mode, otel):
    agents, runners = package("google.adk.agents"), package("google.adk.runners")
    from google.adk.agents.run_config import RunConfig, StreamingMode
    from google.adk.models.lite_llm import LiteLlm
    from google.genai.types import UserContent

    async def call(ask):
        model = LiteLlm(f"anthropic/{CLAUDE}", **marked_claude(ask))
        runner = runners.InMemoryRunner(agents.Agent(name="helper", model=model, instruction=ask.system))
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
        config = RunConfig(streaming_mode=StreamingMode.SSE if ask.stream else StreamingMode.NONE)
        return runner.run_async(
            user_id="user", session_id=session.id, new_message=UserContent(QUESTION), run_config=config
        )

    check(otel, call, mode, "anthropic")


@modes(*SYNC)
def test_smolagents(mode, otel):
    smolagents = package("smolagents")

    def call(ask):
        model = smolagents.LiteLLMModel(f"anthropic/{CLAUDE}", **marked_claude(ask))
        messages = [
            item | {"content": [{"type": "text", "text": item["content"]}]} for item in ask.messages()
        ]
        return (model.generate_stream if ask.stream else model.generate)(messages)

    check(otel, call, mode, "anthropic")


@modes()
def test_crewai(mode, otel):
    crewai = package("crewai", "routes-pinned")

    def call(ask):
        llm = crewai.LLM(
            "groq/openai/gpt-oss-120b", is_litellm=True, stream=ask.stream, api_base=ask.url, api_key=KEY
        )

        async def call_async():
            assert await llm.acall(ask.messages())

        if ask.is_async:
            return call_async()
        assert llm.call(ask.messages())
        return None

    check(otel, call, mode, "groq")

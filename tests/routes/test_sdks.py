"""The SDKs that otel_cache sees only at their HTTP client."""

import json

import pytest

from testbed.answers import BEDROCK_CLAUDE, GPT
from testbed.groups import package
from tests.routes.driving import ASYNC, KEY, QUESTION, SYNC, UNSTREAMED, check, modes

OSS, MISTRAL = "openai/gpt-oss-120b", "mistral-large-2411"


@modes()
@pytest.mark.parametrize(
    ("module", "client", "model", "options"),
    [
        ("groq", "Groq", OSS, {}),
        ("together", "Together", "meta-llama/Llama-3.3-70B-Instruct-Turbo", {}),
        ("fireworks", "Fireworks", "accounts/fireworks/models/gpt-oss-120b", {}),
        ("cerebras.cloud.sdk", "Cerebras", "gpt-oss-120b", {"warm_tcp_connection": False}),
    ],
)
def test_sdks_shaped_like_openais(module, client, model, options, mode, otel):
    sdk = package(module)

    def call(ask):
        return ask.pick(sdk, client)(api_key=KEY, base_url=ask.url, **options).chat.completions.create(
            **ask.chat(model)
        )

    check(otel, call, mode, module.partition(".")[0])


@modes(*SYNC)
def test_zai(mode, otel):
    zai = package("zai")

    def call(ask):
        kept.append(zai.ZaiClient(api_key=KEY, base_url=ask.url))
        return kept[-1].chat.completions.create(**ask.chat("glm-5.2"))

    kept = []  # a client closes its connections when it is collected
    check(otel, call, mode, "glm")


@modes()
def test_openrouter(mode, otel):
    openrouter, kept = package("openrouter"), []

    def call(ask):
        kept.append(openrouter.OpenRouter(api_key=KEY, server_url=ask.url))
        return ask.pick(kept[-1].chat, "send", "send_async")(**ask.chat(f"openai/{GPT}"))

    check(otel, call, mode, "openrouter")


@modes()
def test_huggingface_hub(mode, otel):
    hub = package("huggingface_hub")

    def call(ask):
        return ask.pick(hub, "InferenceClient")(base_url=ask.url, api_key=KEY).chat_completion(
            **ask.chat(OSS)
        )

    check(otel, call, mode, "tgi", priced=False)


@modes()
def test_azure_ai_inference(mode, otel):
    inference, aio = package("azure.ai.inference"), package("azure.ai.inference.aio")
    from azure.core.credentials import AzureKeyCredential

    async def call_async(ask):
        async with aio.ChatCompletionsClient(ask.url, AzureKeyCredential(KEY)) as client:
            result = await client.complete(**ask.chat(GPT))
            assert [chunk async for chunk in result] if ask.stream else result

    def call(ask):
        return inference.ChatCompletionsClient(ask.url, AzureKeyCredential(KEY)).complete(**ask.chat(GPT))

    check(otel, call_async if "async" in mode else call, mode, "azure")


@modes()
def test_cohere(mode, otel):
    cohere = package("cohere")

    def call(ask):
        client = ask.pick(cohere, "ClientV2")(KEY, base_url=ask.url)
        return (client.chat_stream if ask.stream else client.chat)(
            model="command-a-03-2025", messages=ask.messages()
        )

    check(otel, call, mode, "cohere")


@modes()
def test_coheres_first_api(mode, otel):
    cohere = package("cohere")

    def call(ask):
        client = ask.pick(cohere, "Client")(KEY, base_url=ask.url)
        send = client.chat_stream if ask.stream else client.chat
        return send(model="command-a-03-2025", preamble=ask.system, message=QUESTION)

    check(otel, call, mode, "cohere")


@modes()
@pytest.mark.parametrize("api", ["Generation", "MultiModalConversation"])
def test_dashscope(api, mode, otel, monkeypatch):
    dashscope = package("dashscope")

    def call(ask):
        monkeypatch.setattr(dashscope, "base_http_api_url", f"{ask.url}/api/v1")
        request = ask.chat("qwen-plus") | {"result_format": "message", "incremental_output": ask.stream}
        return ask.pick(dashscope, api, f"Aio{api}").call(api_key=KEY, **request)

    check(otel, call, mode, "qwen", priced=False)


@modes()
@pytest.mark.parametrize("api", ["chat", "generate"])
def test_ollama(api, mode, otel):
    ollama = package("ollama")

    def call(ask):
        client = ask.pick(ollama, "Client")(ask.url)
        if api == "chat":
            return client.chat(**ask.chat("qwen3"))
        return client.generate("qwen3", QUESTION, system=ask.system, stream=ask.stream)

    check(otel, call, mode, "ollama", priced=False)


@modes()
@pytest.mark.parametrize(
    ("cloud", "client", "options"),
    [
        ("azure", "MistralAzure", {"api_key": KEY}),
        ("gcp", "MistralGCP", {"access_token": KEY, "project_id": "demo"}),
    ],
)
def test_mistral_on_clouds(cloud, client, options, mode, otel):
    sdk, kept = package(f"mistralai.{cloud}.client"), []

    def call(ask):
        kept.append(getattr(sdk, client)(server_url=ask.url, **options))
        name = "stream" if ask.stream else "complete"
        return ask.pick(kept[-1].chat, name, f"{name}_async")(model=MISTRAL, messages=ask.messages())

    check(otel, call, mode, "mistral")


@modes()
def test_mistrals_conversations(mode, otel):
    sdk, kept = package("mistralai.client"), []

    def call(ask):
        kept.append(sdk.Mistral(api_key=KEY, server_url=ask.url))
        name = "start_stream" if ask.stream else "start"
        start = ask.pick(kept[-1].beta.conversations, name, f"{name}_async")
        return start(model=MISTRAL, instructions=ask.system, inputs=QUESTION)

    check(otel, call, mode, "mistral", reason=None)


@modes(*UNSTREAMED)
def test_openais_decisions(mode, otel):
    openai = package("openai")

    def call(ask):
        client = ask.pick(openai, "OpenAI")(api_key=KEY, base_url=ask.url)
        return client.decisions.create(model="gpt-6-luna", input=ask.system, questions=[])

    check(otel, call, mode, "openai", reason=None)


@modes(*ASYNC)
@pytest.mark.parametrize("api", ["converse", "invoke"])
@pytest.mark.parametrize(
    ("module", "group"), [("aiobotocore.session", "routes"), ("aioboto3", "routes-pinned")]
)
def test_async_bedrock(module, group, api, mode, otel):
    sdk = package(module, group)
    make_client = sdk.Session().client if module == "aioboto3" else sdk.get_session().create_client
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY, "region_name": "us-east-1"}

    async def converse(client, ask):
        result = await (client.converse_stream if ask.stream else client.converse)(
            modelId=BEDROCK_CLAUDE,
            system=[{"text": ask.system}, {"cachePoint": {"type": "default"}}],
            messages=[{"role": "user", "content": [{"text": QUESTION}]}],
        )
        assert [event async for event in result["stream"]] if ask.stream else result["usage"]

    async def invoke(client, ask):
        system, *messages = ask.messages(marked=True)
        body = {"anthropic_version": "bedrock-2023-05-31", "system": system["content"], "messages": messages}
        send = client.invoke_model_with_response_stream if ask.stream else client.invoke_model
        result = (await send(modelId=BEDROCK_CLAUDE, body=json.dumps(body)))["body"]
        assert [event async for event in result] if ask.stream else await result.read()

    async def call(ask):
        async with make_client("bedrock-runtime", endpoint_url=ask.url, **keys) as client:
            await (converse if api == "converse" else invoke)(client, ask)

    check(otel, call, mode, "bedrock")

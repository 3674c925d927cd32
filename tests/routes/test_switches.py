"""The frameworks' switches that advice names are there, and those for marking do mark."""

import asyncio
import json
import keyword
import re
from pathlib import Path

import pytest

from otel_cache.advice.frameworks import FRAMEWORKS, marking
from testbed import clients, formats
from testbed.answers import BEDROCK_CLAUDE, CLAUDE
from testbed.groups import package
from testbed.server import Server

PROMPT, QUESTION = "Follow the handbook.", "Where is my order?"
MESSAGES = [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTION}]
GPT, OPENAI = "gpt-5.6", "https://api.openai.com/v1"
LITELLM_MODELS = {
    "cache_control": f"anthropic/{CLAUDE}",
    "cachePoint": f"bedrock/converse/{BEDROCK_CLAUDE}",
    "prompt_cache_breakpoint": f"openai/{GPT}",
}
LIFETIMES = {
    "cache_control": ("5m", "1h"),
    "cachePoint": ("5m", "1h"),
    "prompt_cache_breakpoint": ("30m", "12h"),
}
SPELLINGS = {
    "cache_control": {"type": "ephemeral"},
    "cachePoint": {"type": "default"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}
GROUPS = {
    "crewai": "routes-pinned",
    **dict.fromkeys(("aider", "llama-index", "mini-swe-agent"), "routes-apart"),
}
# The modules whose source must have the names, if not the one that is named like the framework.
SOURCES = {
    "langchain": "langchain langchain_core langchain_anthropic langchain_aws langgraph.types deepagents"
    " langgraph_supervisor langgraph_swarm",
    "openai-agents": "agents",
    "adk": "google.adk",
    "llama-index": "llama_index.core llama_index.llms.anthropic",
    "autogen": "autogen_agentchat autogen_core",
    "haystack": "haystack haystack_integrations.components.generators.anthropic",
    "agent-framework": "agent_framework agent_framework_anthropic",
    "mini-swe-agent": "minisweagent",
}
# The application's own text, and what a framework passes on to LiteLLM or the provider without reading it.
PASSED_ON = {
    "prompt",
    "cache_control_injection_points",
    "prompt_cache_breakpoint",
    "ephemeral",
    "location",
    "control",
    "ttl",
}


def code_in(words):
    return re.findall("`(.*?)`", words)


def source_of(name):
    for module in SOURCES.get(name, name.replace("-", "_")).split():
        file = Path(package(module, GROUPS.get(name, "routes")).__file__)
        yield from (
            each.read_text("utf-8")
            for each in (file.parent.rglob("*.py") if "__init__" in file.name else [file])
        )


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_every_name_is_in_the_frameworks_source(name):
    switches = FRAMEWORKS[name]
    marks = [marking(switches, marker, "5m") for marker in switches.mark]
    code = " ".join(piece for words in (*marks, *switches[2:]) if words for piece in code_in(words))
    missing = {
        word for word in re.findall(r"[-a-zA-Z_][-\w]+", code) if not keyword.iskeyword(word)
    } - PASSED_ON
    for text in source_of(name):
        missing = {word for word in missing if not (word in text and re.search(rf"(?<![-\w]){word}\b", text))}
    assert not missing


def options(code, **names):
    """The keyword arguments that the advice spells out."""
    return eval(f"dict({code})", {"prompt": PROMPT, **names})


def langchain(code, marker, provider):
    names = {
        "AnthropicPromptCachingMiddleware": package(
            "langchain_anthropic.middleware"
        ).AnthropicPromptCachingMiddleware,
        "BedrockPromptCachingMiddleware": package("langchain_aws.middleware").BedrockPromptCachingMiddleware,
        "SystemMessage": package("langchain_core.messages").SystemMessage,
    }
    model = {
        "cache_control": lambda: package("langchain_anthropic").ChatAnthropic(model=CLAUDE),
        "cachePoint": lambda: package("langchain_aws").ChatBedrockConverse(model=BEDROCK_CLAUDE),
        "prompt_cache_breakpoint": lambda: package("langchain_openai").ChatOpenAI(
            model=GPT, use_responses_api=True
        ),
    }[marker]()
    agent = package("langchain.agents").create_agent(
        model, **{"system_prompt": PROMPT} | options(code, **names)
    )
    agent.invoke({"messages": MESSAGES[1:]})


def pydantic_ai(code, marker, provider):
    model = LITELLM_MODELS[marker].replace("/converse", "").replace("/", ":")
    package("pydantic_ai").Agent(model, instructions=PROMPT, **options(code)).run_sync(QUESTION)


def openai_agents(code, marker, provider):
    agents = package("agents")

    def as_developer_message(call):
        data = call.model_data
        data.input, data.instructions = [eval(code, {"prompt": data.instructions}), *data.input], None
        return data

    if marker == "prompt_cache_breakpoint":
        model = agents.OpenAIResponsesModel(GPT, package("openai").AsyncOpenAI(max_retries=0))
        agent = agents.Agent("support", instructions=PROMPT, model=model)
        agents.Runner.run_sync(
            agent, QUESTION, run_config=agents.RunConfig(call_model_input_filter=as_developer_message)
        )
    else:
        model = package("agents.extensions.models.litellm_model").LitellmModel(
            LITELLM_MODELS[marker], provider.url
        )
        settings = options(code, ModelSettings=agents.ModelSettings)
        agents.Runner.run_sync(
            agents.Agent("support", instructions=PROMPT, model=model, **settings), QUESTION
        )


def adk(code, marker, provider):
    model = package("google.adk.models.lite_llm").LiteLlm(LITELLM_MODELS[marker], api_base=provider.url)
    agent = package("google.adk.agents").LlmAgent(name="support", model=model, instruction=PROMPT)
    settings = options(code, **vars(package("google.adk.agents.context_cache_config")))
    app = package("google.adk.apps").App(name="app", root_agent=agent, **settings)
    asyncio.run(package("google.adk.runners").InMemoryRunner(app=app).run_debug(QUESTION, quiet=True))


def strands(code, marker, provider):
    models = package("strands.models")
    settings = options(code, CacheConfig=models.CacheConfig)
    if marker == "cachePoint":
        model = models.BedrockModel(model_id=BEDROCK_CLAUDE, **settings)
    else:
        model = models.AnthropicModel(model_id=CLAUDE, max_tokens=100, **settings)
    package("strands").Agent(model, system_prompt=PROMPT, callback_handler=None)(QUESTION)


def litellm(code, marker, provider):
    route = {"api_base": provider.url}
    if marker == "prompt_cache_breakpoint":  # spelt so only for OpenAI's host, here a transport in memory
        route = {"api_base": OPENAI, "client": clients.openai(provider, base_url=OPENAI)}
    package("litellm").completion(LITELLM_MODELS[marker], MESSAGES, **route, **options(code))


def dspy(code, marker, provider):
    dspy = package("dspy")
    with dspy.context(
        lm=dspy.LM(LITELLM_MODELS[marker], api_base=provider.url, cache=False, **options(code, dspy=dspy))
    ):
        dspy.Predict(dspy.Signature("question -> answer", PROMPT))(question=QUESTION)


def llama_index(code, marker, provider):
    message = package("llama_index.core.llms", "routes-apart").ChatMessage
    model = package("llama_index.llms.anthropic", "routes-apart").Anthropic(
        CLAUDE, base_url=provider.url, **options(code)
    )
    model.chat([message(**each) for each in MESSAGES])


def crewai(code, marker, provider):
    crewai = package("crewai", "routes-pinned")
    llm = crewai.LLM(LITELLM_MODELS[marker], api_base=provider.url, **options(code))
    agent = crewai.Agent(role="Support", goal="Help", backstory=PROMPT, llm=llm, max_retry_limit=0)
    crewai.Task(description=QUESTION, expected_output="Text", agent=agent).execute_sync()


def agno(code, marker, provider):
    model = package("agno.models.anthropic").Claude(id=CLAUDE, **options(code))
    package("agno.agent").Agent(model=model, instructions=PROMPT, telemetry=False).run(QUESTION)


def smolagents(code, marker, provider):
    smolagents = package("smolagents")
    model = smolagents.LiteLLMModel(LITELLM_MODELS[marker], api_base=provider.url, **options(code))
    smolagents.CodeAgent([], model, max_steps=1, verbosity_level=-1).run(QUESTION)


def aider(code, marker, provider):
    # With a fresh list of models in its own folder, aider downloads none.
    (folder := Path.home() / ".aider" / "caches").mkdir(parents=True)
    known = {
        LITELLM_MODELS[marker]: {"max_input_tokens": 200000, "litellm_provider": "anthropic", "mode": "chat"}
    }
    (folder / "model_prices_and_context_window.json").write_text(json.dumps(known))
    Path(".aider.model.settings.yml").write_text(f"- {{name: {LITELLM_MODELS[marker]}, cache_control: true}}")
    unwanted = ("git", "check-update", "analytics", "show-release-notes", "show-model-warnings", "stream")
    arguments = [
        code,
        *(f"--no-{each}" for each in unwanted),
        "--model",
        LITELLM_MODELS[marker],
        "--message",
        QUESTION,
    ]
    package("aider.main", "routes-apart").main(arguments)


def haystack(code, marker, provider):
    message = package("haystack.dataclasses").ChatMessage
    generator = package("haystack_integrations.components.generators.anthropic").AnthropicChatGenerator
    generator(model=CLAUDE).run([message.from_system(PROMPT, **options(code)), message.from_user(QUESTION)])


def agent_framework(code, marker, provider):
    client = package("agent_framework.anthropic").AnthropicClient(model=CLAUDE, base_url=provider.url)

    async def ask():
        await package("agent_framework").Agent(client, **options(code)).run(QUESTION)

    asyncio.run(ask())


def mini_swe_agent(code, marker, provider):
    models = package("minisweagent.models.litellm_model", "routes-apart")
    model = models.LitellmModel(
        model_name=LITELLM_MODELS[marker], cost_tracking="ignore_errors", **options(code)
    )
    with pytest.raises(
        package("minisweagent.exceptions", "routes-apart").FormatError
    ):  # the answer has no command in it
        model.query(MESSAGES)


def markers_in(value, marker):
    if isinstance(value, dict):
        yield from [value[marker]] if marker in value else ()
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from markers_in(each, marker)


@pytest.fixture
def provider(monkeypatch, tmp_path):
    server = Server(lambda sent: formats.answer(sent, formats.Bill(2000, 0, 2000), "id"))
    with server.on_loopback() as server.url:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, server.url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "k")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        yield server


@pytest.mark.parametrize(
    ("name", "marker", "ttl"),
    [
        (name, marker, ttl)
        for name, switches in FRAMEWORKS.items()
        for marker in switches.mark
        for ttl in (None, *LIFETIMES[marker])
        if marking(switches, marker, ttl)
    ],
)
def test_following_the_words_marks_the_request(name, marker, ttl, provider):
    follow = globals()[name.replace("-", "_")]
    follow(code_in(marking(FRAMEWORKS[name], marker, ttl))[0], marker, provider)

    sent = provider.requests[0]
    markers, usual = list(markers_in(sent.body, marker)), LIFETIMES[marker][0]
    assert 1 <= len(markers) <= 4
    for each in markers:
        lifetime = each.pop("ttl", sent.body.get("prompt_cache_options", {}).get("ttl", usual))
        assert (each, lifetime) == (SPELLINGS[marker], ttl or usual)

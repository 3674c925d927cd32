"""The frameworks' switches that advice names are there, and those for marking mark the right places."""

import asyncio
import json
import keyword
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from otel_cache.advice.framework_table import FRAMEWORKS, Switches
from otel_cache.advice.frameworks import switch_for, words_for
from testbed import formats
from testbed.answers import BEDROCK_CLAUDE, CLAUDE
from testbed.groups import package
from testbed.server import Server

PROMPT, QUESTION = "Follow the handbook.", "Where is my order?"
MESSAGES = [
    {"role": "system", "content": PROMPT},
    {"role": "user", "content": "Who are you?"},
    {"role": "assistant", "content": "The help desk."},
    {"role": "user", "content": QUESTION},
]
GPT, BREAKPOINT = "gpt-5.6", "prompt_cache_breakpoint"
# The places of each layout. A message's place counts from the end.
LAYOUTS = {"mark": {"opening", -1}, "mark_opening": {"opening"}, "mark_before_last": {"opening", -2}}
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
    "agent-framework": "agent_framework agent_framework_anthropic agent_framework_openai",
    "mini-swe-agent": "minisweagent",
}
# What a framework passes on to LiteLLM or the provider without reading it.
PASSED_ON = {
    "prompt_cache_options",
    "explicit",
    "implicit",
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


def all_words(name, ttl):
    found = {
        words_for(FRAMEWORKS[name], topic, marker, ttl)
        for topic in Switches._fields[1:]
        for marker in SPELLINGS
    }
    return found - {None}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_every_name_is_in_the_frameworks_source(name):
    code = " ".join(piece for words in all_words(name, "5m") for piece in code_in(words))
    missing = {
        word for word in re.findall(r"(?<!\w)(?:--)?[a-zA-Z_][-\w]+", code) if not keyword.iskeyword(word)
    } - PASSED_ON
    for text in source_of(name):
        missing = {word for word in missing if not (word in text and re.search(rf"(?<![-\w]){word}\b", text))}
    assert not missing


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_words_are_short(name):
    assert not [words for words in all_words(name, None) if len(words.split()) > 42]


class Advice(NamedTuple):
    """The words for one layout. Each function below follows them in the framework that it is named for."""

    words: str
    marker: str

    def passed_to(self, receiver, **names):
        """The keyword arguments that the words pass to `receiver`."""
        pieces = re.findall(rf"`(\w+=[^`]*)` to (?:the |an )?`{receiver}`", self.words)
        return eval(f"dict({', '.join(pieces)})", {"text": PROMPT, **names})

    def value(self, start, **names):
        """What the piece of code that begins with `start` makes."""
        return eval(next(code for code in code_in(self.words) if code.startswith(start)), names)

    @property
    def by_hand(self):
        """The indexes in MESSAGES at which the words tell the application to put a marker itself."""
        if re.search("last user (or tool )?(message|prompt) that is sent again", self.words):
            return {1}
        return {2} if "but one" in self.words else {3} if "the last one" in self.words else set()


def langchain(advice, provider):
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
        BREAKPOINT: lambda: package("langchain_openai").ChatOpenAI(
            model=GPT, use_responses_api=True, **advice.passed_to("ChatOpenAI")
        ),
    }[advice.marker]()
    messages = [dict(each) for each in MESSAGES]
    for index in advice.by_hand and {0, *advice.by_hand}:
        messages[index]["content"] = advice.value("[", text=messages[index]["content"])
    options = {"system_prompt": names["SystemMessage"](messages[0]["content"])}
    agent = package("langchain.agents").create_agent(
        model, **options | advice.passed_to("create_agent", **names)
    )
    agent.invoke({"messages": messages[1:]})


def pydantic_ai(advice, provider):
    pydantic_ai, caching = package("pydantic_ai"), package("pydantic_ai.capabilities").Caching
    model = LITELLM_MODELS[advice.marker].replace("/converse", "").replace("/", ":")
    agent = pydantic_ai.Agent(model, instructions=PROMPT, **advice.passed_to("Agent", Caching=caching))
    points = [advice.value("CachePoint(", CachePoint=pydantic_ai.CachePoint) for _ in advice.by_hand]
    earlier = agent.run_sync([MESSAGES[1]["content"], *points])
    agent.run_sync(QUESTION, message_history=earlier.all_messages())


def openai_agents(advice, provider):
    agents = package("agents")

    def as_developer_message(call):
        data = call.model_data
        data.input = [{"role": "developer", "content": data.instructions}, *map(dict, data.input)]
        data.instructions = None
        for index in {0, *advice.by_hand}:
            data.input[index]["content"] = advice.value("[", text=data.input[index]["content"])
        return data

    if advice.marker == BREAKPOINT:
        model = agents.OpenAIResponsesModel(GPT, package("openai").AsyncOpenAI(max_retries=0))
        config = agents.RunConfig(call_model_input_filter=as_developer_message)
    else:
        models = package("agents.extensions.models.litellm_model")
        model, config = models.LitellmModel(LITELLM_MODELS[advice.marker], provider.url), None
    settings = agents.ModelSettings(**advice.passed_to("ModelSettings"))
    agent = agents.Agent("support", instructions=PROMPT, model=model, model_settings=settings)
    agents.Runner.run_sync(agent, MESSAGES[1:], run_config=config)


def adk(advice, provider):
    config = package("google.adk.agents.context_cache_config").ContextCacheConfig
    model = package("google.adk.models.lite_llm").LiteLlm(
        LITELLM_MODELS[advice.marker], api_base=provider.url, **advice.passed_to("LiteLlm")
    )
    agent = package("google.adk.agents").LlmAgent(name="support", model=model, instruction=PROMPT)
    # The words do not ask to take this out, so they must hold beside it.
    settings = {"context_cache_config": config()} | advice.passed_to("App", ContextCacheConfig=config)
    app = package("google.adk.apps").App(name="app", root_agent=agent, **settings)
    runner = package("google.adk.runners").InMemoryRunner(app=app)
    asyncio.run(runner.run_debug([MESSAGES[1]["content"], QUESTION], quiet=True))


def strands(advice, provider):
    models = package("strands.models")
    settings = advice.passed_to("(?:Anthropic|Bedrock)Model", CacheConfig=models.CacheConfig)
    if advice.marker == "cachePoint":
        model = models.BedrockModel(model_id=BEDROCK_CLAUDE, **settings)
    else:
        model = models.AnthropicModel(model_id=CLAUDE, max_tokens=100, **settings)
    messages = [{**each, "content": [{"text": each["content"]}]} for each in MESSAGES]
    for index in advice.by_hand:
        messages[index]["content"].append(advice.value("{"))
    package("strands").Agent(model, system_prompt=PROMPT, callback_handler=None)(messages[1:])


def litellm(advice, provider):
    package("litellm").completion(
        LITELLM_MODELS[advice.marker], MESSAGES, api_base=provider.url, **advice.passed_to("completion")
    )


def dspy(advice, provider):
    dspy = package("dspy")
    options = advice.passed_to("dspy.LM", dspy=dspy)
    with dspy.context(
        lm=dspy.LM(LITELLM_MODELS[advice.marker], api_base=provider.url, cache=False, **options)
    ):
        program = dspy.Predict(dspy.Signature("question -> answer", PROMPT))
        program(
            question=QUESTION, demos=[{"question": MESSAGES[1]["content"], "answer": MESSAGES[2]["content"]}]
        )


def llama_index(advice, provider):
    types = package("llama_index.core.base.llms.types", "routes-apart")
    model = package("llama_index.llms.anthropic", "routes-apart").Anthropic(
        CLAUDE, base_url=provider.url, **advice.passed_to("Anthropic")
    )
    messages = [types.ChatMessage(**each) for each in MESSAGES]
    constant, point = advice.value("[", **vars(types), text=PROMPT)
    messages[1].blocks[:0] = [constant, point]
    for index in advice.by_hand:
        messages[index].blocks.append(point)
    model.chat(messages[1:])


def run_crew(**options):
    crewai = package("crewai", "routes-pinned")
    llm = crewai.LLM(**options)
    crewai.Agent(role="Support", goal="Help", backstory=PROMPT, llm=llm, max_retry_limit=0).kickoff(
        MESSAGES[1:]
    )


def crewai(advice, provider):
    run_crew(model=LITELLM_MODELS[advice.marker], api_base=provider.url, **advice.passed_to("LLM"))


def agno(advice, provider):
    model = package("agno.models.anthropic").Claude(id=CLAUDE, **advice.passed_to("Claude"))
    package("agno.agent").Agent(model=model, instructions=PROMPT, telemetry=False).run(MESSAGES[1:])


def smolagents(advice, provider):
    smolagents = package("smolagents")
    model = smolagents.LiteLLMModel(
        LITELLM_MODELS[advice.marker], api_base=provider.url, **advice.passed_to("LiteLLMModel")
    )
    agent = smolagents.CodeAgent([], model, max_steps=2, verbosity_level=-1)
    agent.run(QUESTION)
    del provider.requests[2:]  # when its steps run out, it asks for an answer under another prompt


def aider(advice, provider):
    # With a fresh list of models in its own folder, aider downloads none.
    (folder := Path.home() / ".aider" / "caches").mkdir(parents=True)
    known = {
        LITELLM_MODELS[advice.marker]: {
            "max_input_tokens": 200000,
            "litellm_provider": "anthropic",
            "mode": "chat",
        }
    }
    (folder / "model_prices_and_context_window.json").write_text(json.dumps(known))
    Path(".aider.model.settings.yml").write_text(
        f"- {{name: {LITELLM_MODELS[advice.marker]}, cache_control: true}}"
    )
    unwanted = ("git", "check-update", "analytics", "show-release-notes", "show-model-warnings", "stream")
    arguments = [
        *code_in(advice.words),
        *(f"--no-{each}" for each in unwanted),
        "--model",
        LITELLM_MODELS[advice.marker],
        "--message",
        QUESTION,
    ]
    package("aider.main", "routes-apart").main(arguments)


def haystack(advice, provider):
    message = package("haystack.dataclasses").ChatMessage
    generator = package("haystack_integrations.components.generators.anthropic").AnthropicChatGenerator
    messages = [
        getattr(message, f"from_{each['role']}")(
            each["content"], **(advice.passed_to("ChatMessage") if index in {0, *advice.by_hand} else {})
        )
        for index, each in enumerate(MESSAGES)
    ]
    generator(model=CLAUDE).run(messages)


def agent_framework(advice, provider):
    framework = package("agent_framework")
    messages = [framework.Message(each["role"], [each["content"]]) for each in MESSAGES]
    if advice.marker == BREAKPOINT:
        client = package("agent_framework.openai").OpenAIChatClient(model=GPT, base_url=provider.url)
        for index in {0, *advice.by_hand}:
            text = MESSAGES[index]["content"]
            messages[index].contents = [advice.value("Content", Content=framework.Content, text=text)]
    else:
        client = package("agent_framework.anthropic").AnthropicClient(model=CLAUDE, base_url=provider.url)
        del messages[0]

    async def ask():
        await framework.Agent(client, **advice.passed_to("Agent")).run(messages)

    asyncio.run(ask())


def mini_swe_agent(advice, provider):
    models = package("minisweagent.models.litellm_model", "routes-apart")
    model = models.LitellmModel(
        model_name=LITELLM_MODELS[advice.marker],
        cost_tracking="ignore_errors",
        **advice.passed_to("LitellmModel"),
    )
    model.config.model_kwargs["api_base"] = provider.url
    no_command = package("minisweagent.exceptions", "routes-apart").FormatError
    with pytest.raises(no_command):
        model.query(MESSAGES)


def markers_in(value, marker):
    if isinstance(value, dict):
        yield from [value[marker]] if marker in value else ()
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from markers_in(each, marker)


def placed_markers(body, marker):
    """Each marker of a request with its place, as in LAYOUTS, and with those that the provider would add."""
    messages = body.get("messages") or body["input"]
    for each in markers_in([body.get(key) for key in ("tools", "toolConfig", "system")], marker):
        yield "opening", each
    for place, message in enumerate(messages, -len(messages)):
        for block in message["content"] if isinstance(message["content"], list) else [message]:
            is_opening = message["role"] in ("system", "developer") or block.get("text") == PROMPT
            for each in markers_in(block, marker):
                yield "opening" if is_opening else place, each
    if marker in body:
        yield -1, body[marker]
    if marker == BREAKPOINT and body.get("prompt_cache_options", {}).get("mode") != "explicit":
        yield -1, SPELLINGS[marker]


@pytest.fixture
def provider(monkeypatch, tmp_path):
    server = Server(lambda sent: formats.answer(sent, formats.Bill(2000, 0, 2000), "id"))
    with server.on_loopback() as server.url:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, server.url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "k")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT", "1")  # or a failure takes minutes
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        yield server


@pytest.mark.parametrize(
    ("name", "topic", "marker", "ttl"),
    [
        (name, topic, marker, ttl)
        for name, switches in FRAMEWORKS.items()
        for topic in LAYOUTS
        for marker in SPELLINGS
        for ttl in (None, LIFETIMES[marker][1])
        if (words := words_for(switches, topic, marker, ttl)) and not words.startswith("no ")
    ],
)
def test_following_the_words_marks_the_places_that_were_priced(name, topic, marker, ttl, provider):
    advice = Advice(words_for(FRAMEWORKS[name], topic, marker, ttl), marker)
    globals()[name.replace("-", "_")](advice, provider)

    body, usual = provider.requests[-1].body, LIFETIMES[marker][0]
    markers = list(placed_markers(body, marker))
    places, expected = {place for place, _ in markers}, LAYOUTS[topic]
    if advice.by_hand == {1}:
        expected = {"opening", -3}  # the last message but one is an answer, which takes no marker here
    elif name == "aider":
        expected = {-4, -2}  # its opening goes on in messages: the examples, and then the files
    elif topic == "mark":
        places -= {-2}  # costs nothing, since the last marker writes it anyway
    assert places == expected and len(markers) <= 4
    if (name, marker) == ("mini-swe-agent", "cachePoint"):
        # The old LiteLLM that aider pins here drops a message's lifetime on Bedrock.
        markers = [(place, each) for place, each in markers if place == "opening"]
    for _, each in markers:
        lifetime = body.get("prompt_cache_options", {}).get("ttl", usual)
        assert {"ttl": lifetime, **each} == {**SPELLINGS[marker], "ttl": ttl or usual}


@pytest.mark.parametrize(("is_stripped", "expected"), [(False, ["opening", -1]), (True, ["opening"])])
def test_crewais_own_client_marks_the_task_unless_a_hook_strips_it(is_stripped, expected, provider):
    hooks = package("crewai.hooks", "routes-pinned")

    @hooks.before_llm_call
    def strip(context):
        if is_stripped:
            package("crewai.llms.cache", "routes-pinned").strip_cache_breakpoint(context.messages[-1])

    try:
        run_crew(model=LITELLM_MODELS["cache_control"])
    finally:
        hooks.clear_before_llm_call_hooks()
    assert [place for place, _ in placed_markers(provider.requests[-1].body, "cache_control")] == expected


@pytest.mark.parametrize(
    ("name", "marker"),
    [(name, marker) for name, switches in FRAMEWORKS.items() for marker in switches.lifetime],
)
def test_a_lifetime_is_spelt_as_in_the_layouts_that_are_run_and_names_no_place(name, marker):
    switches, ttl = FRAMEWORKS[name], LIFETIMES[marker][1]
    words = words_for(switches, "lifetime", marker, ttl)
    layouts = " ".join(words_for(switches, topic, marker, ttl) or "" for topic in LAYOUTS)
    settings = [code for code in code_in(words) if re.search("[=:]", code)]
    assert settings and all(code in layouts for code in settings)
    assert not re.search(
        r'"index"|"role"|"mode"|messages|prefix=|middleware=|cache_config=|cache_system', words
    )


def test_marking_the_opening_names_the_switch_that_marks_too_much():
    words = switch_for("langchain", "mark_opening", marker="cache_control")
    assert "Leave out AnthropicPromptCachingMiddleware" in words

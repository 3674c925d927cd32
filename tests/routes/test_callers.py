"""The line, the agent and the framework of a call, in each way that a real framework can be run.

All the ways of a test run at once, each against a provider of its own, so that none can take another's line.
"""

import asyncio
import contextlib
import inspect
import json
import linecache
import pickle

import pytest

import otel_cache
from otel_cache.intercept import hand_overs
from testbed import answers, formats
from testbed.answers import BEDROCK_CLAUDE, GPT, as_json, as_sse
from testbed.groups import package
from testbed.server import Server

FUNCTION = "the function"  # in place of an agent's name
HI = {"messages": [("user", "Hi")]}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "k")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")


def respond(sent):
    """A chat's first answer calls its first tool, with a word for each argument."""
    tools, messages = sent.body.get("tools"), sent.body.get("messages", ())
    if not (tools and sent.path.endswith("completions")) or any(each.get("tool_calls") for each in messages):
        return formats.answer(sent, formats.Bill(2000, 1024, 0), "id")
    tool = tools[0]["function"]
    arguments = json.dumps(dict.fromkeys(tool["parameters"].get("required", ()), "helper"))
    call = {
        "index": 0,
        "id": "c1",
        "type": "function",
        "function": {"name": tool["name"], "arguments": arguments},
    }
    whole, events = answers.chat(None, "tool_calls"), answers.chat_events(text=None)
    whole["choices"][0]["message"]["tool_calls"] = events[1]["choices"][0]["delta"]["tool_calls"] = [call]
    events[2]["choices"][0]["finish_reason"] = "tool_calls"
    return as_sse(events, done=True) if sent.body.get("stream") else as_json(whole)


def check(framework, agents_by_way):
    """A way takes its provider's URL. Its calls must name a line of its own that ends with `# here`."""

    async def run_all(urls):
        await asyncio.gather(
            *(
                way(url) if inspect.iscoroutinefunction(way) else asyncio.to_thread(way, url)
                for way, url in urls
            )
        )

    with contextlib.ExitStack() as stack, otel_cache.capture() as calls:
        urls = [(way, stack.enter_context(Server(respond).on_loopback())) for way in agents_by_way]
        asyncio.run(run_all(urls))

    def described(call, way):
        code = call.code
        is_own = code and way.__qualname__ in code.function
        is_right = is_own and linecache.getline(code.file, code.line).endswith("# here\n")
        return (
            call.framework,
            is_right or code,
            FUNCTION if code and call.agent == code.function else call.agent,
        )

    for way, url in urls:
        found = {described(call, way) for call in calls if url.endswith(f":{call.server_port}")}
        assert found == {(framework, True, agent) for agent in agents_by_way[way]}, f"{way.__name__}: {found}"


async def read(stream):
    assert [each async for each in stream]


def look_up(topic: str) -> str:
    """Looks a topic up.

    Args:
        topic: What to look for.
    """
    return topic


@pytest.mark.parametrize("seam", hand_overs.SEAMS, ids=lambda seam: next(iter(seam.classes)))
def test_a_wrapped_method_is_there_and_looks_as_it_did(seam):
    ((owner, methods),) = seam.classes.items()
    module = package(seam.modules[0], "routes-pinned" if "crewai" in seam.modules[0] else "routes")
    tests = (inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction)

    def pickled(method):
        with contextlib.suppress(NotImplementedError):  # LlamaIndex has proxies of its own around some
            return pickle.loads(pickle.dumps(method)).__qualname__

    def looks():
        found = [getattr(getattr(module, owner), name) for name in methods]
        return [(inspect.signature(each), pickled(each), [test(each) for test in tests]) for each in found]

    before = looks()
    with otel_cache.capture():
        assert looks() == before


def test_langchain_models_and_chains():
    chat = package("langchain_openai").ChatOpenAI
    prompt = package("langchain_core.prompts").ChatPromptTemplate([("user", "{question}")])

    def batch(url):
        chat(base_url=url).batch(["a", "b"])  # here

    def parallel(url):
        list((prompt | {"a": chat(base_url=url), "b": chat(base_url=url)}).stream("Hi"))  # here

    async def abatch(url):
        await (prompt | chat(base_url=url)).abatch(["a", "b"])  # here

    async def as_completed(url):
        await read(chat(base_url=url).abatch_as_completed(["a", "b"]))  # here

    async def events(url):
        await read((prompt | chat(base_url=url)).astream_events("Hi"))  # here

    async def bedrock(url):
        model = package("langchain_aws").ChatBedrockConverse(model=BEDROCK_CLAUDE, base_url=url)
        await model.ainvoke("Hi")  # here

    check("langchain", {way: [FUNCTION] for way in (batch, parallel, abatch, as_completed, events, bedrock)})


def test_langgraph():
    chat, create = package("langchain_openai").ChatOpenAI, package("langchain.agents").create_agent
    create_deep = package("deepagents").create_deep_agent

    def agent(url, name="support", tools=(look_up,)):
        return create(chat(model=GPT, base_url=url), tools, name=name)

    def unnamed(url):
        agent(url, None).invoke(HI)  # here

    def messages(url):
        list(agent(url).stream(HI, stream_mode="messages"))  # here

    async def async_messages(url):
        async for _ in agent(url).astream(HI, stream_mode="messages"):  # here
            await asyncio.sleep(0.01)

    async def events(url):
        await read(agent(url).astream_events(HI))  # here

    def unnamed_in_a_tool(url):
        def ask(topic: str) -> str:
            """Asks another agent."""
            return str(agent(url, None, ()).invoke(HI))  # here

        agent(url, tools=[ask]).invoke(HI)  # here

    async def deep(url):
        class OnlyTask(package("langchain.agents.middleware").AgentMiddleware):
            async def awrap_model_call(self, request, handler):
                tools = [tool for tool in request.tools if tool.name == "task"]
                return await handler(request.override(tools=tools))

        helper = {"name": "helper", "description": "Helps.", "runnable": agent(url, "helper", ())}
        lead = create_deep(chat(model=GPT, base_url=url), subagents=[helper], middleware=[OnlyTask()])
        await lead.ainvoke(HI)  # here

    def behind_middleware(url):
        wrap = package("langchain.agents.middleware").wrap_model_call

        @wrap
        def log(request, handler):
            return handler(request)

        @wrap
        def screen(request, handler):
            chat(model=GPT, base_url=url).invoke("Is this safe?")  # here
            return handler(request)

        create(chat(model=GPT, base_url=url), name="support", middleware=[log, screen]).invoke(HI)  # here

    named = dict.fromkeys((messages, async_messages, events), ("support",))
    named[behind_middleware] = ("support", FUNCTION)
    nested = {unnamed_in_a_tool: ["support", FUNCTION], deep: ["helper", FUNCTION]}
    check("langchain", {unnamed: [FUNCTION], **named, **nested})


def test_pydantic_ai():
    pydantic_ai, models = package("pydantic_ai"), package("pydantic_ai.models.openai")
    provider = package("pydantic_ai.providers.openai").OpenAIProvider

    def make(url, name="support", **options):
        model = models.OpenAIChatModel(GPT, provider=provider(base_url=url))
        return pydantic_ai.Agent(model, name=name, tools=[look_up], **options)

    def named_by_its_variable(url):
        billing = make(url, None)
        billing.run_sync("Hi")  # here

    def stream_sync(url):
        make(url).run_stream_sync("Hi").get_output()  # here

    async def stream(url):
        async with make(url).run_stream("Hi") as result:  # here
            await result.get_output()

    async def events(url):
        async with make(url).run_stream_events("Hi") as stream:
            async for _ in stream:  # here
                await asyncio.sleep(0.01)

    async def nodes(url):
        async with make(url).iter("Hi") as run:
            async for _ in run:  # here
                pass

    async def bedrock(url):
        aws = package("pydantic_ai.providers.bedrock").BedrockProvider(base_url=url)
        model = package("pydantic_ai.models.bedrock").BedrockConverseModel(BEDROCK_CLAUDE, provider=aws)
        await pydantic_ai.Agent(model, name="support").run("Hi")  # here

    async def behind_middleware(url):
        class Log(package("pydantic_ai.capabilities").AbstractCapability):
            async def wrap_model_request(self, _context, *, request_context, handler):
                return await handler(request_context)

        await make(url, capabilities=[Log(), Log()]).run("Hi")  # here

    named = dict.fromkeys((stream_sync, stream, events, bedrock, behind_middleware), ("support",))
    check("pydantic-ai", {named_by_its_variable: ["billing"], nodes: [FUNCTION], **named})


def test_openai_agents():
    agents, openai = package("agents"), package("openai")

    def agent(url, name="triage", **options):
        model = agents.OpenAIChatCompletionsModel(GPT, openai.AsyncOpenAI(base_url=url))
        return agents.Agent(name, model=model, **options)

    def handoff(url):
        agents.Runner.run_sync(agent(url, handoffs=[agent(url, "billing")]), "Hi")  # here

    def in_a_loop_of_its_own(url):
        asyncio.run(agents.Runner.run(agent(url), "Hi"))  # here

    async def streamed_handoff(url):
        result = agents.Runner.run_streamed(agent(url, handoffs=[agent(url, "billing")]), "Hi")  # here
        await read(result.stream_events())

    async def as_tool(url):
        lead = agent(url, tools=[agent(url, "billing").as_tool("ask", "Asks.")])
        await agents.Runner.run(lead, "Hi")  # here

    async def numbered(url):
        await asyncio.gather(*(agents.Runner.run(agent(url, f"grader_{n}"), "Hi") for n in (1, 2)))  # here

    both = dict.fromkeys((handoff, streamed_handoff, as_tool), ("triage", "billing"))
    check("openai-agents", {in_a_loop_of_its_own: ["triage"], numbered: [FUNCTION], **both})


def test_adk():
    agents, runners = package("google.adk.agents"), package("google.adk.runners")
    lite, types = package("google.adk.models.lite_llm").LiteLlm, package("google.genai.types")
    message = types.Content(role="user", parts=[types.Part(text="Hi")])
    turn = {"user_id": "u", "session_id": "s", "new_message": message}
    streaming = agents.RunConfig(streaming_mode=package("google.adk.agents.run_config").StreamingMode.SSE)

    def agent(url, name="lead", **options):
        return agents.LlmAgent(name=name, model=lite(f"openai/{GPT}", api_base=url), **options)

    def runner(root):
        sessions = package("google.adk.sessions").InMemorySessionService()
        return runners.Runner(agent=root, app_name="app", session_service=sessions, auto_create_session=True)

    def transfer(url):
        helper = agent(url, "helper", disallow_transfer_to_parent=True, disallow_transfer_to_peers=True)
        list(runner(agent(url, sub_agents=[helper])).run(**turn))  # here

    async def as_tool(url):
        tool = package("google.adk.tools.agent_tool").AgentTool(agent(url, "helper"))
        await runner(agent(url, tools=[tool])).run_debug("Hi", quiet=True)  # here

    async def parallel_streams(url):
        team = agents.ParallelAgent(name="team", sub_agents=[agent(url), agent(url, "helper")])
        await read(runner(team).run_async(**turn, run_config=streaming))  # here

    async def gemini(url):
        client = package("google.genai").Client(api_key="k", http_options={"base_url": url})
        model = package("google.adk.models").Gemini(model=answers.GEMINI, client=client)
        lead = agents.LlmAgent(name="lead", model=model)
        await read(runner(lead).run_async(**turn, run_config=streaming))  # here

    check(
        "adk", {gemini: ["lead"], **dict.fromkeys((transfer, as_tool, parallel_streams), ("lead", "helper"))}
    )


def test_strands():
    strands, openai = package("strands"), package("strands.models.openai").OpenAIModel

    def agent(url, name="support", tools=()):
        model = openai(client_args={"base_url": url}, model_id=GPT)
        return strands.Agent(model, name=name, tools=list(tools), callback_handler=None)

    def unnamed(url):
        agent(url, None)("Hi")  # here

    def bedrock(url):
        model = strands.models.BedrockModel(model_id=BEDROCK_CLAUDE, endpoint_url=url)
        strands.Agent(model, name="support", callback_handler=None)("Hi")  # here

    async def as_tool(url):
        async for _ in agent(url, tools=[agent(url, "helper").as_tool()]).stream_async("Hi"):  # here
            pass

    def graph(url):
        builder = package("strands.multiagent").GraphBuilder()
        builder.add_edge(builder.add_node(agent(url)), builder.add_node(agent(url, "helper")))
        builder.build()("Hi")  # here

    both = dict.fromkeys((as_tool, graph), ("support", "helper"))
    check("strands", {unnamed: [FUNCTION], bedrock: ["support"], **both})


def test_autogen():
    assistant, teams = package("autogen_agentchat.agents").AssistantAgent, package("autogen_agentchat.teams")
    client = package("autogen_ext.models.openai").OpenAIChatCompletionClient

    def members(url, **options):
        return [assistant(name, client(model=GPT, base_url=url), **options) for name in ("coder", "critic")]

    async def selector(url):
        options = {"max_turns": 2, "max_selector_attempts": 1, "allow_repeated_speaker": True}
        team = teams.SelectorGroupChat(members(url), client(model=GPT, base_url=url), **options)
        await team.run(task="Hi")  # here

    async def streamed_twice(url):
        team = teams.RoundRobinGroupChat(members(url, model_client_stream=True), max_turns=1)
        await read(team.run_stream(task="Hi"))  # here
        await read(team.run_stream(task="Again"))  # here

    check("autogen", {selector: [FUNCTION, "coder"], streamed_twice: ["coder", "critic"]})


def test_crewai():
    crewai = package("crewai", "routes-pinned")

    def crew(url, role="{topic} writer", async_execution=False, **options):
        agent = crewai.Agent(role=role, goal="Write", backstory="None", llm=crewai.LLM(GPT, base_url=url))
        task = crewai.Task(
            description="Write", expected_output="Text", agent=agent, async_execution=async_execution
        )
        return crewai.Crew(agents=[agent], tasks=[task], **options)

    def for_each(url):
        crew(url).kickoff_for_each([{"topic": "Bees"}, {"topic": "Ants"}])  # here

    def async_task(url):
        crew(url, async_execution=True).kickoff({"topic": "Bees"})  # here

    def streamed(url):
        list(crew(url, stream=True).kickoff({"topic": "Bees"}))  # here

    async def in_a_thread(url):
        await crew(url).kickoff_async({"topic": "Bees"})  # here

    async def native(url):
        await crew(url).akickoff({"topic": "Bees"})  # here

    async def async_streamed(url):
        async for _ in await crew(url, stream=True).akickoff({"topic": "Bees"}):  # here
            pass

    def role_made_by_the_application(url):
        crew(url, "Bees writer").kickoff()  # here

    ways = (for_each, async_task, streamed, in_a_thread, native, async_streamed)
    check("crewai", {role_made_by_the_application: [FUNCTION], **dict.fromkeys(ways, ("{topic} writer",))})


def test_llama_index():
    llm, agents = package("llama_index.llms.openai").OpenAI, package("llama_index.core.agent.workflow")
    engine = package("llama_index.core.chat_engine").SimpleChatEngine

    def streamed_chat(url):
        response = engine.from_defaults(llm=llm(GPT, api_base=url), memory=memory()).stream_chat("Hi")  # here
        list(response.response_gen)

    async def async_streamed_chat(url):
        chat = engine.from_defaults(llm=llm(GPT, api_base=url), memory=memory())
        response = await chat.astream_chat("Hi")  # here
        await read(response.async_response_gen())

    async def unnamed(url):
        await agents.FunctionAgent(llm=llm(GPT, api_base=url), tools=[look_up]).run("Hi")  # here

    async def team(url):
        lead = agents.FunctionAgent(name="lead", description="Leads.", llm=llm(GPT, api_base=url))
        await read(agents.AgentWorkflow([lead]).run("Hi").stream_events())  # here

    def memory():
        return package("llama_index.core.memory").ChatMemoryBuffer(token_limit=1000, tokenizer_fn=str.split)

    check(
        "llama-index",
        {team: ["lead"], **dict.fromkeys((streamed_chat, async_streamed_chat, unnamed), (FUNCTION,))},
    )


def test_agno():
    agno, model = package("agno.agent"), package("agno.models.openai").OpenAIChat

    def agent(url, name="helper"):
        return agno.Agent(name=name, model=model(GPT, base_url=url), telemetry=False)

    def team(url, **options):
        lead = model(GPT, base_url=url)
        return package("agno.team").Team([agent(url)], name="lead", model=lead, telemetry=False, **options)

    def unnamed(url):
        list(agent(url, None).run("Hi", stream=True))  # here

    def delegating(url):
        team(url).run("Hi")  # here

    async def streamed(url):
        async for _ in team(url).arun("Hi", stream=True):  # here
            pass

    async def broadcast(url):
        async for _ in team(url, delegate_to_all_members=True).arun("Hi", stream=True):  # here
            pass

    check(
        "agno", {unnamed: [FUNCTION], **dict.fromkeys((delegating, streamed, broadcast), ("lead", "helper"))}
    )


def test_dspy():
    dspy = package("dspy")

    def program(url):
        predict = dspy.Predict("question -> answer")
        predict.set_lm(dspy.LM(f"openai/{GPT}", api_base=url, cache=False))
        return predict

    def batch(url):
        program(url).batch([dspy.Example(question=word).with_inputs("question") for word in "ab"])  # here

    async def in_a_thread(url):
        await dspy.asyncify(program(url))(question="Hi")  # here

    async def streamed(url):
        with dspy.context(adapter=dspy.JSONAdapter()):
            async for _ in dspy.streamify(program(url))(question="Hi"):  # here
                pass

    check("dspy", {way: [FUNCTION] for way in (batch, in_a_thread, streamed)})


def test_haystack():
    generator = package("haystack.components.generators.chat").OpenAIChatGenerator
    data = {"llm": {"messages": [package("haystack.dataclasses").ChatMessage.from_user("Hi")]}}

    def pipeline(url):
        made = package("haystack").Pipeline()
        made.add_component("llm", generator(model=GPT, api_base_url=url))
        return made

    async def run(url):
        await pipeline(url).run_async(data)  # here

    async def streamed(url):
        await read(pipeline(url).stream(data))  # here

    check("haystack", {run: [FUNCTION], streamed: [FUNCTION]})


def test_smolagents():
    smolagents = package("smolagents")

    def agent(url, **options):
        model = smolagents.OpenAIServerModel(GPT, api_base=url)
        return smolagents.ToolCallingAgent([], model, max_steps=1, verbosity_level=-1, **options)

    def unnamed(url):
        list(agent(url).run("Hi", stream=True))  # here

    def named(url):
        agent(url, name="helper", planning_interval=1).run("Hi")  # here

    check("smolagents", {unnamed: [FUNCTION], named: ["helper"]})


def test_agent_framework():
    microsoft, client = (
        package("agent_framework"),
        package("agent_framework.openai").OpenAIChatCompletionClient,
    )

    def agent(url):
        return microsoft.Agent(client(model=GPT, base_url=url), name="support")

    async def streamed(url):
        async for _ in agent(url).run("Hi", stream=True):  # here
            pass

    async def workflow(url):
        await microsoft.WorkflowBuilder(start_executor=agent(url)).build().run("Hi")  # here

    check("agent-framework", {streamed: [FUNCTION], workflow: [FUNCTION]})


def test_litellm_and_instructor():
    litellm, instructor = package("litellm"), package("instructor")
    request = {"model": f"openai/{GPT}", "messages": [{"role": "user", "content": "Hi"}]}

    async def gathered(url):
        await asyncio.gather(*(litellm.acompletion(**request, api_base=url) for _ in "ab"))  # here

    def batch(url):
        litellm.batch_completion(request["model"], [request["messages"]] * 2, api_base=url)  # here

    def structured(url):
        reply = package("pydantic").create_model("Reply", answer=str)
        client = instructor.from_litellm(litellm.completion)
        client.create(**request, response_model=reply, api_base=url)  # here

    check("litellm", {gathered: [FUNCTION], batch: [FUNCTION]})
    check("instructor", {structured: [FUNCTION]})

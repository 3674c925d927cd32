"""Notes the application's line where a framework hands work to a task or a thread that nobody awaits.

All of these copy the context. Frameworks look at their caller's frame, to name an agent or to place a
warning, so no method is wrapped that does.
"""

from typing import Any

from otel_cache.carrying import carry
from otel_cache.intercept.patching import Seam
from otel_cache.runtime.code_location import handed_over
from otel_cache.runtime.frameworks import framework_of
from otel_cache.runtime.process import PROCESS

_CHAT_ENGINES = ("Simple", "Context", "CondenseQuestion", "CondensePlusContext")
_PLACES = (
    ("agents.run", "AgentRunner", "run_streamed"),
    ("agno.models.base", "Model", "arun_function_calls"),
    ("anyio._backends._asyncio", "AsyncIOBackend", "run_sync_in_worker_thread"),
    ("autogen_agentchat.teams", "BaseGroupChat", "run_stream"),
    ("crewai", "Task", "execute_async"),
    ("crewai.types.streaming", "CrewStreamingOutput", "__iter__", "__aiter__"),
    ("google.adk.runners", "Runner", "run", "run_async"),
    ("haystack.core.pipeline.pipeline", "Pipeline", "stream"),
    ("langchain_core.runnables.base", "Runnable", "astream_events", "abatch_as_completed"),
    ("langgraph.pregel._runner", "PregelRunner", "atick"),
    *(("llama_index.core.chat_engine", f"{kind}ChatEngine", "astream_chat") for kind in _CHAT_ENGINES),
    ("llama_index.core.types", "Thread", "__init__"),
    ("llama_index.core.workflow", "Workflow", "run"),
    ("pydantic_ai.agent.abstract", "AgentRunEvents", "__anext__"),
    ("pydantic_ai.result", "StreamedRunResultSync", "__init__"),
    ("strands.models.bedrock", "BedrockModel", "stream"),
    ("strands.multiagent.graph", "Graph", "stream_async"),
    ("strands.tools.executors", "ConcurrentToolExecutor", "_execute"),
)


def _seam(module: str, owner: str, *methods: str) -> Seam:
    framework = framework_of(module)

    def hand_over(wrapped: Any, _instance: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        source = runtime.locator.locate() if (runtime := PROCESS.runtime) else None
        if source is None or not (framework or source.framework):  # anyio, in use by something else
            return wrapped(*args, **kwargs)
        if framework not in (None, source.framework):
            source = source._replace(framework=framework, agent=None)
        token = handed_over.set(source)
        try:
            return carry(handed_over, wrapped(*args, **kwargs))
        finally:
            handed_over.reset(token)

    # A release without the method loses a line of code, and no call.
    return Seam(module, (module,), {owner: dict.fromkeys(methods, hand_over)}, is_recent=True)


SEAMS = tuple(_seam(*place) for place in _PLACES)

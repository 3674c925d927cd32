"""Recognises frameworks by their modules, and reads the name of the agent that a frame works for."""

import inspect
import re
from types import FrameType

from otel_cache.wire.fields import name

NAMES = {  # by package
    **{same: same for same in ("agno", "aider", "crewai", "dspy", "haystack", "smolagents", "strands")},
    **{same: same for same in ("instructor", "litellm")},
    **dict.fromkeys(("langchain", "langgraph", "deepagents"), "langchain"),
    **dict.fromkeys(("autogen_agentchat", "autogen_core", "autogen_ext"), "autogen"),
    **dict.fromkeys(("llama_index", "workflows"), "llama-index"),
    "agent_framework": "agent-framework",
    "agents": "openai-agents",
    "google.adk": "adk",
    "minisweagent": "mini-swe-agent",
    "pydantic_ai": "pydantic-ai",
}
_PACKAGE = re.compile(r"(langchain|langgraph|agent_framework)(?=_)|google\.adk|\w*")  # three have families
# These pass on what the framework above them has built, if there is one.
CARRIERS = (None, "litellm", "instructor")
# Their inner functions are the handlers that a middleware is given, to pass the agent's own call on.
_HANDLERS = ("langchain.agents.factory", "pydantic_ai._agent_graph", "pydantic_ai.capabilities.combined")
_AGENT_METHOD = re.compile(r"\w*(Agent|Team|Pregel)\.\w+")
# A default, or a name that looks numbered or has an id in it, which would tell one agent as many.
_UNSTABLE = re.compile(r"^(agent|langgraph|strands agents)$|\d$|\d.*\d.*\d", re.IGNORECASE)


def framework_of(module: str) -> str | None:
    package = _PACKAGE.match(module)
    return NAMES.get(package[0]) if package else None


def is_handler(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_NESTED) and frame.f_globals.get("__name__") in _HANDLERS


def agent_in(frame: FrameType, framework: str) -> str | None:
    """None for a frame that is no agent's, and "" for an agent without a name to rely on."""
    code = frame.f_code
    first = code.co_varnames[0] if code.co_argcount else None
    if (
        framework == "agent-framework"
    ):  # its streams are read outside the agent's frames: one agent, two names
        return None
    if first in ("agent", "team") or (first == "self" and _AGENT_METHOD.fullmatch(code.co_qualname)):
        variable = first
    elif (variable := "public_agent") not in code.co_varnames + code.co_cellvars:  # a turn of the Agents SDK
        return None
    # A role is part of the prompt. Only a crew that fills in inputs keeps one that has none of them in it.
    attribute = "_original_role" if framework == "crewai" else "name"
    return stable_name(getattr(frame.f_locals.get(variable), attribute, None))


def stable_name(value: object) -> str:
    text = (name(value) or "").strip()
    return "" if _UNSTABLE.search(text) else text

"""The words in which a request steers each provider's cache."""

from collections.abc import Mapping
from typing import NamedTuple


class Dialect(NamedTuple):
    """How a request steers the cache, in the provider's own spelling."""

    marker: str | None = None  # the marker's key
    marker_example: str | None = None
    lifetimes: tuple[str, ...] = ()  # those that a request can choose from, shortest first
    lifetime_option: str | None = None  # what asks for the longest of them
    routing_key: str | None = None  # what keeps related requests on one server
    ignores_ttl: bool = False  # in a marker
    marks_tools: bool = False  # a tool can take a marker
    marks_inputs_only: bool = False  # no marker goes on `instructions`, a plain string or an answer
    ping: str | None = None  # what makes a request renew the cache and write no answer
    server: str | None = None  # software that people host themselves


_CACHE_CONTROL = Dialect("cache_control", 'cache_control: {"type": "ephemeral"}')
_CACHE_POINT = Dialect("cachePoint", '{"cachePoint": {"type": "default"}}')
_HOUR_IN_MARKER = _CACHE_CONTROL._replace(
    lifetimes=("5m", "1h"), lifetime_option='"ttl": "1h" in cache_control'
)
_KEYED = Dialect(routing_key="prompt_cache_key")
_BREAKPOINT = _KEYED._replace(
    marker="prompt_cache_breakpoint",
    marker_example='prompt_cache_breakpoint: {"mode": "explicit"}',
    marks_inputs_only=True,
)
# Exported sketches hold these names, so none may be renamed.
DIALECTS: Mapping[str, Dialect] = {
    "plain": Dialect(),
    "unknown": Dialect(),  # neither the host nor the model is known
    "keyed": _KEYED,
    "claude": _HOUR_IN_MARKER._replace(marks_tools=True, ping="max_tokens: 0"),
    "claude_5m": _CACHE_CONTROL._replace(marks_tools=True, ignores_ttl=True),
    "claude_converse": _CACHE_POINT._replace(
        lifetimes=("5m", "1h"), lifetime_option='"ttl": "1h" in cachePoint', marks_tools=True
    ),
    "claude_converse_5m": _CACHE_POINT._replace(marks_tools=True, ignores_ttl=True),
    # OpenRouter's Responses route converts a breakpoint, which loses its `ttl`.
    "claude_responses": _BREAKPOINT._replace(routing_key=None, ignores_ttl=True),
    "cache_control": _CACHE_CONTROL._replace(ignores_ttl=True),
    "cache_point": _CACHE_POINT._replace(ignores_ttl=True),
    "gpt": _BREAKPOINT,
    "gpt_responses": _BREAKPOINT._replace(
        lifetimes=("30m", "12h"),
        lifetime_option='prompt_cache_options: {"ttl": "12h"}',
        ping="prompt_cache_options.prewarm",
    ),
    "gpt_retention": _KEYED._replace(lifetime_option='prompt_cache_retention: "24h"'),
    "kimi": _KEYED._replace(lifetimes=("5m", "1h"), lifetime_option='prompt_cache_options: {"ttl": "1h"}'),
    "kimi_messages": Dialect(
        lifetimes=("5m", "1h"), lifetime_option='"ttl": "1h" in the top-level cache_control'
    ),
    "qwen4": _HOUR_IN_MARKER,
    "xai": Dialect(routing_key="x-grok-conv-id header"),
    **{server: Dialect(server=server) for server in ("vllm", "sglang", "llama.cpp")},
}

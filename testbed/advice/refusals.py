"""The requests that a provider answers with a 400, from its documents. It shares no code with otel_cache."""

import re

from testbed.diagnosis.apis import CLAUDE
from testbed.diagnosis.provider import SECONDS

MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_SPELLINGS = {"converse": "cachePoint", "breakpoints": "prompt_cache_breakpoint"}
_NO_TTL_ON_BEDROCK = re.compile(r"anthropic\.claude-(sonnet|opus)-4-20")


def marker_key(api):
    return _SPELLINGS.get(api, "cache_control" if api in CLAUDE else None)


def marked_blocks(body):
    """Each marked block, with its marker's key and the block before it, in the order of the cache."""
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools", [])
    messages = body.get("messages") or body.get("input") or []
    contents = [
        part for message in messages for part in (message.get("content"), message.get("output"), [message])
    ]
    for blocks in (tools, body.get("system"), *contents):
        for before, block in zip([{}, *blocks], blocks, strict=False) if isinstance(blocks, list) else ():
            yield from ((block, key, before) for key in MARKERS if key in block)


def refusal(api, url, body):
    """Why the request is refused, or None."""
    marked = list(marked_blocks(body))
    is_implicit = api == "breakpoints" and body.get("prompt_cache_options", {}).get("mode") != "explicit"
    if len(marked) + is_implicit > 4:
        return "more than four markers"
    for block, key, before in marked:
        if key != marker_key(api):
            return f"{key} is unknown here"
        if block.get("type") == "thinking" or (key == "cachePoint" and "reasoningContent" in before):
            return "a marker on reasoning"
        if api == "breakpoints" and block.get("type") != "input_text":
            return "a breakpoint that is not on a part of the input"
        if "ttl" in block[key] and _NO_TTL_ON_BEDROCK.search(url):
            return "this model takes no ttl"
    lifetimes = [SECONDS[block[key].get("ttl", "5m")] for block, key, _ in marked]
    if api in CLAUDE and lifetimes != sorted(lifetimes, reverse=True):
        return "a longer lifetime after a shorter one"
    is_forced = body.get("tool_choice") in ({"type": "any"}, "required")
    if body.get("max_tokens") == 0 and (is_forced or "thinking" in body):
        return "max_tokens: 0 beside an option that needs an answer"
    return None

"""A simulated provider. Its usage follows from the requests and the documented rules, and it shares no
code with otel_cache's diagnosis."""

import functools
import itertools
import json
import re

from testbed import answers
from testbed.diagnosis.apis import BY_MARKER, CLAUDE

TOKEN = re.compile(r"\w{1,6}|[^\w\s]")  # JSON is denser than prose, as with a real tokenizer
LOOK_BACK = 20
SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
RULES = {  # minimum tokens, lifetime in seconds, the request members that are part of the key
    "chat": (1024, 1800, ("reasoning_effort", "prompt_cache_key")),
    "responses": (1024, 1800, ("reasoning", "prompt_cache_key")),
    "breakpoints": (1024, 1800, ("text", "prompt_cache_key")),
    "gemini": (2048, 3600, ()),
    "messages": (1024, 300, ("tool_choice", "thinking")),
    "gateway": (1024, 300, ("tool_choice",)),
    "invoke": (1024, 300, ("tool_choice", "thinking")),
    "converse": (1024, 300, ("additionalModelRequestFields",)),
}


def blocks_of(body):
    """[tokens, marker] for each block of the prompt in the order of the cache, and the first message's."""
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools", [])
    system = (
        body.get("system") or body.get("instructions") or body.get("systemInstruction", {}).get("parts", [])
    )
    raw, first_message = [*tools, *([system] if isinstance(system, str) else system)], None
    for message in body.get("messages") or body.get("input") or body.get("contents"):
        if first_message is None and message.get("role") not in ("system", "developer"):
            first_message = sum("cachePoint" not in block for block in raw)
        content = message.get("content") or message.get("parts")
        extras = [message[key] for key in ("reasoning_content", "tool_call_id") if key in message]
        raw += [*extras, *content] if isinstance(content, list) else [message]
    blocks = []
    for block in raw:
        if isinstance(block, str):
            blocks.append([_tokens(block), None])
        elif "cachePoint" in block:
            blocks[-1][1] = block["cachePoint"]
        else:
            content = {key: value for key, value in block.items() if key not in _MARKERS}
            marker = next(filter(None, map(block.get, _MARKERS)), None)
            blocks.append([_tokens(block.get("text") or json.dumps(content)), marker])
    return blocks, first_message


@functools.lru_cache(maxsize=4096)
def _tokens(text):
    return tuple(TOKEN.findall(text))


class Provider:
    def __init__(self, api, latency=0):
        self.api, self.now, self.latency = api, 0.0, latency
        self._stored = {}  # by the hash of a prefix: from when it can be read, its last use, and its lifetime
        self.before_storing = None  # called once, between reading the cache and writing it
        self.fail_next = self.ignores_markers = False

    def evict(self):
        self._stored.clear()

    def answer(self, url, account, body):
        """The response's body, or None for a failure."""
        if self.fail_next:
            self.fail_next = False
            return None
        now, (minimum, lifetime, params) = self.now, RULES[self.api]
        lifetime = 300 if body.get("prompt_cache_retention") == "in_memory" else lifetime
        key, options = (
            hash((url, account, body.get("model"))),
            json.dumps([body.get(name) for name in params]),
        )
        blocks, first_message = blocks_of(body)
        held = 3000 if body.get("previous_response_id") or body.get("cachedContent") else 0
        total = held + sum(len(tokens) for tokens, _ in blocks)

        asked = body.get("prompt_cache_options", {})
        if self.api == "breakpoints" and asked.get("mode") != "explicit":
            blocks[-1][1] = blocks[-1][1] or {"mode": "implicit"}
        if self.api not in BY_MARKER:
            flat = list(itertools.chain.from_iterable(tokens for tokens, _ in blocks))
            blocks = [
                (tuple(flat[n : n + 128]), {"mode": "automatic"}) for n in range(0, len(flat) - 127, 128)
            ]
        prefixes, size = [], 0
        for index, (tokens, marker) in enumerate(blocks):
            # Claude's options are in the key of the messages only.
            key = hash((key, tokens, options if index >= first_message or self.api not in CLAUDE else None))
            size += len(tokens)
            is_stored = marker and size >= minimum and not self.ignores_markers
            prefixes.append(
                (key, size, is_stored and SECONDS.get(marker.get("ttl", asked.get("ttl")), lifetime))
            )
        stored = [n for n, prefix in enumerate(prefixes) if prefix[2]]
        reach = LOOK_BACK if self.api in CLAUDE else len(prefixes) if self.api in BY_MARKER else 1
        reachable = {n for end in stored for n in range(max(0, end - reach + 1), end + 1)}
        hit = max((n for n in reachable if self._holds(prefixes[n][0], now)), default=None)
        read = held + (0 if hit is None else prefixes[hit][1])

        interruption, self.before_storing = self.before_storing, None
        if interruption:
            interruption()
        if hit is not None:
            since, _, seconds = self._stored[prefixes[hit][0]]
            self._stored[prefixes[hit][0]] = since, now, seconds
        for key, _, seconds in (prefixes[n] for n in stored):
            since, _, had = self._stored[key] if self._is_alive(key, now) else (now + self.latency, 0, 0)
            self._stored[key] = since, now, max(had, seconds)
        write = held + prefixes[stored[-1]][1] - read if stored else 0
        long_write = max(
            [held + size - read for _, size, seconds in prefixes if (seconds or 0) > lifetime], default=0
        )
        return self._body(
            body.get("model") or re.search("model/([^/]*)|$", url)[1], total, read, write, max(0, long_write)
        )

    def _is_alive(self, key, now):
        return key in self._stored and sum(self._stored[key][1:]) >= now

    def _holds(self, key, now):
        return self._is_alive(key, now) and self._stored[key][0] <= now

    def _body(self, model, total, read, write, long_write):
        uncached = total - read - write
        details = {"cached_tokens": read} | ({"cache_write_tokens": write} if self.api in BY_MARKER else {})
        if long_write and self.api == "breakpoints":
            details["cache_write_tokens_details"] = {
                "ttl_12h_tokens": long_write,
                "ttl_30m_tokens": write - long_write,
            }
        by_lifetime = {
            "ephemeral_1h_input_tokens": long_write,
            "ephemeral_5m_input_tokens": write - long_write,
        }
        if long_write and self.api == "gateway":
            details["cache_creation_token_details"] = by_lifetime
        if self.api in ("chat", "gateway"):
            usage = {"prompt_tokens": total, "completion_tokens": 50, "prompt_tokens_details": details}
            return answers.chat(model=model, usage=usage)
        if self.api in ("responses", "breakpoints"):
            usage = {"input_tokens": total, "output_tokens": 50, "input_tokens_details": details}
            return answers.response(model=model, usage=usage)
        if self.api == "gemini":
            usage = {"promptTokenCount": total, "candidatesTokenCount": 50}
            return answers.gemini(usageMetadata=usage | ({"cachedContentTokenCount": read} if read else {}))
        if self.api == "converse":
            cache = {"cacheReadInputTokens": read, "cacheWriteInputTokens": write}
            cache |= {"cacheDetails": [{"ttl": "1h", "inputTokens": long_write}]} if long_write else {}
            return answers.converse(
                usage={"inputTokens": uncached, "outputTokens": 50, "totalTokens": total + 50, **cache}
            )
        return answers.message(
            model=model or "claude-sonnet-4-6",
            usage=answers.message_usage(uncached, read, write, cache_creation=by_lifetime),
        )

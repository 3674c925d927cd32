"""How each format lays out a prompt."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from otel_cache.wire.fields import Json, items, mapping

# Request headers that are part of a cache key.
CACHE_HEADERS = ("anthropic-beta", "x-grok-conv-id")

MARKER_KEYS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
# What a block is, by its `type` or by one of its keys.
REASONING_MEMBERS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
REASONING_NAMES = frozenset(
    {"thinking", "redacted_thinking", "reasoningContent", "thought", *REASONING_MEMBERS}
)
CALL_NAMES = frozenset({"tool_use", "tool_calls", "toolUse", "functionCall", "function_call"})
RESULT_NAMES = frozenset({"tool_result", "toolResult", "functionResponse", "function_response"})
IMAGE_NAMES = frozenset({"image", "image_url", "input_image"})
MEDIA_NAMES = IMAGE_NAMES | {
    *("document", "file", "input_file", "input_audio", "audio", "audio_url", "video", "video_url"),
    *("inlineData", "fileData", "inline_data", "file_data"),
    *("document_url", "container_upload"),
}
CITABLE_NAMES = frozenset({"document", "search_result"})
# Members that tie a tool's call to its result, or name an item. Frameworks make them anew.
ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId")
# Members that name a document, which converters make up.
FILE_NAME_KEYS = ("name", "filename")
# Members of a Responses message that the model does not see.
ITEM_KEYS = ("type", "id", "status")
# Members that hold encrypted reasoning.
SEALED_KEYS = ("signature", "thoughtSignature", "thought_signature", "encrypted_content", "data")
# Members of a block that hold further blocks.
NESTING_KEYS = ("content", "output", "function", "parts", *sorted(CALL_NAMES | RESULT_NAMES))


@dataclass(slots=True)
class Prompt:
    """A request's parts in the order that a cache matches them, each under its path as sent."""

    tools: Sequence[tuple[str, Any]] = ()
    system: Sequence[tuple[str, Any]] = ()
    messages: Sequence[Any] = ()
    messages_path: str = "messages"
    first_message: int = 0  # the ones before it are in `system`
    content_key: str = "content"
    history_on_server: bool = False


def asks_for_citations(block: Json) -> bool:
    return bool(mapping((mapping(block.get("document")) or block).get("citations")).get("enabled"))


def indexed(path: str, values: object) -> list[tuple[str, Any]]:
    listed = items(values)
    return list(zip(_paths(path, len(listed)), listed, strict=False)) if listed else []


@functools.lru_cache(maxsize=32)
def _paths(path: str, count: int) -> tuple[str, ...]:
    return tuple([sys.intern(f"{path}[{index}]") for index in range(count)])


def leading_system(messages: Sequence[Any], path: str) -> tuple[list[tuple[str, Any]], int]:
    """The blocks of the system messages that open a conversation, and how many messages they fill."""
    blocks: list[tuple[str, Any]] = []
    for index, message in enumerate(map(mapping, messages)):
        if message.get("role") not in ("system", "developer"):
            return blocks, index
        content, place = message.get("content"), f"{path}[{index}]"
        parts = items(content)
        if len(parts) > 1:
            blocks += indexed(f"{place}.content", parts)
        else:
            blocks.append((place, parts[0] if parts else content))
        if "cache_control" in message:
            blocks.append((place, {"cachePoint": message["cache_control"]}))
    return blocks, len(messages)


def chat(body: Json) -> Prompt:
    messages = items(body.get("messages"))
    system, first_message = leading_system(messages, "messages")
    tools_key = "functions" if body.get("functions") else "tools"
    google = mapping(mapping(body["extra_body"]).get("google")) if "extra_body" in body else body
    return Prompt(
        tools=indexed(tools_key, body.get(tools_key)),
        system=system,
        messages=messages,
        first_message=first_message,
        history_on_server=bool(body.get("context_id") or google.get("cached_content")),
    )


def responses(body: Json) -> Prompt:
    given = body.get("input")
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else items(given)
    on_server = bool(body.get("previous_response_id") or body.get("conversation") or body.get("prompt"))
    system, first_message = ([], 0) if on_server else leading_system(messages, "input")
    if instructions := body.get("instructions"):
        system.insert(0, ("instructions", instructions))
    return Prompt(
        tools=indexed("tools", body.get("tools")),
        system=system,
        messages=messages,
        messages_path="input",
        first_message=first_message,
        history_on_server=on_server,
    )


def messages(body: Json) -> Prompt:
    system = body.get("system")
    return Prompt(
        tools=indexed("tools", body.get("tools")),
        system=[("system", system)] if system and isinstance(system, str) else indexed("system", system),
        messages=items(body.get("messages")),
        history_on_server=bool(body.get("thread")),
    )


def gemini(body: Json) -> Prompt:
    tools: list[tuple[str, Any]] = []
    for path, tool in indexed("tools", body.get("tools")):
        others = dict(mapping(tool))
        for key in ("functionDeclarations", "function_declarations"):
            tools += indexed(f"{path}.{key}", others.pop(key, None))
        if others:
            tools.append((path, others))
    system_key = "system_instruction" if "system_instruction" in body else "systemInstruction"
    parts = _one_or_many(mapping(body.get(system_key)).get("parts"))
    return Prompt(
        tools=tools,
        system=[(system_key, parts[0])] if len(parts) == 1 else indexed(f"{system_key}.parts", parts),
        messages=_one_or_many(body.get("contents")),
        messages_path="contents",
        content_key="parts",
        history_on_server=any(map(body.get, ("cachedContent", "cached_content", "continuationToken"))),
    )


def _one_or_many(value: object) -> Sequence[Any]:
    """Gemini takes a single object wherever it takes a list."""
    return [value] if isinstance(value, dict) else items(value)


def converse(body: Json) -> Prompt:
    return Prompt(
        tools=indexed("toolConfig.tools", mapping(body.get("toolConfig")).get("tools")),
        system=indexed("system", body.get("system")),
        messages=items(body.get("messages")),
        history_on_server="promptVariables" in body,
    )


def invoke(body: Json) -> Prompt:
    if "anthropic_version" in body:
        return messages(body)
    is_nova = any(key in body for key in ("schemaVersion", "inferenceConfig", "system", "toolConfig"))
    return converse(body) if is_nova else chat(body)

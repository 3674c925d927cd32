"""OpenAI Responses, over HTTP and websockets, and the Realtime API that shares its shape."""

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire import prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, counts, items, mapping, name, timestamp, within
from otel_cache.wire.openai_style import (
    MODALITY_FIELDS,
    READ_FIELDS,
    TTL_FIELDS,
    WRITE_FIELDS,
    charge,
    first_count,
    whole_input,
)
from otel_cache.wire.reply import Reply

# Tools that are billed by the container, the image or the post, none of which the usage counts.
_UNCOUNTED_FEES = {f"{tool}_call": tool for tool in ("code_interpreter", "image_generation", "x_search")}
_SERVER_TOOL_CALLS = frozenset(
    f"{tool}_call"
    for tool in (
        "web_search",
        "file_search",
        "code_interpreter",
        "image_generation",
        "mcp",
        "tool_search",
        "x_search",
    )
)


def absorb(reply: Reply, event: Json) -> None:
    if event.get("type") == "error":
        reply.fail(event.get("error") or {"code": event.get("code")})
        return
    response = mapping(event.get("response"))
    if not response and str(event.get("type")).startswith("response."):
        return  # an item's event: its id or error is not the response's
    response = response or event
    reply.take(response)
    status = name(response.get("status"))
    reply.background = response.get("background") is True or reply.background
    reply.running = status in ("queued", "in_progress")
    kinds = [name(mapping(item).get("type")) for item in items(response.get("output"))]
    if not _SERVER_TOOL_CALLS.isdisjoint(kinds):
        reply.multi_turn = True
    if reply.multi_turn or "shell_call" in kinds:
        _count_tools(reply, response)
    if conversation := response.get("conversation"):
        reply.take_conversation(conversation)
    reply.finished_at = timestamp(response.get("completed_at") or response.get("created_at"))
    if status == "completed":
        reply.finish("tool_calls" if "function_call" in kinds else "stop")
    elif status and not reply.running:
        details = mapping(response.get("incomplete_details") or response.get("status_details"))
        reply.finish(details.get("reason") or status)
        if status == "failed":
            reply.fail(response.get("error") or details.get("error"))
    diagnostics = mapping(response.get("prompt_cache_diagnostics"))
    if diagnostics and diagnostics.get("type") != "cache_hit":
        reply.provider_reason = name(diagnostics.get("reason") or diagnostics.get("type"))


def _count_tools(reply: Reply, response: Json) -> None:
    searches = file_searches = 0
    for item in map(mapping, items(response.get("output"))):
        kind = name(item.get("type")) or ""
        if item.get("status") == "failed":
            continue
        if kind == "web_search_call":  # opening a page, or looking in one, is free
            searches += mapping(item.get("action")).get("type", "search") == "search"
        elif kind == "file_search_call":
            file_searches += 1
        elif kind in _UNCOUNTED_FEES:
            reply.add_fee(_UNCOUNTED_FEES[kind])
        elif kind == "shell_call" and "container_id" in mapping(item.get("environment")):
            reply.add_fee("code_interpreter")  # a hosted shell runs in the same containers
    billed = count(mapping(mapping(response.get("tool_usage")).get("web_search")).get("num_requests"))
    reply.web_searches, reply.file_searches = (searches if billed is None else billed), file_searches


def usage(reply: Reply, known_provider: bool) -> Usage:
    raw = reply.usage
    if not raw or (reply.running and reply.background):
        return NO_USAGE
    suffix = "token_details" if "input_token_details" in raw else "tokens_details"  # Realtime's spelling
    details, output_details = mapping(raw.get(f"input_{suffix}")), mapping(raw.get(f"output_{suffix}"))
    read, read_field = first_count(
        (details, READ_FIELDS, f"usage.input_{suffix}"), (raw, ("cache_read_input_tokens",), "usage")
    )
    write, _ = first_count(
        (details, WRITE_FIELDS, ""),
        (raw, ("cache_creation_input_tokens",), ""),
    )
    prompt = whole_input(raw, count(raw.get("input_tokens")), (read or 0) + (write or 0), known_provider)
    output = count(raw.get("output_tokens"))
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read=read,
        cache_write=write,
        reasoning_tokens=count(output_details.get("reasoning_tokens")),
        read_field=read_field,
        write_by_lifetime=within(counts(details.get("cache_write_tokens_details"), TTL_FIELDS), write),
        input_by_modality=within(counts(details, MODALITY_FIELDS), prompt),
        output_by_modality=within(counts(output_details, MODALITY_FIELDS), output),
        read_by_modality=within(counts(details.get("cached_tokens_details"), MODALITY_FIELDS), read),
        charge=charge(raw, known_provider),
        multi_turn=reply.multi_turn,
        web_searches=reply.web_searches,
        file_searches=reply.file_searches,
        other_fees=reply.other_fees,
    )


_CLUES = (rb'usage"\s*:\s*\{',)  # a gateway may send events of its own after the last
RESPONSES = Format("responses", absorb, usage, prompts.responses, clues=_CLUES)
# Compaction, retrieval and websocket turns: the request does not show the prompt that was billed.
RESPONSES_WITHOUT_PROMPT = Format("responses", absorb, usage, clues=_CLUES)

_PROMPT_KEYS = ("input", "prompt", "previous_response_id")
ROUTES = (
    Route("POST", r"/responses", RESPONSES, "chat", "openai", _PROMPT_KEYS),
    Route("POST", r"/responses/compact", RESPONSES_WITHOUT_PROMPT, "chat", "openai", _PROMPT_KEYS),
    Route("POST", r"/responses/[^/]+/cancel", RESPONSES_WITHOUT_PROMPT, "chat", "openai", retrieval=True),
    Route("GET", r"/responses/[^/]+", RESPONSES_WITHOUT_PROMPT, "chat", "openai", retrieval=True),
)

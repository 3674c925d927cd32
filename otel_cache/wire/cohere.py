"""Cohere's own chat APIs: v2, which streams events, and v1, which streams JSON Lines."""

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire import prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, items, mapping, merge, name
from otel_cache.wire.reply import Reply


def absorb(reply: Reply, event: Json) -> None:
    # A stream's last event holds the totals: v2's in `delta`, and v1's in `response`.
    for part in (event, mapping(event.get("delta")), mapping(event.get("response"))):
        reply.id = name(part.get("id") or part.get("generation_id")) or reply.id
        for key in ("usage", "meta"):
            if raw := mapping(part.get(key)):
                merge(reply.usage, raw)
                reply.usage_path = key
        if reason := name(part.get("finish_reason")):
            reply.finish(reason)
            if reason in ("ERROR", "TIMEOUT"):
                reply.fail({"code": reason.lower()})


def _tokens(source: object, key: str) -> int | None:
    """Cohere's schema makes every count a float."""
    value = mapping(source).get(key)
    return count(int(value) if isinstance(value, float) and value.is_integer() else value)


def usage(reply: Reply, _known_provider: bool) -> Usage:
    """The conventions ask for the billed counts, which leave out Cohere's own template."""
    raw = reply.usage
    counted = raw.get("billed_units") or raw.get("tokens")
    if not counted:
        return NO_USAGE
    billed, read = _tokens(counted, "input_tokens"), _tokens(raw, "cached_tokens")
    if billed is not None and read is not None and read > billed:
        # Then the read includes the template, which opens the prompt.
        template = (_tokens(raw.get("tokens"), "input_tokens") or read) - billed
        read = min(billed, max(0, read - template))
    return Usage(
        input_tokens=billed,
        output_tokens=_tokens(counted, "output_tokens"),
        cache_read=read,
        read_field=None if read is None else f"{reply.usage_path}.cached_tokens",
    )


def _v1_prompt(body: Json) -> prompts.Prompt:
    return prompts.Prompt(
        tools=prompts.indexed("tools", body.get("tools")),
        system=[("preamble", body["preamble"])] if body.get("preamble") else (),
        messages=[*items(body.get("chat_history")), {"role": "USER", "message": body.get("message")}],
        messages_path="chat_history",
        content_key="message",
        history_on_server=bool(body.get("conversation_id")),
    )


COHERE = Format("cohere", absorb, usage, prompts.chat, clues=(rb"message-end",))
COHERE_V1 = Format("cohere_v1", absorb, usage, _v1_prompt, json_lines=True)
COHERE_GENERATE = Format("cohere_generate", absorb, usage, json_lines=True)

ROUTES = (
    Route("POST", r"/v2/chat", COHERE, "chat", "cohere", ("messages",)),
    Route("POST", r"/v1/chat", COHERE_V1, "chat", "cohere", ("message",)),
    Route("POST", r"/v1/generate", COHERE_GENERATE, "text_completion", "cohere", ("prompt",)),
)

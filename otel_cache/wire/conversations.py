"""Mistral's Conversations API, whose history is held by the server."""

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire import chat
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, items, mapping, merge, name, total
from otel_cache.wire.reply import Reply


def absorb(reply: Reply, event: Json) -> None:
    reply.take_conversation(event.get("conversation_id"))
    # Only the entries name the model, and an append or a call to an agent does not ask for one.
    for entry in (event, *map(mapping, items(event.get("outputs")))):
        reply.model = name(entry.get("model")) or reply.model
    if raw := mapping(event.get("usage")):
        merge(reply.usage, raw)
        reply.finish("stop")
    if event.get("type") == "conversation.response.error":
        reply.fail(event)


def usage(reply: Reply, known_provider: bool) -> Usage:
    if not reply.usage:
        return NO_USAGE
    plain = chat.usage(reply, known_provider)
    fetched = count(reply.usage.get("connector_tokens"))  # what built-in tools added to the prompt
    has_run_tools = any(mapping(reply.usage.get("connectors")).values())
    return plain._replace(
        input_tokens=total(plain.input_tokens, fetched),
        multi_turn=has_run_tools or bool(fetched),
        other_fees=("connectors",) if has_run_tools else (),
    )


CONVERSATIONS = Format(
    "conversations",
    absorb,
    usage,
    # The model is first named after the opening events when a built-in tool runs before the answer.
    clues=(rb'usage"\s*:\s*\{', rb"conversation\.response\.", rb"tool\.execution\.", rb"agent\.handoff\."),
)

# OpenAI has these paths too, for storing items. Its requests have none of these members.
_PROMPT_KEYS = ("inputs", "from_entry_id", "tool_confirmations")
ROUTES = (
    Route("POST", r"/conversations(/[^/]+(/restart)?)?", CONVERSATIONS, "chat", "mistral", _PROMPT_KEYS),
)

"""Bedrock InvokeModel: the model's own body, with Bedrock's counts in headers or on the last event."""

from otel_cache.records.usage import Usage
from otel_cache.wire import chat, converse, messages, prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, mapping, merge, total, within
from otel_cache.wire.reply import Reply

METRICS = "amazon-bedrock-invocationMetrics"
HEADERS = {
    "x-amzn-bedrock-input-token-count": "inputTokenCount",
    "x-amzn-bedrock-output-token-count": "outputTokenCount",
    "x-amzn-bedrock-cache-read-input-token-count": "cacheReadInputTokenCount",
    "x-amzn-bedrock-cache-write-input-token-count": "cacheWriteInputTokenCount",
}


def absorb(reply: Reply, event: Json) -> None:
    if "choices" in event:
        chat.absorb(reply, event)
    elif "type" in event or "stop_reason" in event:
        messages.absorb(reply, event)
    else:
        converse.absorb(reply, event)
    if METRICS in event:
        merge(reply.side_counts, mapping(event[METRICS]))
        reply.side_counts["path"] = f"{METRICS}.cacheReadInputTokenCount"


def usage(reply: Reply, _known_provider: bool) -> Usage:
    raw, billed = reply.usage, reply.side_counts
    is_chat = "prompt_tokens" in raw
    own = (chat.CHAT if is_chat else converse.CONVERSE if "inputTokens" in raw else messages.MESSAGES).usage(
        reply, True
    )
    uncached = count(billed.get("inputTokenCount"))
    if uncached is None or own.multi_turn:
        return own

    def prefer(key: str, otherwise: int | None) -> int | None:
        return otherwise if (value := count(billed.get(key))) is None else value

    read = prefer("cacheReadInputTokenCount", own.cache_read)
    write = prefer("cacheWriteInputTokenCount", own.cache_write)
    read_field = own.read_field
    if read != own.cache_read:
        read_field = billed.get("path", "x-amzn-bedrock-cache-read-input-token-count")
    return own._replace(  # Bedrock's count is known to leave the cache out only for Claude and Nova.
        input_tokens=own.input_tokens if is_chat else total(uncached, read, write),
        output_tokens=prefer("outputTokenCount", own.output_tokens),
        cache_read=read,
        cache_write=write,
        read_field=read_field,
        write_by_lifetime=within(dict(own.write_by_lifetime), write),
    )


INVOKE = Format("invoke", absorb, usage, prompts.invoke)

# Bedrock's other models make no text.
_TEXT_MODEL = r"(?!.*(embed|rerank|image-generator|nova-canvas|nova-reel|stability\.|luma\.))(?P<model>.+)"
ROUTES = (
    Route(
        "POST",
        rf"/model/{_TEXT_MODEL}/invoke(-with-response-stream)?",
        INVOKE,
        "chat",
        "aws.bedrock",
        ("messages", "prompt", "inputText", "message"),
    ),
)

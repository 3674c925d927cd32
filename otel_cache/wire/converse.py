"""Bedrock Converse, and Nova's InvokeModel body, which is nearly the same."""

from otel_cache.records.usage import LIFETIMES, NO_USAGE, Usage
from otel_cache.wire import prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, mapping, merge, name, tally, total, within
from otel_cache.wire.openai_style import first_count
from otel_cache.wire.reply import Reply


def absorb(reply: Reply, event: Json) -> None:
    stop = mapping(event.get("messageStop")) or event
    reply.finish(stop.get("stopReason"))
    if own_fields := stop.get("additionalModelResponseFields"):
        reply.take_edits(mapping(own_fields).get("context_management"))
    summary = mapping(event.get("metadata")) or event
    if raw := mapping(summary.get("usage")):
        merge(reply.usage, raw)
        latency = mapping(summary.get("performanceConfig")).get("latency")
        reply.take_tier(mapping(summary.get("serviceTier")).get("type"), latency)
    if invoked := name(mapping(mapping(summary.get("trace")).get("promptRouter")).get("invokedModelId")):
        reply.model = invoked.rpartition("/")[2]  # the rest of the ARN holds the account's id


def usage(reply: Reply, _known_provider: bool) -> Usage:
    raw = reply.usage
    if not raw:
        return NO_USAGE
    read, read_field = first_count((raw, ("cacheReadInputTokens", "cacheReadInputTokenCount"), "usage"))
    write, _ = first_count((raw, ("cacheWriteInputTokens", "cacheWriteInputTokenCount"), ""))
    prompt, output = count(raw.get("inputTokens")), count(raw.get("outputTokens"))
    # OpenAI's models have been reported to count the cache in `inputTokens`, which the total then shows.
    cached = (read or 0) + (write or 0)
    has_cache = prompt is not None and prompt >= cached and total(prompt, output) == raw.get("totalTokens")
    return Usage(
        input_tokens=prompt if has_cache else total(prompt, cached),
        output_tokens=output,
        cache_read=read,
        cache_write=write,
        read_field=read_field,
        write_by_lifetime=within(tally(raw.get("cacheDetails"), "ttl", "inputTokens", LIFETIMES), write),
    )


CONVERSE = Format("converse", absorb, usage, prompts.converse, finish=b"messageStop")

ROUTES = (
    Route(
        "POST",
        r"/model/(?P<model>.+)/converse(-stream)?",
        CONVERSE,
        "chat",
        "aws.bedrock",
        ("messages", "promptVariables"),
    ),
)

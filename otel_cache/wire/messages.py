"""Anthropic Messages, whose input count leaves the cache out."""

from collections import Counter
from collections.abc import Sequence

from otel_cache.records.usage import LIFETIMES, NO_CATEGORY, NO_USAGE, UNSEEN_CATEGORY, Usage
from otel_cache.wire import prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, counts, items, mapping, name, total, within
from otel_cache.wire.openai_style import charge
from otel_cache.wire.reply import Reply

LIFETIME_FIELDS = {f"ephemeral_{lifetime}_input_tokens": lifetime for lifetime in LIFETIMES}
_MOST_FALLBACKS = 16
# The events `message_delta`, and a fallback's block with its `trigger`. One pattern reads a stream once.
_CLUES = (rb'g(?:e_delta"|ger"\s*:)',)


def absorb(reply: Reply, event: Json) -> None:
    message = mapping(event.get("message")) or event
    reply.take(message)
    for part in (message, mapping(event.get("delta"))):
        reply.finish(part.get("stop_reason"))
        if part.get("stop_reason") == "refusal":
            reply.refusal = _category(part.get("stop_details"))
        if part.get("container"):
            reply.add_fee("code_interpreter")
        if "diagnostics" in part:
            reason = mapping(mapping(part["diagnostics"]).get("cache_miss_reason")).get("type")
            reply.provider_reason = name(reason) or reply.provider_reason
    reply.take_edits(event.get("context_management") or message.get("context_management"))
    if "content_block" in event or "iterations" in reply.usage:
        for block in map(mapping, (event.get("content_block"), *items(message.get("content")))):
            if block.get("type") == "fallback" and len(reply.declined) < _MOST_FALLBACKS:
                reply.declined += (_category(block.get("trigger")),)
    if event.get("type") == "error":
        reply.fail(event.get("error"))
    if reply.usage.get("speed") == "fast":
        reply.service_tier = "fast"


def _category(details: object) -> str:
    return (name(mapping(details).get("category")) or NO_CATEGORY) if details else UNSEEN_CATEGORY


def usage(reply: Reply, _known_provider: bool) -> Usage:
    raw = reply.usage
    if not raw:
        return NO_USAGE
    top = _turn(raw)
    if reply.refusal and top.output_tokens == 0:
        top = top._replace(refusal=reply.refusal)
    # A container is billed by the hour, but it is free in a request that uses the web tools.
    tools = mapping(raw.get("server_tool_use"))
    if reply.other_fees and not (tools.get("web_search_requests") or tools.get("web_fetch_requests")):
        top = top._replace(other_fees=reply.other_fees)
    turns = [mapping(turn) for turn in items(raw.get("iterations"))]
    if len(turns) < 2 and all(turn.get("type") == "message" for turn in turns):
        return top

    def of_type(*kinds: str) -> list[tuple[str | None, Usage]]:
        return [(name(turn.get("model")), _turn(turn)) for turn in turns if turn.get("type") in kinds]

    # The top-level counts leave out compaction, advisors, and models that declined before a fallback.
    answers, compactions = of_type("message", "fallback_message"), of_type("compaction")
    counted = answers if of_type("fallback_message") else [(None, top)]
    if _added(top, counted)[:4] != _added(top, answers)[:4]:  # the four main counts
        answers = [(None, top._replace(web_searches=None))]
    else:
        answers = _with_refusals(answers, reply)
    # Each turn is priced alone: its own prompt decides whether it is a long one.
    searches = (None, Usage(0, 0, web_searches=top.web_searches))
    priced = (*answers, *compactions, *of_type("advisor_message"), searches)
    return _added(top._replace(turns=priced), counted + compactions)


def _with_refusals(answers: list[tuple[str | None, Usage]], reply: Reply) -> list[tuple[str | None, Usage]]:
    """A model's turns are one attempt, and every attempt but the last declined."""
    models = list(dict.fromkeys(model for model, _ in answers))
    is_told = len(reply.declined) == len(models) - 1
    declined = reply.declined if is_told else [UNSEEN_CATEGORY] * (len(models) - 1)
    categories = dict(zip(models, (*declined, reply.refusal), strict=False))
    spoke = {model for model, turn in answers if turn.output_tokens != 0}
    return [
        (model, turn if model in spoke else turn._replace(refusal=categories[model]))
        for model, turn in answers
    ]


def _turn(raw: Json) -> Usage:
    read, write = count(raw.get("cache_read_input_tokens")), count(raw.get("cache_creation_input_tokens"))
    uncached = raw.get("input_tokens")
    server_tools = mapping(raw.get("server_tool_use"))
    return Usage(
        input_tokens=total(0 if uncached == -1 and read else count(uncached), read, write),  # Kimi's full hit
        output_tokens=count(raw.get("output_tokens")),
        cache_read=read,
        cache_write=write,
        reasoning_tokens=count(mapping(raw.get("output_tokens_details")).get("thinking_tokens")),
        read_field=None if read is None else "usage.cache_read_input_tokens",
        write_by_lifetime=within(counts(raw.get("cache_creation"), LIFETIME_FIELDS), write),
        web_searches=count(server_tools.get("web_search_requests")),
        charge=charge(raw),
        multi_turn=any(server_tools.values()),
    )


def _added(top: Usage, turns: Sequence[tuple[str | None, Usage]]) -> Usage:
    def add(field: str) -> int | None:
        known = [value for _, turn in turns if (value := getattr(turn, field)) is not None]
        return count(sum(known)) if known else None

    lifetimes: Counter[str] = Counter()
    for _, turn in turns:
        lifetimes.update(turn.write_by_lifetime)
    return top._replace(
        input_tokens=add("input_tokens"),
        output_tokens=add("output_tokens"),
        cache_read=add("cache_read"),
        cache_write=add("cache_write"),
        write_by_lifetime=within(dict(lifetimes), add("cache_write")),
        multi_turn=True,
    )


MESSAGES = Format("messages", absorb, usage, prompts.messages, clues=_CLUES)

ROUTES = (
    Route(
        "POST",
        r"/messages",
        MESSAGES,
        "chat",
        "anthropic",
        ("messages",),
    ),
    Route(
        "POST",
        r"/anthropic/models/(?!count-tokens)(?P<model>[^/]+):(streamR|r)awPredict",
        MESSAGES,
        "chat",
        "gcp.vertex_ai",
        ("messages",),
    ),
)

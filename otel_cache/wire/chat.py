"""OpenAI Chat Completions and legacy Completions, with the dialects of compatible servers."""

import re

from otel_cache.records.usage import LIFETIMES, NO_USAGE, Usage
from otel_cache.wire import prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, counts, items, mapping, merge, total, within
from otel_cache.wire.messages import LIFETIME_FIELDS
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

_TOP_LEVEL_READS = (
    "prompt_cache_hit_tokens",
    "cached_tokens",
    "num_cached_tokens",
    "cache_read_input_tokens",
)
# OpenAI's models that search the web on every call, for a fee.
_SEARCH_MODEL = re.compile("-search-(preview|api)")
_LIFETIME_FIELDS = {
    **LIFETIME_FIELDS,
    **TTL_FIELDS,
    **{f"cached_write_tokens_{lifetime}": lifetime for lifetime in LIFETIMES},  # Bifrost
}


def absorb(reply: Reply, event: Json) -> None:
    for position, choice in enumerate(map(mapping, items(event.get("choices")))):
        reply.finish(choice.get("finish_reason"), choice.get("index", position))
        if mapping(choice.get("message") or choice.get("delta")).get("executed_tools"):  # Groq
            reply.add_fee("connectors")
        if "matched_stop" in choice:
            reply.software = "sglang"
        if usage := mapping(choice.get("usage")):  # Kimi
            merge(reply.usage, usage)
            reply.usage_path = f"choices[{position}].usage"
    if "x_groq" in event and (usage := mapping(mapping(event["x_groq"]).get("usage"))):
        merge(reply.usage, usage)
        reply.usage_path = "x_groq.usage"
    if event.get("web_search"):  # GLM
        reply.add_fee("web_search")
    if "timings" in event:  # llama.cpp
        merge(reply.side_counts, mapping(event["timings"]))
        reply.software = "llama.cpp"
    elif "prompt_token_ids" in event or "prompt_logprobs" in event:
        reply.software = reply.software or "vllm"
    reply.take(event)


def usage(reply: Reply, known_provider: bool) -> Usage:
    raw, timings, path = reply.usage, reply.side_counts, reply.usage_path
    if not raw and "cache_n" not in timings:
        return NO_USAGE
    details, output_details = (
        mapping(raw.get("prompt_tokens_details")),
        mapping(raw.get("completion_tokens_details")),
    )
    read, read_field = first_count(
        (details, READ_FIELDS, f"{path}.prompt_tokens_details"),
        (raw, _TOP_LEVEL_READS, path),
        (timings, ("cache_n",), "timings"),
    )
    write, _ = first_count((details, WRITE_FIELDS, ""), (raw, WRITE_FIELDS, ""))
    prompt, output = count(raw.get("prompt_tokens")), count(raw.get("completion_tokens"))
    if not raw:
        prompt, output = total(count(timings.get("prompt_n")), read), count(timings.get("predicted_n"))
    reasoning = count(output_details.get("reasoning_tokens"))
    inputs = counts(details, MODALITY_FIELDS)

    # Tokens that only the total accounts for were billed too.
    everything = count(raw.get("total_tokens"))
    if (
        prompt is not None
        and output is not None
        and everything
        and (rest := everything - prompt - output) > 0
    ):
        if rest == reasoning or (not reasoning and "gemini" in (reply.model or "")):  # xAI; Gemini
            output, reasoning = output + rest, rest
        elif rest == inputs.get("audio"):  # Mistral
            prompt += rest

    prompt = whole_input(raw, prompt, (read or 0) + (write or 0), known_provider)
    lifetimes = (
        raw.get("cache_creation")
        or details.get("cache_creation")
        or details.get("cache_creation_token_details")
        or details.get("cache_write_tokens_details")
        or details.get("cached_write_token_details")
    )
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read=read,
        cache_write=write,
        reasoning_tokens=reasoning,
        read_field=read_field,
        write_by_lifetime=within(counts(lifetimes, _LIFETIME_FIELDS), write),
        input_by_modality=within(inputs, prompt),
        output_by_modality=within(counts(output_details, MODALITY_FIELDS), output),
        web_searches=_web_searches(raw, details, reply.model or ""),
        charge=charge(raw, known_provider),
        other_fees=reply.other_fees,
    )


def _web_searches(raw: Json, details: Json, model: str) -> int | None:
    """Gateways pass on Claude's and Gemini's counts, in either of two places."""
    searches = count((mapping(raw.get("server_tool_use")) or details).get("web_search_requests"))
    return searches or (1 if _SEARCH_MODEL.search(model) else None)


def _context_usage(reply: Reply, known_provider: bool) -> Usage:
    """Doubao stores the whole prompt of a context that it creates."""
    plain = usage(reply, known_provider)
    return Usage(
        input_tokens=plain.input_tokens,
        output_tokens=plain.output_tokens,
        cache_read=plain.cache_read,
        cache_write=plain.uncached,
        read_field=plain.read_field,
    )


_FINISH = rb'finish_reason"\s*:\s*"[^"]'
CHAT = Format("chat", absorb, usage, prompts.chat, finish=_FINISH)
COMPLETIONS = Format("completions", absorb, usage, finish=_FINISH)
CREATE_CONTEXT = Format("create_context", absorb, _context_usage)

_DEPLOYMENT = r"(/deployments/(?P<model>[^/]+))?"
ROUTES = (
    Route(
        "POST",
        _DEPLOYMENT + r"/(chat/completions|agents/completions|text/chatcompletion_v2)",
        CHAT,
        "chat",
        "openai",
        ("messages",),
    ),
    Route(
        "POST",
        r"/mistralai/models/(?P<model>[^/]+):(streamR|r)awPredict",
        CHAT,
        "chat",
        "gcp.vertex_ai",
        ("messages", "prompt"),
    ),
    Route("POST", _DEPLOYMENT + r"/completions", COMPLETIONS, "text_completion", "openai", ("prompt",)),
    Route("POST", r"/context/create", CREATE_CONTEXT, "create_cache", "volcengine"),
)

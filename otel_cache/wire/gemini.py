"""Gemini's generateContent, its explicit caches, and the Live API's usage."""

from typing import Any

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire import prompts
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, items, mapping, merge, name, tally, timestamp, total, within
from otel_cache.wire.reply import MODALITIES, Reply, StoredCache

_TRAFFIC_TIERS = {  # Vertex's names
    "ON_DEMAND": "standard",
    "ON_DEMAND_FLEX": "flex",
    "ON_DEMAND_PRIORITY": "priority",
    "ON_DEMAND_OFFPEAK": "off_peak",
    "PROVISIONED_THROUGHPUT": "provisioned",
}


def absorb(reply: Reply, event: Json) -> None:
    reply.id = reply.id or name(event.get("responseId"))
    reply.model = reply.model or name(event.get("modelVersion"))
    # The Live API has `serverContent` in place of a candidate.
    for candidate in map(mapping, (*items(event.get("candidates")), event.get("serverContent"))):
        reply.finish(candidate.get("finishReason"), candidate.get("index"))
        if grounding := mapping(candidate.get("groundingMetadata")):
            _count_grounding(reply, grounding)
    if error := event.get("error"):
        reply.fail(error)
    if isinstance(raw := event.get("usageMetadata"), dict):
        merge(reply.usage, raw)
        if "trafficType" in raw or "serviceTier" in raw:
            reply.take_tier(_TRAFFIC_TIERS.get(name(raw.get("trafficType")) or "") or raw.get("serviceTier"))


def _count_grounding(reply: Reply, grounding: Json) -> None:
    """Several chunks of a stream may list the same queries. Google bills each distinct one."""
    lists = (items(grounding.get(key)) for key in ("webSearchQueries", "imageSearchQueries"))
    searches = sum(len(set(filter(None, map(name, queries)))) for queries in lists)
    sources = {kind for chunk in items(grounding.get("groundingChunks")) for kind in mapping(chunk)}
    if "maps" in sources:
        reply.add_fee("maps_grounding")
    if grounding.get("retrievalQueries"):
        reply.add_fee("retrieval")
    reply.web_searches = max(searches, reply.web_searches or 0)


def usage(reply: Reply, _known_provider: bool) -> Usage:
    raw = reply.usage
    if not raw:
        return NO_USAGE
    tool_prompt, thoughts = count(raw.get("toolUsePromptTokenCount")), count(raw.get("thoughtsTokenCount"))
    prompt = total(count(raw.get("promptTokenCount")), tool_prompt)
    answer = count(raw.get("candidatesTokenCount", raw.get("responseTokenCount")))
    output = total(answer, thoughts)
    if answer is None:  # a count of 0 is left out, which the total confirms
        everything = count(raw.get("totalTokenCount"))
        output = thoughts if prompt is None or everything is None else count(everything - prompt)
    read = count(raw.get("cachedContentTokenCount"))
    answer_details = raw.get("candidatesTokensDetails") or raw.get("responseTokensDetails")
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read=read,
        reasoning_tokens=thoughts,
        read_field=None if read is None else "usageMetadata.cachedContentTokenCount",
        input_by_modality=_modalities(raw.get("promptTokensDetails"), prompt),
        output_by_modality=_modalities(answer_details, output),
        read_by_modality=_modalities(raw.get("cacheTokensDetails"), read),
        multi_turn=bool(tool_prompt),
        web_searches=reply.web_searches,
        other_fees=reply.other_fees,
    )


def _modalities(details: object, whole: int | None) -> dict[str, int]:
    return within(tally(details, "modality", "tokenCount", MODALITIES), whole) if details else {}


def _absorb_cache(reply: Reply, body: Json) -> None:
    absorb(reply, body)
    reply.model = name((name(body.get("model")) or "").rpartition("/")[2])
    cache_id, expires = (name(body.get("name")) or "").rpartition("/")[2], timestamp(body.get("expireTime"))
    if cache_id and expires is not None:
        reply.cache = StoredCache(cache_id, timestamp(body.get("createTime")), expires)


def _cache_usage(reply: Reply, _known_provider: bool) -> Usage:
    stored = count(reply.usage.get("totalTokenCount"))
    return NO_USAGE if stored is None else Usage(input_tokens=stored, cache_write=stored)


def from_snake_case(value: Any) -> Any:
    """The wire's spelling of what the SDK's models dump."""
    if isinstance(value, list):
        return [from_snake_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    words = ((str(key).split("_"), item) for key, item in value.items() if item is not None)
    return {first + "".join(map(str.title, rest)): from_snake_case(item) for (first, *rest), item in words}


# Every chunk has running totals, so only the last needs parsing for those. An error is the last too.
_CLUES = (rb'"finishReason"', rb'"groundingMetadata"\s*:\s*\{\s*"')
GEMINI = Format(
    "gemini",
    absorb,
    usage,
    prompts.gemini,
    omits_zero=True,
    clues=_CLUES,
    running_total=b'"cachedContentTokenCount"',
)
LIVE = Format("live", absorb, usage, omits_zero=True)
CREATE_CACHE = Format("create_cache", _absorb_cache, _cache_usage, prompts.gemini)
KEPT_CACHE = Format("kept_cache", _absorb_cache, _cache_usage)  # one that is read, updated or deleted

ROUTES = (
    *(
        Route(method, r"/cachedContents/[^/]+", KEPT_CACHE, "update_cache", "gcp.gemini", retrieval=True)
        for method in ("GET", "PATCH", "DELETE")
    ),
    Route(
        "POST",
        r"/(?P<model>[^/]+):(streamGenerateContent|generateContent)",
        GEMINI,
        "generate_content",
        "gcp.gemini",
        ("contents",),
    ),
    Route(
        "POST",
        r"/cachedContents",
        CREATE_CACHE,
        "create_cache",
        "gcp.gemini",
        ("contents", "systemInstruction", "system_instruction"),
    ),
)

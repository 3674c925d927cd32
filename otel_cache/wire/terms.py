"""What only the request says of its bill."""

from otel_cache.records.usage import LIFETIMES
from otel_cache.wire.fields import Json, items, mapping, name
from otel_cache.wire.reply import Reply

_DISCOUNTED_WINDOWS = ("2h", "8h")


def note_terms(reply: Reply, body: Json) -> None:
    if tier := body.get("service_tier") or body.get("serviceTier"):
        reply.asked_tier = name(mapping(tier).get("type") or tier)  # Bedrock's is an object
    reply.asked_us_only = body.get("inference_geo") == "us"
    if body.get("background") is True:
        reply.background = True
        window = mapping(body.get("background_options")).get("completion_window")
        reply.completion_window = window if window in _DISCOUNTED_WINDOWS else None
    if conversation := body.get("conversation"):
        reply.take_conversation(conversation)
    if options := body.get("prompt_cache_options") or body.get("cache_control"):
        reply.asked_lifetime = _lifetime(options)


def note_marked_lifetime(reply: Reply, body: Json) -> None:
    """For Claude behind a gateway, which may not pass on the writes, or their split by lifetime."""
    lifetimes = set()
    tools = items(body.get("tools") or mapping(body.get("toolConfig")).get("tools"))
    for holder in (body, *tools, *items(body.get("system")), *items(body.get("messages"))):
        for block in (holder, *items(mapping(holder).get("content"))):
            if type(block) is dict and ("cache_control" in block or "cachePoint" in block):
                lifetimes.add(_lifetime(block.get("cache_control") or block.get("cachePoint")))
    if "1h" in lifetimes:
        reply.asked_lifetime, reply.has_mixed_lifetimes = "1h", len(lifetimes) > 1
    elif lifetimes:
        reply.asked_lifetime = "5m"


def _lifetime(marker: object) -> str | None:
    ttl = mapping(marker).get("ttl")
    return ttl if ttl in LIFETIMES else None

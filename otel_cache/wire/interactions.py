"""Gemini's Interactions API."""

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, count, mapping, merge, name, tally, total, within
from otel_cache.wire.reply import MODALITIES, Reply

_UNPRICED_TOOLS = {"google_maps": "maps_grounding", "retrieval": "retrieval"}


def absorb(reply: Reply, event: Json) -> None:
    merge(reply.usage, mapping(mapping(event.get("metadata")).get("total_usage")))
    interaction = mapping(event.get("interaction")) or event
    reply.take(interaction)
    if status := name(interaction.get("status")):
        reply.running = status in ("queued", "in_progress")
        if not reply.running:
            reply.finish(status)
        if status == "failed":
            reply.fail(interaction.get("error"))


def usage(reply: Reply, _known_provider: bool) -> Usage:
    raw = reply.usage
    if not raw or (reply.running and reply.background):
        return NO_USAGE
    thoughts, read = count(raw.get("total_thought_tokens")), count(raw.get("total_cached_tokens"))
    prompt = total(count(raw.get("total_input_tokens")), count(raw.get("total_tool_use_tokens")))
    output = total(count(raw.get("total_output_tokens")), thoughts)

    grounding = tally(raw.get("grounding_tool_count"), "type", "count", ("google_search", *_UNPRICED_TOOLS))

    def modalities(kind: str, whole: int | None) -> dict[str, int]:
        return within(tally(raw.get(f"{kind}_tokens_by_modality"), "modality", "tokens", MODALITIES), whole)

    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read=read,
        reasoning_tokens=thoughts,
        read_field=None if read is None else "usage.total_cached_tokens",
        input_by_modality=modalities("input", prompt),
        output_by_modality=modalities("output", output),
        read_by_modality=modalities("cached", read),
        web_searches=grounding.get("google_search"),
        other_fees=tuple(fee for tool, fee in _UNPRICED_TOOLS.items() if grounding.get(tool)),
    )


INTERACTIONS = Format("interactions", absorb, usage, omits_zero=True)

ROUTES = (
    Route("POST", r"/interactions", INTERACTIONS, "generate_content", "gcp.gemini", ("input",)),
    Route(
        "POST",
        r"/interactions/[^/]+[/:]cancel",
        INTERACTIONS,
        "generate_content",
        "gcp.gemini",
        retrieval=True,
    ),
    Route("GET", r"/interactions/[^/]+", INTERACTIONS, "generate_content", "gcp.gemini", retrieval=True),
)

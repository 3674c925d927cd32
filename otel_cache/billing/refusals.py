"""Claude's refusals before any output. They report their tokens, but only some categories are billed."""

from otel_cache.records.exchange import Exchange
from otel_cache.records.usage import NO_CATEGORY, UNSEEN_CATEGORY, Usage

# From Anthropic's "Refusals and fallback pricing", which holds on every platform.
_BILLED = ("bio", "frontier_llm", "reasoning_extraction")
_FREE = ("cyber", "cryptanalysis", "general_harms", NO_CATEGORY)
# How Converse and gateways pass a refusal on, without its category.
_FINISH_REASONS = frozenset({"refusal", "content_filter", "content_filtered"})
_NOTHING = ((None, Usage(0, 0)),)


def without_free_refusals(exchange: Exchange, usage: Usage) -> Usage:
    """What to price. A refusal whose category is not known is left out too, and marked as missing."""
    reply = exchange.reply
    if usage.output_tokens != 0 and not usage.turns:
        return usage
    if not any(
        "claude" in (name or "") for name in (reply.model, exchange.model_behind, exchange.request.model)
    ):
        return usage
    if not (usage.turns or usage.refusal or _FINISH_REASONS.isdisjoint(reply.finish_reasons.values())):
        usage = usage._replace(refusal=UNSEEN_CATEGORY)
    turns = usage.turns or ((None, usage),)
    unbilled = {turn.refusal for _, turn in turns if turn.refusal and turn.refusal not in _BILLED}
    if not unbilled:
        return usage
    return usage._replace(
        turns=tuple(pair for pair in turns if pair[1].refusal not in unbilled) or _NOTHING,
        other_fees=usage.other_fees + (("refusal",) if unbilled.difference(_FREE) else ()),
    )

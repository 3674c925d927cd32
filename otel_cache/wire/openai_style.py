"""What Chat Completions and Responses have in common, across the vendors that imitate them."""

from otel_cache.records.usage import LIFETIMES
from otel_cache.wire.fields import Json, count, dollars, mapping, total
from otel_cache.wire.reply import MODALITIES

MODALITY_FIELDS = {f"{modality}_tokens": modality for modality in MODALITIES}
TTL_FIELDS = {f"ttl_{lifetime}_tokens": lifetime for lifetime in LIFETIMES}
# The names of the cache counts among the input's details. The last of each is Bifrost's.
READ_FIELDS = ("cached_tokens", "cached_read_tokens")
WRITE_FIELDS = (
    "cache_write_tokens",
    "cache_creation_input_tokens",
    "cache_creation_tokens",
    "cached_write_tokens",
)
_XAI_TICKS_PER_DOLLAR = 10**10


def first_count(*candidates: tuple[Json, tuple[str, ...], str]) -> tuple[int | None, str | None]:
    """From (object, keys, path): a count and its path. Gateways fill unused synonyms with 0."""
    zero: tuple[int | None, str | None] = (None, None)
    for source, keys, path in candidates:
        for key in keys:
            if key in source and (value := count(source[key])) is not None:
                if value:
                    return value, f"{path}.{key}"
                if zero[0] is None:
                    zero = 0, f"{path}.{key}"
    return zero


def whole_input(usage: Json, prompt: int | None, cached: int, known_provider: bool) -> int | None:
    """Converting gateways may leave the cache out of the prompt count. Only an excess proves it."""
    # OpenRouter, known by `is_byok` behind any proxy, can report the same tokens as read and written.
    if prompt is not None and cached > prompt and not known_provider and "is_byok" not in usage:
        return total(prompt, cached)
    return prompt


def charge(usage: Json, known_provider: bool = False) -> float | None:
    if ticks := count(usage.get("cost_in_usd_ticks")):  # resellers of Grok send 0
        return ticks / _XAI_TICKS_PER_DOLLAR
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity, which sends 0 when it has not worked the charge out
        return dollars(cost.get("total_cost")) or None
    fee = dollars(cost)
    if fee is not None and usage.get("is_byok") is True:
        # With the user's own key, OpenRouter's `cost` is only its fee.
        upstream = dollars(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if upstream is None else fee + upstream
    # Gateways send 0 for a model that they cannot price. OpenRouter has free ones.
    return fee if fee or known_provider or "is_byok" in usage else None

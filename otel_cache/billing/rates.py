"""One model's prices at one moment, reduced to a few multiplications."""

import bisect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from otel_cache.catalog.fees import SHORT_LIFETIMES
from otel_cache.records.usage import LIFETIMES, Usage
from otel_cache.wire.reply import MODALITIES

_MILLION, _THOUSAND = 1e6, 1e3

Prices = Mapping[str, float]  # under the keys of genai-prices, such as `input_mtok`


class Tier:
    """USD per token. A price that the list lacks falls back to the one of the wider kind."""

    def __init__(self, prices: Prices) -> None:
        def per_token(key: str, otherwise: float) -> float:
            return prices[f"{key}_mtok"] / _MILLION if f"{key}_mtok" in prices else otherwise

        self.prices = prices
        self.input, self.output = per_token("input", 0), per_token("output", 0)
        self.read, self.write = per_token("cache_read", self.input), per_token("cache_write", self.input)
        self.hourly_storage = per_token("cache_storage", 0) if "cache_storage_mtok" in prices else None
        self.request = prices.get("requests_kcount", 0) / _THOUSAND
        self.web_search = prices.get("web_searches_kcount", 0) / _THOUSAND
        self.file_search = prices.get("storage_searches_kcount", 0) / _THOUSAND
        # The rest are what a narrower kind of token costs on top of the kinds that contain it.
        self.reasoning = per_token("output_reasoning", self.output) - self.output
        self.lifetimes = {ttl: per_token(f"cache_write_{ttl}", self.write) - self.write for ttl in LIFETIMES}
        self.inputs = {kind: per_token(f"input_{kind}", self.input) - self.input for kind in MODALITIES}
        self.outputs = {kind: per_token(f"output_{kind}", self.output) - self.output for kind in MODALITIES}
        self.reads = {
            kind: per_token(f"cache_{kind}_read", self.read + extra) - self.read - extra
            for kind, extra in self.inputs.items()
        }
        self.by_modality = any([*self.inputs.values(), *self.outputs.values(), *self.reads.values()])


@dataclass(frozen=True, slots=True)
class Rates:
    tiers: tuple[Tier, ...]
    starts: tuple[int, ...] = ()  # tiers[n + 1] applies to prompts longer than starts[n]
    missing: tuple[str, ...] = ()  # what bears on every call at these rates and is not in them
    doubts: tuple[str, ...] = ()  # kinds of use whose price here is only the lowest that is likely
    searches_by_prompt: bool = False  # a call pays for one web search at most
    longest_prompt: float = math.inf  # a longer one has a higher price, which is not here

    def tier(self, input_tokens: int) -> Tier:
        return self.tiers[bisect.bisect_left(self.starts, input_tokens)]

    def has(self, key: str) -> bool:
        return key in self.tiers[0].prices

    def amended(self, amend: Callable[[Prices], Prices]) -> "Rates":
        return replace(self, tiers=tuple(Tier(amend(tier.prices)) for tier in self.tiers))

    def lacking(self, *names: str) -> "Rates":
        return replace(self, missing=self.missing + names)

    def doubting(self, name: str) -> "Rates":
        return replace(self, doubts=(*self.doubts, name))

    def price(self, usage: Usage) -> tuple[float, float]:
        """The cost, and the cost had nothing been cached."""
        read, write, output = usage.cache_read or 0, usage.cache_write or 0, usage.output_tokens or 0
        prompt = max(usage.input_tokens or 0, read)  # one host reports more cached tokens than prompt
        tier = self.tier(prompt)
        common = tier.request + output * tier.output + (usage.file_searches or 0) * tier.file_search
        if usage.web_searches:
            common += (1 if self.searches_by_prompt else usage.web_searches) * tier.web_search
        if tier.reasoning:
            common += min(usage.reasoning_tokens or 0, output) * tier.reasoning
        cached = max(0, prompt - read - write) * tier.input + read * tier.read + write * tier.write
        if usage.write_by_lifetime:
            cached += _weigh(usage.write_by_lifetime, tier.lifetimes)
        if tier.by_modality:
            common += _weigh(usage.input_by_modality, tier.inputs) + _weigh(
                usage.output_by_modality, tier.outputs
            )
            cached += _weigh(usage.read_by_modality, tier.reads)
        return max(0.0, common + cached), max(0.0, common + prompt * tier.input)

    def lacks(self, usage: Usage) -> tuple[str, ...]:
        """The names of what `usage` was billed for and `price` may leave out."""
        lacking = self.missing + usage.other_fees
        if (usage.input_tokens or 0) > self.longest_prompt:
            lacking += ("long_context",)
        if usage.cache_read and "cache_read" in self.doubts:
            lacking += ("cache_read",)
        if usage.web_searches and not self._is_sure("web_search", "web_searches_kcount"):
            lacking += ("web_search",)
        if usage.file_searches and not self._is_sure("file_search", "storage_searches_kcount"):
            lacking += ("file_search",)
        for ttl, tokens in usage.write_by_lifetime.items():
            if tokens and ttl not in SHORT_LIFETIMES:
                name = f"cache_write_{ttl}"
                lacking += () if self._is_sure(name, f"{name}_mtok") else (name,)
        return lacking

    def _is_sure(self, name: str, key: str) -> bool:
        return self.has(key) and name not in self.doubts


def _weigh(tokens: Mapping[str, int], prices: Mapping[str, float]) -> float:
    return sum([count * prices.get(kind, 0) for kind, count in tokens.items()])

"""List prices, from the snapshot that genai-prices has in use: its bundled one, or the application's."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from datetime import datetime
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from otel_cache.billing.rates import Rates, Tier
from otel_cache.faults import Guard

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice

_LOADING = Guard("loading genai-prices, without which no call has a list price")
_MOST_NAMES = 1024
_TIER_KEYS = ("service_tier", "speed", "processing")  # where the library has flex, fast and batch
_FINE_TUNE = re.compile(r"^ft:|\.ft-|:custom-model/")
# After a model's name, these words make it another model.
_VARIANT = re.compile(r"-(lite|mini|nano|pro|max|ultra|fast|turbo|highspeed|image|live|tts|distill)\b")
# What a Bedrock id has and its name on bedrock-mantle lacks: a date and a version.
_BEDROCK_RELEASE = re.compile(r"(-\d{8})?-v?\d+:\d+$")


class Listing(NamedTuple):
    """A model in a provider's list."""

    provider_id: str
    model: ModelInfo
    is_borrowed: bool  # the entry is the maker's, which the library lends to a reseller

    def tier_context(self, tier: str, when: datetime) -> dict[str, str] | None:
        """What selects the library's prices for a service tier, if it has any."""
        for variant in self.model.price_variants or ():
            is_active = variant.constraint is None or variant.constraint.active(when)
            if is_active and any(variant.when == {key: tier} for key in _TIER_KEYS):
                return variant.when
        return None

    def rates(self, when: datetime, context: dict[str, str] | None = None) -> Rates | None:
        return _compile(self.model.get_prices(when, context))


class PriceTable:
    """Looks up in one snapshot. Its own lookups are not used: they keep every name that they are asked."""

    def __init__(self, snapshot: DataSnapshot) -> None:
        self.snapshot = snapshot
        self._providers = {provider.id: provider for provider in snapshot.providers}
        self.find = functools.lru_cache(_MOST_NAMES)(self._find)

    def are_different(self, provider_id: str, asked: str, answered: str) -> bool:
        """Whether the table knows both names, as two models."""
        first, second = self.find(provider_id, asked), self.find(provider_id, answered)
        # Bedrock answers with the bare name of the model that a profile's id contains.
        return bool(first and second and first.model is not second.model and answered not in asked)

    def provider_at(self, url: str) -> str | None:
        """The library knows the hosts of some providers that have no row in our table."""
        return next((each.id for each in self._providers.values() if re.match(each.api_pattern, url)), None)

    def warm_up(self) -> None:
        """The library compiles a pattern when it first tries it, which would pause a call."""
        self.provider_at("")
        for provider in self._providers.values():
            provider.find_model("")

    def _find(self, provider_id: str, name: str) -> Listing | None:
        provider = self._providers.get(provider_id)
        if provider is None:
            return None
        is_path = name.startswith(("arn:", "models/", "projects/", "publishers/")) or provider_id == "google"
        for reference in (name, name.rpartition("/")[2]) if is_path else (name,):
            model = provider.find_model(reference, all_providers=self.snapshot.providers)
            if model is None and provider_id == "aws":
                ids = (reference, f"regional.{reference}")
                model = next((m for m in provider.models if _BEDROCK_RELEASE.sub("", m.id) in ids), None)
            if model and not _is_mistaken(model, reference):
                return Listing(provider_id, model, not any(model is own for own in provider.models))
        return None


def _is_mistaken(model: ModelInfo, name: str) -> bool:
    """A pattern that takes any ending also takes a model's fine-tunes and its unlisted variants."""
    if _FINE_TUNE.search(name):
        return not _FINE_TUNE.search(model.id)
    return any(
        word[1] not in model.id.lower() and model.is_match(f"{name[: word.start()]}-anything")
        for word in _VARIANT.finditer(name)
    )


@functools.cache
def load_library() -> Callable[[], DataSnapshot]:
    """Takes a few hundred milliseconds, once. Returns the function that gives the snapshot in use."""
    with _LOADING:  # it fails in a frozen program that was built without the library's metadata
        from genai_prices.data_snapshot import get_snapshot

        PriceTable(get_snapshot()).warm_up()
        return get_snapshot
    empty: Any = SimpleNamespace(providers=[])
    return lambda: empty


def _compile(prices: ModelPrice) -> Rates | None:
    from genai_prices.types import TieredPrices  # already loaded, with the snapshot

    listed = {key: price for key, price in vars(prices).items() if price is not None and key[0] != "_"}
    if listed and "input_mtok" not in listed and "requests_kcount" not in listed:
        return None  # billed by the hour or the page, which usage does not tell
    tiered = {key: price for key, price in listed.items() if isinstance(price, TieredPrices)}
    starts = sorted({tier.start for price in tiered.values() for tier in price.tiers})

    def tier_above(tokens: int) -> Tier:
        chosen = {
            key: next((tier.price for tier in reversed(price.tiers) if tier.start <= tokens), price.base)
            for key, price in tiered.items()
        }
        return Tier({key: float(price) for key, price in (listed | chosen).items()})

    return Rates(tuple(map(tier_above, [-1, *starts])), tuple(starts))

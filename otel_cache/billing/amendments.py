"""Turns listed rates into those of one purchase, with `catalog.fees` for what the list lacks."""

import calendar
from dataclasses import replace
from datetime import UTC, datetime

from otel_cache.billing.purchase import Purchase
from otel_cache.billing.rates import Prices, Rates
from otel_cache.billing.table import Listing
from otel_cache.catalog import fees


def listed_rates(listing: Listing, purchase: Purchase, seller: str, discount: float) -> Rates | None:
    def find(rules: tuple[fees.Rule, ...]) -> fees.Rule | None:
        return fees.find(rules, listing.provider_id, model, purchase.host)

    model, tier, is_vertex = listing.model.id, purchase.service_tier, seller == "gcp.vertex_ai"
    when = datetime.fromtimestamp(purchase.minute * 60, UTC)
    if is_vertex and model in fees.REROUTED_MODELS:
        when = min(when, fees.BEFORE_REROUTING)
    if when.weekday() >= calendar.SATURDAY and (off_peak := find(fees.OFF_PEAK_AT_WEEKENDS)):
        when = when.replace(hour=int(off_peak.figure))
    context = listing.tier_context(tier, when) if tier else None
    rates = listing.rates(when, context)
    if rates is None:
        return None

    for name, rules in fees.CACHING.items():
        if rule := find(rules):
            rates = _with_cache_price(rates, name, rule)
    if not is_vertex and (storage := find(fees.STORAGE)):
        rates = rates.amended(lambda prices: {"cache_storage_mtok": storage.figure, **prices})
    if not rates.starts and (longest := find(fees.LONG_CONTEXT)):
        rates = replace(rates, longest_prompt=longest.figure)
    if tier and not context:
        rates = _multiplied(rates, find(fees.TIERS.get(tier, ())), "service_tier")
    if listing.is_borrowed:
        rates = _as_resold(rates, model, tier if context else None)
    if region := find(fees.US_ONLY if purchase.is_us_only else ()) or find(fees.REGIONS):
        rates = _multiplied(rates, region, "region")
    if discount:
        rates = rates.amended(lambda prices: {key: price * (1 - discount) for key, price in prices.items()})
    if fees.DEARER_SEARCHES.match(model):
        rates = rates.doubting("web_search")
    return replace(rates, searches_by_prompt=bool(fees.SEARCHES_BY_PROMPT.match(model)))


def own_rates(rates: Rates, purchase: Purchase) -> Rates:
    """The user's prices are final, but for a batch. Whether they are those of another tier is unknown."""
    if purchase.service_tier is None:
        return rates
    rules = fees.TIERS[fees.BATCH] if purchase.service_tier == fees.BATCH else ()
    return _multiplied(rates, fees.find(rules, purchase.endpoint.provider.prices, "", None), "service_tier")


def _with_cache_price(rates: Rates, name: str, rule: fees.Rule) -> Rates:
    if rates.has(f"{name}_mtok") or not rates.has("input_mtok"):
        return rates
    rates = rates.amended(lambda prices: {**prices, f"{name}_mtok": prices["input_mtok"] * rule.figure})
    return rates if rule.is_confirmed else rates.doubting(name)


def _as_resold(rates: Rates, model: str, tier: str | None) -> Rates:
    """A reseller has the maker's standard and batch prices. Its other tiers and its tools are its own."""
    if tier not in (None, fees.BATCH):
        rates = rates.lacking("service_tier")
    if fees.REPRICED_BY_RESELLERS.search(model):
        rates = rates.lacking("reseller")
    return rates.doubting("web_search")


def _multiplied(rates: Rates, rule: fees.Rule | None, name: str) -> Rates:
    """Tiers and regions change the price of tokens, and not that of searches."""
    if rule is None or not rule.is_confirmed:
        rates = rates.lacking(name)
    if rule is None:
        return rates

    def multiply(prices: Prices) -> Prices:
        return {key: price * rule.figure if key.endswith("_mtok") else price for key, price in prices.items()}

    rates = rates.amended(multiply)
    return rates if rule.covers_reads else rates.doubting("cache_read")

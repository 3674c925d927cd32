"""Chooses the price that applies to a call: the provider's charge, an override, or the list price."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from otel_cache.billing.amendments import listed_rates, own_rates
from otel_cache.billing.overrides import plain_spelling
from otel_cache.billing.purchase import Purchase, candidates, hidden_fees, override_names
from otel_cache.billing.rates import Rates
from otel_cache.billing.table import PriceTable, load_library
from otel_cache.catalog import fees, providers
from otel_cache.records.record import CostSource
from otel_cache.records.usage import Usage

_MOST_PURCHASES = 1024


class Bill(NamedTuple):
    source: CostSource
    cost: float | None = None
    uncached_cost: float | None = None
    rates: Rates | None = None
    missing: tuple[str, ...] = ()

    def lacking(self, *names: str) -> "Bill":
        return self._replace(missing=tuple(dict.fromkeys(self.missing + names)))


UNPRICED = Bill("unpriced")
UNKNOWN_MODEL = Bill("unpriced", missing=("model",))
REPLAYED = Bill("provider", 0.0, 0.0)


class Pricer:
    """Making the first one loads the price table."""

    def __init__(
        self,
        overrides: Mapping[str, Rates] | None = None,
        discount: Mapping[str, float] | None = None,
        models: Mapping[str, str] | None = None,
    ) -> None:
        self._overrides = {plain_spelling(model): rates for model, rates in (overrides or {}).items()}
        self._discount, self._models = discount or {}, models or {}
        self._snapshot_in_use = load_library()
        self._table = PriceTable(self._snapshot_in_use())
        self._cached_rates = functools.lru_cache(_MOST_PURCHASES)(self._find_rates)

    def rates_of(
        self,
        provider: str,
        request_model: str | None,
        response_model: str | None,
        host: str | None,
        time: float,
        service_tier: str | None = None,
    ) -> Rates | None:
        """The rates of a call of which only its span is left. `time` is in seconds since the epoch."""
        endpoint, tier = _endpoint_of(provider, host), special_tier(service_tier)
        behind = self._models.get((request_model or "").lower())
        purchase = Purchase(endpoint, host, "/", request_model, response_model, int(time // 60), behind, tier)
        return self._rates_for(purchase)[1]

    def bill(self, purchase: Purchase, usage: Usage, *, creates_cache: bool = False) -> Bill:
        is_known = usage.input_tokens is not None and (usage.output_tokens is not None or creates_cache)
        bill = self._by_rates(purchase, usage) if is_known else UNPRICED
        if creates_cache and bill.cost is not None:
            bill = bill._replace(uncached_cost=0.0)  # without caching, there would be no such call
        if usage.charge is None:
            return bill
        if bill.cost is None or bill.uncached_cost is None:
            return Bill("provider", usage.charge)
        # The gap between a charge and the list price is no saving from caching.
        uncached_cost = max(0.0, usage.charge + (bill.uncached_cost - bill.cost))
        return Bill("provider", usage.charge, uncached_cost, bill.rates if usage.charge else None)

    def _by_rates(self, purchase: Purchase, usage: Usage) -> Bill:
        source, rates = self._rates_for(purchase)
        if rates is None:
            return UNKNOWN_MODEL
        if not usage.turns:
            return Bill(source, *rates.price(usage), rates, rates.lacks(usage))
        cost = uncached_cost = 0.0
        missing = usage.other_fees
        for model, part in usage.turns:
            part_rates: Rates | None = rates
            if model not in (None, purchase.response_model):
                other = purchase._replace(request_model=model, response_model=model, model_behind=None)
                part_rates = self._rates_for(other)[1]
            if part_rates is None:
                missing += UNKNOWN_MODEL.missing
                continue
            part_cost, part_uncached_cost = part_rates.price(part)
            cost, uncached_cost = cost + part_cost, uncached_cost + part_uncached_cost
            missing += part_rates.lacks(part)
        # What cost nothing lost nothing to a miss, so it gets no rates.
        return Bill(source, cost, uncached_cost, rates if cost else None).lacking(*missing)

    def _rates_for(self, purchase: Purchase) -> tuple[CostSource, Rates | None]:
        table, snapshot = self._table, self._snapshot_in_use()
        if table.snapshot is not snapshot:
            table = self._table = PriceTable(snapshot)
            self._cached_rates.cache_clear()  # lets the old snapshot go
        return self._cached_rates(table, purchase)

    def _find_rates(self, table: PriceTable, purchase: Purchase) -> tuple[CostSource, Rates | None]:
        answered = purchase.response_model
        if not purchase.model_behind and answered and (behind := self._models.get(answered.lower())):
            purchase = purchase._replace(request_model=answered, model_behind=behind)
        for name in override_names(purchase, table) if self._overrides else ():
            if rates := self._overrides.get(plain_spelling(name)):
                return "override", own_rates(rates, purchase)
        for candidate in candidates(purchase, table):
            listing = table.find(candidate.provider_id, candidate.model)
            discount = next((self._discount[name] for name in candidate.sellers if name in self._discount), 0)
            if listing and (rates := listed_rates(listing, purchase, candidate.sellers[-1], discount)):
                return "table", rates.lacking(*candidate.missing, *hidden_fees(purchase))
        return "unpriced", None


def special_tier(name: str | None) -> str | None:
    """None for the tier that list prices are for, whatever the provider calls it."""
    return None if not name or name.lower() in fees.ORDINARY_TIERS else name.lower()


@functools.lru_cache(_MOST_PURCHASES)
def _endpoint_of(provider: str, host: str | None) -> providers.Endpoint:
    """At an unknown host, a span names the SDK's vendor, or what `providers=` said."""
    guess = providers.identify(host, None, "openai", ())
    is_vendor = not guess.known and provider in ("openai", "anthropic")
    if is_vendor or guess.provider.name == provider:
        return guess
    return providers.identify(host, None, "openai", (("*", provider),))

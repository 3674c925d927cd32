"""What a call's input cost, and what its lost tokens did."""

from typing import NamedTuple

from otel_cache.billing.rates import Rates
from otel_cache.catalog.cache_rules import CacheRules
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.records.usage import Usage


class InputPrices(NamedTuple):
    """USD a token for one call, with its tier and discount applied."""

    input: float
    read: float
    write: float
    long_write: float  # for the longest lifetime that a request can ask for


class Loss(NamedTuple):
    tokens: int
    to_write: int = 0  # plain input that a new marker would turn into writes
    needs_long_lifetime: bool = False  # for those writes


def input_prices(rates: Rates, usage: Usage, rules: CacheRules) -> InputPrices:
    tier = rates.tier(usage.input_tokens or 0)
    return InputPrices(tier.input, tier.read, tier.write, tier.write + tier.lifetimes.get(_longest(rules), 0))


def billed_input(usage: Usage, prices: InputPrices, rules: CacheRules) -> float:
    cost = (usage.cache_read or 0) * prices.read + (usage.uncached or 0) * prices.input
    cost += (usage.cache_write or 0) * prices.write
    return cost + usage.write_by_lifetime.get(_longest(rules), 0) * (prices.long_write - prices.write)


def lost_cost(loss: Loss, prices: InputPrices, usage: Usage, rules: CacheRules) -> float:
    """What reading the lost tokens would save, less the fee for the writes that this takes."""
    new_write = prices.long_write if loss.needs_long_lifetime else prices.write
    cost = loss.tokens * (prices.input - prices.read) - loss.to_write * (new_write - prices.input)
    if usage.cache_write:
        long_share = usage.write_by_lifetime.get(_longest(rules), 0) / usage.cache_write
        write = prices.write + long_share * (prices.long_write - prices.write)
        cost += min(loss.tokens, usage.cache_write) * (write - prices.input)
    return max(0.0, cost)


def _longest(rules: CacheRules) -> str:
    lifetimes = DIALECTS[rules.dialect].lifetimes
    return lifetimes[-1] if lifetimes else ""

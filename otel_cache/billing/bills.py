"""Works out one exchange's usage and bill from what its format has read."""

import re

from otel_cache.billing.pricer import REPLAYED, UNKNOWN_MODEL, UNPRICED, Bill, Pricer, special_tier
from otel_cache.billing.purchase import Purchase
from otel_cache.billing.rates import Rates
from otel_cache.billing.refusals import without_free_refusals
from otel_cache.bounded import BoundedMap
from otel_cache.catalog import fees, providers
from otel_cache.faults import Guard, warn_once
from otel_cache.records.exchange import Exchange
from otel_cache.records.usage import NO_USAGE, Outcome, Usage, outcome_of

_REPLAY_USAGE = Usage(input_tokens=0, output_tokens=0, cache_read=0, cache_write=0)
_COUNTING = Guard("reading usage")
_PRICING = Guard("pricing a call")
_MOST_SERVERS = 4096  # pairs of a host and a model
_MOST_UNPRICED_WARNINGS = 20  # names that are made up for each call must not fill the log
_ACCOUNT = re.compile(r"(?<=:)\d{12}(?=:)|(?<=projects/)[^/]+")


class Billing:
    def __init__(self, pricer: Pricer) -> None:
        self._pricer = pricer
        self._servers_that_read: BoundedMap[object, bool] = BoundedMap(_MOST_SERVERS)
        self._unpriced: set[str] = set()

    def usage(self, exchange: Exchange) -> tuple[Usage, Outcome]:
        request, reply, endpoint = exchange.request, exchange.reply, exchange.endpoint
        if reply.is_replay:
            return _REPLAY_USAGE, "replay"
        with _COUNTING:
            if not reply.is_unreadable:
                wire = request.route.format
                usage = wire.usage(reply, endpoint.known)
                if reply.charge is not None:
                    usage = usage._replace(charge=reply.charge)
                # A server that has reported a read would report this one too, so its silence is a miss.
                server = (request.host, request.port, request.model or reply.model, wire.name)
                if usage.cache_read:
                    self._servers_that_read.keep_first(server, True)
                omits_zero = usage.cache_read is None and (
                    wire.omits_zero
                    or providers.omits_zero(endpoint.provider, exchange.model_behind or request.model)
                    or server in self._servers_that_read
                )
                # A stream that was left early may not have come to its hit.
                return usage, outcome_of(usage, zero_is_omitted=omits_zero and _is_whole(exchange))
        return NO_USAGE, "no_usage"

    def bill(self, exchange: Exchange, usage: Usage, outcome: Outcome) -> Bill:
        if outcome == "replay":
            return REPLAYED
        with _PRICING:
            request, reply = exchange.request, exchange.reply
            usage = without_free_refusals(exchange, usage)
            tier, unknowns = _tier(exchange)
            if usage.cache_write and reply.asked_lifetime and not usage.write_by_lifetime:
                if reply.has_mixed_lifetimes:
                    unknowns += (f"cache_write_{reply.asked_lifetime}",)
                else:
                    usage = usage._replace(write_by_lifetime={reply.asked_lifetime: usage.cache_write})
            if not _is_whole(exchange):
                unknowns += ("output_tokens",)
            if reply.asked_us_only and not reply.usage.get("inference_geo"):  # a gateway may not pass it on
                unknowns += ("region",)
            purchase = Purchase(
                exchange.endpoint,
                request.host,
                request.path,
                request.model,
                reply.model,
                int(exchange.start_time // 60),
                exchange.model_behind,
                tier,
                reply.usage.get("inference_geo") == "us",
            )
            creates_cache = request.route.operation == "create_cache"
            bill = self._pricer.bill(purchase, usage, creates_cache=creates_cache)
            if bill is UNKNOWN_MODEL:
                self._warn_of_unpriced(purchase)
            if bill.source == "provider" or bill.rates is None:
                return bill
            if bill.source == "override" and not creates_cache:
                unknowns += _gaps_in_own_prices(usage, bill.rates)
            if _hides_writes(exchange, usage, bill.rates):
                unknowns += ("cache_write",)
            return bill.lacking(*unknowns) if unknowns else bill
        return UNPRICED

    def _warn_of_unpriced(self, purchase: Purchase) -> None:
        model = purchase.model_behind or purchase.response_model or purchase.request_model
        if model and model not in self._unpriced and len(self._unpriced) < _MOST_UNPRICED_WARNINGS:
            self._unpriced.add(model)
            warn_once(
                ("unpriced", model),
                "otel_cache: there is no price for the model %r at %s, so its calls have no cost. If that is"
                " a deployment, an alias or an ARN, name its model in models=. If the host is a proxy, name"
                " its provider in providers=. Otherwise upgrade genai-prices, or give the price in prices=.",
                _ACCOUNT.sub("*", model),
                purchase.host,
            )


def _gaps_in_own_prices(usage: Usage, rates: Rates) -> tuple[str, ...]:
    """The input price stands in for both. That is too much for a read, so it makes no lower bound."""
    if usage.cache_read and not rates.has("cache_read_mtok"):
        warn_once(
            "no read price",
            "otel_cache: a call read from the cache, and its entry in prices= has no cache_read. Its reads"
            " cost the full input price here, and show no savings.",
        )
    long_writes = sum(n for ttl, n in usage.write_by_lifetime.items() if ttl not in fees.SHORT_LIFETIMES)
    has_short_writes = (usage.cache_write or 0) > long_writes
    return ("cache_write",) if has_short_writes and not rates.has("cache_write_mtok") else ()


def _hides_writes(exchange: Exchange, usage: Usage, rates: Rates) -> bool:
    """Whether a gateway gave the reads alone, of a call that may have paid extra for a write."""
    if usage.cache_write is not None or usage.cache_read is None or not usage.uncached:
        return False
    is_automatic = exchange.endpoint.may_be_proxy and "gpt-" in (exchange.reply.model or "")
    return bool(is_automatic or exchange.reply.asked_lifetime) and rates.tiers[0].write > rates.tiers[0].input


def _is_whole(exchange: Exchange) -> bool:
    return not exchange.request.stream or exchange.reply.is_exhausted or bool(exchange.reply.finish_reasons)


def _tier(exchange: Exchange) -> tuple[str | None, tuple[str, ...]]:
    """The tier to price, and `service_tier` if the response does not confirm it."""
    reply = exchange.reply
    if tier := special_tier(reply.service_tier) or reply.completion_window:
        return tier, ()
    # Only the process that created a background response has seen its request, and so its window.
    if reply.background and not exchange.request.model and fees.MODELS_WITH_WINDOWS.match(reply.model or ""):
        return None, ("service_tier",)
    if reply.service_tier:
        return None, ()
    # Providers may serve at the standard tier instead, so only a cheaper one is safe to assume.
    asked = special_tier(reply.asked_tier)
    return asked if asked == "flex" else None, ("service_tier",) if asked else ()

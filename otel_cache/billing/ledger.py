"""Settles exchanges into records: usage and price, with each bill counted once."""

from typing import NamedTuple

from otel_cache.billing.background import BackgroundResponses
from otel_cache.billing.batches import Batches
from otel_cache.billing.bills import Billing
from otel_cache.billing.pricer import UNPRICED, Bill, Pricer
from otel_cache.billing.rates import Rates
from otel_cache.billing.storage import CacheStorage, storage_fee
from otel_cache.records.exchange import Exchange
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import NO_USAGE, Outcome, Usage
from otel_cache.wire import batches, chat, gemini, terms
from otel_cache.wire.fields import Json


class Settlement(NamedTuple):
    record: CallRecord | None  # of the exchange itself; None for a retrieval that bills nothing
    rates: Rates | None = None


class Ledger:
    """One for each `instrument()`. Making it loads the price table, so no call has to."""

    def __init__(self, pricer: Pricer) -> None:
        self._billing = Billing(pricer)
        self._background, self._batches, self._storage = BackgroundResponses(), Batches(), CacheStorage()

    def after_fork(self) -> None:
        """In the child, which must not wait for its parent's locks or charge its parent's fees."""
        self._storage = CacheStorage()

    def open(self, exchange: Exchange, body: Json) -> None:
        """Before the request is sent. Notes on the reply what only the request says of the bill."""
        terms.note_terms(exchange.reply, body)
        may_be_gateway = exchange.request.route.format is chat.CHAT or not exchange.endpoint.known
        if may_be_gateway and "claude" in (exchange.model_behind or exchange.request.model or ""):
            terms.note_marked_lifetime(exchange.reply, body)

    def take_results(self, exchange: Exchange) -> list[CallRecord]:
        """Empties `reply.results`. Called while the body streams, and once more after `settle`."""
        if exchange.request.route.format not in batches.FORMATS:
            return []
        records = []
        for result in self._batches.take_new(exchange):
            usage, outcome = self._billing.usage(result)
            record = _record(result, usage, outcome, self._billing.bill(result, usage, outcome))
            records.append(record._replace(is_timed=False, response_service_tier=None))
        return records

    def take_fees(self, now: float, *, is_flush: bool, is_exit: bool) -> list[CallRecord]:
        """Fees that have fallen due by `now`, in seconds since the epoch. Called after every exchange too."""
        return self._storage.take_fees(now, is_flush=is_flush, is_exit=is_exit)

    def settle(self, exchange: Exchange) -> Settlement:
        """Called once, however the exchange ended."""
        route, reply = exchange.request.route, exchange.reply
        if route.format in batches.FORMATS:
            self._batches.settle(exchange)
            return Settlement(None)
        if route.format is gemini.KEPT_CACHE:
            return Settlement(self._follow_cache(exchange))
        usage, outcome = self._billing.usage(exchange)
        if reply.id and (reply.background or route.retrieval):
            if counted := self._background.claim(exchange, has_usage=outcome != "no_usage"):
                return self._settle_call(counted, usage, outcome)
            usage, outcome = NO_USAGE, "no_usage"
        return Settlement(None) if route.retrieval else self._settle_call(exchange, usage, outcome)

    def _settle_call(self, exchange: Exchange, usage: Usage, outcome: Outcome) -> Settlement:
        bill = self._billing.bill(exchange, usage, outcome)
        record = _record(exchange, usage, outcome, bill)
        if record.operation == "create_cache":
            record = self._storage.open(record, exchange.reply.cache, bill.rates)
        return Settlement(record, bill.rates)

    def _follow_cache(self, exchange: Exchange) -> CallRecord | None:
        """Returns a record only for a new lifetime that nobody will charge for."""
        request, cache = exchange.request, exchange.reply.cache
        if exchange.error_type:
            return None
        if request.route.method == "DELETE":
            self._storage.move_end(request.path.rpartition("/")[2], exchange.start_time, only_earlier=True)
        elif (
            cache and not self._storage.move_end(cache.id, cache.expires) and request.route.method == "PATCH"
        ):
            update = _record(exchange, NO_USAGE, "no_usage", UNPRICED)
            return storage_fee(update, exchange.start_time, None, is_whole=False)
        return None


def _record(exchange: Exchange, usage: Usage, outcome: Outcome, bill: Bill) -> CallRecord:
    request, reply, provider = exchange.request, exchange.reply, exchange.endpoint.provider
    # The conventions define service tiers for OpenAI alone, and leave out a request's "auto".
    is_openai = provider.prices in ("openai", "azure") and request.route.vendor == "openai"
    return CallRecord(
        operation=request.route.operation,
        provider=provider.name,
        request_model=request.model,
        server_address=request.host,
        server_port=request.port,
        stream=request.stream,
        labels=exchange.labels,
        start_time=exchange.start_time,
        duration=exchange.duration,
        time_to_first_chunk=exchange.time_to_first_chunk,
        response_id=reply.id,
        response_model=reply.model,
        finish_reasons=tuple(map(reply.finish_reasons.__getitem__, sorted(reply.finish_reasons))),
        error_type=exchange.error_type,
        usage=usage,
        outcome=outcome,
        cost=bill.cost,
        uncached_cost=bill.uncached_cost,
        cost_source=bill.source,
        cost_missing=bill.missing,
        prefix_hash=None,
        miss=None,
        provider_reason=reply.provider_reason,
        span_labels=exchange.span_labels,
        code=exchange.code,
        agent=exchange.agent,
        framework=exchange.framework,
        conversation_id=reply.conversation_id,
        request_service_tier=reply.asked_tier if is_openai and reply.asked_tier != "auto" else None,
        response_service_tier=reply.service_tier if is_openai else None,
    )

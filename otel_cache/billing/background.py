"""A background response is billed once, however often it is retrieved."""

from otel_cache.billing.origin import Origin
from otel_cache.bounded import BoundedMap
from otel_cache.records.exchange import Exchange

_MOST_RUNNING, _MOST_COUNTED = 10_000, 50_000
# Seconds. A webhook's handler or a poller fetches a response soon after it has finished. Whoever fetches
# it later, with no part in it, is viewing what another process has counted.
_FRESH_FOR = 600


class BackgroundResponses:
    def __init__(self) -> None:
        self._ordered: BoundedMap[int, Origin] = BoundedMap(_MOST_RUNNING)
        self._awaited: BoundedMap[int, object] = BoundedMap(_MOST_RUNNING)
        self._counted: BoundedMap[int, object] = BoundedMap(_MOST_COUNTED)

    def claim(self, exchange: Exchange, *, has_usage: bool) -> Exchange | None:
        """The exchange as it is to be counted, if it is the one that counts its response."""
        reply, is_retrieval, key = exchange.reply, exchange.request.route.retrieval, hash(exchange.reply.id)
        if reply.running or not (has_usage or "failed" in reply.finish_reasons.values()):
            if not is_retrieval:
                self._ordered.keep_first(key, Origin.of(exchange))
            elif reply.running:
                self._awaited.claim(key)
            return None
        origin, was_awaited = self._ordered.pop(key, None), self._awaited.pop(key, None)
        if origin:
            exchange = origin.restore(exchange)
        elif is_retrieval:
            is_fresh = reply.finished_at is None or exchange.start_time - reply.finished_at <= _FRESH_FOR
            if not (reply.background and (was_awaited or is_fresh)):
                return None
        return exchange if self._counted.claim(key) else None

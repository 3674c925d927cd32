"""Charges for Gemini's explicit caches, which are billed by the token-hour until they end.

Counters cannot take a charge back, and a cache can be deleted early. So only time that has passed is
charged, until the process exits and can no longer follow the cache.
"""

import threading
from dataclasses import dataclass

from otel_cache.billing.rates import Rates
from otel_cache.records.record import CACHE_STORAGE, CallRecord
from otel_cache.records.usage import NO_USAGE
from otel_cache.wire.reply import StoredCache

_HOUR = 3600
_CHARGE_EVERY = _HOUR  # a kill loses no more than this, and a cache makes only 24 spans a day
_LOOK_EVERY = 60  # seconds; other exchanges skip the walk over all caches
# A cache with longer to live is likely to be deleted by somebody before it ends.
_MOST_CHARGED_AHEAD = 24 * _HOUR
_MOST_CACHES = 10_000


@dataclass(slots=True)
class _Account:
    creation: CallRecord
    hourly_fee: float
    paid_until: float
    ends: float


class CacheStorage:
    """Only the process that created a cache charges for it, so that a fleet charges once."""

    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        self._next_look = 0.0
        self._lock = threading.RLock()  # a signal handler may flush in the thread that holds it

    def open(self, creation: CallRecord, cache: StoredCache | None, rates: Rates | None) -> CallRecord:
        """Returns the record of the cache's creation, which says so if the storage cannot be charged."""
        tokens = creation.usage.cache_write
        if not tokens:
            return creation
        rate = rates.tier(tokens).hourly_storage if rates else None
        if cache is None or rate is None or len(self._accounts) >= _MOST_CACHES:
            return creation._replace(cost_missing=(*creation.cost_missing, CACHE_STORAGE))
        account = _Account(creation, rate * tokens, cache.created or creation.start_time, cache.expires)
        with self._lock:
            self._accounts[cache.id] = account
        return creation

    def move_end(self, cache_id: str, ends: float, *, only_earlier: bool = False) -> bool:
        """Whether the cache is one that this process charges for."""
        with self._lock:
            if account := self._accounts.get(cache_id):
                account.ends = min(ends, account.ends) if only_earlier else ends
                self._next_look = 0.0
            return account is not None

    def take_fees(self, now: float, *, is_flush: bool, is_exit: bool) -> list[CallRecord]:
        if not self._accounts or (now < self._next_look and not (is_flush or is_exit)):
            return []
        fees = []
        with self._lock:
            self._next_look = now + _LOOK_EVERY
            for cache_id, account in list(self._accounts.items()):
                is_last = is_exit or account.ends <= now
                if is_last:
                    self._accounts.pop(cache_id, None)
                if is_last or is_flush or now - account.paid_until >= _CHARGE_EVERY:
                    since, until = account.paid_until, min(account.ends, now + is_exit * _MOST_CHARGED_AHEAD)
                    if until > since:
                        account.paid_until, cost = until, account.hourly_fee * (until - since) / _HOUR
                        is_whole = not is_exit or until == account.ends
                        fees.append(storage_fee(account.creation, now, cost, is_whole=is_whole))
        return fees


def storage_fee(cause: CallRecord, now: float, cost: float | None, *, is_whole: bool) -> CallRecord:
    """With the provider, the model and the labels of the call that caused it."""
    return cause._replace(
        operation=CACHE_STORAGE,
        start_time=now,
        duration=0.0,
        time_to_first_chunk=None,
        is_timed=False,
        response_id=None,
        usage=NO_USAGE,
        outcome="no_usage",
        cost=cost,
        uncached_cost=None if cost is None else 0.0,  # without caching, nothing would be stored
        cost_missing=() if is_whole else (CACHE_STORAGE,),
        prefix_hash=None,
        miss=None,
        sketch=None,
    )

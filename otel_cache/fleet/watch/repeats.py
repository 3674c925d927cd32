"""Tells the calls that have come before: a batch that was sent again, or a result that was fetched again."""

from xxhash import xxh3_64_digest

from otel_cache.fleet.inputs.responses import response_of, was_fetched
from otel_cache.records.record import CallRecord

_HASH_BYTES = 8
_BUCKET_BYTES = 32 * _HASH_BYTES


class Repeats:
    """A Collector retries for five minutes, and a set of so many hashes would take ten times the memory.

    Each bucket forgets its oldest hash, so nothing is forgotten before the table is about a third full.
    """

    def __init__(self, size: int) -> None:
        self._buckets = max(1, size // _BUCKET_BYTES)
        self._table = bytearray(self._buckets * _BUCKET_BYTES)

    def is_new(self, identity: str | None, record: CallRecord) -> bool:
        if identity and not self._claim(identity):
            return False
        if (response := response_of(record)) is None:
            return True
        if was_fetched(record):
            return self._claim(f"fetched {response}") and not self._has(f"answered {response}")
        self._claim(f"answered {response}")
        return not self._has(f"fetched {response}")

    def _has(self, key: str) -> bool:
        hashed, bucket = self._place_of(key)
        return hashed in self._table[bucket]

    def _claim(self, key: str) -> bool:
        """True for the first to ask."""
        hashed, bucket = self._place_of(key)
        if hashed in (known := self._table[bucket]):
            return False
        self._table[bucket] = hashed + known[:-_HASH_BYTES]
        return True

    def _place_of(self, key: str) -> tuple[bytes, slice]:
        hashed = xxh3_64_digest(key.encode())
        start = int.from_bytes(hashed) % self._buckets * _BUCKET_BYTES
        return hashed, slice(start, start + _BUCKET_BYTES)

"""Tells when two spans record one response, as when several processes fetch a batch's results."""

import msgspec
from xxhash import xxh3_128_hexdigest

from otel_cache.records.record import CallRecord

_encode = msgspec.msgpack.Encoder().encode


def response_of(record: CallRecord) -> str | None:
    if record.response_id is None:
        return None
    return xxh3_128_hexdigest(
        _encode((record.provider, record.response_id, record.error_type, record.usage[:3]))
    )


def was_fetched(record: CallRecord) -> bool:
    """A batch's result takes no time, and the retrieval of a background response names no model.

    Neither sends a prompt. Other calls may share an id without being one call, as on Ollama.
    """
    has_no_prompt = record.sketch is None and record.miss is None
    return has_no_prompt and (record.duration == 0 or record.request_model is None)

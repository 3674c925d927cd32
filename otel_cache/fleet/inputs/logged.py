"""A request and its answer, in one form for all logs."""

import gzip
import io
import zlib
from collections.abc import Mapping

import msgspec

from otel_cache.intercept.sending import Outgoing
from otel_cache.wire.fields import timestamp
from otel_cache.wire.sse import BUFFER_LIMIT

GZIP = b"\x1f\x8b"
_LAST_TIME = 2**63 / 1e9  # as for a span


class LoggedCall(msgspec.Struct, kw_only=True):
    """Times are in seconds. A body that the log lacks is empty."""

    identity: str  # the same in every copy of the log
    start: float
    rank: tuple[int, int] = (0, 0)  # the order of calls that have the same start
    duration: float
    first_chunk: float | None
    method: str = "POST"
    request: Outgoing
    account: str | None = None  # where the request's headers do not tell
    failure: str | None
    headers: Mapping[str, str]  # of the answer, by lower-cased name
    answer: bytes
    labels: Mapping[str, str] = {}
    caller: str | None = None  # a name for the agent, if the request gives none

    @property
    def is_from_bedrocks_log(self) -> bool:
        return self.account is not None


def start_of(value: object) -> float:
    """Raises ValueError for anything but a time in ISO 8601."""
    start = timestamp(value) if isinstance(value, str) else None
    if start is None or not 0 <= start < _LAST_TIME:
        raise ValueError("time")
    return start


def seconds_of(milliseconds: object) -> float | None:
    """HAR has -1 for what it does not know."""
    if isinstance(milliseconds, int | float) and 0 <= milliseconds < _LAST_TIME:
        return milliseconds / 1000
    return None


def unpacked(body: bytes) -> bytes:
    """Empty for one that is damaged, or larger than a live call's may be."""
    try:
        if body.startswith(GZIP):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(BUFFER_LIMIT + 1)
    except (EOFError, OSError, zlib.error):
        return b""
    return body if len(body) <= BUFFER_LIMIT else b""

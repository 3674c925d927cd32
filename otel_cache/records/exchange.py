"""One request and its response, as plain data in the terms that all clients share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from otel_cache.catalog.providers import Endpoint
from otel_cache.records.record import CodeLocation, Labels
from otel_cache.wire.base import Route
from otel_cache.wire.fields import Json
from otel_cache.wire.reply import Reply

_NO_HEADERS: Mapping[str, str] = {}


class Request(NamedTuple):
    sdk: str
    vendor: str  # the provider to name when the host is unknown
    route: Route
    host: str | None
    port: int | None
    path: str  # without the query
    model: str | None
    stream: bool
    body: Json  # the application's own objects: read them before the request is sent, and keep none
    account: Hashable = None  # credentials and the like: only its hash is kept
    headers: Mapping[str, str] = _NO_HEADERS  # those of `wire.prompts.CACHE_HEADERS`, by lower-cased name


@dataclass(eq=False, slots=True)
class Exchange:
    """It outlives the sending, so its `request` has neither body nor account."""

    request: Request
    endpoint: Endpoint
    model_behind: str | None  # what `models=` says that the request's model stands for
    labels: Labels
    span_labels: Labels
    code: CodeLocation | None
    start_time: float  # seconds since the epoch
    reply: Reply
    duration: float = 0.0
    time_to_first_chunk: float | None = None
    error_type: str | None = None
    agent: str | None = None
    framework: str | None = None


def port_of(scheme: str, port: int | None) -> int:
    return port or (80 if scheme in ("http", "ws") else 443)

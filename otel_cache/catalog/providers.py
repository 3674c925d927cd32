"""Finds a provider in the table, by host or by name."""

import fnmatch
import functools
import re
from dataclasses import dataclass, replace

from otel_cache.catalog.schema import Provider as Provider
from otel_cache.catalog.table import PROVIDERS as PROVIDERS

STREAM_USAGE_HOSTS = tuple(host for row in PROVIDERS if row.needs_stream_options for host in row.hosts)

_BY_NAME = {row.name: row for row in reversed(PROVIDERS)}
_BY_NAME |= {row.short_name: row for row in PROVIDERS if row.short_name}
# Compiled now, because `fnmatch` would spend milliseconds on that in the first call.
_BY_HOST = [(re.compile("|".join(map(fnmatch.translate, row.hosts))), row) for row in PROVIDERS if row.hosts]


@dataclass(frozen=True, eq=False)
class Endpoint:
    """Who answers at a host."""

    provider: Provider
    known: bool  # False when the prices and the cache behind the host may be anyone's
    may_be_proxy: bool = False  # for a seller's own API


def named(name: str) -> Provider | None:
    """By its name in the telemetry or its short name, in lower case."""
    return _BY_NAME.get(name)


def canonical_name(name: str) -> str:
    """The table's name for a provider that people may know by another. Any other name stays as it is."""
    return row.name if (row := named(name)) else name


def at_host(host: str | None) -> Provider | None:
    """The row that lists this host, a gateway's included."""
    plain = _plain(host)
    return next((row for pattern, row in _BY_HOST if pattern.match(plain)), None)


def host_matches(pattern: str, host: str | None, port: int | None) -> bool:
    return fnmatch.fnmatchcase(f"{host}:{port}", pattern) or fnmatch.fnmatchcase(host or "", pattern)


@functools.lru_cache(maxsize=1024)
def identify(host: str | None, port: int | None, vendor: str, names: tuple[tuple[str, str], ...]) -> Endpoint:
    """`names` are the user's (host pattern, provider name) pairs, which come before our table."""
    name = next((name for pattern, name in names if host_matches(pattern, _plain(host), port)), None)
    row = named(name) if name else at_host(host)
    if row and row.kind == "seller":
        return Endpoint(replace(row, name=name) if name else row, known=True)
    if name and not row:  # the user's own server
        return Endpoint(Provider(name=name, prices=name), known=False)
    if row and row.kind == "router":
        name = name or row.name
    return Endpoint(replace(_BY_NAME[vendor], name=name or vendor), known=False, may_be_proxy=True)


def omits_zero(provider: Provider, model: str | None) -> bool:
    models = provider.models_omitting_zero
    return bool(models and models.search((model or "").lower()))


def _plain(host: str | None) -> str:
    return (host or "").lower().rstrip(".")

"""Finds the rules of a call's cache: the documented ones, corrected by what its server has shown."""

import math
from collections import deque
from dataclasses import dataclass, field

from otel_cache.bounded import BoundedMap
from otel_cache.catalog.cache_rules import EXPLICIT_CACHE, CacheRules, rules_for
from otel_cache.catalog.dialects import DIALECTS
from otel_cache.records.exchange import Exchange
from otel_cache.records.usage import Usage

_MOST_SERVERS = 1000  # names may come from the application's users
_SMALLEST_BLOCK = 16  # tokens; servers store whole blocks of a multiple of this


@dataclass(slots=True)
class _Server:
    """One name for a model at one host."""

    model: str | None  # that last answered to the name, which may be a deployment's or a gateway's alias
    software: str | None = None
    block: int = 0  # tokens
    divisor: int = 0  # what all of its reads have been a multiple of
    inputs: deque[int] = field(default_factory=lambda: deque(maxlen=8))  # the latest calls' token counts
    rules: CacheRules | None = None

    def block_after(self, usage: Usage) -> int:
        """A first read that ends where a request did is no evidence of one large block."""
        read = usage.cache_read or 0
        self.divisor = math.gcd(self.divisor, read)
        is_chance = self.divisor == read and any(0 <= each - read < _SMALLEST_BLOCK for each in self.inputs)
        self.inputs.append(usage.input_tokens or 0)
        return 0 if is_chance or self.divisor % _SMALLEST_BLOCK else self.divisor


class Servers:
    def __init__(self) -> None:
        self._servers: BoundedMap[object, _Server] = BoundedMap(_MOST_SERVERS)

    def rules(self, exchange: Exchange, usage: Usage | None = None) -> CacheRules:
        """Before the response, or with all that it has shown."""
        request, reply, endpoint = exchange.request, exchange.reply, exchange.endpoint
        if request.route.operation == "create_cache":
            return EXPLICIT_CACHE
        key = (request.host, request.port, request.model, request.route.format)
        server = self._servers.get(key) or self._servers.keep_first(key, _Server(request.model))
        shown = (
            exchange.model_behind or reply.model or server.model,
            reply.software or server.software,
            server.block_after(usage) if usage and not endpoint.known else server.block,
        )
        if server.rules is None or shown != (server.model, server.software, server.block):
            server.model, server.software, server.block = shown
            server.rules = _rules_of(server, exchange)
        return server.rules


def _rules_of(server: _Server, exchange: Exchange) -> CacheRules:
    endpoint, api = exchange.endpoint, exchange.request.route.format.name
    rules = rules_for(endpoint.provider.rules, server.model, is_known_host=endpoint.known, api=api)
    if endpoint.known or rules.minimum:  # the others are somebody's own
        return rules
    software = server.software or endpoint.provider.name
    dialect = software if software in DIALECTS and DIALECTS[software].server else rules.dialect
    # A chat template may drop earlier reasoning, and no document says whether it does.
    return rules._replace(dialect=dialect, slack=server.block, drops_reasoning=True)


def as_observed(rules: CacheRules, usage: Usage, *, is_marked: bool) -> CacheRules:
    """Usage is the truth: where it contradicts the rules, they give way."""
    is_cached = bool(usage.cache_read or usage.cache_write)
    needs_marker = rules.storage == "markers" and not rules.marks_last_input
    if is_cached and (rules.storage == "nothing" or (needs_marker and not is_marked)):
        return rules._replace(storage="prefixes")  # a gateway adds markers, or the server is not the vendor's
    if (
        is_marked
        and usage.cache_write
        and rules.storage == "prefixes"
        and rules.dialect in ("plain", "unknown")
    ):
        return rules._replace(storage="markers", dialect="cache_control", converts_markers=True)
    return rules

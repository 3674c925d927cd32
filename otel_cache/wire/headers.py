"""What response headers say about the bill."""

import contextlib
from collections.abc import Mapping

from otel_cache.wire import invoke
from otel_cache.wire.fields import dollars
from otel_cache.wire.reply import Reply

_CACHE_STATUS = (
    "x-openrouter-cache-status",
    "x-portkey-cache-status",
    "cf-aig-cache-status",
    "helicone-cache",
)
_LITELLM_KEY, _LITELLM_COST = "x-litellm-cache-key", "x-litellm-response-cost"
_BEDROCK_TIER, BEDROCK_LATENCY = "x-amzn-bedrock-service-tier", "x-amzn-bedrock-performanceconfig-latency"
_NAMES = frozenset(
    {*_CACHE_STATUS, _LITELLM_KEY, _LITELLM_COST, _BEDROCK_TIER, BEDROCK_LATENCY, *invoke.HEADERS}
)


def absorb(reply: Reply, headers: Mapping[str, str]) -> None:
    """`headers` has lower-cased names."""
    if _NAMES.isdisjoint(headers):
        return
    statuses = {headers.get(header, "").strip().upper().replace("_", " ") for header in _CACHE_STATUS}
    reply.is_replay = bool(headers.get(_LITELLM_KEY) or statuses & {"HIT", "SEMANTIC HIT"})
    reply.take_tier(headers.get(_BEDROCK_TIER), headers.get(BEDROCK_LATENCY))
    with contextlib.suppress(KeyError, ValueError):
        # LiteLLM sends 0 for a model that it cannot price, and before a stream has run.
        reply.charge = dollars(float(headers[_LITELLM_COST])) or None
    for header, key in invoke.HEADERS.items():
        with contextlib.suppress(KeyError, ValueError):
            reply.side_counts[key] = int(headers[header])

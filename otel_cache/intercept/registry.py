"""Every seam."""

from otel_cache.intercept import (
    aiohttp_client,
    bedrock,
    dspy,
    gemini_live,
    graceful_stops,
    hand_overs,
    httpx_client,
    official_sdks,
    openai_websockets,
    requests_client,
    thread_pools,
)
from otel_cache.intercept.patching import Patcher

CLIENT_SEAMS = tuple(
    seam
    for module in (
        official_sdks,
        httpx_client,
        requests_client,
        aiohttp_client,
        dspy,
        bedrock,
        openai_websockets,
        gemini_live,
    )
    for seam in module.SEAMS
)
PATCHER = Patcher((*CLIENT_SEAMS, *thread_pools.SEAMS, *hand_overs.SEAMS, *graceful_stops.SEAMS))

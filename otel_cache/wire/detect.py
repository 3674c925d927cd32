"""Reads usage from a response body of unknown origin."""

from collections.abc import Mapping
from typing import Any

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire import gemini, invoke
from otel_cache.wire.base import Format
from otel_cache.wire.chat import CHAT
from otel_cache.wire.cohere import COHERE
from otel_cache.wire.converse import CONVERSE
from otel_cache.wire.dashscope import DASHSCOPE
from otel_cache.wire.fields import Json, mapping
from otel_cache.wire.interactions import INTERACTIONS
from otel_cache.wire.messages import MESSAGES
from otel_cache.wire.ollama import OLLAMA
from otel_cache.wire.reply import Reply
from otel_cache.wire.responses import RESPONSES

_GEMINI_MEMBERS = ("usage_metadata", "name")


def read_usage(body: Mapping[str, Any]) -> Usage:
    """The token counts in any provider's response body. What it does not report is None."""
    if not isinstance(body, Mapping):
        return NO_USAGE
    if "usage_metadata" in body:
        body = gemini.from_snake_case({key: body.get(key) for key in _GEMINI_MEMBERS})
    wire, reply = _format_of(body), Reply()
    wire.absorb(reply, body)
    return wire.usage(reply, False)


def _format_of(body: Json) -> Format:
    if "usageMetadata" in body:
        return gemini.CREATE_CACHE if "cachedContents/" in str(body.get("name")) else gemini.GEMINI
    if invoke.METRICS in body:
        return invoke.INVOKE
    if "prompt_eval_count" in body or "eval_count" in body:
        return OLLAMA
    if "request_id" in body and mapping(body.get("output")):
        return DASHSCOPE
    if any("billed_units" in mapping(body.get(key)) for key in ("usage", "meta")):
        return COHERE
    holders = (body, *(mapping(body.get(key)) for key in ("response", "message", "metadata", "interaction")))
    usage = next((found for holder in holders if (found := mapping(holder.get("usage")))), {})
    if "inputTokens" in usage or "outputTokens" in usage:
        return CONVERSE
    if "total_input_tokens" in usage:
        return INTERACTIONS
    if "choices" in body or "prompt_tokens" in usage or "completion_tokens" in usage or not usage:
        return CHAT
    if str(body.get("type")).startswith("message"):
        return MESSAGES
    is_response = body.get("object") == "response" or "response" in body
    return (
        RESPONSES
        if is_response or "input_tokens_details" in usage or "input_token_details" in usage
        else MESSAGES
    )

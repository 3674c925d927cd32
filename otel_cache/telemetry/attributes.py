"""The span attributes of a call."""

import re
from collections.abc import Mapping
from typing import Any

from otel_cache.records.record import CONVERSATION_ID, CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES, Usage

Attributes = dict[str, Any]

SCOPE = "otel_cache"
SCHEMA_URL = "https://opentelemetry.io/schemas/semconv-genai-dev/0.1.0-dev"
OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
ERROR_TYPE = "error.type"
OUTCOME = "otel_cache.outcome"
COST_SOURCE = "otel_cache.cost.source"
AGENT = "otel_cache.agent"
FRAMEWORK = "otel_cache.framework"
MISS_REASON = "otel_cache.miss.reason"

USAGE_PREFIX = "gen_ai.usage."
INPUT = "gen_ai.usage.input_tokens"
OUTPUT = "gen_ai.usage.output_tokens"
READ = "gen_ai.usage.cache_read.input_tokens"
WRITE = "gen_ai.usage.cache_write.input_tokens"
FORMER_WRITE = "gen_ai.usage.cache_creation.input_tokens"  # the only one that some backends price

MODALITIES = ("text", "image", "audio")  # the conventions have no others
_ACCOUNT_IN_ARN = re.compile(r"(arn:[^:]*:[^:]*:[^:]*:)\d+:")


def without_account(model: str) -> str:
    """For span names and metrics: a model's ARN without its AWS account id."""
    return _ACCOUNT_IN_ARN.sub(r"\1:", model) if "arn:" in model else model


def present(attributes: Mapping[str, Any]) -> Attributes:
    return {key: value for key, value in attributes.items() if value is not None}


def request_attributes(
    operation: str, provider: str, model: str | None, address: str | None, port: int | None, stream: bool
) -> Attributes:
    return present(
        {
            OPERATION: operation,
            PROVIDER: provider,
            REQUEST_MODEL: model,
            SERVER_ADDRESS: address,
            SERVER_PORT: port,
            "gen_ai.request.stream": stream or None,
        }
    )


def result_attributes(record: CallRecord) -> Attributes:
    usage, miss = record.usage, record.miss
    attributes = {
        "gen_ai.response.id": record.response_id,
        RESPONSE_MODEL: record.response_model,
        "gen_ai.response.finish_reasons": record.finish_reasons or None,
        "gen_ai.response.time_to_first_chunk": record.time_to_first_chunk,
        ERROR_TYPE: record.error_type,
        INPUT: usage.input_tokens,
        OUTPUT: usage.output_tokens,
        READ: usage.cache_read,
        WRITE: usage.cache_write,
        FORMER_WRITE: usage.cache_write,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "otel_cache.read.field": usage.read_field,
        "otel_cache.multi_turn": usage.multi_turn or None,
        OUTCOME: record.outcome,
        "otel_cache.hit_ratio": record.hit_ratio,
        "otel_cache.cost": record.cost,
        "otel_cache.uncached_cost": record.uncached_cost,
        "otel_cache.savings": record.savings,
        COST_SOURCE: record.cost_source,
        "otel_cache.cost.missing": record.cost_missing or None,
        "otel_cache.prefix.hash": record.prefix_hash,
        "otel_cache.sketch": record.sketch,
        "otel_cache.labels": tuple(record.labels) or None,
        AGENT: record.agent,
        FRAMEWORK: record.framework,
        "otel_cache.miss.provider_reason": record.provider_reason,
        CONVERSATION_ID: None if CONVERSATION_ID in record.span_labels else record.conversation_id,
        "openai.request.service_tier": record.request_service_tier,
        "openai.response.service_tier": record.response_service_tier,
    }
    if record.outcome in CACHE_OUTCOMES:
        # As in the metrics: on a call that reported on its cache, a count that was left out is 0.
        attributes["otel_cache.read.tokens"] = usage.cache_read or 0
        attributes["otel_cache.write.tokens"] = usage.cache_write or 0
        attributes["otel_cache.uncached.tokens"] = usage.uncached
    if code := record.code:
        attributes["code.function.name"], attributes["code.file.path"], attributes["code.line.number"] = code
    if miss:
        attributes[MISS_REASON] = miss.reason
        attributes["otel_cache.miss.location"] = miss.location
        attributes["otel_cache.miss.offset"] = miss.offset
        attributes["otel_cache.miss.hint"] = miss.hint
        attributes["otel_cache.miss.lost_tokens"] = miss.lost_tokens
        attributes["otel_cache.miss.lost_cost"] = miss.lost_cost
        attributes["otel_cache.miss.also"] = miss.also or None
        attributes["otel_cache.miss.idle_seconds"] = miss.idle_seconds
    for lifetime, tokens in usage.write_by_lifetime.items():
        attributes[f"otel_cache.write.{lifetime}.tokens"] = tokens
    if usage.input_by_modality or usage.output_by_modality or usage.read_by_modality:
        attributes.update(_by_modality(usage))
    return present(attributes)


def _by_modality(usage: Usage) -> Attributes:
    splits = {
        "input_tokens": usage.input_by_modality,
        "output_tokens": usage.output_by_modality,
        "cache_read.input_tokens": usage.read_by_modality,
    }
    return {
        f"{USAGE_PREFIX}{modality}.{name}": tokens
        for name, split in splits.items()
        for modality, tokens in split.items()
        if modality in MODALITIES
    }

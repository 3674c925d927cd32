"""The plain data that describes a finished call. Spans, metrics and reports are all made from it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from otel_cache.records.miss import Miss
from otel_cache.records.usage import CACHE_OUTCOMES, Outcome, Usage

CostSource = Literal["provider", "override", "table", "unpriced"]
LabelValue = str | bool | int | float
Labels = Mapping[str, LabelValue]
NO_LABELS: Labels = {}

# The operation of a record that holds a fee for keeping an explicit cache. It is money, and no call.
CACHE_STORAGE = "cache_storage"
# The one attribute of the conventions that `span_labels()` may set.
CONVERSATION_ID = "gen_ai.conversation.id"


class CodeLocation(NamedTuple):
    """The nearest frame of the application."""

    function: str
    file: str
    line: int


def agent_of(labels: Labels, named_by_framework: str | None, code: CodeLocation | None) -> str | None:
    """The name of the agent that made a call. `labels` has those of both kinds."""
    for key in ("agent", "feature"):
        if key in labels and (name := str(labels[key])):
            return name
    return named_by_framework or (code.function if code else None)


class CallRecord(NamedTuple):
    """One billed response or failed call. It holds no prompt, completion or credential."""

    operation: str
    provider: str
    request_model: str | None
    server_address: str | None
    server_port: int | None
    stream: bool
    labels: Labels
    start_time: float  # seconds since the epoch
    duration: float
    time_to_first_chunk: float | None
    response_id: str | None
    response_model: str | None
    finish_reasons: tuple[str, ...]
    error_type: str | None
    usage: Usage
    outcome: Outcome
    cost: float | None
    uncached_cost: float | None
    cost_source: CostSource
    prefix_hash: str | None  # only under a `hash_key`
    miss: Miss | None
    provider_reason: str | None
    cost_missing: tuple[str, ...] = ()  # what was billed and has no price here
    is_timed: bool = True  # False for a batch result or a fee, whose duration is not the model's
    span_labels: Labels = NO_LABELS
    code: CodeLocation | None = None
    sketch: str | None = None  # only under a `hash_key`
    conversation_id: str | None = None
    request_service_tier: str | None = None
    response_service_tier: str | None = None
    agent: str | None = None  # see `agent_of`
    framework: str | None = None  # the one that built the request

    @property
    def savings(self) -> float | None:
        if self.cost is None or self.uncached_cost is None:
            return None
        return self.uncached_cost - self.cost

    @property
    def hit_ratio(self) -> float | None:
        if self.outcome not in CACHE_OUTCOMES or not self.usage.input_tokens:
            return None
        return min(1.0, (self.usage.cache_read or 0) / self.usage.input_tokens)

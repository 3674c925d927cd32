"""Rebuilds a call's record from its span: the reverse of `telemetry/attributes.py`."""

import math
from collections.abc import Collection, Mapping
from typing import Any, get_args

import msgspec

from otel_cache.fleet.inputs.spans import LONGEST_VALUE, Span, as_text
from otel_cache.records.miss import Hint, Miss, Reason
from otel_cache.records.record import (
    CONVERSATION_ID,
    CallRecord,
    CodeLocation,
    CostSource,
    Labels,
    LabelValue,
    agent_of,
)
from otel_cache.records.usage import LIFETIMES, Outcome, Usage
from otel_cache.telemetry import attributes as names

_OUTCOMES, _REASONS, _HINTS, _SOURCES = (
    frozenset(get_args(kind)) for kind in (Outcome, Reason, Hint, CostSource)
)
_WRITES = {lifetime: f"otel_cache.write.{lifetime}.tokens" for lifetime in LIFETIMES}
_LONGEST_LIST = 128  # which is as many attributes as a span has by default
_LAST_TIME = 2**63 / 1e9  # OTLP's times are 64 bits of nanoseconds


class _Attributes:
    """Gives each value in the type that we export, and raises ValueError or TypeError for another."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._get = values.get

    def text(self, key: str) -> str | None:
        return as_text(self._get(key))

    def number(self, key: str) -> float | None:
        value = self._get(key)
        if value is not None and not 0 <= (value := float(value)) < math.inf:
            raise ValueError(key)
        return value

    def count(self, key: str) -> int | None:
        value = self._get(key)
        return value if value is None or (type(value) is int and value >= 0) else int(self.number(key) or 0)

    def flag(self, key: str) -> bool:
        return self._get(key) in (True, "true")  # ClickHouse holds every value as text

    def texts(self, key: str) -> tuple[str, ...]:
        value = self._get(key) or ()
        if isinstance(value, str):  # Jaeger and ClickHouse hold an array as JSON
            value = msgspec.json.decode(value)
        return tuple([str(each)[:LONGEST_VALUE] for each in value[:_LONGEST_LIST]]) if value else ()

    def labels(self, keys: Collection[str]) -> Labels:
        pairs = ((name, self._get(name)) for name in keys)
        return {
            name: value[:LONGEST_VALUE] if isinstance(value, str) else value
            for name, value in pairs
            if isinstance(value, LabelValue)
        }


def record_of(span: Span, span_labels: Collection[str] = ()) -> CallRecord:
    """Raises ValueError or TypeError for attributes that otel_cache would not have written."""
    found, outcome = _Attributes(span.attributes), span.attributes[names.OUTCOME]
    if outcome not in _OUTCOMES or not (0 <= span.start < _LAST_TIME and abs(span.duration) < _LAST_TIME):
        raise ValueError(outcome)
    function, file = found.text("code.function.name"), found.text("code.file.path")
    code = CodeLocation(function, file, found.count("code.line.number") or 0) if function and file else None
    source: Any = found.text(names.COST_SOURCE)
    return CallRecord(
        operation=found.text(names.OPERATION) or "chat",
        provider=found.text(names.PROVIDER) or "unknown",
        request_model=found.text(names.REQUEST_MODEL),
        server_address=found.text(names.SERVER_ADDRESS),
        server_port=found.count(names.SERVER_PORT),
        stream=found.flag("gen_ai.request.stream"),
        labels=found.labels(found.texts("otel_cache.labels")),
        start_time=span.start,
        duration=span.duration,
        time_to_first_chunk=found.number("gen_ai.response.time_to_first_chunk"),
        response_id=found.text("gen_ai.response.id"),
        response_model=found.text(names.RESPONSE_MODEL),
        finish_reasons=(),
        error_type=found.text(names.ERROR_TYPE),
        usage=_usage(found),
        outcome=outcome,
        cost=found.number("otel_cache.cost"),
        uncached_cost=found.number("otel_cache.uncached_cost"),
        cost_source=source if source in _SOURCES else "unpriced",
        prefix_hash=None,
        miss=_miss(found, span.attributes),
        provider_reason=None,
        cost_missing=found.texts("otel_cache.cost.missing"),
        # A span does not list these, and another tracer's attributes beside them may hold the prompt.
        span_labels=found.labels(span_labels),
        code=code,
        # Spans of 0.2.0 have no agent. Labels of both kinds are attributes under their own names.
        agent=found.text(names.AGENT) or as_text(agent_of(span.attributes, None, code)),
        framework=found.text(names.FRAMEWORK),
        sketch=found.text("otel_cache.sketch"),
        conversation_id=found.text(CONVERSATION_ID),
    )


def _usage(found: _Attributes) -> Usage:
    """Our own counts come first: `gen_ai.usage.*` may be absent, or another tracer's."""
    uncached = found.count("otel_cache.uncached.tokens")
    if uncached is None:
        total, read, write = found.count(names.INPUT), found.count(names.READ), found.count(names.WRITE)
    else:
        read, write = found.count("otel_cache.read.tokens"), found.count("otel_cache.write.tokens")
        total = (read or 0) + (write or 0) + uncached
        if not write and found.count(names.WRITE) is None:
            write = None  # the provider does not report writes
    by_lifetime = {lifetime: tokens for lifetime, key in _WRITES.items() if (tokens := found.count(key))}
    output, multi_turn = found.count(names.OUTPUT), found.flag("otel_cache.multi_turn")
    return Usage(total, output, read, write, write_by_lifetime=by_lifetime, multi_turn=multi_turn)


def _miss(found: _Attributes, values: Mapping[str, Any]) -> Miss | None:
    """A reason or a hint that a later release has added is left out; the loss is kept."""
    reason: Any = values.get(names.MISS_REASON)
    if reason is None:
        return None
    hint: Any = values.get("otel_cache.miss.hint")
    also: Any = found.texts("otel_cache.miss.also")
    return Miss(
        reason=reason if reason in _REASONS else "unexplained",
        location=found.text("otel_cache.miss.location"),
        offset=found.count("otel_cache.miss.offset"),
        hint=hint if hint in _HINTS else None,
        lost_tokens=found.count("otel_cache.miss.lost_tokens"),
        lost_cost=found.number("otel_cache.miss.lost_cost"),
        also=tuple(other for other in also if other in _REASONS),
        idle_seconds=found.number("otel_cache.miss.idle_seconds"),
    )

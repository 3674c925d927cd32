"""The metrics of a call."""

import functools
import os
import threading
from collections.abc import Mapping

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Meter, MeterProvider, Observation

from otel_cache.records.record import CACHE_STORAGE, CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.settings import DEFAULT_MAX_SERIES
from otel_cache.telemetry import attributes as names
from otel_cache.telemetry.attributes import Attributes, without_account
from otel_cache.telemetry.series import LabelLimits, Origin, Series, SeriesTable, Split
from otel_cache.version import __version__

_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]
_INFERENCE = "gen_ai.client.inference"
_MODALITY = "gen_ai.token.modality"
_TOKEN_TYPE = "otel_cache.token.type"
_FORK = "otel_cache.fork"
# An empty context would be replaced by the current one, whose span may belong to another trace.
_NO_EXEMPLAR = Context({names.SCOPE: None})
# Splits by modality may take this share of a counter's series, which leaves room for 1,000 tenants.
_SHARE_FOR_MODALITIES = 1 / 3


class _Counter:
    """An observable counter over our own sums. Adding to one costs a small part of an SDK point."""

    def __init__(self, meter: Meter, name: str, unit: str, description: str) -> None:
        self._was_collected = False
        self.reset()
        # Logfire holds its instruments weakly.
        self._instrument = meter.create_observable_counter(name, [self._observe], unit, description)

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._table = SeriesTable()
        self._sums: dict[Series, float] = {}
        # A delta reader in a forked child would subtract the parent's last sum from ours.
        self._fork: Attributes = {_FORK: os.getpid()} if self._was_collected else {}

    def add(self, amount: float, origin: Origin, split: Split, limit: int) -> None:
        series = self._table.admit((origin, split), limit)
        with self._lock:
            self._sums[series] = self._sums.get(series, 0) + amount

    def add_by_modality(
        self, total: int | None, parts: Mapping[str, int], origin: Origin, limit: int
    ) -> None:
        for modality, tokens in parts.items():
            split = ((_MODALITY, modality),)
            has_room = (origin, split) in self._sums or len(self._sums) < limit * _SHARE_FOR_MODALITIES
            if total and 0 < tokens <= total and modality in names.MODALITIES and has_room:
                self.add(tokens, origin, split, limit)
                total -= tokens
        if total:
            self.add(total, origin, ((_MODALITY, "unknown"),), limit)

    def _observe(self, _options: CallbackOptions) -> list[Observation]:
        sums = self._sums.copy()  # without the lock: a signal handler may flush in the middle of `add`
        self._was_collected |= bool(sums)
        attributes = self._table.attributes
        return [Observation(total, attributes[key] | self._fork, _NO_EXEMPLAR) for key, total in sums.items()]


class _Histogram:
    def __init__(self, meter: Meter, name: str, unit: str, description: str) -> None:
        buckets = _SECOND_BUCKETS if unit == "s" else _TOKEN_BUCKETS
        self._instrument = meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=buckets
        )
        self.reset()

    def reset(self) -> None:
        self._table = SeriesTable()

    def record(self, value: float, origin: Origin, limit: int, exemplar: Context | None = None) -> None:
        self._instrument.record(value, self._attributes(origin, limit), exemplar or _NO_EXEMPLAR)

    def record_by_type(self, tokens: Mapping[str, int], origin: Origin, limit: int) -> None:
        """The types are merged together or not at all, or a label's hit rate would be wrong."""
        attributes = self._attributes(origin, limit // len(tokens))
        for kind, count in tokens.items():
            self._instrument.record(count, attributes | {_TOKEN_TYPE: kind}, _NO_EXEMPLAR)

    def _attributes(self, origin: Origin, limit: int) -> Attributes:
        return self._table.attributes[self._table.admit((origin, ()), limit)]


class Metrics:
    """The instruments of one provider. A meter takes a callback only once, so make this only once."""

    def __init__(self, provider: MeterProvider) -> None:
        self._meter = provider.get_meter(names.SCOPE, __version__, names.SCHEMA_URL)
        self._instruments: list[_Counter | _Histogram] = []
        self._label_limits = LabelLimits()
        self.configure(max_series=DEFAULT_MAX_SERIES, histograms=True)

        counter, histogram = self._counter, self._histogram
        usage, operation = f"{_INFERENCE}.usage", f"{_INFERENCE}.operation"
        self._calls = counter("otel_cache.calls", "{call}", "Billed responses and failed calls")
        self._cost = counter("otel_cache.cost", "{USD}", "What calls cost")
        self._uncached_cost = counter("otel_cache.uncached_cost", "{USD}", "What they would cost uncached")
        self._lost_tokens = counter("otel_cache.lost_tokens", "{token}", "Input sent before and billed again")
        self._lost_cost = counter("otel_cache.lost_cost", "{USD}", "What those tokens cost extra")
        # One counter for each type, not an attribute: the SDK's limit on series is per metric.
        self._by_type = {
            kind: counter(f"otel_cache.{kind}.tokens", "{token}", f"The {kind} part of measured input")
            for kind in ("read", "write", "uncached")
        }
        self._input = counter(f"{usage}.input_tokens", "{token}", "Input tokens, cached ones included")
        self._output = counter(f"{usage}.output_tokens", "{token}", "Output tokens, reasoning included")
        self._read = counter(f"{usage}.cache_read.input_tokens", "{token}", "Input read from the cache")
        self._write = counter(f"{usage}.cache_write.input_tokens", "{token}", "Input written to the cache")
        self._reasoning = counter(f"{usage}.reasoning.output_tokens", "{token}", "Output spent on reasoning")

        self._call_by_type = histogram("otel_cache.input_tokens", "{token}", "Input: read, written, uncached")
        self._call_input = histogram(f"{operation}.input_tokens", "{token}", "Input tokens per call")
        self._call_output = histogram(f"{operation}.output_tokens", "{token}", "Output tokens per call")
        self._duration = histogram(f"{_INFERENCE}.duration", "s", "Time from request to the response's end")
        self._first_chunk = histogram(f"{_INFERENCE}.time_to_first_chunk", "s", "Time to the first chunk")

    def configure(self, *, max_series: int, histograms: bool) -> None:
        self._limit, self._has_histograms = max_series, histograms

    def reset(self) -> None:
        """For a forked child, which must not report its parent's sums or wait for its locks."""
        for instrument in self._instruments:
            instrument.reset()

    def record(self, record: CallRecord, span_context: Context | None) -> None:
        origin = _origin(
            record.operation,
            record.provider,
            record.request_model,
            record.response_model,
            record.server_address,
            record.server_port,
            tuple(self._label_limits.apply(record.labels)) if record.labels else (),
        )
        self._count_money(record, origin)
        if record.operation == CACHE_STORAGE:
            return
        with_error = origin | {(names.ERROR_TYPE, record.error_type)} if record.error_type else origin
        by_type = _input_by_type(record)
        self._calls.add(1, with_error, _call_split(record), self._limit)
        self._count_tokens(record, by_type, origin)
        if not self._has_histograms:
            return
        self._call_input.record(record.usage.input_tokens or 0, with_error, self._limit)
        self._call_output.record(record.usage.output_tokens or 0, with_error, self._limit)
        if by_type:
            self._call_by_type.record_by_type(by_type, origin, self._limit)
        if record.is_timed:
            self._duration.record(record.duration, with_error, self._limit, span_context)
            if record.time_to_first_chunk is not None:
                self._first_chunk.record(record.time_to_first_chunk, origin, self._limit)

    def _count_money(self, record: CallRecord, origin: Origin) -> None:
        if record.cost is not None:
            uncached_cost = record.cost if record.uncached_cost is None else record.uncached_cost
            self._cost.add(record.cost, origin, (), self._limit)
            self._uncached_cost.add(uncached_cost, origin, (), self._limit)
        if (miss := record.miss) and miss.lost_tokens:
            reason = ((names.MISS_REASON, miss.reason),)
            self._lost_tokens.add(miss.lost_tokens, origin, reason, self._limit)
            if miss.lost_cost is not None:
                self._lost_cost.add(miss.lost_cost, origin, reason, self._limit)

    def _count_tokens(self, record: CallRecord, by_type: Mapping[str, int], origin: Origin) -> None:
        usage, limit = record.usage, self._limit
        for kind, tokens in by_type.items():
            self._by_type[kind].add(tokens, origin, (), limit)
        self._input.add_by_modality(usage.input_tokens, usage.input_by_modality, origin, limit)
        self._output.add_by_modality(usage.output_tokens, usage.output_by_modality, origin, limit)
        self._read.add_by_modality(usage.cache_read, usage.read_by_modality, origin, limit)
        self._write.add_by_modality(usage.cache_write, {}, origin, limit)
        if usage.reasoning_tokens:
            self._reasoning.add(usage.reasoning_tokens, origin, (), limit)

    def _counter(self, name: str, unit: str, description: str) -> _Counter:
        self._instruments.append(counter := _Counter(self._meter, name, unit, description))
        return counter

    def _histogram(self, name: str, unit: str, description: str) -> _Histogram:
        self._instruments.append(histogram := _Histogram(self._meter, name, unit, description))
        return histogram


@functools.lru_cache(maxsize=1024)  # a set that is reused is hashed once, and compared by identity
def _origin(
    operation: str,
    provider: str,
    request_model: str | None,
    response_model: str | None,
    address: str | None,
    port: int | None,
    labels: Split,
) -> Origin:
    attributes = {
        names.OPERATION: operation,
        names.PROVIDER: provider,
        names.REQUEST_MODEL: request_model and without_account(request_model),
        names.RESPONSE_MODEL: response_model and without_account(response_model),
        names.SERVER_ADDRESS: address,
        names.SERVER_PORT: port,
    }
    return frozenset((*names.present(attributes).items(), *labels))


def _input_by_type(record: CallRecord) -> dict[str, int]:
    """Empty for a call that does not say how the cache did."""
    usage = record.usage
    if record.outcome not in CACHE_OUTCOMES or (uncached := usage.uncached) is None:
        return {}
    return {"read": usage.cache_read or 0, "write": usage.cache_write or 0, "uncached": uncached}


def _call_split(record: CallRecord) -> Split:
    split: Split = ((names.OUTCOME, record.outcome), (names.COST_SOURCE, record.cost_source))
    if record.miss:
        split += ((names.MISS_REASON, record.miss.reason),)
    if record.cost_missing:
        split += (("otel_cache.cost.missing", ",".join(sorted(record.cost_missing))),)
    return split

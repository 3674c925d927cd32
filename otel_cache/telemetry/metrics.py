"""The metrics of a call."""

import functools
import os
import threading
from collections.abc import Iterator, Mapping

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Meter, MeterProvider, Observation

from otel_cache.records.record import CACHE_STORAGE, CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES, Usage
from otel_cache.settings import DEFAULT_MAX_SERIES
from otel_cache.telemetry import attributes as names
from otel_cache.telemetry.attributes import Attributes, without_account
from otel_cache.telemetry.series import LabelLimits, Origin, Series, SeriesTable, Split
from otel_cache.version import __version__

_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [0.01 * 2**power for power in range(14)]
_INFERENCE = "gen_ai.client.inference"
_MODALITY = "gen_ai.token.modality"
_UNKNOWN_MODALITY = ((_MODALITY, "unknown"),)
_TOKEN_TYPE = "otel_cache.token.type"
_TYPES = ("read", "write", "uncached")
_FORK = "otel_cache.fork"
# An empty context would be replaced by the current one, whose span may belong to another trace.
_NO_EXEMPLAR = Context({names.SCOPE: None})
# Splits by modality may take this share of a counter's series, which leaves room for 1,000 tenants.
_SHARE_FOR_MODALITIES = 1 / 3


class SumCounter:
    """An observable counter over our own sums. Adding to one costs a small part of an SDK point."""

    def __init__(self, meter: Meter, name: str, unit: str, description: str) -> None:
        self._was_collected = False
        self.reset()
        # Logfire holds its instruments weakly.
        self._instrument = meter.create_observable_counter(name, [self._observe], unit, description)

    def __len__(self) -> int:
        return len(self._sums)

    def reset(self) -> None:
        self._table = SeriesTable()
        self._sums: dict[Series, float] = {}
        # A delta reader in a forked child would subtract the parent's last sum from ours.
        self._fork: Attributes = {_FORK: os.getpid()} if self._was_collected else {}

    def add(self, amount: float, series: Series, limit: int) -> None:
        if (total := self._sums.get(series)) is None:
            series = self._table.admit(series, limit)
            total = self._sums.get(series, 0)
        self._sums[series] = total + amount

    def add_by_modality(self, total: int, parts: Mapping[str, int], origin: Origin, limit: int) -> None:
        for modality, tokens in parts.items():
            series = origin, ((_MODALITY, modality),)
            has_room = series in self._sums or len(self._sums) < limit * _SHARE_FOR_MODALITIES
            if 0 < tokens <= total and modality in names.MODALITIES and has_room:
                self.add(tokens, series, limit)
                total -= tokens
        if total:
            self.add(total, (origin, _UNKNOWN_MODALITY), limit)

    def _observe(self, _options: CallbackOptions) -> Iterator[Observation]:
        sums = self._sums.copy()  # without the lock: a signal handler may flush in the middle of a call
        self._was_collected |= bool(sums)
        attributes = self._table.attributes
        return (Observation(total, attributes[key] | self._fork, _NO_EXEMPLAR) for key, total in sums.items())


class _Histogram:
    def __init__(self, meter: Meter, name: str, unit: str, description: str) -> None:
        buckets = _SECOND_BUCKETS if unit == "s" else _TOKEN_BUCKETS
        self._instrument = meter.create_histogram(
            name, unit, description, explicit_bucket_boundaries_advisory=buckets
        )
        self.reset()

    def reset(self) -> None:
        self._table = SeriesTable()

    def record(self, value: float, series: Series, limit: int, exemplar: Context | None = None) -> None:
        table = self._table
        attributes = table.attributes.get(series) or table.attributes[table.admit(series, limit)]
        self._instrument.record(value, attributes, exemplar or _NO_EXEMPLAR)

    def record_by_type(self, tokens: tuple[int, ...], series: Series, limit: int) -> None:
        """The types are merged together or not at all, or a label's hit rate would be wrong."""
        attributes = self._table.attributes[self._table.admit(series, limit // len(_TYPES))]
        for kind, count in zip(_TYPES, tokens, strict=True):
            self._instrument.record(count, attributes | {_TOKEN_TYPE: kind}, _NO_EXEMPLAR)


class Metrics:
    """The instruments of one provider. A meter takes a callback only once, so make this only once."""

    def __init__(self, provider: MeterProvider) -> None:
        self._meter = provider.get_meter(names.SCOPE, __version__, names.SCHEMA_URL)
        self._instruments: list[SumCounter | _Histogram] = []
        self._lock = threading.RLock()  # over the counters' sums and the label names
        # A set that is reused is hashed once, and compared by identity.
        self._origin = functools.lru_cache(DEFAULT_MAX_SERIES)(functools.partial(_origin, LabelLimits()))
        self.configure(max_series=DEFAULT_MAX_SERIES, histograms=True)

        counter, histogram = self._counter, self._histogram
        usage, operation = f"{_INFERENCE}.usage", f"{_INFERENCE}.operation"
        self._calls = counter("otel_cache.calls", "{call}", "Billed responses and failed calls")
        self._cost = counter("otel_cache.cost", "{USD}", "What calls cost")
        self._uncached_cost = counter("otel_cache.uncached_cost", "{USD}", "What they would cost uncached")
        self._lost_tokens = counter("otel_cache.lost_tokens", "{token}", "Input sent before and billed again")
        self._lost_cost = counter("otel_cache.lost_cost", "{USD}", "What those tokens cost extra")
        # One counter for each type, not an attribute: the SDK's limit on series is per metric.
        self._by_type = [
            counter(f"otel_cache.{kind}.tokens", "{token}", f"The {kind} part of measured input")
            for kind in _TYPES
        ]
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
        self._lock = threading.RLock()
        for instrument in self._instruments:
            instrument.reset()

    def record(self, record: CallRecord, span_context: Context | None) -> None:
        by_type = _input_by_type(record)
        with self._lock:
            origin = self._origin(
                record.operation,
                record.provider,
                record.request_model,
                record.response_model,
                record.server_address,
                record.server_port,
                tuple(record.labels.items()),
            )
            plain = with_error = origin, ()
            if record.error_type:
                with_error = origin | {(names.ERROR_TYPE, record.error_type)}, ()
            self._count_money(record, plain)
            if record.operation == CACHE_STORAGE:
                return
            self._calls.add(1, (with_error[0], _call_split(record)), self._limit)
            self._count_tokens(record.usage, by_type, plain)
        if not self._has_histograms:
            return
        for histogram, tokens in (
            (self._call_input, record.usage.input_tokens),
            (self._call_output, record.usage.output_tokens),
        ):
            # Unknown is not zero. A failed call's 0 stands apart, under its error type.
            if tokens is not None or record.error_type:
                histogram.record(tokens or 0, with_error, self._limit)
        if by_type:
            self._call_by_type.record_by_type(by_type, plain, self._limit)
        if record.is_timed:
            self._duration.record(record.duration, with_error, self._limit, span_context)
            if record.time_to_first_chunk is not None:
                self._first_chunk.record(record.time_to_first_chunk, plain, self._limit)

    def _count_money(self, record: CallRecord, plain: Series) -> None:
        if record.cost is not None:
            uncached_cost = record.cost if record.uncached_cost is None else record.uncached_cost
            self._cost.add(record.cost, plain, self._limit)
            self._uncached_cost.add(uncached_cost, plain, self._limit)
        if (miss := record.miss) and miss.lost_tokens:
            by_reason = plain[0], ((names.MISS_REASON, miss.reason),)
            self._lost_tokens.add(miss.lost_tokens, by_reason, self._limit)
            if miss.lost_cost is not None:
                self._lost_cost.add(miss.lost_cost, by_reason, self._limit)

    def _count_tokens(self, usage: Usage, by_type: tuple[int, ...], plain: Series) -> None:
        origin, limit = plain[0], self._limit
        for counter, tokens in zip(self._by_type, by_type, strict=False):
            counter.add(tokens, plain, limit)
        if usage.input_tokens:
            self._input.add_by_modality(usage.input_tokens, usage.input_by_modality, origin, limit)
        if usage.output_tokens:
            self._output.add_by_modality(usage.output_tokens, usage.output_by_modality, origin, limit)
        if usage.cache_read:
            self._read.add_by_modality(usage.cache_read, usage.read_by_modality, origin, limit)
        if usage.cache_write:
            self._write.add(usage.cache_write, (origin, _UNKNOWN_MODALITY), limit)
        if usage.reasoning_tokens:
            self._reasoning.add(usage.reasoning_tokens, plain, limit)

    def _counter(self, name: str, unit: str, description: str) -> SumCounter:
        self._instruments.append(counter := SumCounter(self._meter, name, unit, description))
        return counter

    def _histogram(self, name: str, unit: str, description: str) -> _Histogram:
        self._instruments.append(histogram := _Histogram(self._meter, name, unit, description))
        return histogram


def _origin(
    label_limits: LabelLimits,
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
    return frozenset((*names.present(attributes).items(), *label_limits.apply(labels)))


def _input_by_type(record: CallRecord) -> tuple[int, ...]:
    """In the order of `_TYPES`. Empty for a call that does not say how the cache did."""
    usage = record.usage
    if record.outcome not in CACHE_OUTCOMES or (uncached := usage.uncached) is None:
        return ()
    return usage.cache_read or 0, usage.cache_write or 0, uncached


def _call_split(record: CallRecord) -> Split:
    split: Split = ((names.OUTCOME, record.outcome), (names.COST_SOURCE, record.cost_source))
    if record.miss:
        split += ((names.MISS_REASON, record.miss.reason),)
    if record.cost_missing:
        split += (("otel_cache.cost.missing", ",".join(sorted(record.cost_missing))),)
    return split

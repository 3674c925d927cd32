"""The one analysis behind `analyze`, `run` and `capture()`."""

import functools
import itertools
from collections.abc import Iterable

from otel_cache.advice.forecaster import Forecaster
from otel_cache.advice.step import Step
from otel_cache.billing.input_prices import billed_input
from otel_cache.billing.pricer import Pricer
from otel_cache.fleet.judging import Finding, Fleet
from otel_cache.fleet.lineage import Lineage
from otel_cache.fleet.verdicts import better_verdict
from otel_cache.records.miss import Miss
from otel_cache.records.notes import Notes
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import Call, Heard, Series, conversation_id_of, series_of
from otel_cache.report.report import ALL_SEEN, Group, Report
from otel_cache.report.summary import Summary
from otel_cache.sketch.decoding import SketchError, decode
from otel_cache.sketch.export import Exported

# Each stage takes this many calls in a row, which is a third faster than taking each call through all stages.
# It also lets the what-ifs see where prompts part before they replay the first.
CALLS_A_BATCH = 1000
_NO_SKETCH = "Batch results have no sketch, nor do calls to an API that diagnosis does not cover."
_SET_HASH_KEY = (
    "Set hash_key (OTEL_CACHE_HASH_KEY) to one secret across the fleet, and leave diagnose on,"
    f" so that spans carry a sketch. {_NO_SKETCH}"
)
_LEAVE_DIAGNOSE_ON = f"Calls are compared by their sketches, which need diagnose to be on. {_NO_SKETCH}"


class Analysis:
    def __init__(self, *, is_exported: bool) -> None:
        """`is_exported`: the calls come from spans, which may be sampled or lack a key."""
        self._is_exported = is_exported
        self._summary, self._fleet, self._lineage = Summary(), Fleet(), Lineage()
        self._forecaster = Forecaster()
        self._group_numbers: dict[Series, int] = {}
        self._groups: list[Group] = []
        self._first_processes: set[int] = set()
        self._sketch_notes = Notes()

    def add(self, calls: Iterable[Heard]) -> None:
        """In the order that they began."""
        remaining = iter(calls)
        while batch := list(itertools.islice(remaining, CALLS_A_BATCH)):
            sketches = [self._decode(heard.record) for heard in batch]
            findings = list(map(self._compare, batch, sketches))
            judged = list(map(self._judge, batch, findings))
            for call in judged:
                self._summary.add(call)
            steps = [step for step in map(self._step, judged, findings) if step]
            self._forecaster.add(steps, are_sampled=(self._fleet.share_seen or 1) < ALL_SEEN)

    def report(self, notes: Notes) -> Report:
        """Of the calls so far. `notes` are those of whatever supplied them."""
        seen = self._fleet.share_seen if self._is_exported else None
        forecast = self._forecaster.forecast()
        return Report(self._summary, forecast, self._groups, seen, [*self._sketch_notes, *notes])

    def _decode(self, record: CallRecord) -> Exported | None:
        if record.sketch is not None:
            try:
                return decode(record.sketch)
            except SketchError as error:
                self._sketch_notes.add(str(error))
        elif _should_have_sketch(record):
            self._sketch_notes.add(_SET_HASH_KEY if self._is_exported else _LEAVE_DIAGNOSE_ON)
        return None

    def _compare(self, heard: Heard, exported: Exported | None) -> Finding | None:
        if exported is None:
            return None
        record = heard.record
        answered = record.start_time + (record.time_to_first_chunk or record.duration)
        return self._fleet.add(exported, record.start_time, answered, record.usage, record.outcome)

    def _judge(self, heard: Heard, finding: Finding | None) -> Call:
        record, excerpt, service = heard
        series, input_cost = series_of(record), self._input_cost(record, finding)
        if finding is None:
            return Call(record, series, service, input_cost, is_uncompared=_should_have_sketch(record))
        miss = self._verdict(record.miss, finding.miss, finding.exported)
        if not (miss and record.miss and miss.reason == record.miss.reason):
            excerpt = None  # it shows the change that the process found
        record = record if miss is record.miss else record._replace(miss=miss)
        return Call(record, series, service, input_cost, self._lineage.conversation_of(finding), excerpt)

    def _verdict(self, own: Miss | None, fleet: Miss | None, exported: Exported) -> Miss | None:
        if len(self._first_processes) < 2:
            self._first_processes.add(exported.process)
        miss = better_verdict(own, fleet, is_alone=len(self._first_processes) == 1)
        if miss and miss.dialect is None and miss.reason != "first_seen":  # a span does not carry it
            return miss._replace(dialect=exported.sketch.rules.dialect)
        return miss

    def _step(self, call: Call, finding: Finding | None) -> Step | None:
        """For the what-ifs, the counts must be known, and must measure the prompt that was sketched."""
        record, usage, miss = call.record, call.record.usage, call.record.miss
        is_known = record.outcome in CACHE_OUTCOMES or (miss is not None and miss.reason == "not_marked")
        if finding is None or not (is_known and call.input_cost and (prices := finding.exported.prices)):
            return None
        if usage.multi_turn or finding.exported.sketch.history_on_server:
            return None
        group, conversation_id = self._group_of(call), conversation_id_of(record)
        return Step(group, finding.lookup, usage, miss, prices, call.input_cost, conversation_id)

    def _group_of(self, call: Call) -> int:
        """A conversation may pass through several functions, so only labels part the what-ifs."""
        row = self._summary.row_of(call.series)
        series = Series(row.provider, row.model, row.labels)
        if series not in self._group_numbers:
            self._group_numbers[series] = len(self._groups)
            self._groups.append(Group(series, call.record.code))
        return self._group_numbers[series]

    def _input_cost(self, record: CallRecord, finding: Finding | None) -> float | None:
        usage, models = record.usage, (record.request_model, record.response_model)
        if not usage.input_tokens:
            return None
        if finding and finding.exported.prices:
            return billed_input(usage, finding.exported.prices, finding.exported.sketch.rules)
        if record.cost is None:
            return None
        # With no sketch to give the call's own prices, the list prices give input's share of its cost.
        rates = self._pricer.rates_of(record.provider, *models, record.server_address, record.start_time)
        if rates is None or not (whole := rates.price(usage)[0]):
            return None
        only_input = usage._replace(output_tokens=0, web_searches=0, file_searches=0)
        return record.cost * rates.price(only_input)[0] / whole

    @functools.cached_property
    def _pricer(self) -> Pricer:
        return Pricer()


def _should_have_sketch(record: CallRecord) -> bool:
    return record.outcome in CACHE_OUTCOMES and record.operation != "create_cache"

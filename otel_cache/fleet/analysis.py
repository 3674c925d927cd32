"""The one analysis behind `analyze`, `watch`, `run` and `capture()`."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from otel_cache.advice.choice import forecast_of
from otel_cache.advice.forecaster import Forecaster
from otel_cache.advice.results import Subject, Withheld
from otel_cache.advice.step import Step
from otel_cache.advice.tables import Tables
from otel_cache.billing.input_prices import InputPrices, billed_input
from otel_cache.billing.pricer import Pricer
from otel_cache.cache.model import CacheModel
from otel_cache.cache.storage import WHOLE
from otel_cache.diagnosis.families import Outline
from otel_cache.fleet.judging import BUDGET, Finding, Fleet, Sketched, callers_of, requests_in
from otel_cache.fleet.roster import Identity, Name, Roster
from otel_cache.fleet.sampling import NO_SAMPLING, Sampling
from otel_cache.records.miss import Miss
from otel_cache.records.notes import Notes
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import IncomingCall, JudgedCall, series_of
from otel_cache.report.report import Report
from otel_cache.report.summary import Summary
from otel_cache.sketch.decoding import SketchError, decode
from otel_cache.sketch.export import Exported

CALLS_A_BATCH = 10_000  # which is how far hindsight reaches
_NO_SKETCH = "Batch results have no sketch, nor do calls to an API that diagnosis does not cover."
_SET_HASH_KEY = (
    "Set hash_key (OTEL_CACHE_HASH_KEY) to one secret across the fleet, and leave diagnose on,"
    f" so that spans carry a sketch. {_NO_SKETCH}"
)
_LEAVE_DIAGNOSE_ON = f"Calls are compared by their sketches, which need diagnose to be on. {_NO_SKETCH}"
# For a model with no price. They decide which changes are named, and no saving is given from them.
_USUAL_PRICES = InputPrices(1e-6, 0.1e-6, 1.25e-6, 2e-6)


@dataclass(slots=True)
class Result:
    """Of some of the calls. Results add up."""

    summary: Summary = field(default_factory=Summary)
    tables: Tables = field(default_factory=Tables)
    notes: Notes = field(default_factory=Notes)

    def merge(self, other: "Result") -> None:
        """`other` stays as it is."""
        self.summary.merge(other.summary)
        self.tables.merge(other.tables)
        self.notes.merge(other.notes)

    def report(self, notes: Iterable[str] = (), sampling: Sampling = NO_SAMPLING) -> Report:
        """`notes` are from whatever supplied the calls."""
        forecast = forecast_of(self.tables, sampling.services)
        all_notes = list(dict.fromkeys([*self.notes, *notes, *sampling.notes()]))
        lacks_calls = self.notes.lacks_calls or (isinstance(notes, Notes) and notes.lacks_calls)
        return Report(self.summary, forecast, sampling.seen, all_notes, sampling.services, lacks_calls)


def decoded(incoming: IncomingCall, notes: Notes) -> IncomingCall:
    """With its sketch read, if it has one."""
    if not incoming.record.sketch or incoming.exported:
        return incoming
    try:
        return incoming._replace(exported=decode(incoming.record.sketch))
    except SketchError as error:
        notes.add(str(error))
        return incoming


def outline_of(incoming: IncomingCall) -> Outline | None:
    return incoming.exported and Outline.of(
        Name(incoming.service.name, incoming.record.agent), incoming.exported.sketch
    )


def identify(calls: Sequence[IncomingCall], roster: Roster) -> list[Identity]:
    """A call with no sketch keeps the name that its process gave it."""
    outlines = list(map(outline_of, calls))
    pairs = [
        (incoming.record.start_time, outline)
        for incoming, outline in zip(calls, outlines, strict=True)
        if outline
    ]
    found = iter(roster.identify(pairs))
    return [
        next(found) if outline else Identity(0, incoming.record.agent, stays_in_use=False)
        for incoming, outline in zip(calls, outlines, strict=True)
    ]


class Analysis:
    def __init__(
        self,
        *,
        is_exported: bool,
        began: float = math.inf,
        budget: int = BUDGET,
        by: Sequence[str] = (),
        is_live: bool = False,
    ) -> None:
        """`is_exported`: the calls come from spans. `began`: when all calls did, if this gets only a part.

        `by` has the keys of the chargeback. `is_live`: verdicts raise alerts, so none rests on unseen calls.
        """
        self._is_exported, self._is_live, self._roster = is_exported, is_live, Roster(requests_in(budget))
        self._fleet, self._forecaster = Fleet(budget), Forecaster(began, requests_in(budget))
        self.result = Result(Summary(by), self._forecaster.tables)

    @property
    def model(self) -> CacheModel:
        return self._fleet.judge.model

    def write_to(self, result: Result) -> None:
        """Later calls go into this one. They may still amend an earlier one, by ending its idle gaps."""
        self.result, self._forecaster.tables = result, result.tables

    def look_ahead(self, calls: Sequence[IncomingCall]) -> list[Identity]:
        """For decoded calls that will be added in smaller batches, with the hindsight of this one."""
        pairs = list(zip(calls, identify(calls, self._roster), strict=True))
        sketched = [Sketched(call.record, call.exported, who) for call, who in pairs if call.exported]
        callers = iter(callers_of(sketched, self._fleet.habits))
        return [who._replace(caller=next(callers)) if call.exported else who for call, who in pairs]

    def add(
        self,
        calls: Sequence[IncomingCall],
        identities: Sequence[Identity] | None = None,
        sampling: Sampling = NO_SAMPLING,
    ) -> list[JudgedCall]:
        """One batch, in the order that its calls began. Returns those that count, with their verdicts.

        `identities` are from `look_ahead`, or from a `Roster` elsewhere.
        """
        calls = [decoded(incoming, self.result.notes) for incoming in calls]
        identities = identities or identify(calls, self._roster)
        # Each step takes the whole batch, which is a fifth faster than taking each call through all of them.
        sketched = [
            Sketched(call.record, call.exported, identity, call.service.name in sampling.shares)
            for call, identity in zip(calls, identities, strict=True)
            if call.exported
        ]
        found = iter(self._fleet.add(sketched))
        findings = [next(found) if call.exported else None for call in calls]
        judged = list(map(self._call, calls, identities, findings))
        self._forecaster.add(list(self._steps(calls, judged, findings)))
        counted = [call for call, incoming in zip(judged, calls, strict=True) if incoming.is_counted]
        for call in counted:
            self.result.summary.add(call)
        return counted

    def _steps(
        self,
        calls: Sequence[IncomingCall],
        judged: Sequence[JudgedCall],
        findings: Sequence[Finding | None],
    ) -> Iterator[tuple[Step, bool]]:
        for incoming, call, finding in zip(calls, judged, findings, strict=True):
            if finding and incoming.exported and (step := _step(call, incoming.exported, finding)):
                if incoming.is_counted and (doubt := _doubt(step, incoming.exported, finding)):
                    self._forecaster.table_of(step).withheld = doubt
                yield step, incoming.is_counted

    def _call(self, incoming: IncomingCall, identity: Identity, finding: Finding | None) -> JudgedCall:
        record, excerpt = incoming.record, incoming.excerpt
        input_cost = self._input_cost(record, incoming.exported)
        if finding is None:
            record = record._replace(miss=_as_billed(record.miss, record)) if record.cost == 0 else record
            is_uncompared = _should_have_sketch(record)
            if is_uncompared and record.sketch is None:
                self.result.notes.add(_SET_HASH_KEY if self._is_exported else _LEAVE_DIAGNOSE_ON)
            return JudgedCall(
                record,
                series_of(record, identity.agent),
                incoming.service,
                input_cost,
                is_uncompared=is_uncompared,
            )
        own, miss = record.miss, _as_billed(_in_detail(finding.miss, record.miss), record)
        is_unjudged = finding.is_unjudged
        if self._is_live and miss and miss.reason == "history_unread":
            miss, is_unjudged = None, True
        if not (miss and own and miss.reason == own.reason):
            excerpt = None  # it shows the change that the process found
        record = record if miss == own else record._replace(miss=miss)
        return JudgedCall(
            record,
            series_of(record, identity.agent),
            incoming.service,
            input_cost,
            finding.conversation,
            excerpt,
            is_unjudged,
        )

    def _input_cost(self, record: CallRecord, exported: Exported | None) -> float | None:
        usage, models = record.usage, (record.request_model, record.response_model)
        if not usage.input_tokens:
            return None
        if record.cost == 0:
            return 0
        if exported and exported.prices:
            return billed_input(usage, exported.prices, exported.sketch.rules)
        if record.cost is None:
            return None
        # With no sketch to give the call's own prices, the list prices give input's share of its cost.
        rates = _list_prices().rates_of(record.provider, *models, record.server_address, record.start_time)
        if rates is None or not (whole := rates.price(usage)[0]):
            return None
        only_input = usage._replace(output_tokens=0, web_searches=0, file_searches=0)
        return record.cost * rates.price(only_input)[0] / whole


_list_prices = functools.cache(Pricer)


def analyse(calls: Iterable[IncomingCall]) -> Result:
    """Of calls on this machine, all of which are at hand."""
    analysis, in_order = (
        Analysis(is_exported=False),
        sorted(calls, key=lambda incoming: incoming.record.start_time),
    )
    for start in range(0, len(in_order), CALLS_A_BATCH):
        analysis.add(in_order[start : start + CALLS_A_BATCH])
    return analysis.result


def _in_detail(miss: Miss | None, own: Miss | None) -> Miss | None:
    """A call's own process had the whole of both requests, so it may know better where they differ."""
    if miss is None or own is None or own.reason != miss.reason or not own.location:
        return miss
    hint = miss.hint if "handoff" in (miss.hint, own.hint) else miss.hint or own.hint
    return miss._replace(location=own.location, offset=own.offset, hint=hint)


def _as_billed(miss: Miss | None, record: CallRecord) -> Miss | None:
    """A call that cost nothing, such as an unbilled refusal, lost no money."""
    return miss._replace(lost_cost=0.0) if miss and miss.lost_tokens and record.cost == 0 else miss


def _step(call: JudgedCall, exported: Exported, finding: Finding) -> Step | None:
    """For the what-ifs, the counts must be known, and must measure the prompt that was sketched."""
    record, usage, miss, sketch = call.record, call.record.usage, call.record.miss, exported.sketch
    is_known = record.outcome in CACHE_OUTCOMES or (miss is not None and miss.reason == "not_marked")
    if not (is_known and usage.input_tokens and sketch.ends[-1]) or call.input_cost == 0:
        return None
    if usage.multi_turn or sketch.history_on_server or finding.lookup.storage is WHOLE:
        return None
    subject = Subject(call.service.name, call.series.agent, call.series.provider, call.series.model)
    prices = exported.prices or _USUAL_PRICES
    billed = billed_input(usage, prices, sketch.rules)
    return Step(subject, record, finding.lookup, finding.change, prices, billed, finding.conversation)


def _doubt(step: Step, exported: Exported, finding: Finding) -> Withheld | None:
    if exported.prices is None:
        return "unpriced"
    remembered = step.lookup.started - finding.forgotten_until  # seconds
    return (
        "memory" if remembered < math.inf and remembered < max([*step.offered, step.lifetime or 0]) else None
    )


def _should_have_sketch(record: CallRecord) -> bool:
    is_too_short = record.miss is not None and record.miss.reason == "below_minimum"
    return record.outcome in CACHE_OUTCOMES and record.operation != "create_cache" and not is_too_short

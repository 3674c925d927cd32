"""Does an analysis in shards give the verdicts and the savings of one analysis of all calls?"""

import json
import random
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from otel_cache.fleet.analysis import CALLS_A_BATCH, Analysis
from otel_cache.fleet.inputs.files import texts_in
from otel_cache.fleet.inputs.reader import Reader
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.fleet.split import plan
from otel_cache.fleet.split.engines import Engine
from otel_cache.fleet.split.pipeline import Pipeline
from otel_cache.records.notes import Notes
from otel_cache.report.document import as_document
from otel_cache.telemetry.attributes import request_attributes, result_attributes
from testbed.diagnosis import fleets
from testbed.diagnosis.faults import FAULTS
from testbed.diagnosis.healthy import HEALTHY
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import directly
from testbed.diagnosis.workloads import WORKLOADS
from testbed.diagnosis.world import World


def scenarios(api, names=(*HEALTHY, *FAULTS), rounds=1):
    """The records of the scenarios that test diagnosis, with an agent for each scenario."""
    provider = Provider(api)
    with directly(provider) as (send, records):
        for number, name in ((number, name) for number in range(rounds) for name in names):
            scenario, apis = FAULTS.get(name) or (HEALTHY[name], [api])
            if api in apis:
                before = len(records)
                scenario(World(random.Random(f"{api} {name} {number}"), provider, send))
                yield from (record._replace(agent=name) for record in records[before:])


def workloads(api, names=WORKLOADS):
    """The records of the workloads with a lasting fault, which all run at once."""
    for seed, name in enumerate(names):
        if api in WORKLOADS[name].apis:
            played = fleets.play(WORKLOADS[name], api, workers=3, seed=seed)
            yield from (each._replace(agent=name, start_time=each.start_time + seed / 100) for each in played)


def lines_of(records, service="app"):
    """As OTLP JSON Lines."""
    resource = {"attributes": _pairs({"service.name": service})}
    for record in records:
        attributes = request_attributes(*record[:6]) | dict(record.labels) | result_attributes(record)
        start = round(record.start_time * 1e9)
        span = {"startTimeUnixNano": start, "endTimeUnixNano": start + round(record.duration * 1e9)}
        spans = [span | {"attributes": _pairs(attributes)}]
        document = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
        yield json.dumps(document).encode() + b"\n"


def _pairs(attributes):
    return [{"key": key, "value": _typed(value)} for key, value in attributes.items()]


def _typed(value):
    if isinstance(value, tuple):
        return {"arrayValue": {"values": list(map(_typed, value))}}
    return {
        {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]: value
    }


class Outcome(NamedTuple):
    misses: dict  # by call
    report: dict
    analysed: int  # calls, with their copies
    batches: int


class _NoProgress:
    def begin(self, name, total):
        pass

    def reach(self, done):
        pass


def _texts(paths):
    for path in paths:
        with path.open("rb") as file:
            yield from texts_in(file, str(path), Notes(), path.parent)


def _observed(analyse):
    misses, sizes, add = {}, [], Analysis.add

    def observe(self, calls, *more):
        sizes.append(len(calls))
        for call in add(self, calls, *more):
            misses[call.record.start_time, call.record.sketch, call.series] = call.record.miss

    with mock.patch.object(Analysis, "add", observe):
        return Outcome(misses, as_document(analyse().report()), sum(sizes), len(sizes))


def unsplit(paths):
    def analyse():
        reader, analysis = Reader(), Analysis(is_exported=True, budget=2**40)
        calls = [read.call for text in _texts(paths) for read in reader.calls_in(text)]
        calls.sort(key=lambda call: call.record.start_time)
        for start in range(0, len(calls), CALLS_A_BATCH):
            analysis.add(calls[start : start + CALLS_A_BATCH])
        return analysis.result

    return _observed(analyse)


def in_shards(paths, size=plan.CALLS_A_SHARD):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(plan, "CALLS_A_SHARD", size):
        pipeline = Pipeline(Engine(), Path(folder), _NoProgress())
        return _observed(lambda: pipeline.analyse(_texts(paths), Selection())[0])


class Difference(NamedTuple):
    reasons: list  # of the calls whose reason differs: each with both verdicts
    details: int  # the other calls whose verdict differs at all
    lost_cost: float  # as a share of the input's cost
    saving: float  # the largest difference for one change, as a share of what its agent's input cost
    advice: set  # the changes that only one of the two recommends


def difference(whole, split):
    def reason(miss):
        return miss.reason if miss and miss.reason != "first_seen" else None

    changed = [
        (call, miss, split.misses[call]) for call, miss in whole.misses.items() if miss != split.misses[call]
    ]
    reasons = [each for each in changed if reason(each[1]) != reason(each[2])]
    billed = {None: whole.report["total"]["input_cost"]}
    for row in whole.report["series"]:
        billed[row["agent"]] = billed.get(row["agent"], 0) + (row["input_cost"] or 0)
    ours, theirs = _changes(whole), _changes(split)
    errors = [
        abs((ours[key]["saving"] or 0) - (theirs[key]["saving"] or 0)) / (billed.get(key[0]) or billed[None])
        for key in ours.keys() & theirs.keys()
    ]
    advised = [{key for key, item in items.items() if item["recommended"]} for items in (ours, theirs)]
    lost = [each.report["total"]["lost_cost"] for each in (whole, split)]
    return Difference(
        reasons,
        len(changed) - len(reasons),
        (lost[1] - lost[0]) / billed[None],
        max(errors),
        advised[0] ^ advised[1],
    )


def _changes(outcome):
    return {(item["agent"], item["model"], item["change"]): item for item in outcome.report["what_if"]}

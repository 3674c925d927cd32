"""Spreads a workload over processes, and compares what diagnosis says with what the advice really saves."""

import collections
import random
from typing import NamedTuple

from otel_cache.fleet.analysis import Analysis
from otel_cache.report.calls import IncomingCall
from testbed.diagnosis.provider import Provider
from testbed.diagnosis.senders import Process
from testbed.diagnosis.world import World

ONE_CALL_A_PROCESS = 0
_FAULTY_FROM = 512  # tokens that a call would read more, were the advice applied


class Result(NamedTuple):
    saving: float  # USD, from applying the advice
    live_cost: float  # the sum of `lost_cost` that the processes reported
    fleet_cost: float  # and that their sketches give
    faulty: int  # calls
    named: int  # of them, those that got the right reason from the sketches
    accused: int  # other calls that got a fault from the sketches


def play(workload, api, workers, seed=0, fixed=False):
    """The records of the calls, in order."""
    provider, balancer = Provider(api), random.Random(seed)
    world, processes = World(random.Random(seed), provider), collections.defaultdict(Process)
    records = []
    for ask in workload.asks(world, fixed):
        world.wait(1)
        records.append(processes[world.worker].send(provider, ask))
        world.worker = balancer.randrange(workers) if workers else len(records)
    return records


def analyse(records):
    """The verdicts that their sketches give."""
    calls = Analysis(is_exported=True).add([IncomingCall(record._replace(miss=None)) for record in records])
    return [call.record.miss for call in calls]


def compare(workload, api, workers, seed=0):
    faulty, fixed = (play(workload, api, workers, seed, fixed) for fixed in (False, True))
    misses = analyse(faulty)
    is_faulty = [
        (after.usage.cache_read or 0) - (before.usage.cache_read or 0) >= _FAULTY_FROM
        for before, after in zip(faulty, fixed, strict=True)
    ]
    verdicts = [(bad, miss) for bad, miss in zip(is_faulty, misses, strict=True) if miss and miss.lost_tokens]
    return Result(
        sum(call.cost for call in faulty) - sum(call.cost for call in fixed),
        sum(call.miss.lost_cost or 0 for call in faulty if call.miss),
        sum(miss.lost_cost for _, miss in verdicts),
        sum(is_faulty),
        sum(bad and miss.reason == workload.reason for bad, miss in verdicts),
        sum(not bad and miss.lost_tokens >= 2 * _FAULTY_FROM for bad, miss in verdicts),
    )

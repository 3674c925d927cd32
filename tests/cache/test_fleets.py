"""The simulated provider: accuracy, what the advice saves, and causes across processes."""

import random

import pytest

from otel_cache.fleet.analysis import Analysis
from otel_cache.fleet.sampling import ShareSeen
from otel_cache.report.calls import IncomingCall
from otel_cache.sketch.decoding import decode
from testbed.diagnosis import fleets, score, senders
from testbed.diagnosis.apis import APIS
from testbed.diagnosis.workloads import WORKLOADS
from tests.cache.kit import (
    Traffic,
    fault,
    turns,
)

FAULTY = [name for name, workload in WORKLOADS.items() if workload.reason]


@pytest.mark.parametrize("api", APIS)
def test_every_simulated_fault_is_named_and_nothing_else(api):
    result = score.run(rounds=1, sender=senders.directly, apis=[api])
    assert (result.mistakes, result.false_alarms) == ([], [])
    assert result.total("injected") > 20


@pytest.mark.parametrize("name", FAULTY)
def test_lost_cost_is_what_the_advice_saves_across_16_workers(name):
    workload = WORKLOADS[name]
    result = fleets.compare(workload, workload.apis[FAULTY.index(name) % len(workload.apis)], workers=16)
    assert result.fleet_cost == pytest.approx(result.saving, rel=0.2)
    assert result.named >= 0.85 * result.faulty > 0
    assert result.accused == 0
    if workload.is_conversation:
        assert result.live_cost == pytest.approx(result.saving, rel=0.3)


@pytest.mark.parametrize("api", ["messages", "breakpoints", "chat"])
def test_a_sampled_healthy_fleet_is_not_accused(api):
    records, generator = fleets.play(WORKLOADS["healthy"], api, workers=2), random.Random(0)
    assert not any(fault(record.miss) for record in records)
    for share in (0.2, 0.5, 1):
        sample = sorted(
            generator.sample(records, int(share * len(records))), key=lambda call: call.start_time
        )
        seen = ShareSeen()
        for exported in [decode(record.sketch) for record in sample]:
            seen.count(None, exported.process, exported.sequence)
        calls = Analysis(is_exported=True).add(list(map(IncomingCall, sample)), sampling=seen.sampling())
        assert not any(fault(call.record.miss) for call in calls)
        assert seen.sampling().seen == pytest.approx(share, abs=0.15)


@pytest.mark.parametrize(("started", "reason"), [(0.5, "concurrent"), (1.5, "unexplained")])
def test_a_prefix_can_be_read_once_its_writer_has_an_answer(started, reason):
    records = []
    for seed, start in (("a", 0), ("b", started)):
        traffic = Traffic()
        traffic.claude(turns(1, seed), write=3000)
        records.append(traffic.settled[0].record._replace(start_time=start, duration=1))
    assert fleets.analyse(records)[-1].reason == reason

import pytest

from otel_cache.cli.gates import Gates
from otel_cache.records.miss import Miss
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.calls import JudgedCall, series_of
from otel_cache.report.summary import Summary
from tests.cli.records import record, report_of

HIT, UNMEASURED, FAILED = record(read=900, cost=9.0), record(None, None), record(None, None, error_type="429")
LOSS = record(cost=9.0, miss=Miss("expired", lost_tokens=800, lost_cost=0.5))


def failures(records, min_hit_rate=None, max_lost=None, accept=()):
    summary, gates = Summary(), Gates(min_hit_rate, max_lost, Acceptance.of(accept))
    for each in records:
        summary.add(JudgedCall(each, series_of(each, each.agent), input_cost=each.cost and 1.0))
    return [failure.partition(": ")[2] for failure in gates.failures(summary)]


@pytest.mark.parametrize("gate", [{"min_hit_rate": 0.5}, {"max_lost": 0.1}])
def test_a_gate_allows_a_tenth_of_the_successful_calls_to_be_unmeasured(gate):
    assert failures([*[HIT] * 90, *[UNMEASURED] * 10, *[FAILED] * 50], **gate) == []
    assert failures([*[HIT] * 89, *[UNMEASURED] * 11], **gate) == [
        "11% of the successful calls were not measured"
    ]
    assert failures([], **gate) == ["no call was seen"]


def test_the_loss_is_a_share_of_input_cost_and_not_of_the_whole_bill():
    assert failures([HIT, LOSS], max_lost=0.25) == []
    assert failures([HIT, LOSS], max_lost=0.24) == ["0.25 of input cost was lost"]


def test_a_loss_with_no_price_is_judged_by_its_tokens():
    unpriced = record(miss=Miss("expired", lost_tokens=800))
    assert failures([HIT, unpriced], max_lost=0.3) == ["0.4 of input tokens was lost"]


@pytest.mark.parametrize("gate", [{"min_hit_rate": 0.8}, {"max_lost": 0}])
def test_an_accepted_loss_fails_no_gate(gate):
    records = [HIT, LOSS._replace(agent="app.nightly")]
    for name in ("expired", "expired@app.nightly", "expired@nightly"):
        assert failures(records, accept=[name], **gate) == []
    for name in ("handoff", "expired@chat"):
        assert len(failures(records, accept=[name], **gate)) == 1


def test_only_the_misses_with_an_accepted_hint_are_accepted():
    plain = Miss("system_changed", "system[0]", lost_tokens=100, lost_cost=0.5)
    records = [record(cost=9.0, miss=miss) for miss in (plain._replace(hint="constant_after"), plain)]
    assert failures(records, max_lost=0.2, accept=["constant_after"]) == ["0.25 of input cost was lost"]
    assert len(report_of(records).causes) == 1
    causes = report_of(records, acceptance=Acceptance.of(["constant_after"])).causes
    assert {cause.miss.hint: cause.is_accepted for cause in causes} == {"constant_after": True, None: False}

"""A report's sums: whole at any size, and the same for any split and order."""

import math
import pickle
import random

import pytest

from otel_cache.fleet.analysis import Result
from otel_cache.records.miss import Miss
from otel_cache.records.notes import MOST_NOTES, Notes
from otel_cache.records.record import CodeLocation
from otel_cache.report import causes, report, summary
from otel_cache.report.calls import Split, split_of
from otel_cache.report.document import as_document
from otel_cache.report.html import as_html
from otel_cache.report.page import Page
from otel_cache.report.render import render
from otel_cache.report.report import Report
from otel_cache.report.timeline import Timeline
from tests.cli.records import call, record, report_of, summary_of

BY = ("tenant", "day")


def random_call(dice, tenants=5, agents=3):
    reason = dice.choice(["first_seen", "expired", "system_changed", None])
    miss = reason and Miss(
        reason,
        dice.choice([None, "system[0]", "system[1]"]),
        dice.randrange(99),
        dice.choice([None, "timestamp", "constant_after"]),
        *((dice.randrange(500), dice.random() / 7) if reason != "first_seen" else ()),
        also=tuple(dice.sample(["not_marked", "concurrent"], dice.randrange(3))),
        idle_seconds=dice.choice([None, dice.uniform(300, 900)]),
    )
    made = record(
        read=dice.choice([0, 400, None]),
        start_time=1.8e9 + 900 * dice.randrange(200),  # so that some begin together
        labels={"feature": f"f{dice.randrange(agents)}", "tenant": f"t{dice.randrange(tenants)}"},
        cost=dice.random() * 10 ** dice.randint(-6, 3),
        uncached_cost=dice.random(),
        time_to_first_chunk=dice.choice([None, dice.random()]),
        code=CodeLocation("app.f", "/app.py", dice.randrange(5)),
        miss=miss,
    )
    return call(made, dice.choice("ab"), dice.choice("123"), conversation=dice.randrange(30), input_cost=0.1)


def outputs(result):
    made = result.report()
    return repr(as_document(made)), str(render(made, Page())), as_html(made), made.as_csv()


@pytest.mark.parametrize("count", [7, 100, 400])
@pytest.mark.parametrize("seed", range(3))
def test_any_split_and_order_give_the_same_report(seed, count, monkeypatch):
    monkeypatch.setattr(summary, "MOST_TURNS", 300)
    dice = random.Random(seed)
    calls = [random_call(dice) for _ in range(count)]
    whole, merged = Result(summary_of(calls, BY)), Result()
    whole.notes.merge(f"Note {n}." for n in range(30))
    dice.shuffle(calls)
    for part in dice.sample(range(10), 10):
        shard = Result(summary_of(calls[part::10], BY))
        shard.notes.merge(f"Note {n}." for n in range(part, 30, 10))
        shard = pickle.loads(pickle.dumps(shard))
        before = pickle.dumps(shard)
        merged.merge(shard)
        merged.merge(Result())
        assert pickle.dumps(shard) == before
    assert outputs(merged) == outputs(whole)


def test_a_merged_summary_shares_nothing_with_its_parts():
    dice, merged = random.Random(0), Result()
    part = Result(summary_of([random_call(dice) for _ in range(50)], BY))
    before = outputs(part)
    for _ in range(3):
        merged.merge(part)
    merged.summary.fold(1)
    assert outputs(part) == before and merged.report().total.calls == 150


def test_summaries_with_other_keys_do_not_merge():
    with pytest.raises(ValueError, match="tenant"):
        summary_of([record()]).merge(summary_of([record()], BY))


def test_folding_bounds_the_size_and_keeps_the_totals_and_the_costliest():
    dice, folded, sizes = random.Random(0), summary.Summary(), []
    giant = record(labels={"feature": "giant"}, cost=1e6, miss=Miss("expired", lost_tokens=9, lost_cost=1e5))
    calls = [call(giant), *(random_call(dice, 10**9, 10**9) for _ in range(2999))]
    for start in range(0, 3000, 500):
        folded.merge(summary_of(calls[start : start + 500]))
        folded.fold(20)
        sizes.append(len(pickle.dumps(folded)))
    assert sizes[-1] < 1.3 * sizes[1]
    document = as_document(Report(folded))
    assert document["total"] == as_document(report_of(calls))["total"]
    assert sum(cause["lost_tokens"] for cause in document["causes"]) == document["total"]["lost_tokens"]
    assert [document[part][0]["agent"] for part in ("series", "causes")] == ["giant", "giant"]
    assert "other models" in as_html(Report(folded))


def test_limits_apply_after_the_sums_and_keep_the_costliest(monkeypatch):
    monkeypatch.setattr(report, "MOST_SERIES", 5)
    monkeypatch.setattr(causes, "MOST_CAUSES", 5)
    miss = Miss("system_changed", lost_tokens=1, lost_cost=0.5)
    small = [call(record(labels={"agent": f"a{n}"}, cost=1.0, miss=miss), f"s{n}") for n in range(30)]
    late = [call(record(labels={"agent": "late"}, cost=1.0, miss=miss), "last")] * 3
    document = as_document(report_of(small + late))
    assert document["folded"] == {"series": 26, "causes": 26}
    rows = [(row["agent"], row["calls"]) for row in document["series"]]
    assert rows[:2] == [("other agents", 21), ("late", 3)] and len(rows) == 11
    assert sum(row["cost"] for row in document["series"]) == 33
    blamed = {cause["service_name"]: cause["calls"] for cause in document["causes"]}
    assert (blamed.pop(None), blamed.pop("last"), set(blamed.values())) == (26, 3, {1})


def test_labels_that_differ_late_stay_apart():
    rows = report_of(record(labels={"tenant": "x" * 500 + end}) for end in "aab").series
    assert [(len(series.labels[0][1]), each.tally.calls) for series, each in rows.items()] == [
        (200, 2),
        (200, 1),
    ]


def test_each_token_is_in_one_part():
    lost = record(1000, 100, 300, miss=Miss("expired", lost_tokens=500))
    assert split_of(call(lost)) == Split(read=100, new=400, lost=500)
    assert split_of(call(record(1000, 100), is_uncompared=True)) == Split(read=100, unjudged=900)
    assert split_of(call(record(1000, None))) == Split(unmeasured=1000)


@pytest.mark.parametrize(("calls", "pause", "width"), [(121, 1, 5), (2000, 40, 1800), (200, 0, 0.001)])
def test_a_timeline_widens_its_columns_and_loses_nothing(calls, pause, width):
    line = Timeline()
    for number in range(calls):
        line.add(1e9 + number * pause, 2)
    assert line.column_seconds == width and len(line.columns) <= 120
    assert sum(line.columns.values()) == 2 * calls


def test_money_is_summed_exactly():
    costs = [1e4, 1e-7, 0.1, 0.2, 3e-7] * 50
    assert report_of(record(cost=cost) for cost in costs).total.cost == math.fsum(costs)


def test_notes_say_that_there_were_more():
    notes = Notes()
    notes.merge(f"Line {number // 2:02} is damaged." for number in range(100))
    assert notes[MOST_NOTES - 1 :] == ["Line 19 is damaged.", "There are more notes than are shown."]

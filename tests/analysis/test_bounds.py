"""The parts of a report keep their sums whole while their size stays the same."""

import pytest

from otel_cache.records.miss import Miss
from otel_cache.records.notes import Notes
from otel_cache.report import conversations, timeline
from otel_cache.report.calls import JudgedCall, Service, Split, series_of, split_of
from tests.cli.records import record


def test_lost_tokens_come_out_of_writes_and_then_out_of_the_rest():
    assert split_of(record(1000, 100, 300, miss=Miss("expired", lost_tokens=500))) == Split(100, 0, 400, 500)
    assert split_of(record(1000, None)) == Split(unmeasured=1000)


@pytest.mark.parametrize(
    ("calls", "pause", "width"), [(120, 1, None), (121, 1, 5), (2000, 40, 1800), (200, 0, 0.001)]
)
def test_the_timeline_widens_its_columns_and_loses_nothing(calls, pause, width):
    line = timeline.Timeline()
    for number in range(calls):
        line.add(1e9 + number * pause, Split(read=1, lost=2), Service("a", "1" if number < 100 else "2"))
    columns = line.columns()
    assert line.column_seconds == width and len(columns) <= 120
    assert (sum(column.split.read for column in columns), sum(column.split.lost for column in columns)) == (
        calls,
        2 * calls,
    )
    assert line.deploys() == [(1e9 + 100 * pause, Service("a", "2"))]


def test_a_costly_conversation_outlasts_the_many_that_follow(monkeypatch):
    monkeypatch.setattr(conversations, "MOST_OPEN", 10)
    kept = conversations.Conversations()
    for number, turns in enumerate([100, *[2] * 50]):
        for _ in range(turns):
            call = record(cost=1.0)
            kept.add(JudgedCall(call, series_of(call, call.agent), conversation=number), split_of(call))
    assert [(each.cost, len(each.turns)) for each in kept.costliest()] == [(100, 80), *[(2, 2)] * 5]


def test_notes_say_that_there_were_more():
    notes = Notes()
    for number in range(100):
        notes.add(f"Line {number // 2} is damaged.")
    assert notes[9:] == ["Line 9 is damaged.", "There are more notes than are shown."]

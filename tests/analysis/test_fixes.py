"""What the analysis makes of a fleet's records, in any API and in any order of arrival."""

import types

import pytest

from otel_cache.cli.run import follower, spool
from otel_cache.fleet.analysis import analyse
from otel_cache.report.calls import IncomingCall
from otel_cache.report.document import as_document
from testbed.analysis import fixes
from testbed.diagnosis.fleets import play
from testbed.diagnosis.workloads import WORKLOADS


@pytest.mark.parametrize(
    ("name", "api"),
    [
        ("call ids made anew", "breakpoints"),
        ("clock and no marker", "converse"),
        ("pool of accounts", "gemini"),
        ("clock in the system prompt", "chat"),
    ],
)
def test_the_headline_is_what_the_fix_really_saves(name, api):
    assert abs(fixes.error_of(WORKLOADS[name], api)) < 0.015


def test_a_call_that_cost_nothing_lost_no_money():
    records = play(WORKLOADS["clock in the system prompt"], "messages", 1)
    total = analyse(IncomingCall(record._replace(cost=0.0)) for record in records).report().total
    assert total.lost_tokens > 0 and (total.lost_cost, total.input_cost) == (0, 0)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a follower that refreshes its files after each of these lists of records."""

    def run(*arrivals):
        waiting = list(arrivals)

        def drain(_reader):
            if len(waiting) == 1:
                following.has_ended.set()
            return map(IncomingCall, waiting.pop(0) if waiting else ())

        monkeypatch.setattr(follower, "REFRESH_SECONDS", 0)
        monkeypatch.setattr(spool.Reader, "drain", drain)
        reporter = types.SimpleNamespace(by=(), can_refresh=True, write_files=lambda *_, **__: None)
        following = follower.Follower(tmp_path, reporter, show_text=False)
        return as_document(following.follow())

    return run


def test_the_last_report_of_a_run_does_not_depend_on_when_its_calls_ended(follow):
    records = play(WORKLOADS["slow turns"], "messages", 4)
    assert follow(records[20:], records[:20], []) == follow(records)


def test_a_call_that_ends_late_is_not_blamed_for_what_a_later_one_stored(follow, monkeypatch):
    monkeypatch.setattr(follower, "MOST_KEPT", 10)
    first, *others = play(WORKLOADS["healthy"], "messages", 4)
    report = follow(others[:3], [first], others[3:])
    assert report["total"]["calls"] == 40 and report["causes"] == []

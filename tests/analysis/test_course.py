"""Since which deploy a fault has gone on, whether it still does, and what is left to do about it."""

import functools
import random

import pytest

from otel_cache.records.miss import Miss
from otel_cache.records.record import CodeLocation
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.document import as_document
from otel_cache.report.html import as_html
from otel_cache.report.page import Page
from otel_cache.report.render import render
from testbed.analysis import fleet
from testbed.analysis.workers import FileExporter
from tests.cli.records import call, record, report_of

START, HOUR = 1_799_053_200, 3600
CLOCK = Miss("system_changed", "system[0]", 0, "timestamp", 900, 0.01)
EXPIRED = Miss("expired", lost_tokens=900, lost_cost=0.01)


def at(time, version="1", miss=None, agent="chat", **members):
    made = record(
        read=0 if miss else 900, start_time=START + time, miss=miss, agent=agent, cost=0.02, **members
    )
    return call(made, "shop", version)


def hours(start, end, version="1", miss=None, every=60, **members):
    return [
        at(time, version, miss, **members) for time in range(round(start * HOUR), round(end * HOUR), every)
    ]


def course_of(calls):
    (cause,) = report_of(calls).causes
    return cause.course


def test_a_fault_that_a_deploy_brought_goes_on_at_a_cost_an_hour():
    course = course_of(hours(0, 20) + hours(20, 24, "2", CLOCK))
    assert (course.began, course.service.version) == (START + 20 * HOUR, "2")
    assert course.began_with_deploy and not course.may_be_older and course.status == "ongoing"
    assert course.cost_an_hour == pytest.approx(0.6, rel=0.01)


@pytest.mark.parametrize(
    "before",
    [
        [*hours(0, 20), at(500, miss=CLOCK), at(9000, miss=CLOCK)],
        hours(0, 20, miss=CLOCK._replace(lost_tokens=20, lost_cost=0.0002)),
        hours(0, 5, "0") + hours(5, 15, "0.5", CLOCK) + hours(15, 20),
    ],
    ids=["stray misses", "a small old fault", "broken, mended and broken again"],
)
def test_the_guilty_deploy_is_not_an_earlier_one_with_the_same_misses(before):
    course = course_of(before + hours(20, 22, "2", CLOCK) + hours(22, 24, "3", CLOCK))
    assert (course.began, course.service.version, course.began_with_deploy) == (START + 20 * HOUR, "2", True)
    assert course.cost_an_hour == pytest.approx(0.6, rel=0.01)


def test_the_guilty_deploy_is_found_among_versions_with_one_call_each():
    calls = [at(n * HOUR, f"v{n}", CLOCK if n >= 5 else None) for n in range(8)]
    course = course_of(calls + hours(8, 9, "v8", CLOCK))
    assert (course.service.version, course.began_with_deploy) == ("v5", True)


def test_no_deploy_is_blamed_without_evidence():
    assert not course_of(hours(0, 5) + hours(5, 9, "2") + hours(9, 12, "2", CLOCK)).began_with_deploy
    course = course_of(hours(0, 5, agent="other") + hours(5, 9, "2", CLOCK))
    assert course.may_be_older and not course.began_with_deploy


@pytest.mark.parametrize(
    ("calls", "status"),
    [
        (hours(0, 5) + hours(5, 9, "2", CLOCK) + hours(9, 12), "ended"),
        (hours(0, 5, None, CLOCK) + hours(5, 6, None), "ended"),
        (hours(0, 2, "1", CLOCK, every=5) + hours(2, 2.1, "2", every=5), "ended"),
        (hours(0, 5, "1", EXPIRED) + hours(5, 9, "2"), "ended"),
        (hours(0, 5, "1", EXPIRED) + hours(5, 9), "quiet"),  # the night's pauses will come again
        (hours(0, 2, "1", CLOCK) + hours(0, 9, agent="other"), "quiet"),
        (hours(0, 22.5, "1", CLOCK) + hours(0, 23, agent="other"), "ongoing"),  # a pause
        (hours(0, 0.01, "1", CLOCK, every=1) + hours(0.01, 0.1, every=1), "quiet"),  # two tests of one run
        (hours(0, 9, "2", CLOCK, every=600) + hours(0, 9, every=30), "ongoing"),  # a canary
        ([*hours(0, 9), *(at(h * HOUR + n, miss=CLOCK) for h in range(9) for n in range(30))], "ongoing"),
    ],
    ids=range(10),
)
def test_a_fault_has_ended_only_on_evidence(calls, status):
    course = course_of(calls)
    assert course.status == status and (status != "ended" or course.cost_an_hour is None)


@pytest.mark.parametrize("share", [0.02, 0.2, 0.8])
def test_a_fault_at_random_is_seldom_taken_to_have_ended(share):
    dice = random.Random(0)
    days = (
        [at(n * 300, miss=CLOCK if dice.random() < share else None) for n in range(288)] for _ in range(40)
    )
    assert sum(course_of(calls).status != "ongoing" for calls in days) <= 2


def rollout(old, new, first_old):
    """Conversations of four calls. The old version takes a few of the first."""
    versions = [old if n in (first_old, first_old + 2) else new for n in range(30)]
    return [at(n * 200 + turn * 30, version) for n, version in enumerate(versions) for turn in range(4)]


@pytest.mark.parametrize(
    ("calls", "deploys"),
    [
        (rollout("c0ffee", "badf00d", 1), []),
        (rollout("1.9", "1.10", 6), []),
        (rollout("c0ffee", "badf00d", 0), ["badf00d"]),
        (hours(0, 9, "a") + hours(0.01, 9.01, "b"), []),
        (hours(0, 9, "a") + hours(3, 4, "b", every=600), ["b"]),
        (hours(0, 3, "1.8") + hours(3, 9, "1.7"), ["1.7"]),
        (hours(0, 3, "a", error_type="500") + hours(3, 6, "b") + hours(6, 9, "a"), ["b"]),
        ([at(n, "1.8" if 100 <= n < 200 else "1.7") for n in range(300)], ["1.8"]),
    ],
    ids=["rollout", "late", "old first", "side by side", "canary", "downgrade", "rollback", "quick rollback"],
)
def test_a_deploy_is_a_version_that_was_not_there_before(calls, deploys):
    assert [deploy.service.version for deploy in report_of(calls).deploys] == deploys


def test_a_cause_names_the_lines_that_lost_most_first():
    def loss(line, cost):
        return at(line, miss=CLOCK._replace(lost_cost=cost), code=CodeLocation("f", "app.py", line))

    (cause,) = report_of([loss(1, 0.1), loss(1, 0.1), loss(2, 0.01), loss(3, 0.5), loss(4, 3)]).causes
    assert [code.line for code in cause.code] == [4, 3, 1]


@pytest.mark.parametrize(("teams", "is_named"), [(1, True), (9, False)])
def test_a_faults_card_names_its_labels_if_they_are_few(teams, is_named):
    calls = [at(n, miss=CLOCK, labels={"team": f"t{n % teams}"}) for n in range(9)]
    card = as_html(report_of(calls)).partition("<article")[2].partition("</article>")[0]
    assert ("team=t0" in card) == is_named


def test_one_fault_is_one_cause_for_each_agent():
    elsewhere = CLOCK._replace(location="instructions")
    calls = [at(0, miss=CLOCK), at(1, miss=elsewhere, provider="azure"), at(2, miss=CLOCK, agent="title")]
    causes = report_of(calls).causes
    assert [(cause.agent, cause.loss.calls, cause.has_other_places) for cause in causes] == [
        ("chat", 2, True),
        ("title", 1, False),
    ]


def test_a_fault_of_the_last_minutes_comes_before_an_old_one_and_a_stray_miss():
    chronic = hours(0, 24, miss=EXPIRED, agent="email")
    stray = [*hours(0, 24, agent="search"), at(24 * HOUR, miss=CLOCK, agent="search")]
    report = report_of(chronic + stray + hours(0, 23.8) + hours(23.8, 24, "2", CLOCK))
    assert [problem.cause.agent for problem in report.problems_of("act")] == ["chat", "email"]
    assert [problem.cause.agent for problem in report.problems_of("minor")] == ["search"]


def test_an_accepted_cause_is_shown_as_such_everywhere():
    report = report_of(hours(0, 1, miss=CLOCK), acceptance=Acceptance.of(["timestamp@chat"]))
    (cause,) = as_document(report)["causes"]
    assert cause["accepted"] and not cause["needs_action"]
    for text in (str(render(report, Page())), as_html(report)):
        assert "No fault needs a fix." in text and "system_changed" in text.partition("Accepted")[2]


def test_a_fault_that_was_rolled_back_is_no_longer_advice(analyze, tmp_path):
    turns = []
    for hour, version in enumerate(["1.0", "1.1", "1.0"]):
        planned = fleet.plan(1, 5, 4, ["clock"], start=hour * HOUR, seconds=200)
        turns += [turn._replace(version=version, has_fault=version == "1.1") for turn in planned]
    turns = sorted(turns + fleet.plan(1, 3, 4, ["window"], start=2 * HOUR))
    fleet.run(turns, functools.partial(FileExporter, tmp_path / "spans"))
    result = analyze(tmp_path / "spans", "--html", tmp_path / "page.html")
    cause = next(cause for cause in result.report["causes"] if cause["hint"] == "timestamp")
    assert (cause["status"], cause["service_version"], cause["needs_action"]) == ("ended", "1.1", False)
    items = {(item["change"], item["agent"]): item for item in result.report["what_if"]}
    fix, together = items["fix_prefix", "clock"], items["all", None]
    assert (fix["recommended"], fix["why_not"]) == (False, "its fault has ended") and fix["saving"] > 0.1
    assert "fix_prefix" not in together["how"] and together["saving"] < fix["saving"]
    assert sum(row["avoidable"] for row in result.report["series"]) == pytest.approx(together["saving"])
    for text in (result.out, (tmp_path / "page.html").read_text()):
        assert (
            f"with the deploy of support 1.1. Ended: last seen Jan 4 {cause['last_seen'][11:16]} UTC" in text
        )

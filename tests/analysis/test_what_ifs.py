"""Each prediction is held against the benchmark's separate simulation of the same change."""

import itertools
import re

import pytest

from otel_cache.fleet import analysis as fold
from otel_cache.fleet.split import plan
from testbed.analysis import what_ifs
from testbed.analysis.simulation import Block, Cache, Counts, Request
from testbed.analysis.what_ifs import remarked

SYSTEM = Block("system", 2000, "system")
DOCUMENT = Block("document", 3000, "user")


def request(time, session, *blocks):
    return Request(time, str(session), "claude-sonnet-4-5", (SYSTEM, *blocks), ())


def conversations(pauses, count=4, apart=20, size=1500):
    """With a turn after each pause."""
    requests = []
    for session in range(count):
        times, blocks = itertools.accumulate(pauses, initial=session * apart), []
        for turn, time in enumerate(times):
            blocks += [Block((session, turn, "a"), 100, "assistant")] * bool(turn)
            blocks += [Block((session, turn), size, "user")]
            requests.append(request(time, session, *blocks))
    return sorted(requests)


def questions(pause, *opening, size=1500):
    return [request(number * pause, number, *opening, Block(number, size, "user")) for number in range(20)]


@pytest.fixture
def advise(analyze, tmp_path):
    def run(requests):
        requests = list(requests)
        what_ifs.export(requests, tmp_path / "spans")
        report = analyze(tmp_path / "spans").report
        return report, {row["change"]: row for row in report["what_if"]}

    return run


def recommended(rows):
    return {change for change, row in rows.items() if row["recommended"] and change != "all"}


EXAMPLES = [Block("example", 1500, "user"), Block("its answer", 1500, "assistant")]
TRAFFIC = {
    "quick turns": (remarked(conversations([30] * 7)), set()),
    "quick turns, kept an hour": (remarked(conversations([30] * 7), lifetime=3600), {"ttl_5m"}),
    "slow turns": (remarked(conversations([700] * 7)), {"ttl_1h", "keep_alive"}),
    "slow turns, kept an hour": (remarked(conversations([700] * 7, apart=170), lifetime=3600), set()),
    "one pause": (remarked(conversations([30, 30, 400, 30, 30, 30, 30])), {"keep_alive"}),
    "history unmarked": (remarked(conversations([30] * 7), tail=False), {"mark"}),
    "nothing marked": (remarked(conversations([30] * 7), head=False, tail=False), {"mark"}),
    "questions, each written": (remarked(questions(30)), {"mark"}),
    "questions on a document": (remarked(questions(30, DOCUMENT), tail=False), {"mark"}),
    "questions after examples": (remarked(questions(30, *EXAMPLES), tail=False), {"mark"}),
    "rare questions": (remarked(questions(20_000), tail=False), {"unmark"}),
    "rare questions, unmarked": (remarked(questions(20_000), head=False, tail=False), set()),
}
LOCATIONS = {
    "history unmarked": ["system[0]", "messages[-1]"],
    "questions, each written": ["system[0]"],
    "questions on a document": ["messages[0]"],
    "questions after examples": ["system[0]", "messages[-2]"],
}


@pytest.mark.parametrize("name", TRAFFIC)
def test_savings_are_those_of_the_simulation(name, advise, monkeypatch):
    monkeypatch.setattr(what_ifs, "MOST_SAVING_ERROR", 0.005)
    requests, expected = list(TRAFFIC[name][0]), TRAFFIC[name][1]
    report, rows = advise(requests)
    assert [line for line, is_good in what_ifs.judge(report, requests) if not is_good] == []
    assert recommended(rows) == expected and rows["all"]["recommended"] == bool(expected)
    assert name not in LOCATIONS or rows["mark"]["locations"] == LOCATIONS[name]
    savings = [row["saving"] for row in report["what_if"]]
    assert savings == pytest.approx(sorted(savings, reverse=True))


def with_real_counts(requests, alter):
    cache = Cache()
    return [each._replace(real=alter(number, cache.send(each))) for number, each in enumerate(requests)]


def test_a_miss_that_the_model_cannot_explain_stays_a_miss(advise):
    requests = list(remarked(conversations([30] * 19, count=1)))
    requests = [each._replace(is_cold=number % 4 == 3) for number, each in enumerate(requests)]
    report, rows = advise(requests)
    assert all(is_good for _, is_good in what_ifs.judge(report, requests))
    assert report["model_error"] == 0 and report["anchored_share"] > 0.5
    assert rows["ttl_1h"]["saving"] < -0.4 * report["total"]["input_cost"]


def test_no_marker_is_advised_where_the_endpoint_ignores_markers(advise):
    def ignored(_, counts):
        return Counts(0, {}, counts.read + sum(counts.written.values()) + counts.uncached)

    report, rows = advise(with_real_counts(remarked(conversations([30] * 7)), ignored))
    assert report["causes"][0]["reason"] == "unsupported" and report["model_error"] is None
    assert {row["saving"] for row in rows.values()} == {0}


def test_a_cache_that_was_warm_at_the_start_is_no_error(advise):
    requests = with_real_counts(remarked(conversations([30] * 3), tail=False), lambda _, counts: counts)
    report, rows = advise(requests[1:])
    assert report["model_error"] == 0 and recommended(rows) == {"mark"}


@pytest.mark.parametrize(("size", "is_recommended"), [(6, False), (12, True)])
def test_a_saving_under_a_hundredth_of_the_bill_is_not_recommended(size, is_recommended, advise):
    _, rows = advise(remarked(questions(30, size=size * 2)))
    assert rows["mark"]["saving"] > 0 and rows["mark"]["recommended"] == is_recommended


def test_calls_that_overlap_cannot_read_what_the_first_is_still_writing(analyze, tmp_path):
    bursts = [
        each._replace(time=number // 10 * 1000 + number % 10) for number, each in enumerate(questions(0))
    ]
    what_ifs.export(list(remarked(bursts, head=False, tail=False)), tmp_path / "instant")
    lines = (tmp_path / "instant").read_text()
    slowed = re.sub(r'(?<="endTimeUnixNano":")\d+', lambda end: str(int(end[0]) + 30 * 10**9), lines)
    (tmp_path / "slow").write_text(slowed)
    instant, slow = (
        next(row["saving"] for row in analyze(tmp_path / name).report["what_if"] if row["change"] == "mark")
        for name in ("instant", "slow")
    )
    assert instant > 0 and slow == pytest.approx(-20 * 2000 * 0.25e-6, rel=0.01)


@pytest.mark.parametrize("density", [0.7, 1.5])
def test_real_counts_overrule_the_estimate_from_sizes(density, advise):
    def with_another_tokenizer(_, counts):
        extra = round(SYSTEM.tokens * (density - 1))
        if counts.read:
            return counts._replace(read=counts.read + extra)
        return counts._replace(written={300: counts.written[300] + extra})

    report, rows = advise(with_real_counts(remarked(questions(100)), with_another_tokenizer))
    assert report["model_error"] == 0 and rows["mark"]["locations"] == ["system[0]"]
    assert rows["mark"]["saving"] == pytest.approx(20 * 1500 * 0.25e-6, rel=0.02)


def test_markers_that_a_deploy_drops_are_missed_from_then_on(advise, monkeypatch):
    monkeypatch.setattr(fold, "CALLS_A_BATCH", 20)
    requests = conversations([30] * 7, count=8, apart=1000)
    requests = [*remarked(requests[:40]), *remarked(requests[40:], tail=False)]
    report, rows = advise(requests)
    assert all(is_good for _, is_good in what_ifs.judge(report, requests))
    assert recommended(rows) == {"mark"} and rows["mark"]["locations"] == ["system[0]", "messages[-1]"]


def test_shards_that_learn_different_openings_give_no_saving_for_a_mixture(advise, monkeypatch):
    monkeypatch.setattr(plan, "CALLS_A_SHARD", 20)
    with_document = [request(10 * n, n, DOCUMENT, Block(n, 1500, "user")) for n in range(60)]
    without = [request(10 * n, n, Block(n, 1500, "user")) for n in range(60, 100)]
    requests = list(remarked([*with_document, *without], head=False, tail=False))
    report, rows = advise(requests)
    assert rows["mark"]["recommended"]
    assert [line for line, is_good in what_ifs.judge(report, requests) if not is_good] == []

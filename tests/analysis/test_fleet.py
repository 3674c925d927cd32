"""Causes across processes."""

import csv
import functools
import json

import pytest
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult

from otel_cache.fleet.sampling import ShareSeen
from testbed.analysis import causes, fleet, splitting
from testbed.analysis.workers import FileExporter
from tests.analysis.spans import edited, without, written


class EveryThird(Sampler):
    count = 0

    def should_sample(self, _context, _trace_id, _name, _kind=None, attributes=None, *_):
        self.count += 1
        return SamplingResult(Decision.DROP if self.count % 3 else Decision.RECORD_AND_SAMPLE, attributes)

    def get_description(self):
        return "every third"


def test_planted_faults_are_named_and_their_fixes_priced(analyze, tmp_path):
    turns = fleet.plan(4, conversations=3)
    fleet.run(turns, functools.partial(FileExporter, tmp_path / "spans"))
    report = analyze(tmp_path / "spans").report
    verdicts = dict(causes.judge(report, turns))
    assert len(verdicts) == len(fleet.FEATURES) and all(verdicts.values()), verdicts
    fixes = {
        row["labels"]["feature"]: row["saving"] for row in report["what_if"] if row["change"] == "fix_prefix"
    }
    assert [row["agent"] for row in report["what_if"] if row["change"] == "trim_in_steps"] == ["window"]
    broken = ("clock", "tool-order", "rewrite")
    assert fixes == pytest.approx(
        {feature: fleet.truth_of(turns)[feature].lost_cost for feature in broken}, rel=0.1
    )


def test_a_cause_says_when_and_where_it_began(analyze, deployed):
    result = analyze(deployed)
    cause = result.report["causes"][0]
    assert (cause["reason"], cause["hint"], cause["calls"]) == ("system_changed", "timestamp", 11)
    assert (cause["service_name"], cause["service_version"], cause["began"][:15]) == (
        "support",
        "1.1",
        "2027-01-04T10:0",
    )
    assert cause["code"][0]["file"].endswith("workers.py") and "or earlier, in support 1.1" in result.out
    assert [deploy["service_version"] for deploy in result.report["deploys"]] == ["1.1"]


def test_a_sample_of_a_healthy_fleet_accuses_nobody_and_says_its_share(analyze, tmp_path):
    turns = fleet.plan(2, conversations=10, turns=12, features=["healthy"], seconds=900)
    fleet.run(turns, functools.partial(FileExporter, tmp_path / "spans"), sampler=EveryThird())
    result = analyze(tmp_path / "spans")
    assert result.report["causes"] == [] and not any(row["recommended"] for row in result.report["what_if"])
    assert result.report["total"]["seen"] == pytest.approx(1 / 3, abs=0.03)
    assert "a sample of about 3" in result.out and "No fault" not in result.out


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_a_sample_takes_no_examples_and_no_side_call_for_an_unread_history(api, analyze, tmp_path):
    lines = list(splitting.lines_of(splitting.scenarios(api, ["varying examples", "side call"], rounds=3)))
    for start in range(3):
        report = analyze(written(tmp_path / "spans", lines[start::3])).report
        assert report["total"]["seen"] < 0.5 and report["causes"] == []


@pytest.mark.parametrize("keeps", [lambda n: n != 20, lambda n: n % 3 == 0], ids=["a gap", "a third"])
def test_a_sampled_service_changes_nothing_for_the_others(keeps, analyze, tmp_path):
    names = ["healthy", "slow turns", "sliding window"]
    whole = list(splitting.lines_of(splitting.workloads("messages", names)))[10:]  # from mid-conversation
    others = splitting.workloads("chat", [*names, "clock in the system prompt"])  # the fourth has other texts
    sample = splitting.lines_of((each for each in others if each.agent not in names), "small")
    spans = written(tmp_path / "spans", [*whole, *(line for n, line in enumerate(sample) if keeps(n))])
    result = analyze(spans, "--by", "service", "--csv", tmp_path / "costs.csv")
    alone = analyze(spans, "--service", "app").report

    def of_app(report):
        items = [
            (each["change"], each["saving"]) for each in report["what_if"] if each["service_name"] == "app"
        ]
        return items, [each["lost_tokens"] for each in report["causes"] if each["service_name"] == "app"]

    assert of_app(result.report) == of_app(alone) and all(of_app(alone))
    assert {each["withheld"] for each in result.report["what_if"] if each["service_name"] == "small"} == {
        "sampled"
    }
    assert "a sample of their calls: small (" in result.report["notes"][-1]
    rows = csv.DictReader((tmp_path / "costs.csv").open(newline=""))
    assert {row["service"]: row["cost_is_lower_bound"] for row in rows} == {"app": "false", "small": "true"}


def test_a_service_with_too_few_calls_to_tell_is_suspected_of_the_others_sampler():
    seen = ShareSeen()
    for number in range(50):
        seen.count("sampled", "a", 10 * number)
        seen.count("whole", "b", number)
        seen.count("serverless", number, 0)
    sampling = seen.sampling()
    assert (set(sampling.shares), sampling.services) == ({"sampled"}, {"sampled", "serverless"})


def test_a_service_without_sketches_is_named(analyze, lines, tmp_path):
    keyless = edited(lines[:10], lambda span: span.pop("otel_cache.sketch"))
    keyless = [line.replace(b'"support"', b'"search"') for line in keyless]
    out = analyze(written(tmp_path / "spans", [*keyless, *lines[10:]])).out
    assert "of the calls, in search, could not be compared" in " ".join(out.split())


def resketched(text):
    return lambda span: span.update({"otel_cache.sketch": {"stringValue": text}})


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (without("otel_cache.sketch"), "Set hash_key"),
        (resketched("99:[]"), "version 99"),
        (resketched("1:[[1,"), "damaged"),
    ],
)
def test_spans_without_a_sketch_that_can_be_read_still_give_totals(edit, words, analyze, lines, tmp_path):
    whole = analyze(written(tmp_path / "whole", lines[:12]))
    result = analyze(written(tmp_path / "spans", edited(lines[:12], edit)))
    for member in ("calls", "hit_rate", "cost", "input_cost"):
        assert result.report["total"][member] == pytest.approx(whole.report["total"][member])
    assert words in result.out and words in json.dumps(result.report["notes"])
    assert "No fault" in whole.out and "No fault" not in result.out
    assert (result.report["what_if"], result.report["model_error"]) == ([], None)


def test_calls_that_nothing_judged_have_no_known_loss_and_pass_no_gate(analyze, lines, tmp_path):
    undiagnosed = edited(lines, without("otel_cache.sketch", "otel_cache.miss"))
    result = analyze(written(tmp_path / "spans", undiagnosed), "--max-lost", 0.9)
    assert (result.report["total"]["lost_tokens"], result.report["total"]["lost_cost"]) == (None, None)
    assert "No call could be judged." in result.out and "leave diagnose on" in result.out
    assert result.status == 1 and "100% of the calls have no sketch" in result.err


def test_the_summed_counts_of_a_web_search_accuse_no_later_turn(analyze, lines, tmp_path):
    def searched(span):
        span["otel_cache.uncached.tokens"] = {"intValue": 50_000}
        span["otel_cache.multi_turn"] = {"boolValue": True}

    healthy = lines[:12]
    result = analyze(written(tmp_path / "spans", [*edited(healthy[::3], searched), *healthy]))
    assert result.report["total"]["uncached"] == 200_000 and result.report["causes"] == []


def test_a_fix_is_advised_in_the_words_of_its_cause(analyze, deployed):
    rows = {
        row["change"]: row
        for row in analyze(deployed).report["what_if"]
        if row["labels"] == {"feature": "clock"}
    }
    assert rows["fix_prefix"]["how"].startswith("For system_changed at system[0]: Move the time")
    assert rows["unmark"]["saving"] > 0 and rows["unmark"]["why_not"] == "it adds nothing to fix_prefix"

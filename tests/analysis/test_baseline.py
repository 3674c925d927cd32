import json
from pathlib import Path

import pytest

from otel_cache.records.miss import Miss
from otel_cache.records.record import CodeLocation
from otel_cache.report.baseline import FORMAT_VERSION, Baseline
from otel_cache.report.checks import Checks
from otel_cache.report.document import as_document
from tests.analysis.spans import written
from tests.cli.records import call, record, report_of

SAMPLES = Path(__file__).with_name("samples")
VERSIONS = [*range(FORMAT_VERSION + 1), "1-with-agents"]


def sample(version):
    """The quickstart's calls under `otel-cache run`, as the first release with that format wrote them."""
    return SAMPLES / f"report-{version}.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_report_of_every_version_is_a_baseline(version, encoding, analyze, deployed, tmp_path):
    path = written(tmp_path / "old.json", [sample(version).read_text().encode(encoding)])
    baseline = analyze(deployed, "--baseline", path).report["baseline"]
    before = baseline["total"]["before"]
    assert (before["calls"], before["hit_rate"]) == (18, pytest.approx(0.53, abs=0.01))
    assert before["lost_cost_per_call"] == pytest.approx(0.05 / 18, rel=0.1)
    assert [row["before"]["calls"] for row in baseline["series"] if not row["after"]] == [6, 6, 6]


def test_the_format_keeps_every_member_of_its_samples(analyze, deployed):
    def members(document):
        lists = {key: document[key][0] for key in ("series", "latest_calls", "causes")}
        parts = {"": document, "total": document["total"], **lists}
        return {(part, key) for part, members in parts.items() for key in members}

    for version in VERSIONS:
        assert members(json.loads(sample(version).read_text())) <= members(analyze(deployed).report)


def test_an_agent_that_did_not_run_is_not_taken_for_fixed(analyze, deployed, lines, tmp_path):
    before = written(tmp_path / "before.json", [json.dumps(analyze(deployed).report).encode()])
    after = analyze(written(tmp_path / "spans", lines[:12]), "--baseline", before, "--max-lost", 0.1)
    healthy, clock = after.report["baseline"]["series"]
    assert (healthy["before"]["calls"], healthy["after"]["calls"], clock["after"]) == (24, 12, None)
    assert healthy["after"]["cost_per_call"] == pytest.approx(healthy["before"]["cost_per_call"])
    assert "system_changed: 11 calls before, unknown now" in after.out and "lacks clock" in after.out
    assert (after.status, after.report["passed"]) == (0, True)
    assert analyze(deployed, "--max-lost", 0.1).status == 1


FIXED = record(read=900, cost=0.2, agent="chat")
FAULTY = record(cost=1.0, agent="chat", miss=Miss("system_changed", lost_tokens=900, lost_cost=0.8))
FAILED = record(None, None, agent="chat", error_type="404")


def compare(before, after, **checks):
    documents = [as_document(report_of(records)) for records in (before, after)]
    return Baseline(documents[0]).compare(documents[1], Checks(**checks))


def test_a_fix_shows_although_the_runs_differ_in_length():
    comparison = compare([FAULTY] * 20, [FIXED] * 5, exit_status=0)
    assert (comparison.reasons, comparison.doubts) == ({"system_changed": (20, 0)}, [])
    assert comparison.total.after[3:] == (pytest.approx(0.2), 0)


@pytest.mark.parametrize(
    ("after", "checks", "doubt"),
    [
        ([], {"exit_status": 1}, "no call was seen"),
        ([FAILED] * 9, {}, "every call failed"),
        ([FIXED] * 5, {"exit_status": -9}, "exit status was -9"),
        ([FIXED] * 5, {"is_running": True}, "still running"),
        ([FIXED, *[FAILED] * 8], {}, "covers 11% of 9 calls"),
        ([record(read=None, cost=1.0, agent="chat")] * 9, {}, "no call could be judged"),
        ([call(FIXED, is_uncompared=True)] * 9, {}, "no call could be judged"),
        ([FIXED._replace(agent="other")] * 9, {}, "lacks chat"),
    ],
)
def test_a_run_that_could_not_have_shown_a_fault_does_not_clear_it(after, checks, doubt):
    comparison = compare([FAULTY] * 9, after, **checks)
    assert comparison.reasons == {"system_changed": (9, None)} and doubt in " ".join(comparison.doubts)


@pytest.mark.parametrize(
    "other", [FAILED, record(None, None, agent="chat"), record(read=900, agent="chat", request_model="mine")]
)
def test_calls_with_no_cost_do_not_lower_the_money_a_call(other):
    before, after = compare([FAULTY] * 9, [FAULTY, other] * 9).total
    assert after[3:] == before[3:] == (1, pytest.approx(0.8))


def test_rows_match_by_agent_whatever_their_code_and_tenants():
    def calls(tenant, function):
        code = CodeLocation(function, f"/{tenant}/app.py", 1)
        return [record(labels={"tenant": tenant}, agent=agent, code=code) for agent in "aab"]

    comparison = compare(calls("x", "f"), calls("y", "g"))
    assert {series.agent: (was.calls, now.calls) for series, (was, now) in comparison.agents.items()} == {
        "a": (2, 2),
        "b": (1, 1),
    }
    assert len(comparison.series) == 4


@pytest.mark.parametrize(("version", "calls"), [(1, [(1, 2), (1, 1)]), (0, [(2, 3)])])
def test_a_report_that_names_no_agent_matches_as_its_release_told_rows_apart(version, calls):
    def document(functions):
        records = [record(code=CodeLocation(name, "app.py", 1), agent=name.upper()) for name in functions]
        return as_document(report_of(records))

    before = document("ab") | {"format_version": version}
    for row in before["series"]:
        del row["agent"]
    pairs = Baseline(before).compare(document("abb"), Checks()).agents.values()
    assert [(was.calls, now.calls) for was, now in pairs] == calls


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a whole JSON"),
        ("[1]", "not the JSON of"),
        ('{"resourceSpans": []}', "not the JSON of"),
        ('{"format_version": 1e999}', "format_version"),
        *(
            (sample(1).read_text().replace(good, bad, 1), place)
            for good, bad, place in [
                ('"calls": 18', '"calls": 1e999', "total.calls"),
                ('"calls": 18', '"calls": -1', "total.calls"),
                ('"cost": 0.09111255', '"cost": NaN', "total.cost"),
                ('"cache_read": 28621', f'"cache_read": {10**400}', "not the JSON of"),
                ('"feature": "healthy-agent"', '"feature": []', "labels"),
            ]
        ),
        (json.dumps({"format_version": FORMAT_VERSION + 1}), "from a later otel-cache"),
    ],
    ids=lambda text: text[:20],
)
def test_a_baseline_that_cannot_be_read_is_named(text, words, analyze, deployed, tmp_path):
    result = analyze(deployed, "--baseline", written(tmp_path / "old.json", [text.encode()]))
    assert result.status == 2 and words in result.err

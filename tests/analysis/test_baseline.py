import json
from pathlib import Path

import pytest

from otel_cache.records.record import CodeLocation
from otel_cache.report.baseline import FORMAT_VERSION, Baseline
from otel_cache.report.document import as_document
from tests.analysis.spans import written
from tests.cli.records import record, report_of

SAMPLES = Path(__file__).with_name("samples")


def sample(version):
    """The quickstart's calls under `otel-cache run`, as the first release with that format wrote them."""
    return SAMPLES / f"report-{version}.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("version", range(FORMAT_VERSION + 1))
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

    for version in range(FORMAT_VERSION + 1):
        assert members(json.loads(sample(version).read_text())) <= members(analyze(deployed).report)


def test_a_fix_shows_for_a_call_although_the_runs_differ_in_length(analyze, deployed, lines, tmp_path):
    before = written(tmp_path / "before.json", [json.dumps(analyze(deployed).report).encode()])
    after = analyze(written(tmp_path / "spans", lines[:12]), "--baseline", before, "--max-lost", 0.1)
    healthy, clock = after.report["baseline"]["series"]
    assert (healthy["before"]["calls"], healthy["after"]["calls"], clock["after"]) == (24, 12, None)
    assert healthy["after"]["cost_per_call"] == pytest.approx(healthy["before"]["cost_per_call"])
    assert "system_changed: 11 calls before, 0 now" in after.out
    assert (after.status, after.report["passed"]) == (0, True)
    assert analyze(deployed, "--max-lost", 0.1).status == 1


def test_rows_match_after_the_code_has_moved_and_against_a_report_that_names_no_code():
    def document(*places):
        return as_document(report_of(record(code=CodeLocation(*place)) for place in places))

    before = document(("a", "/ci/1/app.py", 3), ("b", "/ci/1/app.py", 9))
    after = document(("a", "/ci/2/app.py", 5), ("b", "/ci/2/app.py", 11), ("b", "/ci/2/app.py", 11))
    rows = Baseline.of(before).compare(after).rows
    assert [(row.before.calls, row.after.calls) for row in rows] == [(1, 2), (1, 1)]
    (row,) = Baseline.of(before | {"format_version": 0}).compare(after).rows
    assert (row.before.calls, row.after.calls) == (2, 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a whole JSON"),
        ("[1]", "not the JSON of"),
        ('{"resourceSpans": []}', "not the JSON of"),
        (json.dumps({"format_version": FORMAT_VERSION + 1}), "from a later otel-cache"),
    ],
)
def test_a_baseline_that_cannot_be_read_is_named(text, words, analyze, deployed, tmp_path):
    result = analyze(deployed, "--baseline", written(tmp_path / "old.json", [text.encode()]))
    assert result.status == 2 and words in result.err

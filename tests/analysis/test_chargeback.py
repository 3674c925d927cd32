import bz2
import csv
import io
import json

import pytest

from otel_cache.report.report import Report
from tests.analysis.spans import edited, written
from tests.cli.records import call, record, summary_of

COLUMNS = "calls input_tokens cache_read cache_write uncached output_tokens cost savings lost_cost"


def table(calls, *by):
    text = Report(summary_of(calls, by)).as_csv()
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_a_span_label_is_a_key_and_the_rows_add_up(analyze, lines, tmp_path):
    tenants = iter(range(len(lines)))

    def with_tenant(attributes):
        attributes["tenant"] = {"stringValue": f"t{next(tenants) % 3}"}

    spans, path = written(tmp_path / "spans", edited(lines, with_tenant)), tmp_path / "costs.csv"
    total = analyze(spans, "--by", "tenant, agent,version", "--csv", path).report["total"]
    rows = list(csv.DictReader(path.open(newline="")))
    assert list(rows[0]) == ["tenant", "agent", "version", *COLUMNS.split(), "cost_is_lower_bound"]
    assert [list(row.values())[:3] for row in rows[:4]] == [
        ["t0", "clock", "1.1"],
        ["t0", "healthy", "1.0"],
        ["t0", "healthy", "1.1"],
        ["t1", "clock", "1.1"],
    ]
    for column in COLUMNS.split():
        assert sum(float(row[column]) for row in rows) == pytest.approx(total[column])


def test_unknown_is_an_empty_cell():
    unknown, cheap = record(None, None, request_model="a"), record(cost=2e-7, uncached_cost=2e-7)
    first, second = table([unknown, cheap], "model", "tenant")
    assert list(first.values()) == ["a", "", "1", *[""] * 8, "true"]
    assert list(second.values())[2:] == ["1", "1000", "0", "", "1000", "", "0.0000002", "0", "0", "false"]


def test_a_day_is_in_utc():
    calls = [call(record(start_time=1_799_020_800 + seconds), "shop") for seconds in (-0.1, 0, 86_399)]
    rows = [(row["day"], row["service"], row["calls"]) for row in table(calls, "day", "service")]
    assert rows == [("2027-01-03", "shop", "1"), ("2027-01-04", "shop", "2")]


def test_every_label_has_its_own_row_and_stays_text():
    plain = ["007", 'a,"b"\r\nc', "'t Hoekje", "x" * 300 + "a", "x" * 300 + "b", "\u4e2d"]
    formulas = ["=1+1", "'=1+1", "+1", "-1", "@a", "\t=1", " =1", "\uff1d1"]
    rows = table([record(labels={"tenant": name}) for name in [*plain, *formulas, 5, "5"]], "tenant")
    expected = dict.fromkeys([*plain, *(f"'{name}" for name in formulas)], "1") | {"5": "2"}
    assert {row["tenant"]: row["calls"] for row in rows} == expected


def test_folding_keeps_the_chargeback():
    summary = summary_of([record(labels={"tenant": n, "agent": n}, cost=1.0) for n in range(50)], ["tenant"])
    summary.fold(2)
    assert [row["cost"] for row in csv.DictReader(Report(summary).as_csv().splitlines())] == ["1"] * 50


@pytest.mark.parametrize(
    ("beside", "flag"),
    [
        (lambda line: b"# Spans\n", "false"),
        (lambda line: b'{"format_version": 1}', "false"),
        (lambda line: line.decode().encode("utf-16"), "true"),
        (lambda line: bz2.compress(line), "true"),
        (lambda line: line[:200], "true"),
    ],
    ids=["text", "report", "utf-16", "bzip2", "cut"],
)
def test_a_cost_is_a_lower_bound_if_calls_may_have_been_skipped(beside, flag, analyze, lines, tmp_path):
    (folder := tmp_path / "spans").mkdir()
    written(folder / "a", lines[:-1]), written(folder / "b", [beside(lines[-1])])
    analyze(folder, "--by", "day", "--by", "agent,day", "--csv", tmp_path / "costs.csv")
    rows = list(csv.DictReader((tmp_path / "costs.csv").open(newline="")))
    assert list(rows[0])[:3] == ["day", "agent", "calls"]
    assert {row["cost_is_lower_bound"] for row in rows} == {flag}


def test_a_key_that_no_call_has_is_named(analyze, deployed, tmp_path):
    result = analyze(deployed, "--by", "tennant", "--csv", tmp_path / "costs.csv")
    assert "No call has a value for tennant" in json.dumps(result.report["notes"])


@pytest.mark.parametrize("option", ["--by", "--csv"])
def test_the_two_options_need_each_other(option, analyze, deployed):
    result = analyze(deployed, option, "tenant")
    assert result.status == 2 and "need each other" in result.err


@pytest.mark.parametrize(("keys", "words"), [(",", "name a label"), ("day,cost", "cost is a column")])
def test_keys_that_make_no_table_are_refused(keys, words, analyze, deployed, capsys):
    with pytest.raises(SystemExit):
        analyze(deployed, "--by", keys, "--csv", "-")
    assert words in capsys.readouterr().err

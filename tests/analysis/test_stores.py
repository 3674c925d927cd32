"""Jaeger's API v3, Tempo and ClickHouse give the report that the Collector's files give."""

import io
import json
import sys

import duckdb
import pytest

from otel_cache.fleet.inputs import jaeger
from tests.analysis.spans import edited, written
from tests.analysis.stores import as_clickhouse, as_tempo, batches_in, jaeger_with_only_v3, span_of

DAY = ("--service", "support", "--since", "2027-01-04", "--until", "2027-01-05")
LAYOUTS = {
    "jaeger": lambda lines: [{"result": {"resourceSpans": batches_in(lines)}}],
    "tempo": lambda lines: [{"batches": [batch]} for batch in as_tempo(lines)],
    "tempo-v2": lambda lines: [
        {"trace": {"resourceSpans": [batch]}, "metrics": {}} for batch in as_tempo(lines)
    ],
    "clickhouse": as_clickhouse,
    "clickhouse-quoted": lambda lines: [
        row | {"Duration": str(row["Duration"])} for row in as_clickhouse(lines)
    ],
}


def saved(path, documents):
    return written(path, [json.dumps(document).encode() + b"\n" for document in documents])


def as_parquet(path, rows, select="*"):
    texts = "MAP(VARCHAR, VARCHAR)"
    columns = {
        "Timestamp": "TIMESTAMP_NS",
        "Duration": "UBIGINT",
        "ResourceAttributes": texts,
        "SpanAttributes": texts,
    }
    columns |= dict.fromkeys(("TraceId", "SpanId", "ServiceName"), "VARCHAR")
    source = saved(path.with_name(".rows"), rows)
    with duckdb.connect() as connection:
        connection.sql(f"SELECT {select} FROM read_ndjson('{source}', columns = {columns})").to_parquet(
            str(path)
        )
    return path


def assert_same(result, expected):
    """Some stores keep only microseconds."""
    assert result.report["notes"] == [] and result.calls == expected.calls
    for member in ("total", "series", "what_if"):
        assert result.report[member] == expected.report[member]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_saved_export(layout, analyze, deployed, lines, tmp_path):
    assert_same(analyze(saved(tmp_path / "export", LAYOUTS[layout](lines))), analyze(deployed))


def test_a_span_counts_once_across_stores(analyze, deployed, lines, tmp_path):
    for name, layout in LAYOUTS.items():
        saved(tmp_path / name, layout(lines))
    as_parquet(tmp_path / "export", as_clickhouse(lines))
    assert_same(analyze(tmp_path, deployed), analyze(deployed))


def test_parquet_under_any_name_and_through_a_pipe(analyze, deployed, lines, tmp_path, monkeypatch):
    path = as_parquet(tmp_path / "export", as_clickhouse(lines)).rename(tmp_path / "it's [day]*.parquet")
    written(tmp_path / "it's d.parquet", [b"not this one"])
    assert_same(analyze(path, "--work-dir", tmp_path / "new [o'clock]"), analyze(deployed))
    piped = io.BufferedReader(io.BytesIO(path.read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert_same(analyze("-"), analyze(deployed))
    assert "holds spans" in analyze(deployed, "--html", path).err


def test_parquet_of_another_table_is_named(analyze, lines, tmp_path):
    result = analyze(as_parquet(tmp_path / "export", as_clickhouse(lines), "* EXCLUDE (Duration)"))
    assert result.status == 2 and "no column Duration" in " ".join(result.err.split())


def test_clickhouse_holds_a_flag_as_text(analyze, lines, tmp_path):
    def searched(span):
        span["otel_cache.uncached.tokens"] = {"intValue": "50000"}
        span["otel_cache.multi_turn"] = {"boolValue": True}

    lines = [*edited(lines[:12:3], searched), *lines[:12]]
    assert_same(
        analyze(saved(tmp_path / "rows", as_clickhouse(lines))), analyze(written(tmp_path / "otlp", lines))
    )


@pytest.mark.parametrize("spans_a_trace", [1, 3, 36])
def test_no_trace_is_lost_to_the_depth_of_a_search(spans_a_trace, analyze, deployed, lines, monkeypatch):
    monkeypatch.setattr(jaeger, "SEARCH_DEPTH", 5)
    batches = sorted(batches_in(lines), key=lambda batch: span_of(batch)["startTimeUnixNano"])
    for number, span in enumerate(map(span_of, batches)):
        span["traceId"] = f"{1 + number // spans_a_trace:032x}"
    with jaeger_with_only_v3(batches) as address:
        assert_same(analyze(address, *DAY), analyze(deployed))


def test_more_traces_at_one_instant_than_a_search_is_deep(analyze, lines, monkeypatch):
    monkeypatch.setattr(jaeger, "SEARCH_DEPTH", 5)
    batches = batches_in(lines)
    for span in map(span_of, batches):
        span["startTimeUnixNano"] = span["endTimeUnixNano"] = span_of(batches[0])["startTimeUnixNano"]
    with jaeger_with_only_v3(batches) as address:
        assert analyze(address, *DAY).calls == 36


def test_jaeger_is_also_asked_for_the_calls_that_warm_the_model(analyze, deployed, lines):
    period = ("--since", "2027-01-04T10:01:30", "--until", "2027-01-05")
    with jaeger_with_only_v3(batches_in(lines)) as address:
        assert_same(analyze(address, "--service", "support", *period), analyze(deployed, *period))

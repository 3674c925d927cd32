"""The manual's query, run by ClickHouse itself on the table of the Collector's exporter."""

import json
import re

import pytest

from testbed.groups import package
from testbed.programs import ROOT
from tests.analysis.spans import edited, without
from tests.analysis.stores import as_clickhouse

session = package("chdb.session", "stores")

TEXTS = "Map(LowCardinality(String), String)"
TABLE = f"""CREATE TABLE otel_traces (
    Timestamp DateTime64(9), TraceId String, SpanId String, SpanName LowCardinality(String),
    ServiceName LowCardinality(String), ResourceAttributes {TEXTS}, SpanAttributes {TEXTS}, Duration UInt64
) ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))"""
(QUERY,) = re.findall("```sql\n(.*?)```", (ROOT / "docs/analyze.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def clickhouse(deployed):
    lines = deployed.read_bytes().splitlines()
    beside_a_tracer = edited(
        lines, lambda span: span.update({"gen_ai.input.messages": {"stringValue": "A prompt"}})
    )
    rows = as_clickhouse([*beside_a_tracer, *edited(lines, without("otel_cache."))])
    with session.Session() as server:
        server.query(TABLE)
        server.query("SET session_timezone = 'UTC'")
        server.query("INSERT INTO otel_traces FORMAT JSONEachRow " + "\n".join(map(json.dumps, rows)))
        server.query("SET session_timezone = 'Asia/Tokyo'")
        yield server


@pytest.mark.parametrize(
    ("query", "layout"),
    [
        (QUERY, "Parquet"),
        (QUERY, "JSONEachRow"),
        ("SELECT * FROM otel_traces", "Parquet"),
        ("SELECT * FROM otel_traces SETTINGS output_format_parquet_string_as_string = 0", "Parquet"),
        ("SELECT * FROM otel_traces SETTINGS date_time_output_format = 'iso'", "JSONEachRow"),
    ],
)
def test_an_export_gives_the_report_of_the_files(query, layout, clickhouse, analyze, deployed, tmp_path):
    (path := tmp_path / "export").write_bytes(
        clickhouse.query(query.replace("FORMAT Parquet", ""), layout).bytes()
    )
    result, expected = (
        analyze(path, "--since", "2027-01-04T10:00").report,
        analyze(deployed, "--since", "2027-01-04T10:00").report,
    )
    assert result["total"]["calls"] == 24 and result["notes"] == []
    for member in ("total", "series", "what_if"):
        assert result[member] == expected[member]


def test_the_query_leaves_out_other_spans_and_other_tracers_prompts(clickhouse):
    exported = clickhouse.query(QUERY.replace("FORMAT Parquet", ""), "JSONEachRow").bytes()
    assert exported.count(b"\n") == 36 and b"A prompt" not in exported

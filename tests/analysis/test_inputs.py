"""Spans give the same report however they were stored, or a message that names the cause."""

import bz2
import codecs
import gzip
import io
import json
import random
import re
import sys
import tarfile
import time

import pytest

from otel_cache.cli.main import main
from otel_cache.fleet.inputs import documents
from testbed.analysis.workers import START
from testbed.programs import free_port
from tests.analysis.spans import edited, without, written

METRICS = b'{"resourceMetrics":[]}\n'


def one_document(lines, **layout):
    batches = [batch for line in lines for batch in json.loads(line)["resourceSpans"]]
    return [json.dumps({"resourceSpans": batches}, **layout).encode()]


FORMS = {
    "shuffled": lambda lines: random.Random(1).sample(lines, len(lines)),
    "twice": lambda lines: lines + lines,
    "gzipped": lambda lines: [gzip.compress(b"".join(lines[:9])), gzip.compress(b"".join(lines[9:]))],
    "from Windows": lambda lines: [codecs.BOM_UTF8, *(line.replace(b"\n", b"\r\n\r\n") for line in lines)],
    "one line": one_document,
    "indented": lambda lines: one_document(lines, indent=2),
    "through jq": lambda lines: [json.dumps(json.loads(line), indent=2).encode() + b"\n" for line in lines],
    "among other telemetry": lambda lines: [METRICS, b"{}\n", *edited(lines, without("otel_cache.")), *lines],
    "with no gen_ai counts": lambda lines: edited(lines, without("gen_ai.usage.input", "gen_ai.usage.cache")),
    "with another tracer's counts": lambda lines: edited(
        lines, lambda span: span.update({"gen_ai.usage.input_tokens": {"intValue": 3}})
    ),
    "with only gen_ai counts": lambda lines: edited(
        lines, without("otel_cache.read.tokens", "otel_cache.write.tokens", "otel_cache.uncached.tokens")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_report(form, analyze, deployed, lines, tmp_path):
    result = analyze(written(tmp_path / "spans", FORMS[form](lines)))
    assert result.calls == 36 and result.report == analyze(deployed).report


def test_folders_and_standard_input(analyze, deployed, lines, tmp_path, monkeypatch):
    (tmp_path / "old").mkdir()
    written(tmp_path / "old" / "spans.jsonl.gz", [gzip.compress(b"".join(lines[:10]))])
    written(tmp_path / "spans.jsonl", lines[10:30])
    (tmp_path / ".git").mkdir()
    for name in ("README.md", "notes.txt", ".git/HEAD"):
        written(tmp_path / name, [b"# Spans\n"])
    piped = io.BufferedReader(io.BytesIO(gzip.compress(b"".join(lines[25:]))))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    result = analyze(tmp_path, "-")
    assert result.report["total"] == analyze(deployed).report["total"]
    (note,) = result.report["notes"]
    assert "Skipped 2 files" in note and "README.md is not OTLP" in note and note in result.out


@pytest.mark.parametrize(
    ("damage", "calls", "words"),
    [
        (lambda lines: [*lines[:-1], lines[-1][:200]], 35, "last line"),
        (lambda lines: [lines[0][:200]], 0, "last line"),
        (lambda lines: [lines[0][200:], *lines[1:]], 35, "Line 1 of"),
        (lambda lines: [*lines[:4], b"\0\xff\n", *lines[4:]], 36, "Line 5 of"),
        (lambda lines: [b"info Starting\n" * 100, *lines], 36, "So were 99 more."),
        (lambda lines: [gzip.compress(b"".join(lines))[:-8]], 36, "cut short"),
        (lambda lines: [*lines, b'{"resourceSpans": [7]}\n'], 36, "malformed"),
        (
            lambda lines: [
                lines[0].replace(
                    b'otel_cache.outcome","value":{"stringValue":"',
                    b'otel_cache.outcome","value":{"stringValue":"?',
                ),
                *lines[1:],
            ],
            35,
            "cannot be read",
        ),
    ],
)
def test_damage_is_a_note_and_not_a_failure(damage, calls, words, analyze, lines, tmp_path):
    result = analyze(written(tmp_path / "spans", damage(lines)))
    assert (result.status, result.calls) == (0, calls) and words in result.out


@pytest.mark.parametrize("value", [{"stringValue": "many"}, {"doubleValue": "NaN"}, {"intValue": "-1"}])
def test_a_count_that_is_none_enters_no_sum(value, analyze, lines, tmp_path):
    spoiled = edited(lines[:1], lambda span: span.update({"gen_ai.usage.output_tokens": value}))
    result = analyze(written(tmp_path / "spans", [*spoiled, *lines[1:]]))
    assert result.report["total"]["output_tokens"] == 35 and "cannot be read" in result.out


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"time,tokens\n1,2\n", "it is not JSON"),
        (b'{"level": "info"}\n', "has no `resourceSpans`"),
        (b'{"data": [{"id": "gpt-5"}]}\n', "has no `resourceSpans`"),
        (json.dumps({"total": {}}, indent=2).encode(), "--baseline"),
        (
            2 * json.dumps({"name": "chat", "attributes": {"otel_cache.outcome": "hit"}}, indent=4).encode(),
            "console",
        ),
        (b"\0\0\x01\x10\n\x8d\x02", "format: json"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd"),
        (bz2.compress(METRICS), "bzip2"),
        (gzip.compress(tarfile.TarInfo("spans.jsonl").tobuf() + METRICS), "tar archive"),
        (json.dumps([{"resourceSpans": []}], indent=2).encode(), "JSON array"),
        (b"info Starting\n" * 101 + METRICS, "it is not JSON"),
        ('{"resourceSpans":[]}\n'.encode("utf-16"), "UTF-16"),
        ('{"resourceSpans":[]}\n'.encode("utf-16-le"), "UTF-16"),
        (b'{\n\t"meta":\n\t[\n],\n"data": [{"Duration": 1}]\n}\n', "JSONEachRow"),
        (b'{"traces": [{"traceID": "1"}]}', "Download each trace"),
        (b'{"error":{"httpCode":404,"message":"No traces found"}}', "a server's error"),
        (b"PAR1" + bytes(100), "damaged or cut short"),
        (gzip.compress(b"PAR1" + bytes(100)), "Parquet inside gzip"),
        (b"\x1f\x8b\x09" + bytes(20), "damaged gzip"),
        (gzip.compress(b"x" * 200_000), "line 1 of"),
        (b"{\n" + b" \n" * 100_000, "Download fewer traces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named(content, words, analyze, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "LARGEST_DOCUMENT", 100_000)
    result = analyze(written(tmp_path / "input", [content]))
    assert (result.status, result.report) == (2, None) and words in result.err and "input" in result.err


@pytest.mark.parametrize("line", [0, 20])
def test_a_file_in_another_encoding_is_named(line, analyze, lines, tmp_path):
    lines[line] = lines[line].replace(b'"support"', '"Büro"'.encode("cp1252"))
    result = analyze(written(tmp_path / "spans", lines))
    assert (
        result.status == 2 and f"line {line + 1} of" in result.err and "Save the file as UTF-8" in result.err
    )


def test_a_line_of_too_many_values_is_not_parsed(analyze, tmp_path):
    content = b'{"resourceSpans":[' + b"{}," * 5_000_000 + b"{}]}\n"
    result = analyze(written(tmp_path / "spans", [gzip.compress(content, 1)]))
    assert result.status == 2 and "8,000,000 values" in " ".join(result.err.split())


@pytest.mark.parametrize("key", ["feature", "code.file.path", "gen_ai.request.model", "otel_cache.agent"])
def test_a_huge_attribute_is_cut_and_its_call_counts(key, analyze, lines, tmp_path):
    huge = edited(lines[:2], lambda span: span.update({key: {"stringValue": "x" * 1_000_000}}))
    result = analyze(written(tmp_path / "spans", huge))
    assert result.calls == 2 and len(json.dumps(result.report)) < 100_000


def test_inputs_that_are_not_there(analyze, tmp_path):
    assert "No such file" in analyze(tmp_path / "typo").err
    assert "holds no file" in analyze(tmp_path).err
    assert "cannot ask Jaeger" in analyze(f"http://127.0.0.1:{free_port()}").err
    assert "secret" not in analyze("http://me:secret@127.0.0.1:1").err


def test_one_service_of_several(analyze, lines, tmp_path):
    renamed = [line.replace(b'"support"', b'"search"') for line in lines[:12]]
    path = written(tmp_path / "spans", [*renamed, *lines[12:]])
    assert [analyze(path, "--service", name).calls for name in ("search", "support", "other")] == [12, 24, 0]
    assert (
        "No call is of the service other. The spans have: search, support."
        in analyze(path, "--service", "other").out
    )


def test_hours_apply_to_files_too(analyze, deployed, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START + 2 * 3600)
    assert analyze(deployed, "--hours", 1.5).calls == 24
    assert (
        "No call is within --hours. The last began at 2027-01-04 10:0"
        in analyze(deployed, "--hours", 0.5).out
    )


@pytest.mark.parametrize(
    "cut", ["2027-01-04T10:01:30Z", "2027-01-04 11:01:30+01:00", "2027-01-04 10:01:30 UTC"]
)
def test_two_periods_add_up_since_earlier_calls_warm_the_model(cut, analyze, deployed):
    whole, early, late = (
        analyze(deployed, *more).report for more in ((), ("--until", cut), ("--since", cut))
    )
    assert 12 < early["total"]["calls"] < 30 and late["total"]["seen"] == 1
    for member in ("calls", "cost", "lost_tokens"):
        assert early["total"][member] + late["total"][member] == pytest.approx(whole["total"][member])


def test_a_period_that_is_wrong_or_empty(analyze, deployed, capsys):
    assert "must be before" in analyze(deployed, "--since", "2027-01-05", "--until", "2027-01-04").err
    result = analyze(deployed, "--until", "2027-01-04")
    assert result.calls == 0 and "No call is within --until" in result.out
    with pytest.raises(SystemExit, match="2"):
        analyze(deployed, "--since", "yesterday")
    assert "ISO 8601" in capsys.readouterr().err


def test_a_report_never_overwrites_spans(analyze, deployed, lines, tmp_path):
    spans, page = written(tmp_path / "spans.jsonl", lines), tmp_path / "page.html"
    result = analyze(deployed, "--html", spans)
    assert result.status == 2 and "holds spans" in result.err and spans.read_bytes() == deployed.read_bytes()
    assert [analyze(deployed, "--html", page).status for _ in range(2)] == [0, 0]


def test_json_on_stdout_has_it_to_itself(deployed, capsys):
    assert main(["analyze", str(deployed), "--json", "-"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["total"]["calls"] == 36 and "36 calls" in err


def test_no_number_in_a_span_crashes_the_analysis(analyze, lines, tmp_path):
    dice, spoiled = random.Random(1), []
    for number in range(600):
        line = dice.choice(lines).replace(b'"spanId":"', b'"spanId":"%x' % number)
        start, end = dice.choice(
            [found.span() for found in re.finditer(rb'(?<=["\[,:])[\d.e-]+(?=["\],}])', line)]
        )
        spoiled.append(
            line[:start] + dice.choice(b"0 1 5 -1 0.5 1e300 null true 99999999999".split()) + line[end:]
        )
    result = analyze(written(tmp_path / "spans", [*lines, *spoiled]), "--html", tmp_path / "page.html")
    assert result.status == 0 and result.calls > 300
    json.dumps(result.report, allow_nan=False)


def test_a_terminal_gets_a_progress_bar(analyze, deployed, monkeypatch):
    assert analyze(deployed).err == ""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "Analysing calls" in analyze(deployed).err

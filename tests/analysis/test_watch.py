"""`otel-cache watch` as a process, over HTTP."""

import gzip
import json
import os
import random
import socket
import subprocess
import sys
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_cache.cli.arguments import parse
from otel_cache.cli.watch.bodies import LARGEST_BODY
from testbed.analysis.watching import JSON, PROTOBUF, as_json, as_protobuf, counters, watching
from testbed.programs import HANG, eventually
from testbed.server import Answer, Server
from testbed.telemetry import SECRET
from tests.analysis.spans import edited


@pytest.fixture
def backend():
    server = Server(Answer([]))
    with server.on_loopback() as server.url:
        yield server


@pytest.fixture(scope="module")
def idle():
    with Server(Answer([])).on_loopback() as url, watching("--delay=0", export_to=url) as watch:
        yield watch


def total(series):
    return sum(value for _, value in series)


def test_it_agrees_with_analyze_in_any_order_and_form(lines, deployed, analyze, backend):
    def add_prompt(attributes):
        attributes["gen_ai.input.messages"] = {"stringValue": SECRET}

    lines = list(edited(lines, add_prompt))
    random.Random(0).shuffle(lines)
    requests = [
        (as_protobuf(lines[:10]), PROTOBUF),
        (gzip.compress(as_protobuf(lines[5:20])), PROTOBUF, "gzip"),
        (as_json(lines[15:30]), f"{JSON}; charset=utf-8"),
        (gzip.compress(as_json(lines[25:])), JSON, "gzip"),
    ]
    with watching("--delay=2", export_to=backend.url) as watch:
        assert [watch.post(*request).status for request in requests * 2] == [200] * 8
        report, page = watch.report_of(len(lines)), watch.ask("GET", "/")
        assert watch.stop() == 0
        assert SECRET not in repr([report, page.body, backend.requests, watch.log.read_text()])
    expected, counted = analyze(deployed).report, counters(backend)
    assert report == expected
    assert {name: total(series) for name, series in counted.items()} == pytest.approx(
        {name: expected["total"][name] for name in ("calls", "input_cost", "lost_tokens", "lost_cost")}
    )
    caller = {"service.name": "support", "service.version": "1.1", "otel_cache.agent": "clock"}
    cause = {"otel_cache.miss.reason": "system_changed", "otel_cache.miss.location": "system[0]"}
    assert (caller | cause, pytest.approx(expected["causes"][0]["lost_cost"])) in counted["lost_cost"]
    assert (caller, 12) in counted["calls"]
    assert b"clock" in page.body and "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_a_full_queue_puts_senders_off_and_a_stop_counts_all_that_was_taken(lines, backend):
    def enlarge(attributes):
        attributes["otel_cache.cost.missing"] = {"arrayValue": {"values": [{"stringValue": "x" * 4000}] * 15}}

    document = json.loads(as_json(edited(lines, enlarge)))
    spans = [batch["scopeSpans"][0]["spans"][0] for batch in document["resourceSpans"]]
    with watching("--delay=3600", "--memory=256", export_to=backend.url) as watch:
        for taken in range(100):
            for span in spans:
                span["traceId"] = f"{taken + 1:032x}"
            if (reply := watch.post(json.dumps(document).encode(), JSON)).status != 200:
                break
        assert (reply.status, reply.headers["Retry-After"]) == (503, "2")
        assert "--memory" in watch.report()["notes"][0] and "--memory" in watch.log.read_text()
        assert watch.stop() == 0
    assert total(counters(backend)["calls"]) == taken * len(spans)


@pytest.mark.parametrize(
    ("status", "body", "kind", "encoding"),
    [
        (400, SECRET.encode(), PROTOBUF, "identity"),
        (400, b"\x10\x01", PROTOBUF, "identity"),
        (400, SECRET.encode(), JSON, "identity"),
        (400, b"", JSON, "identity"),
        (400, b"[]", JSON, "identity"),
        (400, b"[" * 100_000, JSON, "identity"),
        (400, b'{"resourceSpans": 1}', JSON, "identity"),
        (400, b'{"resourceMetrics": []}', JSON, "identity"),
        (400, b"{}", JSON, "gzip"),
        (400, gzip.compress(b"{}")[:-4], JSON, "gzip"),
        (413, gzip.compress(bytes(2**20)) * 1000, PROTOBUF, "gzip"),
        (415, b"{}", "text/plain", "identity"),
        (415, b"{}", JSON, "zstd"),
        (200, b"{}", JSON, "identity"),
        (200, b"", PROTOBUF, "identity"),
    ],
    ids=lambda value: ascii(value[:12]) if isinstance(value, bytes) else None,
)
def test_each_body_gets_its_status(idle, status, body, kind, encoding):
    reply = idle.post(body, kind, encoding)
    assert reply.status == status
    assert SECRET not in repr([reply.body, idle.log.read_text(), idle.report()])
    assert status == 200 or eventually(lambda: "A request was refused" in str(idle.report()["notes"]))


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_that_is_too_large_is_refused_and_takes_no_room_afterwards(idle, is_chunked):
    body = bytes(LARGEST_BODY + 1)
    assert [idle.post(iter([body]) if is_chunked else body).status for _ in range(3)] == [413] * 3
    assert idle.post(b"{}", JSON).status == 200


def test_a_sender_that_leaves_halfway_does_no_harm(idle):
    with socket.create_connection(("127.0.0.1", idle.port)) as connection:
        head = f"POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: {JSON}\r\nContent-Length: 9\r\n\r\n"
        connection.sendall(head.encode() + b"{")
    assert idle.ask("GET", "/").status == 200
    assert "Traceback" not in idle.log.read_text()


def test_unreadable_spans_are_reported_and_the_rest_is_taken(idle, lines):
    def damage(attributes):
        attributes["otel_cache.cost"] = {"stringValue": "much"}

    reply = idle.post(as_protobuf([*edited(lines[:2], damage), *lines[2:]]))
    assert ExportTraceServiceResponse.FromString(reply.body).partial_success.rejected_spans == 2
    report = idle.report_of(len(lines) - 2)
    assert Counter("cannot be read" in note for note in report["notes"])[True] == 1


@pytest.mark.parametrize(
    ("options", "address"),
    [([], ("127.0.0.1", 4319)), (["--listen=:80"], ("127.0.0.1", 80)), (["--listen=[::1]:80"], ("::1", 80))],
)
def test_it_listens_on_loopback_unless_told_otherwise(options, address):
    assert parse(["watch", *options]).listen == address


@pytest.mark.parametrize(("exporter", "message"), [("none", "cannot listen on"), ("other", "must be otlp")])
def test_it_says_why_it_cannot_start(idle, exporter, message):
    command = [sys.executable, "-m", "otel_cache", "watch", f"--listen=127.0.0.1:{idle.port}"]
    env = os.environ | {"OTEL_METRICS_EXPORTER": exporter}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=HANG)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr

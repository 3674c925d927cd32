"""Runs `otel-cache watch` as a user would, and sends it spans."""

import base64
import contextlib
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from testbed.programs import HANG, eventually

PROTOBUF, JSON = "application/x-protobuf", "application/json"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Watch(NamedTuple):
    process: subprocess.Popen
    port: int
    log: Path

    def ask(self, method, path, body=None, headers=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, HANG)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def post(self, body, kind=PROTOBUF, encoding="identity"):
        return self.ask("POST", "/v1/traces", body, {"Content-Type": kind, "Content-Encoding": encoding})

    def report(self):
        return json.loads(self.ask("GET", "/report.json").body)

    def report_of(self, calls):
        """Once it has so many."""
        return eventually(lambda: (report := self.report())["total"]["calls"] >= calls and report)

    def stop(self):
        self.process.terminate()
        return self.process.wait(HANG)


@contextlib.contextmanager
def watching(*options, export_to, port=0):
    """`export_to` is the address that gets its counters."""
    command = [sys.executable, "-m", "otel_cache", "watch", f"--listen=127.0.0.1:{port}", *map(str, options)]
    env = {"PATH": os.environ["PATH"], "OTEL_EXPORTER_OTLP_ENDPOINT": export_to}

    def port_in_log():
        assert process.poll() is None, log.read_text()
        return re.search(r"Listening on http://127.0.0.1:(\d+)/", log.read_text())

    with tempfile.NamedTemporaryFile() as file, subprocess.Popen(command, env=env, stderr=file) as process:
        log = Path(file.name)
        try:
            yield Watch(process, int(eventually(port_in_log)[1]), log)
        finally:
            process.kill()


def as_json(lines):
    """One request, of lines that the Collector's file exporter would write."""
    batches = [batch for line in lines for batch in json.loads(line)["resourceSpans"]]
    return json.dumps({"resourceSpans": batches}).encode()


def as_protobuf(lines):
    document = json.loads(as_json(lines))
    for batch in document["resourceSpans"]:
        for span in (span for scope in batch["scopeSpans"] for span in scope["spans"]):
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return ParseDict(document, TracesData()).SerializeToString()


def counters(server):
    """The latest that a scripted server has received: by name, each series as its attributes and value."""
    latest = {}
    for sent in list(server.requests):
        for resource in MetricsData.FromString(sent.content).resource_metrics:
            for metric in (metric for scope in resource.scope_metrics for metric in scope.metrics):
                for point in metric.sum.data_points:
                    pairs = sorted((pair.key, pair.value.string_value) for pair in point.attributes)
                    series = resource.resource.SerializeToString(), *pairs
                    latest.setdefault(metric.name, {})[series] = dict(pairs), point.as_int or point.as_double
    return {name.removeprefix("otel_cache.fleet."): list(series.values()) for name, series in latest.items()}

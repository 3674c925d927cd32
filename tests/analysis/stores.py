"""Exported spans as other stores give them back."""

import base64
import contextlib
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def batches_in(lines):
    """Each has one span."""
    return [batch for line in lines for batch in json.loads(line)["resourceSpans"]]


def span_of(batch):
    return batch["scopeSpans"][0]["spans"][0]


def as_tempo(lines):
    batches = batches_in(lines)
    for span in map(span_of, batches):
        for key in ("traceId", "spanId"):
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
        span["kind"] = "SPAN_KIND_CLIENT"
    return batches


def as_clickhouse(lines):
    for batch in batches_in(lines):
        span, resource = span_of(batch), _as_texts(batch["resource"])
        start, end = int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])
        yield {
            "Timestamp": f"{datetime.fromtimestamp(start // 10**9, UTC):%F %T}.{start % 10**9:09}",
            "TraceId": span["traceId"],
            "SpanId": span["spanId"],
            "ServiceName": resource["service.name"],
            "ResourceAttributes": resource,
            "SpanAttributes": _as_texts(span),
            "Duration": end - start,
        }


def _as_texts(owner):
    def text(typed):
        ((kind, value),) = typed.items()
        if kind == "arrayValue":
            return json.dumps([text(item) for item in value["values"]])
        return value if isinstance(value, str) else json.dumps(value)

    return {pair["key"]: text(pair["value"]) for pair in owner["attributes"]}


@contextlib.contextmanager
def jaeger_with_only_v3(batches):
    """Its depth counts spans, as on Cassandra, and is 100 unless it is given."""

    def search(query):
        first, last = (
            datetime.fromisoformat(query[f"query.start_time_{end}"]) - datetime.fromtimestamp(0, UTC)
            for end in ("min", "max")
        )
        first, last = (time // time.resolution for time in (first, last))
        assert first < last
        found = [
            span for span in map(span_of, batches) if first <= int(span["startTimeUnixNano"]) // 1000 <= last
        ]
        traces = {span["traceId"] for span in found[-int(query.get("query.search_depth", 100)) :]}
        return traces and {
            "result": {"resourceSpans": [b for b in batches if span_of(b)["traceId"] in traces]}
        }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            answer = {"services": ["support"]} if url.path == "/api/v3/services" else None
            answer = search(dict(parse_qsl(url.query))) if url.path == "/api/v3/traces" else answer
            self.send_response(200 if answer else 404)
            self.end_headers()
            self.wfile.write(json.dumps(answer or {"error": {"httpCode": 404}}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

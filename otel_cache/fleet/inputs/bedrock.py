"""Bedrock's model invocation logs, as S3 holds them and as CloudWatch gives them out."""

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from otel_cache.fleet.inputs.documents import MALFORMED
from otel_cache.fleet.inputs.errors import OtherKind
from otel_cache.fleet.inputs.json_stream import Damaged, JsonStream
from otel_cache.fleet.inputs.logged import LoggedCall, seconds_of, start_of, unpacked
from otel_cache.intercept.bedrock import ACTIONS
from otel_cache.intercept.sending import Outgoing
from otel_cache.records.notes import Notes
from otel_cache.report.figures import plural
from otel_cache.telemetry.attributes import without_account
from otel_cache.wire import invoke
from otel_cache.wire.fields import Json, count, items, mapping, name
from otel_cache.wire.headers import BEDROCK_LATENCY
from otel_cache.wire.reply import OTHER_ERROR
from otel_cache.wire.routes import find_route
from otel_cache.wire.sse import BUFFER_LIMIT, parse_json

# Whichever comes first tells a log from spans, since either may quote the other.
_KIND = re.compile(
    rb'(?P<log>(ModelInvocationLog|"modelId|"inputBody(Json|S3Path)|"inputContentType)\\?")'
    rb'|"(resource(Spans|Metrics|Logs)|batches|traceID|processes|TraceId|SpanAttributes)"'
)
# The AWS CLI's lists of events may be of any length, so they are entered and not parsed.
_LIST = re.compile(r'\{\s*"(events|results)"\s*:\s*\[')
_LIST_OR_OBJECT = re.compile(rf"{_LIST.pattern}|\{{")
_HOLDERS = ("message", "@message", "value")  # of a record: an event, a download from Insights, its API
_BODY_FILE = re.compile(r"(?P<id>.+)_(input|output)(_\d+)?\.[\w.]+")
_REQUEST_ID = re.compile(r"[\da-f-]{36}")
_ROLE = re.compile(r":assumed-role/([^/]+)")
_MARKER = re.compile(rb'"(cache_control|cachePoint)"')
_READ = re.compile(rb'"cache_?read\w*": [1-9]', re.IGNORECASE)
_ERROR_CODE = re.compile(r"[A-Za-z]{1,64}")
# A log's times are whole seconds. With no latency in it, calls of one second are taken to overlap.
_USUAL_DURATION = 0.999
_CONVERSE_COUNTS = {
    "inputTokenCount": "inputTokens",
    "outputTokenCount": "outputTokens",
    "cacheReadInputTokenCount": "cacheReadInputTokens",
    "cacheWriteInputTokenCount": "cacheWriteInputTokens",
}


def opens(head: bytes) -> bool:
    found = _KIND.search(head)
    return bool(found and found["log"])


def is_side_file(path: Path) -> bool:
    """Whether Bedrock wrote it beside its logs: a large body, an image, or its test of the bucket."""
    if body := _BODY_FILE.fullmatch(path.name):
        return path.parent.name == "data" or _REQUEST_ID.fullmatch(body["id"]) is not None
    return path.name.startswith("amazon-bedrock-logs-permission-check")


class BodyFiles:
    """Finds the local copies of bodies that a log has only as a place in S3. It never asks S3."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        """`inputs` is read only once a body is not beside its log."""
        self._inputs = inputs

    @functools.cached_property
    def _by_name(self) -> dict[str, Path]:
        return {path.name: path for path in self._inputs}

    def read(self, place: str, log: Path) -> bytes:
        """Empty if it is not at hand."""
        packed = Path(place).name
        names = (packed, packed.removesuffix(".gz"))
        beside = (folder / each for folder in (log.parent / "data", log.parent) for each in names)
        path = next((path for path in beside if os.path.isfile(path)), None)
        if path := path or next(filter(None, map(self._by_name.get, names)), None):
            with path.open("rb") as file:
                return unpacked(file.read(BUFFER_LIMIT + 1))
        return b""


def calls_in(stream: JsonStream, source: str, notes: Notes, bodies: BodyFiles) -> Iterator[LoggedCall]:
    sound = damaged = 0
    for record in _records(stream):
        try:
            call = _call_of(record, bodies, Path(source), notes)
        except MALFORMED:
            damaged += 1
            continue
        sound += 1
        if call:
            yield call
    if not sound:
        if stream.is_cut_short or damaged:
            fault = "is cut short" if stream.is_cut_short else "has records that are damaged or incomplete"
            raise OtherKind(f"{source} is a Bedrock invocation log that {fault}, and none could be read.")
        raise OtherKind(
            f"{source} has no whole record of a Bedrock invocation log. Export the records as JSON."
        )
    if damaged:
        notes.add_gap(f"Skipped {plural(damaged, 'damaged record')} in {source}.")


def _records(stream: JsonStream) -> Iterator[Json]:
    """One that is damaged comes empty. What is between them, such as an export's times, is left out."""
    while opening := stream.go_to(_LIST_OR_OBJECT):
        if opening != "{":
            stream.go_past(_LIST)
            continue
        try:
            yield from _unwrapped(mapping(stream.take_object()))
        except Damaged:
            yield {}


def _unwrapped(value: Json) -> Iterator[Json]:
    if value.get("schemaType") == "ModelInvocationLog" or value.keys() >= {"modelId", "operation"}:
        yield value
        return
    for event in items(value.get("logEvents") or value.get("events")):  # the first is a subscription's
        yield from _unwrapped(mapping(event))
    if value.get("field", "@message") == "@message":
        for held in map(value.get, _HOLDERS):
            if isinstance(held, str) and held.startswith("{"):
                held = parse_json(held)
                yield from _unwrapped(held) if isinstance(held, dict) else [{}]
            elif isinstance(held, dict):
                yield from _unwrapped(held)


def _body(record: Json, side: str, bodies: BodyFiles, log: Path) -> Any:
    """Parsed, or None."""
    part = mapping(record.get(side))
    body = part.get(f"{side}BodyJson")
    if not body and isinstance(place := part.get(f"{side}BodyS3Path"), str):
        body = bodies.read(place, log)
    return parse_json(body) if isinstance(body, str | bytes) else body


def _call_of(record: Json, bodies: BodyFiles, log: Path, notes: Notes) -> LoggedCall | None:
    operation, model, start = record["operation"], record["modelId"], start_of(record["timestamp"])
    counts = _counts(record)
    if operation not in ACTIONS and counts.get("outputTokenCount"):
        notes.add_gap(
            "Bedrock's operations other than Converse and InvokeModel are not read, and are in no total."
        )
    path = "/model/" + model + f"/{ACTIONS.get(operation)}"
    if not find_route("POST", path):
        return None
    body, answer = mapping(_body(record, "input", bodies, log)), _body(record, "output", bodies, log)
    request_id, account = name(record.get("requestId")), str(record.get("accountId") or "")
    content, failure = _serialised(body, request_id), _failure(record)
    if failure and not counts.get("outputTokenCount"):
        counts = {}
    elif not answer and operation.startswith("Converse"):
        answer = {"usage": {_CONVERSE_COUNTS[key]: value for key, value in counts.items()}}
    elif not answer and _may_lack_cache(counts, content, model):
        counts = {}
    headers = {header: str(counts[key]) for header, key in invoke.HEADERS.items() if key in counts}
    headers[BEDROCK_LATENCY] = str(mapping(record.get("performanceConfig")).get("latency"))
    duration, first_chunk = _latencies(answer)
    received = json.dumps(answer).encode() if answer else b""
    role = _ROLE.search(str(mapping(record.get("identity")).get("arn")))
    metadata = mapping(record.get("requestMetadata") or body.get("requestMetadata"))
    host = f"bedrock-runtime.{name(record.get('region')) or 'unknown'}.amazonaws.com"
    return LoggedCall(
        identity=request_id or xxh3_128_hexdigest(json.dumps(record, sort_keys=True).encode()),
        start=start,  # AWS calls it the time of the invocation
        # Within a second, a turn comes before the next one, and a write before its reads.
        rank=(
            len(items(body.get("messages"))),
            bool(counts.get("cacheReadInputTokenCount") or _READ.search(received)),
        ),
        duration=_USUAL_DURATION if duration is None else duration,
        first_chunk=first_chunk,
        request=Outgoing("https", host, None, path, "", {}, content),
        account=account,
        failure=failure,
        headers=headers,
        answer=received,
        labels={_without(account, key): _without(account, value) for key, value in metadata.items()},
        caller=role and _without(account, role[1]),
    )


def _counts(record: Json) -> dict[str, int]:
    both = {**mapping(record.get("input")), **mapping(record.get("output"))}
    return {key: value for key in _CONVERSE_COUNTS if (value := count(both.get(key))) is not None}


def _may_lack_cache(counts: Json, content: bytes, model: str) -> bool:
    """InvokeModel may have its cache counts only in the answer. The rest would pass for the whole input."""
    may_cache = _MARKER.search(content) if content else "claude" in model
    return bool(may_cache) and not any(key.startswith("cache") for key in counts)


def _failure(record: Json) -> str | None:
    code = record.get("errorCode")
    return None if not code else code if _ERROR_CODE.fullmatch(code) else OTHER_ERROR


def _serialised(body: Json, request_id: str | None) -> bytes:
    """A place in S3 that is named after the request, as an image's is, would read as a changed prompt."""
    text = json.dumps(body) if body else ""
    if request_id and request_id in text:
        text = re.sub(rf's3://[^"\\]*{re.escape(request_id)}', "s3://", text)
    return text.encode()


def _latencies(answer: object) -> tuple[float | None, float | None]:
    """To the end of the answer, and to its first chunk."""
    last = mapping((items(answer) or [answer])[-1])
    if metrics := mapping(last.get(invoke.METRICS)):
        return seconds_of(metrics.get("invocationLatency")), seconds_of(metrics.get("firstByteLatency"))
    return seconds_of(mapping((mapping(last.get("metadata")) or last).get("metrics")).get("latencyMs")), None


def _without(account: str, value: object) -> str:
    text = without_account(name(str(value)) or "")
    return text.replace(account, "ACCOUNT") if account else text

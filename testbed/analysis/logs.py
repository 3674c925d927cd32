"""Calls as HAR files and Bedrock's invocation logs hold them."""

import base64
import json
import uuid
from datetime import UTC, datetime

EPOCH = 1_799_053_200  # 2027-01-04 09:00 UTC
ACCOUNT = "210987654321"
BUCKET = f"s3://logs-{ACCOUNT}/AWSLogs/{ACCOUNT}/BedrockModelInvocationLogs/us-east-1"


def _time(seconds, timespec):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def _listed(headers):
    return [{"name": name, "value": value} for name, value in dict(headers).items()]


def har(entries):
    return {"log": {"version": "1.2", "creator": {"name": "testbed", "version": "1"}, "entries": entries}}


def har_entry(
    seconds, url, body, answer, *, headers=(), wait=0.01, duration=None, encode=False, method="POST"
):
    """`answer` is an `Answer`. Binary text is kept as mitmproxy keeps it, unless it is put in base64."""
    data = b"".join(answer)
    content = {"text": data.decode("latin-1" if data.startswith(b"\0") else "utf-8", "surrogateescape")}
    if encode:
        content = {"text": base64.b64encode(data).decode(), "encoding": "base64"}
    request = {"method": method, "url": url, "headers": _listed(headers)}
    if body is not None:
        request["postData"] = {"mimeType": "application/json", "text": json.dumps(body, ensure_ascii=False)}
    received = _listed(answer.headers | {"Content-Encoding": "br"})  # though the text is decoded
    return {
        "startedDateTime": _time(seconds, "microseconds"),
        "time": 1000 * (duration or wait),
        "request": request,
        "response": {"status": answer.status, "headers": received, "content": content},
        "timings": {"blocked": -1, "dns": -1, "send": 0, "wait": 1000 * wait},
    }


def bedrock_record(seconds, operation, model, body, answer, counts=(), **members):
    """`counts` are those beside the request's body."""
    return {
        "timestamp": _time(seconds, "seconds"),
        "accountId": ACCOUNT,
        "region": "us-east-1",
        "requestId": str(uuid.uuid5(uuid.NAMESPACE_OID, ascii((seconds, body, answer)))),
        "operation": operation,
        "modelId": model,
        "input": {"inputContentType": "application/json", "inputBodyJson": body, **dict(counts)},
        "output": {"outputContentType": "application/json", "outputBodyJson": answer},
        "identity": {"arn": f"arn:aws:sts::{ACCOUNT}:assumed-role/support/SECRET-person"},
        "schemaType": "ModelInvocationLog",
        "schemaVersion": "1.0",
        **members,
    }


def as_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)

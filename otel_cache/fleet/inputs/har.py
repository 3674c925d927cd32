"""HAR files, as browsers and debugging proxies save them."""

import base64
import contextlib
import re
from collections.abc import Iterator

from xxhash import xxh3_128

from otel_cache.fleet.inputs.documents import MALFORMED
from otel_cache.fleet.inputs.errors import InputError, OtherKind
from otel_cache.fleet.inputs.json_stream import Damaged, JsonStream
from otel_cache.fleet.inputs.logged import LoggedCall, seconds_of, start_of, unpacked
from otel_cache.intercept.sending import Outgoing, by_name
from otel_cache.records.notes import Notes
from otel_cache.report.figures import plural
from otel_cache.wire.fields import Json, items, mapping, name
from otel_cache.wire.reply import OTHER_ERROR
from otel_cache.wire.routes import find_route, path_of

_OPENING = re.compile(rb'\s*\{.{0,200}?"log"\s*:\s*\{.*?"(version|creator|pages|entries)"', re.DOTALL)
_ENTRIES, _ENTRY_OR_END = re.compile(r'"entries"\s*:\s*\['), re.compile(r"[{\]]")
_BEFORE_THE_ANSWER = ("blocked", "dns", "connect", "send", "wait")  # `connect` includes `ssl`
_WEBSOCKETS = re.compile(r"/(responses|realtime)$|BidiGenerateContent")


def opens(head: bytes) -> bool:
    return _OPENING.match(head) is not None


def calls_in(stream: JsonStream, source: str, notes: Notes) -> Iterator[LoggedCall]:
    """The requests to a path of a model's. Their bodies will tell which are calls."""
    found = malformed = 0
    for entry in _entries(stream, source):
        try:
            if _is_models_websocket(entry):
                notes.add_gap(
                    f"{source} has a websocket to a model. Its calls are not read, and are in no total."
                )
            call = _call_of(entry)
        except MALFORMED:
            malformed += 1
            continue
        if call:
            found += 1
            yield call
    if not found and (malformed or stream.is_cut_short):
        fault = (
            "is cut short" if stream.is_cut_short else "has entries that lack a request, an answer or a time"
        )
        raise OtherKind(f"{source} is a HAR file that {fault}, and no call could be read.")
    if malformed:
        notes.add_gap(f"Skipped {plural(malformed, 'malformed request')} in {source}.")


def _entries(stream: JsonStream, source: str) -> Iterator[Json]:
    if not stream.go_past(_ENTRIES):
        raise OtherKind(f"{source} is not a whole HAR file: it has no list of `entries`.")
    has_more = True
    while has_more:  # files may have been joined, as by `cat`
        try:
            while (found := stream.go_to(_ENTRY_OR_END)) == "{":
                if entry := stream.take_object():
                    yield entry
        except Damaged:
            raise InputError(f"{source} is a damaged HAR file: one of its entries is not JSON.") from None
        stream.is_cut_short |= found is None
        has_more = stream.go_past(_ENTRIES)


def _is_models_websocket(entry: Json) -> bool:
    is_upgraded = mapping(entry.get("response")).get("status") == 101
    return is_upgraded and _WEBSOCKETS.search(path_of(entry["request"]["url"])) is not None


def _call_of(entry: Json) -> LoggedCall | None:
    request, response = entry["request"], mapping(entry.get("response"))
    if not find_route(request["method"], path_of(request["url"])):
        return None
    status = int(response.get("status") or 0)
    if 300 <= status < 400:  # the request that follows a redirect has an entry of its own
        return None
    sent = Outgoing.to(request["url"], _headers(request).items(), _body(mapping(request.get("postData"))))
    start, answer = start_of(entry["startedDateTime"]), _body(mapping(response.get("content")))
    timings = mapping(entry.get("timings"))
    waited = sum(seconds_of(timings.get(phase)) or 0 for phase in _BEFORE_THE_ANSWER)
    duration = seconds_of(entry.get("time")) or waited + (seconds_of(timings.get("receive")) or 0)
    identity = xxh3_128(ascii((start, duration, request["url"], status)).encode())
    identity.update(sent.content)
    identity.update(answer)
    return LoggedCall(
        identity=identity.hexdigest(),
        start=start,
        duration=duration,
        first_chunk=min(waited, duration) or None,
        method=request["method"],
        request=sent._replace(host=name(sent.host)),
        failure=None if 200 <= status < 300 else str(status) if status > 0 else OTHER_ERROR,
        headers=_headers(response),
        answer=answer,
    )


def _headers(message: Json) -> dict[str, str]:
    headers = map(mapping, items(message.get("headers")))
    return by_name((str(header.get("name")), header.get("value")) for header in headers)


def _body(content: Json) -> bytes:
    """HAR holds a body decoded, whatever its headers say, but not every tool unpacks it."""
    text = content.get("text")
    if not isinstance(text, str):
        return b""
    if content.get("encoding") == "base64":
        try:
            return unpacked(base64.b64decode(text))
        except ValueError:
            return b""
    if text.startswith("\0"):  # an AWS event stream, which mitmproxy takes for text
        with contextlib.suppress(UnicodeError):
            return text.encode("latin-1")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        return text.encode(errors="replace")

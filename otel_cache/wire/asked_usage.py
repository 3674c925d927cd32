"""Adds `stream_options.include_usage` to a chat request, and takes what it brings out of the stream."""

import json
import re
from collections.abc import Callable

from otel_cache.faults import Guard
from otel_cache.wire import sse
from otel_cache.wire.fields import Json, items, mapping

_HIDING = Guard("hiding the usage that was asked for")
# A JSON string cannot hold these bare quotes, so no text of the model's matches.
_COMPACT_NULL = b',"usage":null'
_NULL = re.compile(rb',\s*"usage"\s*:\s*null|"usage"\s*:\s*null\s*,\s*')
_USAGE = re.compile(rb'"usage"\s*:\s*(?=\{)')
_NO_CHOICES = re.compile(rb'"choices"\s*:\s*\[\s*\]')
_DONE = re.compile(rb"(?:^|[\r\n])data: ?\[DONE\]")
_EVENT = re.compile(rb"(?:(?:event|id):[^\r\n]*\r?[\r\n])*data:[^\r\n]*[\r\n]*")
_WHOLE_LINES = re.compile(rb"(?s)(?:.*[\r\n])?(?:data)?:[^\r\n]*[\r\n]+|[\r\n]+")
_COMMENTS = re.compile(rb"(?::[^\r\n]*|[\r\n])*")
_COMPLAINT = re.compile(rb'"(?:error|detail)"|event: ?error|stream_options|\[DONE\]')


def may_ask(body: Json) -> bool:
    """The application's own choice stands, either way."""
    options = body.get("stream_options")
    is_open = options is None or (isinstance(options, dict) and "include_usage" not in options)
    return is_open and body.get("stream") is True


def asking(content: bytes) -> bytes:
    if b'"stream_options"' not in content:
        return content.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
    body = json.loads(content)
    options = {"include_usage": True, **mapping(body.get("stream_options"))}
    return json.dumps({**body, "stream_options": options}).encode()


class Survey:
    """What a stream looks like when nobody asks, which is how an asked one must be made to look."""

    chunks = nulls = 0
    has_usage = False
    _is_done = _ends_without_choices = False

    def __init__(self) -> None:
        self._splitter = sse.EventSplitter()

    def feed(self, data: bytes) -> None:
        events = self._splitter.feed(data) if len(self._splitter.held) <= sse.BUFFER_LIMIT else b""
        self.chunks += events.count(b'"choices"')
        self.nulls += len(_NULL.findall(events)) if b'"usage"' in events else 0
        self.has_usage |= bool(_USAGE.search(events))
        self._is_done |= bool(_DONE.search(events[-64:] + self._splitter.held[-64:]))
        if (last := events.rfind(b'"choices"')) >= 0:
            self._ends_without_choices = bool(_NO_CHOICES.match(events, last))

    @property
    def is_whole(self) -> bool:
        """A stream without [DONE] may have been cut just before its usage."""
        return self._is_done and self.chunks > 0

    @property
    def can_be_restored(self) -> bool:
        """Whether the server's own nulls and chunks can be told from those that asking adds."""
        return self.nulls in (0, self.chunks) and not self._ends_without_choices


class Refusal(Exception):
    """The stream opens with an error, of which nothing has been passed on."""


class UsageFilter:
    """Passes each line on as soon as it is whole, with every byte that asking did not add."""

    has_begun = False  # more than comments has come
    _is_on = True
    _is_dropping = _has_running_usage = _has_started_over = False

    def __init__(self, hear: Callable[[Json], None], *, keeps_nulls: bool, may_refuse: bool) -> None:
        """`hear` gets each chunk whose usage is taken out."""
        self._hear, self._keeps_nulls, self._may_refuse = hear, keeps_nulls, may_refuse
        self._splitter = sse.EventSplitter()
        self._comments = b""  # those that were passed on before it began

    def feed(self, data: bytes) -> bytes:
        lines = self._splitter.feed(data)
        if held := self._splitter.held:
            if len(held) > sse.BUFFER_LIMIT or not self._is_on:
                self._is_on, self.has_begun = False, True
                return lines + self._splitter.take_rest()
            # One who reads by lines does not wait for an event's empty line.
            if (b"\n" in data or b"\r" in data) and (whole := _WHOLE_LINES.match(held)):
                lines += whole[0]
                del held[: whole.end()]
        if not self.has_begun:
            lines = self._opening(lines)
        return self._hide(lines) if self._is_on else lines

    def finish(self) -> bytes:
        """What is held back, once the stream is over."""
        rest = self._splitter.take_rest()
        if not self.has_begun:
            rest = self._opening(rest)
        return self._hide(rest) if self._is_on else rest

    def give_up(self) -> bytes:
        """`finish`, for a stream that has failed."""
        self._may_refuse = False
        return self.finish()

    def start_over(self) -> None:
        """What follows is a stream that was not asked. It loses only the comments that it repeats."""
        self._splitter.take_rest()
        self.has_begun, self._is_on, self._has_started_over = False, True, True

    def _opening(self, lines: bytes) -> bytes:
        if self._has_started_over:
            if self._comments.startswith(lines):
                self._comments = self._comments.removeprefix(lines)
                return b""
            self.has_begun, self._is_on = True, False
            return lines.removeprefix(self._comments)
        opening = _COMMENTS.sub(b"", lines.removeprefix(sse.BYTE_ORDER_MARK), count=1)
        if not opening:
            self._comments += lines
            return lines
        event = opening[: sse.event_end(opening, 0)]
        chunk = mapping(sse.event_data(event))
        self.has_begun, self._has_running_usage = True, bool(chunk.get("usage"))
        self._is_on = not opening.lstrip().startswith(b"{")  # an answer, unstreamed
        if self._may_refuse and (chunk.get("error") or ("choices" not in chunk and _COMPLAINT.search(event))):
            self._splitter.held[:0] = lines
            raise Refusal
        return lines

    def _hide(self, lines: bytes) -> bytes:
        if self._is_dropping:  # the line ends of an event that was taken out
            lines = lines.lstrip(b"\r\n")
            self._is_dropping = not lines
        if not self._keeps_nulls:
            lines = lines.replace(_COMPACT_NULL, b"")
        if b'"usage"' in lines:
            with _HIDING:
                lines = lines if self._keeps_nulls else _NULL.sub(b"", lines)
                return _EVENT.sub(self._without_usage, lines) if _USAGE.search(lines) else lines
        return lines

    def _without_usage(self, match: re.Match[bytes]) -> bytes:
        event = match[0]
        chunk = mapping(sse.event_data(event)) if b'"usage"' in event else {}
        choices = [mapping(choice) for choice in items(chunk.get("choices"))]
        usages = [each["usage"] for each in (chunk, *choices) if isinstance(each.get("usage"), dict)]
        if not usages or chunk.get("error") or b"event: error" in event:
            return event
        self._hear(chunk)
        if not (choices if self._has_running_usage else any(map(_says_anything, choices))):
            self._is_dropping = match.end() == len(match.string)
            return b""
        is_null_unasked = self._keeps_nulls and chunk.get("usage", True) is not None
        for member in reversed(list(_USAGE.finditer(event))):
            value, size = json.JSONDecoder().raw_decode(event[member.end() :].decode("latin-1"))
            if value in usages:
                before, after = event[: member.start()], event[member.end() + size :]
                event = before + member[0] + b"null" + after if is_null_unasked else _joined(before, after)
        return event


def _joined(before: bytes, after: bytes) -> bytes:
    """The two sides of a member that was cut out, less its comma."""
    return before.rstrip()[:-1] + after if before.rstrip().endswith(b",") else before + after.lstrip(b", ")


def _says_anything(choice: Json) -> bool:
    """LiteLLM's proxy puts an empty choice beside the usage."""
    members = {**choice, **mapping(choice.get("delta"))}
    return any(value for key, value in members.items() if key not in ("index", "delta", "role", "usage"))

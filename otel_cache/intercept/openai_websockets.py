"""OpenAI's Responses and Realtime websockets: one call for each response."""

import re
import weakref
from typing import Any
from urllib.parse import parse_qs, urlsplit

from otel_cache.faults import Guard
from otel_cache.intercept.patching import Seam
from otel_cache.intercept.watcher import Watcher
from otel_cache.records.exchange import Request
from otel_cache.runtime.call import Call
from otel_cache.runtime.caller import current_caller
from otel_cache.wire.base import Route
from otel_cache.wire.fields import Json, mapping, name
from otel_cache.wire.responses import RESPONSES_WITHOUT_PROMPT
from otel_cache.wire.sse import parse_json

_READING = Guard("reading a websocket message")
_TELLING = re.compile(
    rb'"(?:response\.(?:created|done|completed|incomplete|failed)|session\.(?:created|updated)|error)"'
)
_ENDINGS = frozenset({"response.done", "response.completed", "response.incomplete", "response.failed"})
_MOST_OPEN = 256

_conversations: weakref.WeakKeyDictionary[Any, "_Conversation"] = weakref.WeakKeyDictionary()


class _Conversation:
    """The responses under way on one connection."""

    def __init__(self, connection: Any) -> None:
        handshake = connection._connection.request
        server, url = urlsplit(f"//{handshake.headers['Host']}"), urlsplit(handshake.path)
        query = parse_qs(url.query)
        self._is_realtime = "Realtime" in type(connection).__name__
        route = Route(
            "GET",
            "",
            RESPONSES_WITHOUT_PROMPT,
            "realtime_inference" if self._is_realtime else "chat",
            "openai",
        )
        model = name((query.get("model") or query.get("deployment") or [None])[0])
        self._request = Request(
            "openai", "openai", route, server.hostname, server.port or 443, url.path, model, True, {}
        )
        self._open: dict[str | None, Watcher] = {}

    def hear(self, message: bytes) -> None:
        for watch in self._open.values():
            watch.call.touch()
        if not _TELLING.search(message):
            return
        event = mapping(parse_json(message))
        kind, response = name(event.get("type")), mapping(event.get("response"))
        key = name(response.get("id"))
        if kind in ("session.created", "session.updated"):
            model = self._request.model or name(mapping(event.get("session")).get("model"))
            self._request = self._request._replace(model=model)
        elif kind == "response.created" and key not in self._open and (call := self._start(response)):
            call.hear_event(event)
            self._open[key] = Watcher(call)
            if len(self._open) > _MOST_OPEN:
                self._open.pop(next(iter(self._open))).call.end()
        # A Realtime error is about one of the client's events, and ends no response.
        elif kind in _ENDINGS or (kind == "error" and not self._is_realtime and len(self._open) <= 1):
            key = key if response else next(iter(self._open), None)
            if call := self._open[key].call if key in self._open else self._start(response):
                call.hear_event(event)
                call.end()
                self._open.pop(key, None)

    def end(self, error: Exception | None) -> None:
        while self._open:
            watch = self._open.popitem()[1]
            if error:
                watch.call.end(error)
            else:
                watch.call.leave()

    def _start(self, response: Json) -> Call | None:
        caller = current_caller()
        model = self._request.model or name(response.get("model"))
        return Call(caller, self._request._replace(model=model)) if caller else None


def _hear(connection: Any, message: bytes | str) -> None:
    with _READING:
        if connection not in _conversations:
            _conversations[connection] = _Conversation(connection)
        _conversations[connection].hear(
            message.encode(errors="replace") if isinstance(message, str) else message
        )


def _end(connection: Any, error: Exception | None = None) -> None:
    kind = type(error).__name__
    # After a timeout, the connection and its responses carry on.
    if error is None or kind.startswith("ConnectionClosed"):
        with _READING:
            if conversation := _conversations.get(connection):
                conversation.end(None if kind == "ConnectionClosedOK" else error)


def _recv_bytes(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        message = wrapped(*args, **kwargs)
    except Exception as error:
        _end(connection, error)
        raise
    _hear(connection, message)
    return message


async def _recv_bytes_async(
    wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    try:
        message = await wrapped(*args, **kwargs)
    except Exception as error:
        _end(connection, error)
        raise
    _hear(connection, message)
    return message


def _close(wrapped: Any, connection: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _end(connection)
    return wrapped(*args, **kwargs)


SEAMS = tuple(
    Seam(
        "openai",
        (f"openai.resources.{api}.{api}", f"openai.resources.beta.{api}.{api}"),
        {
            f"{api.title()}Connection": {"recv_bytes": _recv_bytes, "close": _close},
            f"Async{api.title()}Connection": {"recv_bytes": _recv_bytes_async, "close": _close},
        },
    )
    for api in ("responses", "realtime")
)

"""Gemini Live: one call for each turn of the model."""

import contextlib
import weakref
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

from otel_cache.faults import Guard
from otel_cache.intercept.patching import Seam
from otel_cache.intercept.watcher import Watcher
from otel_cache.records.exchange import Request, port_of
from otel_cache.runtime.call import Call
from otel_cache.runtime.caller import current_caller
from otel_cache.wire.base import Route
from otel_cache.wire.fields import name
from otel_cache.wire.gemini import LIVE

_READING = Guard("reading a websocket message")
_ROUTE = Route("GET", "", LIVE, "realtime_inference", "gcp.gemini")
_NORMAL_CLOSURES = (1000, 1001)

_sessions: weakref.WeakKeyDictionary[Any, "_Turns"] = weakref.WeakKeyDictionary()


def _describe(client: Any, model: str | None) -> Request:
    options = client._http_options
    url = urlsplit(options["base_url"] if isinstance(options, dict) else options.base_url)
    vendor = "gcp.vertex_ai" if client.vertexai else "gcp.gemini"
    return Request(
        "google-genai", vendor, _ROUTE, url.hostname, port_of(url.scheme, url.port), "/", model, True, {}
    )


def _as_sent(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class _Turns:
    """Usage comes with the message that completes a turn, before it, or on its own just after."""

    _watch: Watcher | None = None
    _is_complete = False

    def __init__(self, model: str | None = None) -> None:
        self._model = model

    def hear(self, session: Any, message: Any) -> None:
        content, usage = message.server_content, getattr(message, "usage_metadata", None)
        is_output = bool(message.tool_call or (content and content.model_turn))
        if self._is_complete and is_output:
            self.end()
        if self._watch is None:
            if not (is_output or usage) or (caller := current_caller()) is None:
                return
            self._watch = Watcher(Call(caller, _describe(session._api_client, self._model)))
        call = self._watch.call
        if is_output or usage or not self._is_complete:
            call.touch()
        if usage:
            call.hear_event({"usageMetadata": _as_sent(usage)})
        if grounding := getattr(content, "grounding_metadata", None):
            call.hear_event({"serverContent": {"groundingMetadata": _as_sent(grounding)}})
        if message.tool_call or (content and content.turn_complete):
            self._is_complete = call.reply.is_exhausted = True
        if self._is_complete and call.reply.usage:
            self.end()

    def end(self, error: Exception | None = None) -> None:
        watch, was_complete = self._watch, self._is_complete
        self._watch, self._is_complete = None, False
        if watch:
            watch.call.end(None if was_complete else error)


@contextlib.asynccontextmanager
async def _connect(
    wrapped: Any, _live: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> AsyncIterator[Any]:
    """Only here is the session's model known."""
    async with wrapped(*args, **kwargs) as session:
        turns = _Turns(name(str(kwargs.get("model") or "").rpartition("/")[2]))
        with _READING:
            _sessions[session] = turns
        try:
            yield session
        finally:
            turns.end()


async def _receive(wrapped: Any, session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        message = await wrapped(*args, **kwargs)
    except Exception as error:
        with _READING:
            if turns := _sessions.get(session):
                is_normal = (
                    getattr(error, "code", None) in _NORMAL_CLOSURES
                    or type(error).__name__ == "ConnectionClosedOK"
                )
                turns.end(None if is_normal else error)
        raise
    with _READING:
        _sessions.setdefault(session, _Turns()).hear(session, message)
    return message


SEAMS = (
    Seam(
        "google-genai",
        ("google.genai.live",),
        {"AsyncLive": {"connect": _connect}, "AsyncSession": {"_receive": _receive}},
    ),
)

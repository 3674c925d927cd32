"""What every HTTP client does around a request that may be a model call."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from opentelemetry import context as otel_context

from otel_cache.catalog import providers
from otel_cache.faults import Guard
from otel_cache.intercept.scope import Scope, current_scope
from otel_cache.intercept.watcher import Watcher
from otel_cache.records.exchange import Request, port_of
from otel_cache.runtime.call import Call
from otel_cache.runtime.caller import current_caller
from otel_cache.runtime.process import PROCESS
from otel_cache.runtime.stream_usage import Target
from otel_cache.settings import Settings
from otel_cache.wire import asked_usage
from otel_cache.wire.base import Route
from otel_cache.wire.credentials import credentials
from otel_cache.wire.fields import Json, mapping, name
from otel_cache.wire.prompts import CACHE_HEADERS
from otel_cache.wire.routes import Match, find_route, path_of
from otel_cache.wire.sse import BUFFER_LIMIT, parse_json

ROUTING = Guard("reading a request's path")
_DESCRIBING = Guard("reading a request")
_TAPPING = Guard("tapping a response")
_LITELLM_CLIENT = "litellm.llms.custom_httpx.http_handler"
_JSON_START = 64  # characters of white space before it, at most
_current: ContextVar["Sending | None"] = ContextVar("otel_cache.sending", default=None)


class Outgoing(NamedTuple):
    """A request, as any client holds it."""

    scheme: str
    host: str | None
    port: int | None
    path: str  # decoded
    query: str
    headers: Mapping[str, str]  # by lower-cased name
    content: bytes

    @classmethod
    def to(cls, address: str, headers: Iterable[tuple[str, object]], body: object) -> "Outgoing":
        """A body that is a file or an iterator is the client's to read, and gives nothing."""
        url, content = urlsplit(address), body.encode(errors="replace") if isinstance(body, str) else body
        content = content if isinstance(content, bytes) else b""
        return cls(
            url.scheme, url.hostname, url.port, unquote(url.path), url.query, by_name(headers), content
        )


def by_name(headers: Iterable[tuple[str, object]]) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in headers}


def begin_plain(request: Any, headers: Callable[[], Iterable[tuple[str, object]]]) -> "Sending | None":
    """For a client whose request has `method`, `url` and `body`."""
    with ROUTING:
        if match := find_route(request.method, path_of(request.url)):
            return begin(match, request.body, lambda: Outgoing.to(request.url, headers(), request.body))
    return None


def begin(
    match: Match,
    payload: object,
    describe: Callable[[], Outgoing],
    *,
    can_ask: bool = False,
    goes_to_app: bool = False,
) -> "Sending | None":
    """None where the request is no model call, or one that a seam above this one has begun.

    `payload` is the body as the client holds it. Most other traffic is turned away by that alone.
    `goes_to_app` says that an ASGI or WSGI application in this process answers, which may be a gateway.
    """
    with _DESCRIBING:
        scope, above = current_scope(), current_sending()
        if above and above.scope_around is scope:
            if not above.goes_to_app:
                return None
            scope = None  # it belongs to the application's caller
        runtime = scope.caller.runtime if scope else PROCESS.runtime
        if runtime is None or not (
            scope or (runtime.settings.http and _may_hold_prompt(match.route, payload))
        ):
            return None
        outgoing = describe()
        request = model_call(match, outgoing, scope, runtime.settings)
        caller = request and (scope.caller if scope else current_caller())
        if not (request and caller):
            return None
        target = asking = None
        if request.route.format.name in ("chat", "completions") and asked_usage.may_ask(request.body):
            can_ask = can_ask and bool(outgoing.content) and (request.sdk == "openai" or _is_from_litellm())
            target = runtime.stream_usage.target(request, outgoing.query, can_ask=can_ask)
            asking = asked_usage.asking(outgoing.content) if target.asks else None
        if above and above.goes_to_app:
            above.call.is_relayed = True
        call = scope.call_for(request, goes_to_app) if scope else Call(caller, request, goes_to_app)
        return Sending(call, scope, target, asking, goes_to_app)
    return None


def current_sending() -> "Sending | None":
    sending = _current.get()
    return sending if sending and sending.is_under_way else None


def _is_from_litellm() -> bool:
    """Its own routes use httpx with no SDK above, and only its own parser reads their streams."""
    frame = sys._getframe().f_back if _LITELLM_CLIENT in sys.modules else None
    while frame is not None and frame.f_globals.get("__name__") != _LITELLM_CLIENT:
        frame = frame.f_back
    return frame is not None


def _may_hold_prompt(route: Route, payload: object) -> bool:
    """A path proves nothing: chat services and mailers take POST …/messages too."""
    if not route.prompt_keys or not isinstance(payload, dict | str | bytes):
        return True  # only its host can tell
    if isinstance(payload, dict):
        return not payload.keys().isdisjoint(route.prompt_keys)
    if len(payload) > BUFFER_LIMIT or payload[:_JSON_START].lstrip()[:1] not in ("{", b"{"):
        return False
    return any(
        key in payload if isinstance(payload, str) else key.encode() in payload for key in route.prompt_keys
    )


def model_call(match: Match, outgoing: Outgoing, scope: Scope | None, settings: Settings) -> Request | None:
    route, port = match.route, port_of(outgoing.scheme, outgoing.port)
    vendor = scope.vendor if scope else route.vendor
    body = {} if route.retrieval else (scope and scope.body) or _parsed(outgoing.content)
    model = name(None if route.vendor == "aws.bedrock" else _model_in(body, route.vendor)) or name(
        match.model
    )
    has_prompt = not body.keys().isdisjoint(route.prompt_keys)
    if scope:
        # OpenAI keeps its own threads and conversations at paths like those of other vendors' models.
        is_call = has_prompt or vendor != "openai" or route.vendor == "openai" or not route.prompt_keys
    elif providers.identify(outgoing.host, port, vendor, settings.providers).known:
        is_call = has_prompt or not (body and route.prompt_keys)
    else:
        is_call = has_prompt and bool(model or route.format.name == "chat")  # llama.cpp needs no model
    if not is_call:
        return None
    return Request(
        scope.sdk if scope else "http",
        vendor,
        route.for_body(body),
        outgoing.host,
        port,
        outgoing.path,
        model,
        _is_stream(outgoing, body, route.streams_by_default),
        body,
        (match.base_path, credentials(outgoing.headers, outgoing.query)),
        {header: outgoing.headers[header] for header in CACHE_HEADERS if header in outgoing.headers},
    )


def _parsed(content: bytes) -> Json:
    return mapping(parse_json(content)) if 0 < len(content) <= BUFFER_LIMIT else {}


def _model_in(body: Json, vendor: str) -> object:
    model = body.get("model")
    return model.rpartition("/")[2] if isinstance(model, str) and vendor == "gcp.gemini" else model


def _is_stream(outgoing: Outgoing, body: Json, by_default: bool) -> bool:
    return (
        body.get("stream", by_default) is True
        or ":stream" in outgoing.path
        or outgoing.path.endswith("-stream")
        or "stream=true" in outgoing.query
        or outgoing.headers.get("accept") == "text/event-stream"
    )


@dataclass(eq=False)
class Sending:
    """One request in flight. Inside it, the call's span is current and the seams beneath stand aside."""

    call: Call
    scope: Scope | None = None
    target: Target | None = None
    asking: bytes | None = None  # the body to send in place of the application's, until that is refused
    goes_to_app: bool = False
    sender: tuple[Any, Any] = (None, None)  # the client that is to ask, and the body that it was given
    is_under_way: bool = False
    scope_around: Scope | None = None  # a request beneath it is a call only in a scope of its own

    def __enter__(self) -> None:
        self.is_under_way, self.scope_around = True, current_scope()
        self._tokens = _current.set(self), self.call.context and otel_context.attach(self.call.context)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.is_under_way = False
        if not isinstance(error, GeneratorExit):  # a dropped coroutine is in another context
            _current.reset(self._tokens[0])
            if self._tokens[1]:
                otel_context.detach(self._tokens[1])
        if error is not None:
            self._fail(error)

    def resumed(self) -> contextlib.AbstractContextManager[None]:
        """For one more request while the body is read, which a response hook does inside the first."""
        return contextlib.nullcontext() if self.is_under_way else self

    def answered(self, status: int, tap: Callable[[Watcher, Any], Any], response: Any) -> Any:
        """Returns what the application gets. `tap` gives the watcher the body, now or as it is read."""
        if not 200 <= status < 300:
            self._fail(str(status))
            return response
        with _TAPPING:
            return tap(Watcher(self.call, self.target), response)
        self.call.end()
        return response

    def _fail(self, failure: BaseException | str) -> None:
        if self.scope:
            self.scope.fail(self.call, failure)
        else:
            self.call.end(failure)

"""What every HTTP client does around a request that may be a model call."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from opentelemetry import context as otel_context

from otel_cache.catalog import providers
from otel_cache.faults import Guard
from otel_cache.intercept.scope import Scope, current_scope
from otel_cache.intercept.watcher import Watcher
from otel_cache.records.exchange import Request, port_of
from otel_cache.runtime.call import Call
from otel_cache.runtime.caller import current_caller
from otel_cache.runtime.process import PROCESS, Runtime
from otel_cache.runtime.stream_usage import Target
from otel_cache.wire import asked_usage
from otel_cache.wire.base import Route
from otel_cache.wire.credentials import credentials
from otel_cache.wire.fields import Json, mapping, name
from otel_cache.wire.prompts import CACHE_HEADERS
from otel_cache.wire.routes import Match
from otel_cache.wire.sse import BUFFER_LIMIT, parse_json

_DESCRIBING = Guard("reading a request")
_TAPPING = Guard("tapping a response")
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
    content: bytes  # see `in_memory`


def begin(
    match: Match, payload: object, describe: Callable[..., Outgoing], *arguments: Any
) -> "Sending | None":
    """None where the request is no model call, or one that a seam above this one has begun.

    `payload` is the body as the client holds it. Most other traffic is turned away by that alone.
    """
    with _DESCRIBING:
        scope, above = current_scope(), _current.get()
        runtime = scope.caller.runtime if scope else PROCESS.runtime
        if runtime is None or not (
            scope or (runtime.settings.http and _may_hold_prompt(match.route, payload))
        ):
            return None
        if above is not None and above.is_under_way and above.scope is scope:
            return None
        outgoing = describe(*arguments)
        request = _model_call(match, outgoing, scope, runtime)
        caller = request and (scope.caller if scope else current_caller())
        if not (request and caller):
            return None
        target = None
        if request.route.format.name in ("chat", "completions") and asked_usage.may_ask(request.body):
            target = runtime.stream_usage.target(request, outgoing.query)
        asking = asked_usage.asking(outgoing.content) if target and target.asks and outgoing.content else None
        call = (scope and scope.take_retry(request.model)) or Call(caller, request)
        return Sending(call, scope, target, asking)
    return None


def in_memory(payload: object) -> bytes:
    """A body that is bytes or text. A file or an iterator is the client's to read, and gives nothing."""
    return (
        payload.encode(errors="replace")
        if isinstance(payload, str)
        else payload
        if isinstance(payload, bytes)
        else b""
    )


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


def _model_call(match: Match, outgoing: Outgoing, scope: Scope | None, runtime: Runtime) -> Request | None:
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
    elif providers.identify(outgoing.host, port, vendor, runtime.settings.providers).known:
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


class Sending:
    """One request in flight. Inside it, the call's span is current and the seams beneath stand aside.

    While `asking` is set, it is the body to send in place of the application's.
    """

    is_under_way = False
    _was_refused = False

    def __init__(
        self, call: Call, scope: Scope | None, target: Target | None = None, asking: bytes | None = None
    ) -> None:
        self.call, self.scope, self._target, self.asking = call, scope, target, asking

    def __enter__(self) -> None:
        self.is_under_way = True
        self._tokens = _current.set(self), self.call.context and otel_context.attach(self.call.context)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.is_under_way = False
        if not isinstance(error, GeneratorExit):  # a dropped coroutine is in another context
            _current.reset(self._tokens[0])
            if self._tokens[1]:
                otel_context.detach(self._tokens[1])
        if error is not None:
            self._fail(error)

    def send(self, own: Callable[[], Any], changed: Callable[[bytes], Any]) -> Any:
        """`changed` sends `asking`. If there is none, or it is refused, `own` sends the original."""
        with self:
            if self.asking:
                with self._catching_refusal():
                    response = changed(self.asking)
                    if not self._is_refusal(response):
                        return response
                    response.close()
            return own()

    async def send_async(
        self, own: Callable[[], Awaitable[Any]], changed: Callable[[bytes], Awaitable[Any]]
    ) -> Any:
        with self:
            if self.asking:
                with self._catching_refusal():
                    response = await changed(self.asking)
                    if not self._is_refusal(response):
                        return response
                    await response.aclose() if hasattr(response, "aclose") else response.close()
            return await own()

    @contextlib.contextmanager
    def _catching_refusal(self) -> Iterator[None]:
        """A client can be set to raise for a status."""
        try:
            yield
        except Exception as error:
            if not self._is_refusal(getattr(error, "response", error)):
                raise

    def _is_refusal(self, answer: object) -> bool:
        status = getattr(answer, "status_code", None) or getattr(answer, "status", None)
        if self._target and isinstance(status, int) and self._target.is_refusal(status):
            self._was_refused, self.asking = True, None
        return self.asking is None

    def answered(self, status: int, tap: Callable[[Watcher, Any], Any], response: Any) -> Any:
        """Returns what the application gets. `tap` gives the watcher the body, now or as it is read."""
        if not 200 <= status < 300:
            self._fail(str(status))
            return response
        if self._target and self._was_refused:
            self._target.stop_asking()
        with _TAPPING:
            return tap(Watcher(self.call, self._target, was_asked=self.asking is not None), response)
        self.call.end()
        return response

    def _fail(self, failure: BaseException | str) -> None:
        if self.scope:
            self.scope.fail(self.call, failure)
        else:
            self.call.end(failure)

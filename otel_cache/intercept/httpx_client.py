"""httpx and httpx2, at the client rather than the transport, since callers bring transports of their own.

Only the response's byte stream is replaced. It is left out of pickles and copies, and the SDK's own
iterators run over it, so nothing that the application holds changes type.
"""

import functools
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from otel_cache.intercept.httpx_asking import asking_for, content_decoder, decoded_pieces
from otel_cache.intercept.patching import Seam, Wrapper, argument
from otel_cache.intercept.scope import current_scope
from otel_cache.intercept.sending import ROUTING, Outgoing, Sending, begin, current_sending
from otel_cache.intercept.taps import AsyncBody, BlockingBody, Tap
from otel_cache.intercept.watcher import Watcher
from otel_cache.wire.routes import Match, find_route


def _route(request: Any) -> Match | None:
    with ROUTING:
        return find_route(request.method, request.url.path)
    return None


def _begin(match: Match, httpx: Any, client: Any, request: Any) -> Sending | None:
    try:
        content = request.content
    except httpx.RequestNotRead:
        content = None
    goes_to_app = hasattr(getattr(client, "_transport", None), "app")
    sending = begin(
        match, content, lambda: _describe(request, content), can_ask=True, goes_to_app=goes_to_app
    )
    if sending and sending.asking:
        sending.sender = client, request.stream
    return sending


def _describe(request: Any, content: bytes | None) -> Outgoing:
    url = request.url
    query, headers = url.query.decode("latin-1"), dict(request.headers.items())
    return Outgoing(url.scheme, url.host, url.port, url.path, query, headers, content or b"")


def _send(package: str) -> Wrapper:
    def wrapper(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        httpx, request = sys.modules[package], argument(args, kwargs, 0, "request")
        match = _route(request)
        if match is None or (sending := _begin(match, httpx, client, request)) is None:
            return wrapped(*args, **kwargs)
        with sending:
            response = wrapped(*args, **kwargs)
        return sending.answered(response.status_code, functools.partial(_tap, httpx), response)

    return wrapper


def _send_async(package: str) -> Wrapper:
    async def watch(match: Match, client: Any, request: Any, send: Any) -> Any:
        httpx = sys.modules[package]
        if (sending := _begin(match, httpx, client, request)) is None:
            return await send()
        with sending:
            response = await send()
        return sending.answered(response.status_code, functools.partial(_tap, httpx), response)

    def wrapper(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        request = argument(args, kwargs, 0, "request")
        if (match := _route(request)) is None:
            return wrapped(*args, **kwargs)
        return watch(match, client, request, functools.partial(wrapped, *args, **kwargs))

    return wrapper


def _choose_transport(package: str) -> Wrapper:
    def wrapper(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        transport, sending = wrapped(*args, **kwargs), current_sending()
        if sending and sending.target and sending.asking and sending.sender[0] is client:
            httpx = sys.modules[package]
            return asking_for(httpx)(httpx, transport, sending, sending.target)
        return transport

    return wrapper


def _tap(httpx: Any, watcher: Watcher, response: Any) -> Any:
    headers = dict(response.headers.items())
    watcher.call.hear_headers(headers)
    try:
        watcher.see_whole(response.content)
    except httpx.ResponseNotRead:
        if encoding := headers.get("content-encoding"):
            decode = content_decoder(httpx, encoding).decode
            watcher.decoder = lambda chunk: decoded_pieces(decode(chunk))
        response.stream = _StreamTap(response.stream, watcher, response.extensions)
    return response


def _interrupt(stream: Any, extensions: Any) -> None:
    if network := extensions.get("network_stream"):
        network.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
    else:
        stream.close()


class _StreamTap(Tap):
    stream_observer = None  # anthropic looks for it on every event, and a miss through a proxy is slow

    def __init__(self, stream: Any, watcher: Watcher, extensions: Any) -> None:
        super().__init__(stream, watcher)
        is_shared = extensions.get("http_version") == b"HTTP/2"  # other requests use its socket
        interrupt = None if is_shared else functools.partial(_interrupt, stream, extensions)
        self._self_async = AsyncBody(watcher, lambda: stream.aclose(), reads_ahead=not is_shared)
        self._self_blocking = BlockingBody(watcher, lambda: stream.close(), interrupt)

    def __iter__(self) -> Iterator[bytes]:
        return self._self_blocking.chunks(iter(self.__wrapped__))

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._self_async.chunks(aiter(self.__wrapped__))

    def close(self) -> None:
        self._self_blocking.close()

    async def aclose(self) -> None:
        await self._self_async.close()


def _for_mistral(watch: Wrapper) -> Wrapper:
    """Mistral's tracing keeps the `send` that a client had at its first call, which may not be ours."""

    def wrapper(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (scope := current_scope()) and scope.sdk == "mistralai":
            return watch(wrapped, client, args, kwargs)
        return wrapped(*args, **kwargs)

    return wrapper


def _seams(package: str) -> Iterator[Seam]:
    wrappers = {"Client": _send(package), "AsyncClient": _send_async(package)}
    at_send = {owner: {"send": watch} for owner, watch in wrappers.items()}
    beneath = {owner: {"_send_handling_auth": _for_mistral(watch)} for owner, watch in wrappers.items()}
    above_transport = {owner: {"_transport_for_url": _choose_transport(package)} for owner in wrappers}
    yield Seam(package, (package,), at_send, required_in=package)
    yield Seam(package, (package,), beneath)
    yield Seam(package, (package,), above_transport)


SEAMS = (*_seams("httpx"), *_seams("httpx2"))

"""DSPy's own HTTP transport, which writes to sockets itself. DSPy asks for usage, and reads to the end."""

from typing import Any

from otel_cache.intercept.patching import Seam, argument
from otel_cache.intercept.sending import begin_plain, by_name
from otel_cache.intercept.taps import AsyncBody, BlockingBody
from otel_cache.intercept.watcher import Watcher


def _send(wrapped: Any, _transport: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request = argument(args, kwargs, 0, "request")
    if (sending := begin_plain(request, lambda: request.headers)) is None:
        return wrapped(*args, **kwargs)
    with sending:
        response = wrapped(*args, **kwargs)
    return sending.answered(response.status, _tap, response)


async def _send_async(wrapped: Any, _transport: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request = argument(args, kwargs, 0, "request")
    if (sending := begin_plain(request, lambda: request.headers)) is None:
        return await wrapped(*args, **kwargs)
    with sending:
        response = await wrapped(*args, **kwargs)
    return sending.answered(response.status, _tap_async, response)


def _tap(watcher: Watcher, response: Any) -> Any:
    watcher.call.hear_headers(by_name(response.headers))
    body = BlockingBody(watcher, response.close, None)
    return _like(response, body.chunks(iter(response)), lambda _was_read: body.close())


def _tap_async(watcher: Watcher, response: Any) -> Any:
    watcher.call.hear_headers(by_name(response.headers))
    body = AsyncBody(watcher, response.aclose, reads_ahead=False)
    return _like(response, body.chunks(aiter(response)), lambda _was_read: body.close())


def _like(response: Any, chunks: Any, release: Any) -> Any:
    """A response like this one, whose body is read through `chunks`."""
    head = {name: getattr(response, name) for name in ("status", "reason", "headers", "http_version")}
    return type(response)(**head, chunks=chunks, release=release)


SEAMS = (
    Seam(
        "dspy",
        ("dspy._vendor.lm15.transports",),
        {"StdlibTransport": {"stream": _send}, "StdlibAsyncTransport": {"_do_stream": _send_async}},
    ),
)

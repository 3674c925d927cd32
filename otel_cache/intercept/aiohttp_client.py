"""aiohttp."""

import io
from collections.abc import Collection
from typing import Any
from urllib.parse import urlencode, urljoin

from otel_cache.intercept.aiohttp_body import ContentTap
from otel_cache.intercept.patching import Seam, argument
from otel_cache.intercept.sending import ROUTING, Outgoing, begin, by_name
from otel_cache.intercept.watcher import Watcher, decoder_for
from otel_cache.wire.routes import Match, find_route, path_of


def _pairs(values: Any) -> list[tuple[str, Any]]:
    """Never from an iterator, which aiohttp still needs."""
    pairs = values.items() if hasattr(values, "items") else values if isinstance(values, Collection) else ()
    return [(str(name), value) for name, value in pairs]


def _describe(session: Any, address: str, options: dict[str, Any]) -> Outgoing:
    params, content = options.get("params"), options.get("data")
    if options.get("json") is not None:
        content = session.json_serialize(options["json"])
    elif isinstance(content, io.BytesIO):
        content = content.getvalue()
    outgoing = Outgoing.to(address, _pairs(session.headers) + _pairs(options.get("headers")), content)
    queries = outgoing.query, params if isinstance(params, str) else urlencode(_pairs(params))
    return outgoing._replace(query="&".join(filter(None, queries)))


async def _watch(
    match: Match, address: str, send: Any, session: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    payload = options.get("data") if options.get("json") is None else options["json"]
    if (sending := begin(match, payload, lambda: _describe(session, address, options))) is None:
        return await send(*args, **options)
    with sending:
        response = await send(*args, **options)
    decodes = (
        session.auto_decompress if options.get("auto_decompress") is None else options["auto_decompress"]
    )
    return sending.answered(response.status, lambda watcher, _: _tap(watcher, response, decodes), response)


def _request(wrapped: Any, session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with ROUTING:
        address = str(argument(args, kwargs, 1, "str_or_url"))
        if "://" not in address:
            address = urljoin(str(session._base_url or ""), address)
        if match := find_route(argument(args, kwargs, 0, "method"), path_of(address)):
            return _watch(match, address, wrapped, session, args, kwargs)
    return wrapped(*args, **kwargs)


def _tap(watcher: Watcher, response: Any, decodes: bool) -> Any:
    headers = by_name(response.headers.items())
    watcher.call.hear_headers(headers)
    watcher.decoder = None if decodes else decoder_for(headers.get("content-encoding"))
    if (body := getattr(response, "_body", None)) is not None:  # a middleware has read it
        watcher.see_whole(body)
    else:
        response.content = ContentTap(response.content, watcher)
    return response


async def _exit(wrapped: Any, response: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`release()` cannot wait, but the end of an `async with` can."""
    if not isinstance(content := response.content, ContentTap):
        return await wrapped(*args, **kwargs)
    try:
        await content.wait_for_usage()
    finally:
        result = await wrapped(*args, **kwargs)
        content.leave()  # a release tells the body nothing once its connection has been lost
    return result


SEAMS = (
    Seam(
        "aiohttp",
        ("aiohttp.client",),
        {"ClientSession": {"_request": _request}, "ClientResponse": {"__aexit__": _exit}},
        required_in="aiohttp",
    ),
)

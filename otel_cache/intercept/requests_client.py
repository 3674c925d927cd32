"""requests."""

from typing import Any

from otel_cache.intercept.patching import Seam, argument
from otel_cache.intercept.sending import begin_plain, by_name
from otel_cache.intercept.urllib3_body import RawTap
from otel_cache.intercept.watcher import Watcher


def _send(wrapped: Any, session: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    request = argument(args, kwargs, 0, "request")
    if (sending := begin_plain(request, lambda: request.headers.items())) is None:
        return wrapped(*args, **kwargs)
    with sending:
        response = wrapped(*args, **kwargs)
    is_read = not kwargs.get("stream", session.stream)
    return sending.answered(
        response.status_code, lambda watcher, _: _tap(watcher, response, is_read), response
    )


def _tap(watcher: Watcher, response: Any, is_read: bool) -> Any:
    headers = by_name(response.headers.items())
    watcher.call.hear_headers(headers)
    if is_read or getattr(response, "_content_consumed", False):  # a response hook may have read it
        watcher.see_whole(response.content or b"")
    else:
        response.raw = RawTap(response.raw, watcher, headers, can_resume=True)
    return response


SEAMS = (Seam("requests", ("requests.sessions",), {"Session": {"send": _send}}, required_in="requests"),)

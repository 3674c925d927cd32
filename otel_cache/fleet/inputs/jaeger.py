"""Fetches a service's traces from the API that Jaeger's own page uses."""

import http.client
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import Any

import msgspec

from otel_cache.fleet.inputs.documents import LARGEST_DOCUMENT, TOO_LARGE
from otel_cache.fleet.inputs.errors import InputError

TRACES_PER_REQUEST = 500  # well under the 10,000 spans at which Elasticsearch cuts an answer
_TIMEOUT = 60  # seconds


class Jaeger:
    def __init__(self, address: str) -> None:
        if "@" in address:
            raise InputError("a Jaeger address cannot hold a password. Download its JSON and give the file.")
        self._address = address.partition("?")[0].rstrip("/").removesuffix("/search")

    def check(self, services: list[str]) -> None:
        """Fails unless there is a service to ask for, and Jaeger knows each."""
        known = sorted(map(str, self._get("services") or ()))
        unknown = [service for service in services if service not in known]
        if unknown or not services:
            problem = f"has no service {unknown[0]}" if unknown else "needs --service"
            raise InputError(f"Jaeger at {self._address} {problem}. It has: {', '.join(known) or 'none'}.")

    def documents(self, service: str, start: float, end: float) -> Iterator[tuple[dict[str, Any], float]]:
        """Each with the time reached. The API has no pages, so a period with too many traces is halved."""
        periods = [(int(start * 1e6), int(end * 1e6))]
        while periods:
            first, last = periods.pop()
            traces = self._get("traces", service=service, start=first, end=last, limit=TRACES_PER_REQUEST)
            if last - first > 1 and (traces is None or len(traces) >= TRACES_PER_REQUEST):
                middle = (first + last) // 2
                periods += [(middle, last), (first, middle)]
            elif traces is None:
                raise InputError(f"a trace in Jaeger at {self._address} is {TOO_LARGE}.")
            else:
                yield {"data": traces}, last / 1e6

    def _get(self, path: str, **query: object) -> list[Any] | None:
        """None for an answer that is too large."""
        url = f"{self._address}/api/{path}?{urllib.parse.urlencode(query)}"
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
                body = response.read(LARGEST_DOCUMENT + 1)
            return None if len(body) > LARGEST_DOCUMENT else list(msgspec.json.decode(body)["data"] or ())
        except (OSError, http.client.HTTPException) as error:
            reason = error.reason if type(error) is urllib.error.URLError else error
            raise InputError(f"cannot ask Jaeger at {self._address}: {reason}") from None
        except (KeyError, TypeError, ValueError, msgspec.DecodeError):
            raise InputError(f"{self._address} is not Jaeger. Give the address of its search page.") from None

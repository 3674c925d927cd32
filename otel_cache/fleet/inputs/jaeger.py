"""Fetches a service's traces from Jaeger."""

import http.client
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from otel_cache.fleet.inputs import documents
from otel_cache.fleet.inputs.documents import TOO_LARGE, Text, is_too_large, parse
from otel_cache.fleet.inputs.errors import InputError
from otel_cache.report.figures import moment

SEARCH_DEPTH = 500  # well under the 10,000 spans at which Elasticsearch cuts an answer
_TIMEOUT = 60  # seconds
_EPOCH = datetime.fromtimestamp(0, UTC)


def _first_query(service: str, first: int, last: int, depth: int) -> dict[str, object]:
    return {"service": service, "start": first, "end": last, "limit": depth}


def _v3_query(service: str, first: int, last: int, depth: int) -> dict[str, object]:
    """Releases spell the depth in two ways. One that knows neither of those sent would search 100."""
    earliest, latest = (
        f"{_EPOCH + timedelta(microseconds=time):%Y-%m-%dT%H:%M:%S.%fZ}" for time in (first, last)
    )
    return {
        "query.service_name": service,
        "query.start_time_min": earliest,
        "query.start_time_max": latest,
        "query.num_traces": depth,
        "query.search_depth": depth,
    }


class _Api(NamedTuple):
    path: str
    query: Callable[[str, int, int, int], dict[str, object]]  # times are in microseconds


# Jaeger 2.21 has only the second, and some stores that imitate Jaeger have only the first.
APIS = (_Api("api", _first_query), _Api("api/v3", _v3_query))


class _Services(msgspec.Struct):
    data: list[str] | None = None
    services: list[str] | None = None


class _Answer(NamedTuple):
    content: bytes | None  # None where nothing was found
    found: int  # what may have counted against the depth


class Jaeger:
    def __init__(self, address: str, services: list[str]) -> None:
        """Fails unless there is a service to ask for, and Jaeger knows each."""
        if "@" in address:
            raise InputError("a Jaeger address cannot hold a password. Download its JSON and give the file.")
        self._address = address.partition("?")[0].rstrip("/").removesuffix("/search")
        self._api, known = self._find_api()
        unknown = [service for service in services if service not in known]
        if unknown or not services:
            problem = f"has no service {unknown[0]}" if unknown else "needs --service"
            raise InputError(f"Jaeger at {self._address} {problem}. It has: {', '.join(known) or 'none'}.")

    def texts(self, service: str, start: float, end: float) -> Iterator[tuple[Text, float]]:
        """Each with the time reached. A search has no pages, so its period is kept short enough to fit."""
        first, stop = int(start * 1e6), int(end * 1e6)
        width, depth = stop - first, SEARCH_DEPTH
        while first < stop:
            last = min(stop, first + width)
            answer = self._search(service, first, last, depth)
            if answer and answer.found < depth:
                if answer.content:
                    yield Text("Jaeger", 1, answer.content), last / 1e6
                first, depth = last, SEARCH_DEPTH
                width *= 2 if 3 * answer.found < depth else 1
            elif last - first > 1:
                width = (last - first) // 2
            elif answer:  # the results of a batch all have one time
                depth *= 2
            else:
                raise InputError(
                    f"the traces of {moment(first / 1e6)} in Jaeger at {self._address} are {TOO_LARGE}."
                )

    def _find_api(self) -> tuple[_Api, list[str]]:
        for api in APIS:
            try:
                found = msgspec.json.decode(self._get(f"{api.path}/services") or b"", type=_Services)
            except (ValueError, msgspec.DecodeError):  # an unknown path gets nothing, or the page
                continue
            return api, sorted(found.data or found.services or ())
        raise self._is_not_jaeger()

    def _search(self, service: str, first: int, last: int, depth: int) -> _Answer | None:
        """None for an answer that is too large."""
        query = urllib.parse.urlencode(self._api.query(service, first, last, depth))
        body = self._get(f"{self._api.path}/traces?{query}")
        if body is None and self._api.query is _v3_query:  # which is how it says that there are none
            return _Answer(None, 0)
        if body and is_too_large(body):
            return None
        if (document := parse(body or b"")) is None:
            raise self._is_not_jaeger()
        # Most stores count traces, and Cassandra counts the spans that match.
        starts = document.starts()
        traces = len({trace for trace, _ in starts})
        return _Answer(body, max(traces, sum(first <= start <= last for _, start in starts)))

    def _get(self, path: str) -> bytes | None:
        """None where nothing is found."""
        try:
            with urllib.request.urlopen(f"{self._address}/{path}", timeout=_TIMEOUT) as response:
                return bytes(response.read(documents.LARGEST_DOCUMENT + 1))
        except (OSError, ValueError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code == http.HTTPStatus.NOT_FOUND:
                return None
            reason = error.reason if type(error) is urllib.error.URLError else error
            raise InputError(f"cannot ask Jaeger at {self._address}: {reason}") from None

    def _is_not_jaeger(self) -> InputError:
        return InputError(f"{self._address} is not Jaeger. Give the address of its search page.")

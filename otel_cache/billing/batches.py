"""Each result of a batch is billed once, when it is first fetched, to whoever submitted the batch."""

from dataclasses import replace

from otel_cache.billing.origin import Origin
from otel_cache.bounded import BoundedMap
from otel_cache.catalog.fees import BATCH
from otel_cache.records.exchange import Exchange
from otel_cache.wire import batches
from otel_cache.wire.base import Format
from otel_cache.wire.reply import Reply

_MOST_BATCHES = 10_000
# The most requests that a batch of Anthropic's can hold, which is twice OpenAI's.
_MOST_RESULTS = 100_000


class Batches:
    def __init__(self) -> None:
        self._origins: BoundedMap[str, Origin] = BoundedMap(2 * _MOST_BATCHES)  # by job and by file
        self._counted: BoundedMap[int, object] = BoundedMap(_MOST_RESULTS)
        # By file, the first download to reach its end. The file stays counted when its results are forgotten.
        self._finishers: BoundedMap[str, Reply] = BoundedMap(_MOST_BATCHES)

    def settle(self, exchange: Exchange) -> None:
        """Learns from a finished exchange on one of the batch routes."""
        wire, reply = exchange.request.route.format, exchange.reply
        for job in reply.jobs:
            if wire is batches.SUBMISSION:
                self._origins.keep_first(job.id, Origin.of(exchange))
            if job.output_file and (origin := self._origins.get(job.id)):
                self._origins.keep_first(job.output_file, origin)
        if wire.json_lines and reply.is_exhausted and not (exchange.error_type or reply.is_unreadable):
            self._finishers.keep_first(batches.resource_in(exchange.request.path), reply)

    def take_new(self, fetch: Exchange) -> list[Exchange]:
        """Empties `reply.results`, and gives each that is new as an exchange of its own."""
        reply, resource = fetch.reply, batches.resource_in(fetch.request.path)
        source = reply.results_source or resource
        results, reply.results = reply.results, []
        if self._finishers.get(source) not in (None, reply):
            return []
        if origin := self._origins.get(resource):
            fetch = origin.restore(fetch)
        new = [each for each in results if self._counted.claim(hash((source, each[1].result_key)))]
        return [_as_call(fetch, wire, result) for wire, result in new]


def _as_call(fetch: Exchange, wire: Format, result: Reply) -> Exchange:
    result.service_tier = BATCH
    route = replace(fetch.request.route, format=wire, operation=batches.OPERATIONS.get(wire, "chat"))
    request = fetch.request._replace(route=route, model=fetch.request.model or result.model, stream=False)
    return replace(
        fetch,
        request=request,
        reply=result,
        duration=0.0,
        time_to_first_chunk=None,
        error_type=result.error_type,
    )

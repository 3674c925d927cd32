"""Decides where to ask for usage on a chat stream, and learns it where no vendor documents it."""

import re
import time
from collections.abc import Hashable
from dataclasses import dataclass

from otel_cache.bounded import BoundedMap
from otel_cache.catalog import providers
from otel_cache.faults import warn_once
from otel_cache.records.exchange import Request
from otel_cache.wire.asked_usage import Survey
from otel_cache.wire.reply import Reply

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".openai.azure.us", ".openai.azure.cn")
_AZURE_VERSION = re.compile(r"api-version=(\d{4}-\d\d-\d\d)")
_FIRST_AZURE_VERSION = "2024-10-21"
_MOST_TARGETS = 2048
_REST_AFTER_REFUSAL = 600  # seconds: the refusal may have been an outage

# What else an asked request can end in, as the status that says as much.
ERROR_EVENT, NO_ANSWER = 500, 503
_BAD_REQUEST = (400, 422)
_TOO_BUSY = (408, 429)
_UNRELATED_TO_THE_BODY = (401, 402, 503, 504, 529)


@dataclass(slots=True)
class Target:
    """What is known of one model at one address."""

    host: str | None
    may_ask: bool
    needs_asking: bool = False  # it is known to send no usage unasked
    is_documented: bool = False  # its vendor says that it accepts the option
    has_own_nulls: bool = False
    has_accepted: bool = False
    is_failing: bool = False  # asking would double its load
    rests_until: float = 0.0

    @property
    def asks(self) -> bool:
        is_ready = not self.is_failing and time.monotonic() >= self.rests_until
        return self.may_ask and self.needs_asking and is_ready

    def may_have_refused(self, status: int) -> bool:
        """Whether the option may be the cause of that answer to a request that had it."""
        if status < 400 or status in _TOO_BUSY or self.is_documented:
            return status in _BAD_REQUEST
        return not (self.has_accepted and status in _UNRELATED_TO_THE_BODY)

    def note_refusal(self, status: int) -> None:
        """The application's own request is about to follow."""
        self.is_failing |= status not in _BAD_REQUEST

    def note_own_answer(self, status: int) -> None:
        """If it succeeds, the option was the cause. Where asking has worked, once may be chance."""
        if status < 400:
            self.rests_until = 0.0 if self.has_accepted else time.monotonic() + _REST_AFTER_REFUSAL
            self.has_accepted = False

    def note_stream(self, reply: Reply, survey: Survey | None, *, was_asked: bool) -> None:
        """Called with each piece from its finish reason, or from an error event, on."""
        if reply.error_type:
            if was_asked and not (self.has_accepted or self.is_documented):  # a refusal, too late to hide
                self.rests_until = time.monotonic() + _REST_AFTER_REFUSAL
            return
        if reply.is_replay or reply.is_unreadable or not reply.has_finished:
            return
        self.has_accepted |= was_asked
        self.is_failing = False
        if reply.usage or reply.side_counts or (survey and survey.has_usage):
            self.may_ask &= (
                was_asked or self.is_documented
            )  # usage that comes unasked is the application's, for good
        elif survey and survey.is_whole and survey.can_be_restored:
            if {"error", "content_filter"}.isdisjoint(
                reply.finish_reasons.values()
            ):  # those may be cut short
                self.needs_asking, self.has_own_nulls = True, survey.nulls > 0
        elif reply.is_exhausted:
            warn_once(
                ("stream usage", self.host),
                "otel_cache: a stream from %s carried no usage, so its tokens are not counted. %s",
                self.host,
                "The server ignores stream_options.include_usage."
                if was_asked
                else "If the server accepts it, add stream_options.include_usage to the request yourself.",
            )


class StreamUsage:
    def __init__(self, hosts: tuple[str, ...]) -> None:
        """`hosts` are asked at once. With none, no request is ever changed."""
        self._hosts = hosts
        self._targets: BoundedMap[Hashable, Target] = BoundedMap(_MOST_TARGETS)

    def target(self, request: Request, query: str, *, can_ask: bool) -> Target:
        host, port, body = request.host, request.port, request.body
        if not (can_ask and self._hosts):
            return Target(host, may_ask=False)
        # Azure accepts the option or not by API version, and may refuse it beside `data_sources`.
        version = match[1] if (match := _AZURE_VERSION.search(query)) else ""
        azure_accepts = version >= _FIRST_AZURE_VERSION and "data_sources" not in body
        key = (host, port, request.path, request.model, azure_accepts, bool(body.get("stream_options")))
        known = self._targets.get(key)
        return known or self._targets.keep_first(key, self._new_target(host, port, azure_accepts))

    def _new_target(self, host: str | None, port: int | None, azure_accepts: bool) -> Target:
        provider = providers.at_host(host)
        is_azure = azure_accepts and (host or "").endswith(_AZURE_HOSTS)
        is_documented = is_azure or bool(provider and provider.needs_stream_options)
        is_listed = any(providers.host_matches(pattern, host, port) for pattern in self._hosts)
        may_ask = not (provider and provider.streams_usage_unasked)
        return Target(host, may_ask, needs_asking=is_documented or is_listed, is_documented=is_documented)

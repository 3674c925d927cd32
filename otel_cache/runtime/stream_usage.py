"""Decides where to ask for usage on a chat stream, and learns it where no vendor documents it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from otel_cache.catalog.providers import STREAM_USAGE_HOSTS, host_matches
from otel_cache.faults import warn_once
from otel_cache.records.exchange import Request
from otel_cache.wire.reply import Reply

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".openai.azure.us", ".openai.azure.cn")
_AZURE_VERSION = re.compile(r"api-version=(\d{4}-\d\d-\d\d)")
_FIRST_AZURE_VERSION = "2024-10-21"
_BAD_REQUEST = (400, 422)
_MOST_TARGETS = 2048


@dataclass(slots=True)
class Target:
    """What is known of one model at one host."""

    host: str | None
    asks: bool
    is_documented: bool = False  # its vendor says that it accepts the option
    sends_none_unasked: bool = False
    has_accepted: bool = False
    has_given_usage: bool = False
    may_ask: bool = True

    def is_refusal(self, status: int) -> bool:
        """Whether the option may be the cause of that answer to a request that had it."""
        self.has_accepted |= status < 300
        is_busy = status in (408, 429) or status >= 500
        if is_busy and self.is_documented:  # sending it twice would only add to the load
            return False
        return status in _BAD_REQUEST or (status >= 400 and not self.has_accepted)

    def stop_asking(self) -> None:
        self.asks = self.may_ask = False

    def note_stream(self, reply: Reply, *, was_asked: bool) -> None:
        """It has come to its end, or to an error event."""
        self.has_given_usage |= was_asked and bool(reply.usage)
        if reply.error_type and was_asked and not (reply.id or self.is_documented or self.has_given_usage):
            self.stop_asking()  # a refusal under the status 200, which is too late to hide
        if reply.usage or reply.side_counts or reply.error_type or reply.is_unreadable or reply.is_replay:
            return
        if not (reply.id or reply.model or reply.finish_reasons):
            return  # no event was understood, so one with usage could be neither read nor hidden
        if self.may_ask and not was_asked:
            self.asks = self.sends_none_unasked = True
        else:
            warn_once(
                ("stream usage", self.host),
                "otel_cache: a stream from %s carried no usage, so its tokens are not counted. %s",
                self.host,
                "The server ignores stream_options.include_usage."
                if was_asked
                else "The server refuses stream_options.include_usage, or stream_usage is off.",
            )


class StreamUsage:
    def __init__(self, hosts: tuple[str, ...]) -> None:
        """`hosts` are asked at once. With none, no request is ever changed."""
        self._hosts = hosts
        self._targets: dict[Hashable, Target] = {}

    def target(self, request: Request, query: str) -> Target:
        # Azure accepts the option or not by API version, and may refuse it beside `data_sources`.
        version = match[1] if (match := _AZURE_VERSION.search(query)) else ""
        azure_accepts = version >= _FIRST_AZURE_VERSION and "data_sources" not in request.body
        key = (request.host, request.port, request.model, azure_accepts)
        if (target := self._targets.get(key)) is None:
            if len(self._targets) >= _MOST_TARGETS:
                self._targets.clear()
            target = self._targets[key] = self._new_target(request.host, request.port, azure_accepts)
        return target

    def _new_target(self, host: str | None, port: int | None, azure_accepts: bool) -> Target:
        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(host_matches(pattern, host, port) for pattern in patterns)

        if not self._hosts:
            return Target(host, asks=False, may_ask=False)
        is_documented = is_among(STREAM_USAGE_HOSTS) or (
            azure_accepts and (host or "").endswith(_AZURE_HOSTS)
        )
        return Target(host, asks=is_documented or is_among(self._hosts), is_documented=is_documented)

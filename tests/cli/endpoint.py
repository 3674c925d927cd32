"""A loopback endpoint that caches only when it is asked as its provider documents."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from testbed import formats
from testbed.answers import as_json
from testbed.formats import Bill
from testbed.server import Answer, Server


def system_blocks(sent):
    body = sent.body
    found = body.get("system") or body.get("systemInstruction", {}).get("parts")
    if not found and (first := (body.get("messages") or body.get("input") or [{}])[0]):
        found = first["content"] if first.get("role") == "system" else None
    return [{"text": found}] if isinstance(found, str) else found or []


def count_tokens(text):
    return len(re.findall(r"\w+|\S", text))


@dataclass
class Endpoint:
    shard: Callable = lambda sent: True  # which cache a request reaches; falsy for none
    minimum: int = 1024
    misses: int = 1  # requests before a prefix is stored
    reports_writes: bool = False
    distort: Callable = lambda sent, bill: bill
    refuse: Callable = lambda sent: None  # returns an answer
    chat_cache: Callable = formats.cached_tokens
    streams_usage_unasked: bool = False
    headers: dict = field(default_factory=dict)
    stored: dict = field(default_factory=dict)  # explicit caches
    _sightings: Counter = field(default_factory=Counter)

    def _answer(self, sent):
        if refusal := self.refuse(sent):
            return refusal
        name = f"id-{len(self.requests)}"
        if sent.method == "DELETE":
            del self.stored[sent.path.rpartition("/")[2]]
            return as_json({})
        if sent.path.endswith("/cachedContents"):
            self.stored[name] = count_tokens(sent.body["contents"][0]["parts"][0]["text"])
            usage = {"totalTokenCount": self.stored[name]}
            return as_json({"name": f"cachedContents/{name}", "usageMetadata": usage})
        if not formats.is_model_call(sent):
            return as_json({"error": {"message": "No such route."}}, 404)
        bill = self.distort(sent, self._bill(sent))
        if sent.body.get("caching", {}).get("type") == "enabled":
            self.stored[name] = bill.input
        return formats.answer(
            sent, bill, name, streams_usage_unasked=self.streams_usage_unasked, chat_cache=self.chat_cache
        )

    def _bill(self, sent):
        if reference := sent.body.get("cachedContent") or sent.body.get("previous_response_id"):
            size = self.stored[reference.rpartition("/")[2]]
            return Bill(size + 20, size, None)
        prefix = "".join(block.get("text", "") for block in system_blocks(sent))
        size, read, write = count_tokens(prefix), 0, 0
        if size >= self.minimum and (shard := self.shard(sent)):
            self._sightings[shard, prefix] += 1
            read, write = (size, 0) if self._sightings[shard, prefix] > self.misses else (0, size)
        return Bill(size + 20, read, write if self.reports_writes else None)

    @contextlib.contextmanager
    def serve(self):
        def respond(sent):
            answer = self._answer(sent)
            return Answer(answer.chunks, answer.headers | self.headers, answer.status)

        server = Server(respond)
        self.requests = server.requests
        with server.on_loopback() as self.url:
            yield self

"""Drives a route against the provider, and holds the telemetry to the provider's ledger."""

import asyncio
import inspect
from dataclasses import dataclass

import pytest

from testbed.telemetry import INPUT, INPUT_COUNTER, OUTCOME, OUTPUT, READ
from tests.routes.provider import Provider

KEY = "test.key"
QUESTION = "Where is my order?"
POLICY = " ".join(f"Rule {number} says to quote page {number * 7} of the handbook." for number in range(500))
# A first call, the same again, and one whose system prompt has another time in it.
SYSTEMS = [f"The time is 09:00:0{second}. {POLICY}" for second in (1, 1, 2)]
ALL_MODES = ("sync", "sync stream", "async", "async stream")
SYNC, ASYNC, UNSTREAMED = ALL_MODES[:2], ALL_MODES[2:], ALL_MODES[::2]


@dataclass
class Ask:
    url: str
    system: str
    stream: bool
    is_async: bool

    def messages(self, marked=False):
        part = {"type": "text", "text": self.system, "cache_control": {"type": "ephemeral"}}
        return [
            {"role": "system", "content": [part] if marked else self.system},
            {"role": "user", "content": QUESTION},
        ]

    def chat(self, model):
        return {"model": model, "messages": self.messages(marked="claude" in model), "stream": self.stream}

    def pick(self, owner, sync_name, async_name=None):
        """By default, the async one's name is the other's with Async before it."""
        return getattr(owner, (async_name or f"Async{sync_name}") if self.is_async else sync_name)


def modes(*names):
    return pytest.mark.parametrize("mode", names or ALL_MODES)


def drive(call, mode, url):
    """`call` takes an Ask. What it returns is awaited and read to its end, as the mode requires."""
    asks = [Ask(url, system, "stream" in mode, "async" in mode) for system in SYSTEMS]

    async def in_a_loop():
        for ask in asks:
            result = call(ask)
            if inspect.isawaitable(result):
                result = await result
            if inspect.isasyncgen(result) or (ask.stream and result is not None):
                assert [chunk async for chunk in result]

    if "async" in mode:
        asyncio.run(in_a_loop())
        return
    for ask in asks:
        result = call(ask)
        if ask.stream and result is not None:
            assert list(result)


def model_spans(otel):
    return [span.attributes for span in otel.spans if OUTCOME in span.attributes]


def counts(spans):
    return [(span.get(INPUT), span.get(READ, 0), span.get(OUTPUT)) for span in spans]


def check(otel, call, mode, provider_name, *, priced=True, reason="system_changed", usage_unasked=True):
    """Without `usage_unasked`, the provider streams usage only to a request that asks for it."""
    otel.instrument(providers={"127.0.0.1": provider_name})
    provider = Provider(usage_unasked)
    with provider.on_loopback() as url:
        drive(call, mode, url)

    spans = model_spans(otel)
    assert len(provider.ledger) == len(SYSTEMS)
    assert counts(spans) == provider.counts
    assert otel.total(INPUT_COUNTER) == sum(bill.input for bill in provider.ledger)
    assert [span.get("otel_cache.cost", 0) > 0 for span in spans] == [priced] * len(SYSTEMS)
    assert spans[1][OUTCOME] == "hit"
    assert spans[2].get("otel_cache.miss.reason") == reason
    assert not any("error.type" in span for span in spans)
    assert all(span.get("gen_ai.request.stream", False) == ("stream" in mode) for span in spans)

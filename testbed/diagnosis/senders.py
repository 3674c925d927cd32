"""Two ways to the simulated provider: through the real SDKs, and straight through diagnosis."""

import contextlib
import functools
import json
import re
import time
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.sdk.trace import TracerProvider

import otel_cache
from otel_cache import CallRecord
from otel_cache.billing.ledger import Ledger
from otel_cache.billing.pricer import Pricer
from otel_cache.catalog.providers import identify
from otel_cache.diagnosis.live import NO_DIAGNOSIS, Diagnoser, Diagnosis
from otel_cache.records.exchange import Exchange, Request
from otel_cache.wire.reply import Reply
from otel_cache.wire.routes import find_route
from testbed import answers, clients
from testbed.diagnosis.apis import body_of, model_of, url_of
from testbed.server import Server

HASH_KEY = "a key for the benchmark alone"
_START = 1_799_053_200  # prices change by date


@functools.cache
def _ledger():
    return Ledger(Pricer())


class Settled(NamedTuple):
    record: CallRecord
    diagnosis: Diagnosis


class Process:
    """One process's diagnosis and billing without an SDK, so that many fit in one interpreter."""

    def __init__(self, show_text=False, hash_key=HASH_KEY, names_causes=True):
        self._ledger = _ledger()
        self.diagnoser, self._show_text = (
            Diagnoser(hash_key and hash_key.encode(), names_causes=names_causes),
            show_text,
        )

    def start(self, url, body, now=0.0, key="key", headers=None, model_behind=None, agent=None, labels=None):
        """Returns a function that takes the response's body, or None for a failure, and settles the call."""
        address = urlsplit(url)
        route, named, _ = find_route("POST", address.path)
        model = body.get("model") or named
        request = Request(
            "http",
            route.vendor,
            route,
            address.hostname,
            443,
            address.path,
            model,
            False,
            body,
            key,
            headers or {},
        )
        endpoint = identify(address.hostname, 443, route.vendor, ())
        exchange = Exchange(request, endpoint, model_behind, {}, labels or {}, None, _START + now, Reply())
        exchange.agent = agent
        attempt = self.diagnoser.begin(request, exchange, now, is_listened_to=True, show_text=self._show_text)

        def finish(response):
            if response is None:
                exchange.error_type = "400"
            else:
                route.format.absorb(exchange.reply, response)
            record, rates = self._ledger.settle(exchange)
            return Settled(*attempt.conclude(exchange, record, rates) if attempt else (record, NO_DIAGNOSIS))

        return finish

    def send(self, provider, ask):
        url, body = url_of(provider.api, ask), body_of(provider.api, ask)
        return self.start(url, body, provider.now, ask.key)(provider.answer(url, ask.key, body)).record


@contextlib.contextmanager
def directly(provider):
    """Yields a function that sends an `Ask`, and the list of records."""
    process, records = Process(), []

    def send(ask, is_seen):
        record = (process if is_seen else Process()).send(provider, ask)
        records.extend([record] * is_seen)

    yield send, records


@contextlib.contextmanager
def through_the_sdk(provider):
    def answer(sent):
        credentials = [
            value for name, value in sent.headers.items() if re.search("api-key|authorization", name, re.I)
        ]
        body = provider.answer(sent.url, re.sub("(Credential=[^/]*).*", r"\1", str(credentials)), sent.body)
        return answers.as_json(body or {"error": {"code": 400}, "message": "No."}, 200 if body else 400)

    def send(ask, is_seen):
        with contextlib.nullcontext() if is_seen else suppress_instrumentation():
            _call(client(ask.key), provider.api, ask)

    @functools.cache
    def client(key):
        if provider.api == "gemini":
            return stack.enter_context(clients.gemini(server, key))
        if provider.api in ("invoke", "converse"):
            return clients.bedrock(server, key)
        if provider.api == "messages":
            return clients.anthropic(server, api_key=key)
        return clients.openai(
            server, api_key=key, base_url="https://gateway.example/v1" if provider.api == "gateway" else None
        )

    server, real_clock = Server(answer, keep_requests=False), time.monotonic
    otel_cache.instrument(
        tracer_provider=TracerProvider(shutdown_on_exit=False), providers={"127.0.0.1": "gcp.gemini"}
    )
    with contextlib.ExitStack() as stack:
        stack.callback(otel_cache.uninstrument)
        stack.enter_context(mock.patch("time.monotonic", lambda: real_clock() + provider.now))
        yield send, stack.enter_context(otel_cache.capture())


def _call(sdk, api, ask):
    body, model = body_of(api, ask), model_of(api, ask)
    if api in ("chat", "gateway"):
        sdk.chat.completions.create(**body)
    elif api in ("responses", "breakpoints"):
        sdk.responses.create(**body)
    elif api == "gemini":
        sdk.models.generate_content(model=model, contents=body.pop("contents"), config=body)
    elif api == "messages":
        sdk.messages.create(**body)
    elif api == "converse":
        sdk.converse(modelId=model, **body)
    else:
        sdk.invoke_model(modelId=model, body=json.dumps(body))["body"].read()

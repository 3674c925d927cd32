"""Diagnoses the calls of one process. This is all that the runtime knows of `cache/`."""

import itertools
import secrets
import threading
from typing import NamedTuple

from otel_cache.billing.input_prices import InputPrices, input_prices
from otel_cache.billing.rates import Rates
from otel_cache.catalog.cache_rules import CacheRules, rules_for
from otel_cache.diagnosis.accountant import Accountant, OpenCall
from otel_cache.diagnosis.excerpts import excerpt_of
from otel_cache.records.exchange import Exchange, Request
from otel_cache.records.miss import Miss
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import Outcome, Usage
from otel_cache.sketch import export
from otel_cache.sketch.options import Options, apply_rules, read_options
from otel_cache.sketch.reader import PromptReader, Reading
from otel_cache.sketch.sketch import Sketch

# Bytes. The rest of the promised 32 MB is for the reader, and for a dict that is being resized.
BUDGET = 20_000_000
_MOST_MODEL_NAMES = 1000  # bounds the memory where names come from the application's users


class Diagnosis(NamedTuple):
    miss: Miss | None = None
    request: Sketch | None = None  # None unless the provider processed it
    excerpt: str | None = None  # the text around the change, only where `show_text` asked for it
    process: int = 0  # a random number
    sequence: int = 0  # counts that process's sketches
    prices: InputPrices | None = None

    def prefix_hash(self, key: bytes) -> str | None:
        return export.prefix_hash(self.request, key) if self.request else None

    def sketch(self, key: bytes) -> str | None:
        """The value of `otel_cache.sketch`."""
        if self.request is None:
            return None
        return export.encode(export.Exported(self.request, self.process, self.sequence, self.prices), key)


NO_DIAGNOSIS = Diagnosis()


class Diagnoser:
    """One for each process. `now` is in seconds, on a clock that only goes forward."""

    def __init__(self, hash_key: bytes | None, *, names_causes: bool) -> None:
        self.hash_key = hash_key
        # A signal handler that makes a call must not wait for the code that it interrupted.
        self._reader, self._lock = PromptReader(), threading.RLock()
        self._accountant = Accountant(BUDGET) if names_causes else None
        self._process, self._sequence = secrets.randbits(48), itertools.count()
        # The model that last answered to a name, which may be a deployment's or a gateway's alias.
        self._answering_models: dict[tuple[str | None, str | None], str] = {}

    def begin(self, request: Request, exchange: Exchange, now: float, *, show_text: bool) -> "Attempt | None":
        """Before the request is sent."""
        lay_out = request.route.format.prompt
        reading = lay_out and self._reader.read(lay_out(request.body), keeps_text=show_text)
        if not reading:
            return None
        options, rules = read_options(request, exchange.model_behind or request.model), self._rules(exchange)
        sketch = apply_rules(reading, options, rules)
        return Attempt(self, reading, options, rules, sketch, self._open(sketch, now))

    def _rules(self, exchange: Exchange) -> CacheRules:
        request, endpoint = exchange.request, exchange.endpoint
        name, answering, known = (request.host, request.model), exchange.reply.model, self._answering_models
        if answering and (name in known or len(known) < _MOST_MODEL_NAMES):
            known[name] = answering
        model = exchange.model_behind or answering or known.get(name, request.model)
        api = request.route.format.name
        return rules_for(endpoint.provider.rules, model, is_known_host=endpoint.known, api=api)

    def _open(self, sketch: Sketch, now: float) -> OpenCall | None:
        if self._accountant is None:
            return None
        with self._lock:
            return self._accountant.open(sketch, now)

    def _abandon(self, call: OpenCall | None) -> None:
        if self._accountant and call:
            with self._lock:
                self._accountant.close(call, None)

    def conclude(
        self, attempt: "Attempt", exchange: Exchange, usage: Usage, outcome: Outcome, rates: Rates | None
    ) -> Diagnosis:
        sketch, call, has_failed = attempt.sketch, attempt.call, exchange.error_type is not None
        if outcome == "replay" or (outcome == "no_usage" and (has_failed or not attempt.is_answered)):
            self._abandon(call)
            return NO_DIAGNOSIS if has_failed else self._diagnosis(sketch)
        rules = _as_observed(self._rules(exchange), attempt, usage)
        if rules is not attempt.rules or exchange.reply.cleared_tokens:
            sketch = apply_rules(attempt.reading, attempt.options, rules)
            sketch = sketch._replace(cleared_tokens=exchange.reply.cleared_tokens)
        diagnosis = self._diagnosis(sketch, input_prices(rates, usage, sketch.rules) if rates else None)
        if self._accountant is None or call is None:
            return diagnosis
        with self._lock:
            if sketch is not attempt.sketch:
                call = self._accountant.revise(call, sketch)
            verdict = None
            try:
                verdict = self._accountant.judge(call, usage, outcome, diagnosis.prices)
                verdict.request.sources = attempt.reading.sources
            finally:
                self._accountant.close(call, verdict)
        if verdict.miss is None:
            return diagnosis
        excerpt = excerpt_of(verdict.change, verdict.request) if verdict.change else None
        return diagnosis._replace(miss=verdict.miss, excerpt=excerpt)

    def _diagnosis(self, sketch: Sketch, prices: InputPrices | None = None) -> Diagnosis:
        return Diagnosis(None, sketch, None, self._process, next(self._sequence), prices)


def _as_observed(rules: CacheRules, attempt: "Attempt", usage: Usage) -> CacheRules:
    """Usage is the truth: where it contradicts the rules, they give way."""
    is_marked = bool(attempt.reading.markers or attempt.options.top_marker)
    is_cached = bool(usage.cache_read or usage.cache_write)
    needs_marker = rules.storage == "markers" and not rules.marks_last_input
    if is_cached and (rules.storage == "nothing" or (needs_marker and not is_marked)):
        return rules._replace(storage="prefixes")  # a gateway adds markers, or the server is not the vendor's
    if is_marked and usage.cache_write and rules.storage == "prefixes" and rules.dialect == "plain":
        return rules._replace(storage="markers", dialect="cache_control", converts_markers=True)
    return rules


class Attempt:
    """A request in flight."""

    def __init__(
        self,
        diagnoser: Diagnoser,
        reading: Reading,
        options: Options,
        rules: CacheRules,
        sketch: Sketch,
        call: OpenCall | None,
    ) -> None:
        self._diagnoser, self.reading, self.options, self.rules = diagnoser, reading, options, rules
        self.sketch, self.call, self.is_answered = sketch, call, False

    def note_answer(self, now: float) -> None:
        """The response has begun. It takes no lock."""
        self.is_answered = True
        if self.call:
            self.call.answered = min(self.call.answered, now)

    def conclude(
        self, exchange: Exchange, record: CallRecord, rates: Rates | None
    ) -> tuple[CallRecord, Diagnosis]:
        """Called once, however the call ended. The record gains its miss, and its hashes under a key."""
        diagnosis = self._diagnoser.conclude(self, exchange, record.usage, record.outcome, rates)
        if key := self._diagnoser.hash_key:
            record = record._replace(prefix_hash=diagnosis.prefix_hash(key), sketch=diagnosis.sketch(key))
        return record._replace(miss=diagnosis.miss), diagnosis

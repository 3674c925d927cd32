"""Diagnoses the calls of one process. This is all that the runtime knows of diagnosis."""

import itertools
import secrets
import threading
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh32_intdigest

from otel_cache.billing.input_prices import InputPrices, input_prices
from otel_cache.billing.rates import Rates
from otel_cache.catalog.cache_rules import CacheRules
from otel_cache.diagnosis.excerpts import excerpt_of
from otel_cache.diagnosis.families import Families, Outline
from otel_cache.diagnosis.habits import Caller, Habits
from otel_cache.diagnosis.judge import Judge, OpenCall
from otel_cache.diagnosis.servers import Servers, as_observed
from otel_cache.records.exchange import Exchange, Request
from otel_cache.records.miss import Miss
from otel_cache.records.record import CONVERSATION_ID, CallRecord
from otel_cache.sketch.export import Exported, writer_with
from otel_cache.sketch.options import Options, apply_rules, read_options
from otel_cache.sketch.reader import PromptReader, Reading, Serialised
from otel_cache.sketch.sketch import Sketch

# Bytes. The rest of the promised 32 MB is for the reader, the agents, and a dict that is being resized.
BUDGET = 16_000_000
_MOST_PROMPTS, _MOST_FAMILIES, _MOST_REQUESTS = 1000, 100, 4000


class Diagnosis(NamedTuple):
    exported: Exported | None = None  # None unless the provider processed the request
    excerpt: str | None = None  # the text around the change, only where `show_text` asked for it


NO_DIAGNOSIS = Diagnosis()


class Diagnoser:
    """One for each process. `now` is in seconds, on a clock that only goes forward."""

    def __init__(self, hash_key: bytes | None, *, names_causes: bool) -> None:
        # A signal handler that makes a call must not wait for the code that it interrupted.
        self.lock, self._reader, self.servers = threading.RLock(), PromptReader(), Servers()
        self.writer = writer_with(hash_key) if hash_key else None
        self.judge = Judge(BUDGET) if names_causes else None
        self._families, self._habits = Families(_MOST_PROMPTS), Habits(_MOST_FAMILIES, _MOST_REQUESTS)
        self._process, self._sequence = secrets.randbits(48), itertools.count()

    def begin(
        self, request: Request, exchange: Exchange, now: float, *, is_listened_to: bool, show_text: bool
    ) -> "Attempt | ShortAttempt | None":
        """Before the request is sent."""
        if (lay_out := request.route.format.prompt) is None:
            return None
        copy, rules = Serialised.of(lay_out(request.body)), self.servers.rules(exchange)
        if not is_listened_to and copy.has_under(rules.minimum):
            with self.lock:
                head = self._reader.read_head(copy).sketch if self.writer else None
            return ShortAttempt(rules, self.writer.prefix_hash(head) if self.writer and head else None)
        options = read_options(request, exchange.model_behind or request.model)
        with self.lock:
            if (reading := self._reader.read(copy)) is None:
                return None
            sketch = apply_rules(reading, options, rules)
            call = self.judge.open(sketch, self._caller(sketch, exchange), now) if self.judge else None
        if call and show_text:
            call.request.sources = copy.sources()
        return Attempt(self, reading, options, rules, sketch, call)

    def _caller(self, sketch: Sketch, exchange: Exchange) -> Caller:
        prompt = self._families.note_use(Outline.of(exchange.agent, sketch))
        habit, neighbours = self._habits.note(sketch, self._families.family_of(prompt))
        conversation_id = exchange.span_labels.get(CONVERSATION_ID)
        name = None if conversation_id is None else str(hash(conversation_id))
        return Caller(exchange.agent, name, habit, prompt.stays_in_use, neighbours)

    def exported(self, sketch: Sketch, prices: InputPrices | None) -> Exported:
        return Exported(sketch, self._process, next(self._sequence), prices)


class ShortAttempt(NamedTuple):
    """A request that is too short to cache, of which nothing needs to be kept."""

    rules: CacheRules
    prefix_hash: str | None

    def note_answer(self, now: float) -> None:
        pass

    def conclude(
        self, exchange: Exchange, record: CallRecord, rates: Rates | None
    ) -> tuple[CallRecord, Diagnosis]:
        if record.error_type and record.outcome == "no_usage":
            return record, NO_DIAGNOSIS
        is_short = record.outcome == "miss" and (record.usage.input_tokens or 0) < self.rules.minimum
        miss = Miss("below_minimum", dialect=self.rules.dialect) if is_short else None
        return record._replace(miss=miss, prefix_hash=self.prefix_hash), NO_DIAGNOSIS


class Attempt:
    """A request in flight."""

    _is_answered = False

    def __init__(
        self,
        diagnoser: Diagnoser,
        reading: Reading,
        options: Options,
        rules: CacheRules,
        sketch: Sketch,
        call: OpenCall | None,
    ) -> None:
        self._diagnoser, self._reading, self._options = diagnoser, reading, options
        self._rules, self._sketch, self._call = rules, sketch, call

    def note_answer(self, now: float) -> None:
        """The response has begun. It takes no lock."""
        self._is_answered = True
        if self._call and self._diagnoser.judge:
            self._diagnoser.judge.note_answer(self._call, now)

    def conclude(
        self, exchange: Exchange, record: CallRecord, rates: Rates | None
    ) -> tuple[CallRecord, Diagnosis]:
        """Called once, however the call ended. The record gains its miss, and its hashes under a key."""
        diagnoser, call = self._diagnoser, self._call
        outcome, has_failed = record.outcome, bool(record.error_type)
        was_processed = outcome != "replay" and (
            outcome != "no_usage" or (self._is_answered and not has_failed)
        )
        sketch = self._as_answered(exchange, record) if was_processed else self._sketch
        prices = input_prices(rates, record.usage, sketch.rules) if rates and was_processed else None
        miss = excerpt = None
        if call and diagnoser.judge:
            with diagnoser.lock:
                try:
                    if sketch is not self._sketch:
                        diagnoser.judge.revise(call, sketch)
                    if was_processed:
                        miss = diagnoser.judge.judge(call, record.usage, outcome, prices)
                    if miss and miss.lost_tokens is not None and call.change:
                        excerpt = excerpt_of(call.change, call.request)
                finally:
                    diagnoser.judge.close(call, was_processed=was_processed)
        if has_failed and not was_processed:
            return record, NO_DIAGNOSIS
        exported, writer = diagnoser.exported(sketch, prices), diagnoser.writer
        hashes = (writer.prefix_hash(sketch), writer.write(exported)) if writer else (None, None)
        return record._replace(miss=miss, prefix_hash=hashes[0], sketch=hashes[1]), Diagnosis(
            exported, excerpt
        )

    def _as_answered(self, exchange: Exchange, record: CallRecord) -> Sketch:
        """The same sketch, unless the response showed that other rules apply."""
        reply, usage, sketch = exchange.reply, record.usage, self._sketch
        sketch.cleared_tokens = reply.cleared_tokens
        sketch.upstream = xxh32_intdigest(reply.upstream.encode()) if reply.upstream else 0
        is_marked = bool(self._reading.markers or self._options.top_marker)
        rules = as_observed(self._diagnoser.servers.rules(exchange, usage), usage, is_marked=is_marked)
        if reply.cache:  # an explicit one lives as long as it says
            rules = rules._replace(lifetime=max(1, round(reply.cache.expires - record.start_time)))
        if rules == self._rules:
            return sketch
        revised = apply_rules(self._reading, self._options, rules)
        return replace(revised, cleared_tokens=sketch.cleared_tokens, upstream=sketch.upstream)

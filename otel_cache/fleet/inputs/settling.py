"""Takes logged calls through the readers, the ledger and the diagnosis that live calls go through."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from otel_cache.billing.ledger import Ledger
from otel_cache.billing.pricer import Pricer
from otel_cache.catalog import providers
from otel_cache.diagnosis.live import NO_DIAGNOSIS, Diagnoser, Diagnosis
from otel_cache.faults import Guard
from otel_cache.fleet.inputs.logged import LoggedCall
from otel_cache.intercept.sending import model_call
from otel_cache.labelling import is_reserved
from otel_cache.records.exchange import Exchange, Request
from otel_cache.records.record import CONVERSATION_ID, CallRecord, Labels, agent_of
from otel_cache.report.calls import NO_PROMPT, IncomingCall
from otel_cache.report.figures import plural
from otel_cache.settings import Settings
from otel_cache.sketch.export import writer_with
from otel_cache.sketch.thinning import FOR_THIS_MACHINE
from otel_cache.telemetry.attributes import without_account
from otel_cache.wire import clients, headers, terms
from otel_cache.wire.body import BodyReader
from otel_cache.wire.reply import Reply
from otel_cache.wire.routes import find_route

# These sketches never leave the command. With one key, the same logs always fall into the same shards.
_KEY = b"logs"
_SESSION_LABELS = ("sessionid", "conversationid", "threadid", "genaiconversationid")  # their letters alone
_READING = Guard("reading a logged call")
_GAPS = {
    "prompt": "The logs lack the request's body for {calls}, so the cause of a miss is not known there.",
    "usage": "The logs have no usage for {calls}, whose tokens and cost are in no total."
    " The answer was not saved, or was a chat stream without stream_options.include_usage.",
    "host": "Left out {calls} with no request body, at a host that is not a provider's."
    " Name the host in OTEL_CACHE_PROVIDERS.",
}
_BODIES_IN_S3 = " Bedrock keeps large bodies in S3: copy its `data` folders beside the logs."


class Settler:
    """Calls are settled one by one. The analysis, which has their times, judges those that overlapped."""

    def __init__(self, settings: Settings, id_labels: Collection[str], *, show_text: bool) -> None:
        """`id_labels` have too many values to make rows of, and are kept as span labels."""
        self._settings, self._id_labels, self._show_text = settings, id_labels, show_text
        self._ledger = Ledger(Pricer(settings.prices, settings.discount, settings.models))
        self._diagnoser = Diagnoser(None, names_causes=True)
        self._gaps, self._lacks_bedrocks_bodies = Counter[str](), False

    def calls_of(self, logged: Iterable[LoggedCall]) -> Iterator[IncomingCall]:
        """`logged` is in the order that the calls began."""
        now = 0.0
        for call in logged:
            now = max(now, call.start + call.duration)
            yield from self._settle(call)
            yield from map(_incoming, self._ledger.take_fees(call.start, is_flush=False, is_exit=False))
        yield from map(_incoming, self._ledger.take_fees(now, is_flush=True, is_exit=True))

    def notes(self) -> Iterator[str]:
        for gap, calls in self._gaps.items():
            advice = _BODIES_IN_S3 * (gap == "prompt" and self._lacks_bedrocks_bodies)
            yield _GAPS[gap].format(calls=plural(calls, "call")) + advice

    def _settle(self, call: LoggedCall) -> Iterator[IncomingCall]:
        match = find_route(call.method, call.request.path)
        request = match and model_call(match, call.request, None, self._settings)
        if request is None:
            if not call.request.content and b'"usage"' in call.answer:
                self._gaps["host"] += 1
            return
        request = request._replace(account=call.account or request.account)
        exchange, attempt, diagnosis = self._exchange(call, request), None, NO_DIAGNOSIS
        with _READING:
            self._ledger.open(exchange, request.body)
            if call.is_from_bedrocks_log:  # it may lack the split of writes by lifetime
                terms.note_marked_lifetime(exchange.reply, request.body)
            if request.body:
                attempt = self._diagnoser.begin(
                    request, exchange, call.start, is_listened_to=True, show_text=self._show_text
                )
        with _READING:
            _read_answer(call, exchange)
        if attempt and not call.failure:
            attempt.note_answer(call.start)
        record, rates = self._ledger.settle(exchange)
        if record is not None:
            if attempt:
                with _READING:
                    record, diagnosis = attempt.conclude(exchange, record, rates)
            self._note_gaps(call, request, record)
            yield _incoming(record, diagnosis)
        yield from map(_incoming, self._ledger.take_results(exchange))

    def _exchange(self, call: LoggedCall, request: Request) -> Exchange:
        settings, sent = self._settings, call.request.headers
        labels, span_labels = self._split(call.labels)
        if session := clients.session_of(sent, request.body):
            span_labels = {**span_labels, CONVERSATION_ID: session}
        named = clients.agent_named_in(sent) or clients.program_named_in(sent) or call.caller
        return Exchange(
            request._replace(body={}, account=None),
            providers.identify(request.host, request.port, request.vendor, settings.providers),
            settings.models.get((request.model or "").lower()),
            labels,
            span_labels,
            None,
            call.start,
            Reply(),
            call.duration,
            call.first_chunk if request.stream else None,
            agent=agent_of(call.labels, named, None),
        )

    def _split(self, given: Labels) -> tuple[Labels, Labels]:
        labels, span_labels = {}, {}
        for name, value in given.items():
            if "".join(filter(str.isalpha, name.lower())) in _SESSION_LABELS:
                span_labels[name] = span_labels[CONVERSATION_ID] = value
            elif name in self._id_labels:
                span_labels[name] = value
            elif not is_reserved(name):
                labels[name] = value
        return labels, span_labels

    def _note_gaps(self, call: LoggedCall, request: Request, record: CallRecord) -> None:
        if record.error_type or request.route.retrieval:
            return
        if not request.body:
            self._gaps["prompt"] += 1
            self._lacks_bedrocks_bodies |= call.is_from_bedrocks_log
        if record.outcome == "no_usage" and not request.body.get("background"):
            self._gaps["usage"] += 1


def _read_answer(call: LoggedCall, exchange: Exchange) -> None:
    reply, wire = exchange.reply, exchange.request.route.format
    headers.absorb(reply, call.headers)
    if not (call.failure or "").isdecimal():  # a status says that the body is an error's
        reader = BodyReader(wire, reply)
        reader.feed(call.answer)
        reader.finish()
        # HAR does not say whether a stream was left early, so only its events can.
        reply.is_exhausted |= bool(call.answer and wire.json_lines) or call.is_from_bedrocks_log
    exchange.error_type = call.failure or reply.error_type


def _incoming(record: CallRecord, diagnosis: Diagnosis = NO_DIAGNOSIS) -> IncomingCall:
    sketch = diagnosis.exported and writer_with(_KEY).write(diagnosis.exported, FOR_THIS_MACHINE)
    record = record._replace(
        request_model=record.request_model and without_account(record.request_model),
        response_model=record.response_model and without_account(record.response_model),
        usage=record.usage._replace(turns=()),  # only pricing needs them
        sketch=sketch or NO_PROMPT,
    )
    return IncomingCall(record, diagnosis.excerpt)

"""Accounts for each call's input, in the same way for one process and for a fleet."""

import math
from dataclasses import dataclass

from otel_cache.billing.input_prices import InputPrices, Loss, lost_cost
from otel_cache.cache.model import CacheModel, Lookup, PastRequest
from otel_cache.cache.stored import NOTHING_HELD
from otel_cache.catalog.cache_rules import highest_minimum
from otel_cache.diagnosis.causes import find_causes
from otel_cache.diagnosis.changes import Change, find_changes
from otel_cache.diagnosis.measure import SMALLEST_FAULT, Cause, Measure
from otel_cache.diagnosis.relatives import clues_left_by, find_relatives
from otel_cache.records.miss import Miss
from otel_cache.records.usage import CACHE_OUTCOMES, Outcome, Usage
from otel_cache.sketch.sketch import Sketch, previous_turn_end

_MOST_MERGED_ACCOUNTS = 1000  # bounds the memory where every call has a new credential


@dataclass(slots=True, eq=False)
class OpenCall:
    """A request that has started and is not yet in the model."""

    lookup: Lookup
    written_keys: list[int]  # of the prefixes that it will store
    answered: float = math.inf  # when its response began; from then on, what it wrote can be read
    has_failed: bool = False
    rival: "OpenCall | None" = None  # an unanswered request that was writing a prefix of this one
    rival_prefix: int = 0  # the position of that prefix


@dataclass(slots=True)
class Verdict:
    miss: Miss | None
    request: PastRequest  # what is to be remembered of the call
    read: int
    change: Change | None = None  # the one that the miss names


class Accountant:
    """Not safe for threads. Each call is opened, judged if it was processed, and closed."""

    def __init__(self, budget: int) -> None:
        self.model = CacheModel(budget)
        self._writers: dict[int, OpenCall] = {}
        self._merged_accounts: dict[int, int] = {}  # credentials that proved to share another's cache

    def open(self, sketch: Sketch, now: float) -> OpenCall:
        lookup = self.model.look_up(self._merged(sketch), now)
        call = OpenCall(lookup, _written_keys(lookup))
        if self._writers:
            self._find_rival(call)
        for key in call.written_keys:
            if (writer := self._writers.get(key)) is None or writer.answered <= now:
                self._writers[key] = call
        return call

    def _find_rival(self, call: OpenCall) -> None:
        """A request that is writing what can already be read is no rival."""
        lookup, readable = call.lookup, call.lookup.held.readable
        for position in range(lookup.sketch.reach, readable.position if readable else 0, -1):
            if (rival := self._writers.get(lookup.keys[position - 1])) and rival.answered > lookup.started:
                call.rival, call.rival_prefix = rival, position
                return

    def revise(self, call: OpenCall, sketch: Sketch) -> OpenCall:
        """For a request whose response showed that other rules apply to it."""
        rival, rival_prefix = call.rival, call.rival_prefix
        self.close(call, None)
        call.has_failed = False
        revised = self.open(sketch, call.lookup.started)
        revised.rival, revised.rival_prefix = rival, rival_prefix
        readable = revised.lookup.held.readable
        if readable and (
            readable.used > call.lookup.started or (rival and readable.used == rival.lookup.started)
        ):
            revised.lookup.held = NOTHING_HELD  # that was stored while this request was under way
        return revised

    def close(self, call: OpenCall, verdict: Verdict | None) -> None:
        call.rival, call.has_failed = None, verdict is None
        for key in call.written_keys:
            if self._writers.get(key) is call:
                del self._writers[key]
        if verdict is None:
            return
        lookup = call.lookup
        if lookup.sketch.account in self._merged_accounts:  # since this call was opened
            verdict.request.sketch = self._merged(lookup.sketch)
            lookup = self.model.look_up(verdict.request.sketch, lookup.started)
        self.model.store(lookup, verdict.request, verdict.read)

    def _merged(self, sketch: Sketch) -> Sketch:
        account = self._merged_accounts.get(sketch.account)
        return sketch if account is None else sketch._replace(account=account)

    def judge(self, call: OpenCall, usage: Usage, outcome: Outcome, prices: InputPrices | None) -> Verdict:
        lookup, sketch = call.lookup, call.lookup.sketch
        verdict = Verdict(None, past_request(lookup, usage), usage.cache_read or 0)
        if usage.input_tokens is None or not _is_measured(sketch, outcome):
            return verdict
        if outcome == "miss" and usage.input_tokens < sketch.rules.minimum:
            verdict.miss = Miss("below_minimum", dialect=sketch.rules.dialect)
        else:
            if usage.input_tokens - verdict.read >= SMALLEST_FAULT and not _read_all(lookup, verdict.read):
                self._find_fault(call, usage, prices, verdict)
            verdict.miss = verdict.miss or _harmless_reason(lookup, usage, outcome)
        return verdict

    def _find_fault(self, call: OpenCall, usage: Usage, prices: InputPrices | None, verdict: Verdict) -> None:
        lookup, sketch, request = call.lookup, call.lookup.sketch, verdict.request
        relatives = find_relatives(self.model, lookup, request.clues)
        changes = find_changes(lookup, request, relatives)
        measure = Measure(lookup, request, usage, relatives)
        rival_prefix = call.rival_prefix if call.rival and not call.rival.has_failed else 0
        causes = find_causes(measure, changes, rival_prefix)
        if usage.multi_turn:  # its loss is only an estimate, so the requests must show a cause
            causes = [cause for cause in causes if cause.miss.reason not in ("unexplained", "history_unread")]
        if not causes:
            if changes:
                self._merge_accounts(sketch, changes, measure)
            return
        first, reasons = causes[0], dict.fromkeys(cause.miss.reason for cause in causes)
        lost = max([measure.lost(cause.reusable) for cause in causes])
        if first.spans_turns and measure.unseen.likely:
            lost = max(lost, measure.lost(measure.unseen))
        fee_tokens = _tokens_to_write(sketch, causes, usage, lost)
        request.was_unmarked = fee_tokens is not None
        loss = Loss(lost, fee_tokens or 0, needs_long_lifetime="expired" in reasons)
        verdict.miss = Miss(
            first.miss.reason,
            first.miss.location,
            first.miss.offset,
            first.miss.hint,
            lost_tokens=lost,
            lost_cost=lost_cost(loss, prices, usage, sketch.rules) if prices else None,
            also=tuple(reasons)[1:],
            idle_seconds=next((cause.miss.idle_seconds for cause in causes if cause.miss.idle_seconds), None),
            dialect=sketch.rules.dialect,
        )
        verdict.change = next((change for change in changes if change.earlier is first.earlier), None)

    def _merge_accounts(self, sketch: Sketch, changes: list[Change], measure: Measure) -> None:
        """A turn that read what only another credential had sent shows that the two share a cache."""
        earlier_turns = max(sketch.head, previous_turn_end(sketch.kinds[: sketch.last_answer]))
        if (
            measure.read <= measure.up_to(earlier_turns).likely
            or len(self._merged_accounts) >= _MOST_MERGED_ACCOUNTS
        ):
            return
        for change in changes:
            old, reasons = change.earlier.sketch, [miss.reason for miss in change.differences]
            is_previous_turn = reasons == ["account_changed"] and change.end == sketch.last_answer
            if is_previous_turn and not measure.falls_short(measure.repeated(change), has_cause=True):
                self._merged_accounts[sketch.account] = self._merged_accounts.get(old.account, old.account)


def _written_keys(lookup: Lookup) -> list[int]:
    sketch, keys = lookup.sketch, lookup.keys
    if sketch.rules.storage in ("prefixes", "units"):
        return [keys[end - 1] for end in (sketch.head, sketch.length - 1, sketch.length) if end]
    return [keys[marker.position - 1] for marker in sketch.markers]


def _read_all(lookup: Lookup, read: int) -> bool:
    """Whether it read the whole of the previous turn, as most calls do."""
    tokens = lookup.sharer.tokens if lookup.sharer else None
    return tokens is not None and tokens - read < SMALLEST_FAULT and lookup.extends and lookup.is_next_turn


def past_request(lookup: Lookup, usage: Usage) -> PastRequest:
    sketch, sharer = lookup.sketch, lookup.sharer
    is_measured = not (usage.multi_turn or sketch.history_on_server)
    request = PastRequest(sketch, lookup.started, usage.input_tokens if is_measured else None)
    request.clues, request.has_turns = clues_left_by(sketch), sketch.last_answer > 0
    request.was_ever_cached = bool(
        usage.cache_read or usage.cache_write or (sharer and sharer.was_ever_cached)
    )
    if is_measured and (usage.cache_write or (usage.cache_write == 0 and sketch.last_own_marker)):
        request.stored_tokens = min((usage.cache_read or 0) + usage.cache_write, usage.input_tokens or 0)
    if last := lookup.same_head:
        request.conversations = last.conversations + (not lookup.extends)
        request.is_only_length = last.is_only_length and last.sketch.owners[-1:] == sketch.owners[-1:]
    if sharer and lookup.extends:
        if lookup.shared < sketch.length:
            request.versions, request.constant_hashes = sharer.versions, sharer.constant_hashes
            request.grown_from = sharer.grown_from
    elif sharer:
        request.forked_at = sketch.ends[lookup.shared]
        if lookup.shared < sketch.head:
            request.versions = 1 + (sharer.versions if sharer.forked_at == request.forked_at else 1)
    return request


def _is_measured(sketch: Sketch, outcome: Outcome) -> bool:
    """Where the rules say that nothing can be read, a response need not say so."""
    rules = sketch.rules
    cannot_read = rules.storage == "nothing" or (rules.storage == "markers" and not sketch.markers)
    return outcome in CACHE_OUTCOMES or (outcome == "unreported" and cannot_read and not rules.is_assumed)


def _harmless_reason(lookup: Lookup, usage: Usage, outcome: Outcome) -> Miss | None:
    sketch = lookup.sketch
    if usage.multi_turn:
        return None
    if outcome == "miss" and sketch.markers and not sketch.history_on_server:
        marked = sketch.tokens_at(sketch.last_marker, usage.input_tokens)
        if marked.at_least < highest_minimum(sketch.rules):
            return Miss("below_minimum", sketch.path(sketch.last_marker - 1), dialect=sketch.rules.dialect)
    return Miss("first_seen") if outcome in ("miss", "write") and lookup.shared < sketch.length else None


def _tokens_to_write(sketch: Sketch, causes: list[Cause], usage: Usage, lost: int) -> int | None:
    """What a new marker would have written that is billed as plain input now. None if none is needed."""
    plain = usage.uncached or 0
    if sketch.rules.storage != "markers" or 2 * plain < lost:
        return None
    is_growing = sketch.last_answer and not usage.multi_turn
    new_tokens = (usage.input_tokens or 0) - (usage.cache_read or 0) - lost if is_growing else 0
    earlier = causes[0].earlier
    is_first_repeat = earlier is not None and not earlier.was_unmarked
    return min(plain, new_tokens + lost * is_first_repeat)

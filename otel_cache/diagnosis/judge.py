"""Accounts for each call's input, in the same way for one process, a fleet and a test."""

import math
from collections import deque
from dataclasses import dataclass

from msgspec.structs import replace

from otel_cache.billing.input_prices import InputPrices, Loss, lost_cost
from otel_cache.bounded import BoundedMap
from otel_cache.cache.model import CacheModel, Lookup, PastRequest
from otel_cache.cache.storage import NOTHING, WHOLE
from otel_cache.cache.stored import NOTHING_HELD, readable_part
from otel_cache.catalog.cache_rules import highest_minimum
from otel_cache.diagnosis.causes import find_causes
from otel_cache.diagnosis.changes import Change, find_change
from otel_cache.diagnosis.habits import Caller
from otel_cache.diagnosis.measure import SMALLEST_FAULT, Cause, Measure
from otel_cache.diagnosis.recall import clues_left_by
from otel_cache.records.miss import Miss
from otel_cache.records.usage import CACHE_OUTCOMES, Outcome, Usage
from otel_cache.sketch.sketch import Sketch, previous_turn_end

_MOST_MERGED_ACCOUNTS = 1000


@dataclass(slots=True, eq=False)
class OpenCall:
    """A request that has started. All that it is compared with is fixed now, however late it ends."""

    lookup: Lookup
    request: PastRequest  # what is to be remembered of it
    caller: Caller
    change: Change | None
    written_keys: list[int]  # of the prefixes that it will store
    read: int = 0
    answered: float = math.inf  # when its response began; from then on, what it wrote can be read
    is_closed: bool = False
    has_failed: bool = False
    rival: "OpenCall | None" = None  # an unanswered request that was writing a prefix of this one
    rival_prefix: int = 0  # the position of that prefix


class Judge:
    """Not safe for threads. Each call is opened, judged if it was processed, and closed."""

    def __init__(self, budget: int, *, sees_all: bool = False) -> None:
        """With `sees_all`, no request goes through another process."""
        self.model, self.sees_all = CacheModel(budget), sees_all
        self._writers: dict[int, OpenCall] = {}
        self._answered: deque[OpenCall] = deque()
        # Credentials that proved to share another's cache.
        self._merged_accounts: BoundedMap[int, int] = BoundedMap(_MOST_MERGED_ACCOUNTS)

    def open(self, sketch: Sketch, caller: Caller, now: float) -> OpenCall:
        while self._answered:
            if not (streaming := self._answered.popleft()).is_closed:
                self._store(streaming)
        lookup = self.model.look_up(self._merged(sketch), now)
        request = _past_request(lookup, caller)
        change = find_change(self.model, lookup, request, caller)
        call = OpenCall(lookup, request, caller, change, [])
        if self._writers:
            self._find_rival(call)
        self._begin_writing(call)
        return call

    def note_answer(self, call: OpenCall, now: float) -> None:
        """A stream has begun, and may stay open for long. This alone is safe from any thread."""
        call.answered = now
        self._answered.append(call)

    def _begin_writing(self, call: OpenCall) -> None:
        lookup = call.lookup
        call.written_keys = [lookup.keys[end - 1] for end in lookup.storage.written(lookup.sketch) if end]
        for key in call.written_keys:
            if (writer := self._writers.get(key)) is None or writer.answered <= lookup.started:
                self._writers[key] = call

    def _end_writing(self, call: OpenCall) -> None:
        for key in call.written_keys:
            if self._writers.get(key) is call:
                del self._writers[key]

    def _find_rival(self, call: OpenCall) -> None:
        """A request that is writing what can already be read is no rival."""
        lookup, readable = call.lookup, call.lookup.held.readable
        for position in range(lookup.storage.reach(lookup.sketch), readable.position if readable else 0, -1):
            if (rival := self._writers.get(lookup.keys[position - 1])) and rival.answered > lookup.started:
                call.rival, call.rival_prefix = rival, position
                return

    def revise(self, call: OpenCall, sketch: Sketch) -> None:
        """For a request whose response showed that other rules apply to it."""
        self._end_writing(call)
        lookup = call.lookup = self.model.look_up(self._merged(sketch), call.lookup.started)
        if not call.request.is_remembered:
            call.request.sketch = lookup.sketch
        call.request.stored_up_to, readable = lookup.storage.reach(sketch), lookup.held.readable
        if readable and (
            readable.used >= lookup.started or (call.rival and readable.used == call.rival.lookup.started)
        ):
            lookup.held = NOTHING_HELD  # that was stored while this request was under way

    def close(self, call: OpenCall, *, was_processed: bool) -> None:
        call.rival, call.change, call.is_closed, call.has_failed = None, None, True, not was_processed
        self._end_writing(call)
        if was_processed:
            self._store(call)

    def _store(self, call: OpenCall) -> None:
        lookup, request = call.lookup, call.request
        if (
            lookup.sketch.account in self._merged_accounts and not request.is_remembered
        ):  # since it was opened
            request.sketch = self._merged(lookup.sketch)
            lookup = self.model.look_up(request.sketch, lookup.started)
        request.clues = request.clues or clues_left_by(request)
        self.model.store(lookup, request, call.read)

    def _merged(self, sketch: Sketch) -> Sketch:
        account = self._merged_accounts.get(sketch.account)
        return sketch if account is None else replace(sketch, account=account)

    def judge(
        self, call: OpenCall, usage: Usage, outcome: Outcome, prices: InputPrices | None
    ) -> Miss | None:
        lookup, sketch = call.lookup, call.lookup.sketch
        _note_counts(call, usage)
        if usage.input_tokens is None or not _is_measured(lookup, outcome):
            return None
        if outcome == "miss" and usage.input_tokens < sketch.rules.minimum:
            return Miss("below_minimum", dialect=sketch.rules.dialect)
        may_have_lost = usage.input_tokens - call.read >= SMALLEST_FAULT and not _read_all(lookup, call.read)
        miss = self._find_fault(call, usage, prices) if may_have_lost else None
        return miss or _harmless_reason(lookup, usage, outcome)

    def _find_fault(self, call: OpenCall, usage: Usage, prices: InputPrices | None) -> Miss | None:
        lookup, sketch, change = call.lookup, call.lookup.sketch, call.change
        has_real_turns = call.caller.habit.shows_real_turns
        measure = Measure(
            lookup, call.request, usage, change, has_real_turns=has_real_turns, sees_all=self.sees_all
        )
        causes = find_causes(
            measure, change, call.rival_prefix if call.rival and not call.rival.has_failed else 0
        )
        if usage.multi_turn:  # its loss is only an estimate, so the requests must show a cause
            causes = [cause for cause in causes if cause.miss.reason not in ("unexplained", "history_unread")]
        if not causes:
            if change:
                self._merge_accounts(sketch, change, measure)
            return None
        first, reasons = causes[0], dict.fromkeys(cause.miss.reason for cause in causes)
        lost = max([measure.lost(cause.reusable) for cause in causes])
        if first.spans_turns and measure.unseen.likely:
            lost = max(lost, measure.lost(measure.unseen))
        fee_tokens = _tokens_to_write(lookup, causes, usage, lost)
        call.request.was_unmarked = fee_tokens is not None
        if prices and lookup.storage is WHOLE:  # using the first cache would have cost nothing here
            prices = prices._replace(read=0)
        loss = Loss(lost, fee_tokens or 0, needs_long_lifetime="expired" in reasons)
        return Miss(
            *first.miss[:4],
            lost_tokens=lost,
            lost_cost=lost_cost(loss, prices, usage, sketch.rules) if prices else None,
            also=tuple(reasons)[1:],
            idle_seconds=next((cause.miss.idle_seconds for cause in causes if cause.miss.idle_seconds), None),
            dialect=sketch.rules.dialect,
            lifetime=sketch.longest_lifetime,
        )

    def _merge_accounts(self, sketch: Sketch, change: Change, measure: Measure) -> None:
        """A turn that read what only another credential had sent shows that the two share a cache."""
        earlier_turns = max(sketch.head, previous_turn_end(sketch.kinds[: sketch.last_answer]))
        if (
            [miss.reason for miss in change.differences] == ["account_changed"]
            and change.end == sketch.last_answer
            and measure.read > measure.up_to(earlier_turns).likely
            and not measure.falls_short(measure.repeated(change), has_cause=True)
        ):
            account = change.earlier.sketch.account
            self._merged_accounts.put(sketch.account, self._merged_accounts.get(account, account))


def _past_request(lookup: Lookup, caller: Caller) -> PastRequest:
    sketch, sharer = lookup.sketch, lookup.sharer
    request = PastRequest(sketch, lookup.started, stored_up_to=lookup.storage.reach(sketch))
    request.caller_name, request.conversation_id = caller.name, caller.conversation_id
    request.family, request.was_ever_cached = caller.habit.family, bool(sharer and sharer.was_ever_cached)
    if sharer and not lookup.extends:
        request.forked_at = sketch.ends[lookup.shared]
    return request


def _note_counts(call: OpenCall, usage: Usage) -> None:
    request, sketch, total, write = call.request, call.lookup.sketch, usage.input_tokens, usage.cache_write
    call.read = usage.cache_read or 0
    request.was_ever_cached |= bool(call.read or write)
    if call.read and not call.lookup.shared:
        call.caller.habit.was_cached_elsewhere = True
    if usage.multi_turn or sketch.history_on_server or total is None:
        return
    request.tokens = total
    if write or (write == 0 and sketch.last_own_marker):
        stored = request.stored_tokens = min(call.read + (write or 0), total)
        if call.lookup.storage.needs_markers and total - stored >= SMALLEST_FAULT:
            # A marker that lies well beyond what was stored did not reach the provider.
            least = [
                readable_part(sketch, sketch.tokens_at(at, total).at_least, total)
                for at, *_ in sketch.markers
            ]
            heeded = [
                at
                for (at, *_), tokens in zip(sketch.markers, least, strict=True)
                if tokens < stored + SMALLEST_FAULT
            ]
            request.stored_up_to = max(heeded, default=request.stored_up_to) if stored else 0


def _read_all(lookup: Lookup, read: int) -> bool:
    """Whether it read the whole of the previous turn, as most calls do."""
    tokens = lookup.sharer.tokens if lookup.sharer else None
    return tokens is not None and tokens - read < SMALLEST_FAULT and lookup.extends and lookup.is_next_turn


def _is_measured(lookup: Lookup, outcome: Outcome) -> bool:
    """Where the rules say that nothing can be read, a response need not say so."""
    sketch = lookup.sketch
    cannot_read = lookup.storage is NOTHING or (lookup.storage.needs_markers and not sketch.markers)
    return outcome in CACHE_OUTCOMES or (
        outcome == "unreported" and cannot_read and not sketch.rules.is_assumed
    )


def _harmless_reason(lookup: Lookup, usage: Usage, outcome: Outcome) -> Miss | None:
    sketch = lookup.sketch
    if usage.multi_turn or lookup.storage is WHOLE:
        return None
    if outcome == "miss" and sketch.markers and not sketch.history_on_server:
        marked = sketch.tokens_at(sketch.last_marker, usage.input_tokens)
        if marked.at_least < highest_minimum(sketch.rules):
            return Miss("below_minimum", sketch.path(sketch.last_marker - 1), dialect=sketch.rules.dialect)
    return Miss("first_seen") if outcome in ("miss", "write") and lookup.shared < sketch.length else None


def _tokens_to_write(lookup: Lookup, causes: list[Cause], usage: Usage, lost: int) -> int | None:
    """What a new marker would have written that is billed as plain input now. None if none is needed."""
    plain = usage.uncached or 0
    if not lookup.storage.needs_markers or 2 * plain < lost:
        return None
    is_growing = lookup.sketch.last_answer and not usage.multi_turn
    new_tokens = (usage.input_tokens or 0) - (usage.cache_read or 0) - lost if is_growing else 0
    earlier = causes[0].earlier
    is_first_repeat = earlier is not None and not earlier.was_unmarked
    return min(plain, new_tokens + lost * is_first_repeat)

"""Names the reasons why a call did not read what had been sent before."""

from collections.abc import Iterator

from otel_cache.cache.storage import NOTHING, WHOLE
from otel_cache.catalog.cache_rules import MAY_LOSE_ALL
from otel_cache.diagnosis.change_causes import causes_of_change, is_costly
from otel_cache.diagnosis.changes import Change
from otel_cache.diagnosis.marker_causes import ignores_markers, repeated_prefix, unmarked_prefix
from otel_cache.diagnosis.measure import Cause, Measure
from otel_cache.records.miss import NEW_CACHE, SERVER_EDITS, UPSTREAM, Miss
from otel_cache.sketch.sketch import INPUT, REASONING, Tokens


def find_causes(measure: Measure, change: Change | None, rival_prefix: int) -> list[Cause]:
    """The one to fix first comes first. An unanswered request was writing up to `rival_prefix`."""
    changed = causes_of_change(measure, change) if change and is_costly(measure, change) else []
    if measure.lookup.storage is NOTHING or ignores_markers(measure):
        prefix = measure.shared_prefix(repeated_prefix(measure))
        reusable = max(prefix, measure.unseen, *(cause.reusable for cause in changed))
        is_lost = measure.falls_short(reusable, has_cause=True)
        return [Cause(Miss("unsupported"), reusable), *changed] if is_lost else []

    readable = measure.stored(measure.lookup.held.readable)
    lapsed = list(_lapsed(measure, readable))
    held = max([readable.likely, *(cause.reusable.likely for cause in lapsed)])
    if change and changed and measure.falls_short(measure.at_stake(change), held, has_cause=True):
        return changed
    unread = list(_stored_but_unread(measure, readable))
    if rival_prefix and not unread and measure.falls_short(reusable := measure.up_to(rival_prefix)):
        return [Cause(Miss("concurrent"), reusable)]
    causes = [*unread, *lapsed, *(changed or unmarked_prefix(measure, held))]
    # A read that ends at a marker shows exactly what was left unread.
    is_exact = measure.is_anchored and measure.lookup.storage.needs_markers
    is_unseen_lost = measure.falls_short(measure.unseen, has_cause=is_exact)
    if is_unseen_lost and not (causes and _holds_without_every_turn(measure, causes[0])):
        return list(_unread(measure, measure.unseen, Miss("history_unread")))
    return causes


def _holds_without_every_turn(measure: Measure, cause: Cause) -> bool:
    """Another process may have kept a prefix alive, and a shared opening says nothing of the history."""
    if cause.miss.reason == "unexplained":
        return measure.lookup.shared > measure.sketch.head
    return cause.miss.reason != "expired"


def _lapsed(measure: Measure, readable: Tokens) -> Iterator[Cause]:
    """A longer prefix was stored, but the rules say that it could no longer be read."""
    sketch, (_, expired, far) = measure.sketch, measure.lookup.held
    if far and measure.falls_short(tokens := measure.stored(far), readable.likely):
        marker = next(marker for marker in sketch.markers if marker.position >= far.position)
        yield Cause(Miss("marker_misplaced", sketch.path(marker.position - 1)), tokens, spans_turns=False)
    if expired and measure.falls_short(tokens := measure.stored(expired), readable.likely):
        yield Cause(Miss("expired", idle_seconds=measure.lookup.started - expired.used), tokens)


def _stored_but_unread(measure: Measure, readable: Tokens) -> Iterator[Cause]:
    sketch, sharer = measure.sketch, measure.lookup.sharer
    if sharer is None or not measure.falls_short(readable):
        return
    if measure.lookup.storage is WHOLE:
        yield Cause(Miss("params_changed", NEW_CACHE), readable)
    elif sketch.upstream and sharer.sketch.upstream not in (0, sketch.upstream):
        yield Cause(Miss("account_changed", UPSTREAM), readable)
    elif changed := MAY_LOSE_ALL & {param.name for param in set(sketch.params) ^ set(sharer.sketch.params)}:
        yield Cause(Miss("params_changed", min(changed)), readable)
    elif sketch.cleared_tokens > sharer.sketch.cleared_tokens:
        yield Cause(Miss("messages_changed", SERVER_EDITS), readable)
    else:
        yield from _unread(measure, readable, Miss("unexplained"))


def _unread(measure: Measure, reusable: Tokens, otherwise: Miss) -> Iterator[Cause]:
    """At a new question, some servers drop the reasoning since the last one, which cuts a hit short there."""
    sketch, kinds, end = measure.sketch, measure.sketch.kinds, measure.sketch.last_answer
    first = kinds.find(REASONING, kinds.rfind(INPUT, 0, end) + 1, end) if INPUT in kinds[end:] else -1
    is_cut_there = first >= 0 and measure.read and not measure.falls_short(measure.up_to(first))
    if not is_cut_there or sketch.rules.drops_reasoning is False:
        yield Cause(otherwise, reusable)
    elif sketch.rules.drops_reasoning:
        dropped = sum(sketch.size_between(n, n + 1) for n in range(first, end) if kinds[n] == REASONING)
        kept = reusable.capped(reusable.likely * (1 - dropped / sketch.ends[end]))
        if measure.falls_short(kept, has_cause=True):
            yield Cause(Miss("messages_changed", sketch.path(first)), kept, spans_turns=False)

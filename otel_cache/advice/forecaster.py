"""Adds each call to its agent's table of savings, in one pass and in bounded memory."""

import math
from collections.abc import Sequence

from otel_cache.advice import fix_prefix, handoff, send_one_first, share_prefix, trim_in_steps
from otel_cache.advice.keep_alive import Gaps
from otel_cache.advice.mark import Layout, MarkerPlaces
from otel_cache.advice.replay import Replay, Replayed
from otel_cache.advice.results import Subject
from otel_cache.advice.savings import Mending, savings_of
from otel_cache.advice.step import Anchor, Step
from otel_cache.advice.tables import Mend, Table, Tables
from otel_cache.advice.trim_in_steps import INTERVALS, Leftovers, Trim
from otel_cache.bounded import BoundedMap

_MOST_CHANGES = 20  # places at which an agent's prefix changed
_ANY_TRIM = Trim(INTERVALS[0])  # stands for all where lines of code are ranked


class Forecaster:
    def __init__(self, began: float, most: int) -> None:
        """`began` is when the calls did, if this gets only a part. It remembers `most` requests."""
        self.tables, self._began = Tables(), began
        self._places: BoundedMap[Subject, MarkerPlaces] = BoundedMap(most // 10)
        self._replay, self._gaps, self._heads = Replay(most), Gaps(most), fix_prefix.Heads(most)
        self._leftovers: BoundedMap[int, Leftovers] = BoundedMap(most)  # by conversation
        self._prices: BoundedMap[int, float] = BoundedMap(most // 10)  # of input, by model

    def table_of(self, step: Step) -> Table:
        if (table := self.tables.get(step.subject)) is None:
            table = self.tables[step.subject] = Table(step.lookup.sketch.rules.dialect, self._places_of(step))
        return table

    def add(self, steps: Sequence[tuple[Step, bool]]) -> None:
        """In the order that they began, each with whether it counts or only warms the cache."""
        replayable = [not step.has_ignored_markers for step, _ in steps]  # the others cost the same anyhow
        for (step, _), is_replayable in zip(steps, replayable, strict=True):
            self._began = min(self._began, step.lookup.started)
            if is_replayable:
                self._places_of(step).learn(step)
        to_replay = []
        for (step, is_counted), is_replayable in zip(steps, replayable, strict=True):
            table = self.table_of(step) if is_counted else Table("plain", self._places_of(step))
            table.calls, table.billed = table.calls + 1, table.billed + step.billed
            table.framework = table.framework or step.record.framework
            table.share_labels(step.record.labels)
            if is_replayable:
                to_replay.append((step, table))
                table.billed_by_opening[table.places.offset] += step.billed
        # Each stage takes the whole batch, which is faster than taking each call through all of them.
        replays = [self._replayed(step, table) for step, table in to_replay]
        anchors = [self._anchored(*each, replay) for each, replay in zip(to_replay, replays, strict=True)]
        for (step, table), replayed, (anchor, actual) in zip(to_replay, replays, anchors, strict=True):
            mending, saved = self._mending(step, table), table.saved
            for layout, call in replayed.items():
                for lifetime, needs, saving in savings_of(step, layout, call, anchor, actual, mending):
                    saved[layout, lifetime, needs] += saving

    def _places_of(self, step: Step) -> MarkerPlaces:
        return self._places.get(step.subject) or self._places.keep_first(step.subject, MarkerPlaces())

    def _replayed(self, step: Step, table: Table) -> dict[Layout, Replayed]:
        can_be_marked = _can_be_marked(step)
        # Replays are most of the work. A shorter lifetime is judged by the opening's entry, which they give.
        is_skipped = table.places.are_well_marked and (step.lifetime or 0) <= step.shortest
        replayed = self._replay.send(step, table.places, tries_layouts=can_be_marked and not is_skipped)
        if can_be_marked and is_skipped:
            replayed[Layout.LAST], table.has_skipped = replayed[Layout.PRESENT], True
        return replayed

    def _anchored(self, step: Step, table: Table, replayed: dict[Layout, Replayed]) -> tuple[Anchor, float]:
        """Adds what follows from the call as it was. Returns its anchor, and what it costs with that."""
        sketch, present = step.lookup.sketch, replayed[Layout.PRESENT]
        predicted = present.predicted()
        anchor = Anchor.of(step.usage.cache_read or 0, predicted, sketch.rules.slack)
        actual = step.cost(present.read(anchor, predicted), present.writes)
        self._check_model(step, table, actual, unanchored=step.cost(predicted, present.writes))
        table.lifetimes.update([lifetime for _, lifetime in present.writes])
        table.price_of_longer_prompt += step.prices.read if present.reach else step.prices.input
        if sketch.markers:
            table.unmarked_saving = (table.unmarked_saving or 0) + actual - step.total * step.prices.input
        self._gaps.add(step, table.places, present, anchor, table.pings)
        return anchor, actual

    def _check_model(self, step: Step, table: Table, actual: float, unanchored: float) -> None:
        """Misses that really happened are put into the model. A hit that it cannot explain is its error."""
        table.anchored += max(0, actual - unanchored)
        may_have_been_warm = step.lookup.started - self._began <= (step.lifetime or math.inf)
        if not (unanchored > actual and may_have_been_warm and not step.lookup.held.readable):
            table.checked += step.billed
            table.error += max(unanchored, actual) - step.billed

    def _changes_price(self, step: Step) -> bool:
        """What staying on one model would save depends on which, and on outputs that nobody has seen."""
        if step.change is None or "model_changed" not in step.reasons:
            return False
        return self._prices.get(step.change.earlier.sketch.model) != step.prices.input

    def _mending(self, step: Step, table: Table) -> Mending:
        self._prices.put(step.lookup.sketch.model, step.prices.input)
        leftovers, mending, head = self._leftovers.get(step.conversation), Mending(), self._heads.send(step)
        kind: Mend | None = None
        if handoff.is_handoff(step):
            table.own_prompts |= (prompts := handoff.own_prompts(step))
            kind = "handoff" if prompts else None
        elif (change := fix_prefix.changed_in(step)) and not self._changes_price(step):
            kind, mending.has_changed, mending.head = "fix_prefix", True, head
            if change in table.changes or len(table.changes) < _MOST_CHANGES:
                table.changes[change] += step.repeated.tokens - (step.usage.cache_read or 0)
        elif send_one_first.is_too_early(step):
            kind = "send_one_first"
        mending.needs = [(kind,)] if kind else []
        if kind != "handoff" and trim_in_steps.is_cut(step):
            leftovers, kind, mending.is_cut = leftovers or Leftovers(), kind or _ANY_TRIM, True
            also = mending.needs[0] if mending.has_changed else ()
            mending.needs = [(*also, trim) for trim in leftovers.cut(step.dropped)]
            table.drops_turns |= "history_trimmed" in step.reasons
        elif mending.has_changed and (dropped := step.dropped + step.replaced_in_head):
            leftovers = leftovers or Leftovers()
            leftovers.edited_out += dropped
        mending.as_continuation = share_prefix.cost_as_continuation(step)
        if mending.as_continuation is not None and (source := share_prefix.source_of(step)):
            table.sources.add(source)
        if code := step.record.code:
            table.losses[kind, code] += (step.miss and step.miss.lost_cost) or step.billed / 1e6
        if leftovers:
            self._leftovers.put(step.conversation, leftovers)
            mending.leftovers = leftovers
        return mending


def _can_be_marked(step: Step) -> bool:
    """A cache that is never renewed is a gateway's explicit one, which takes one marker only."""
    return step.lookup.storage.needs_markers and step.lookup.sketch.rules.renews

"""Folds calls into the tables of savings, in one pass and in bounded memory."""

import math
from collections.abc import Iterable

from otel_cache.advice.choice import what_ifs_of
from otel_cache.advice.layouts import Layout
from otel_cache.advice.pings import Gap, Gaps
from otel_cache.advice.replay import Replay
from otel_cache.advice.results import Forecast
from otel_cache.advice.savings import PING_EARLY, Actual, Replayed
from otel_cache.advice.step import Anchor, Step
from otel_cache.advice.tables import GroupTable

_MOST_PLACES = 20  # at which a group's prefix changed


class Forecaster:
    def __init__(self) -> None:
        self._groups: dict[int, GroupTable] = {}
        self._replay = Replay()
        self._gaps = Gaps()
        self._began = math.inf
        self._is_sampled = False  # calls that we never saw may have written what these read
        self._calls, self._anchored = 0, 0.0

    def add(self, steps: Iterable[Step], *, are_sampled: bool) -> None:
        """In the order that they began. The places for markers are learnt from all of them first."""
        self._is_sampled, to_replay = are_sampled, []
        for step in steps:
            if step.group not in self._groups:
                self._groups[step.group] = GroupTable(step.lookup.sketch.rules.dialect)
            group = self._groups[step.group]
            group.billed += step.billed
            self._calls += 1
            self._began = min(self._began, step.lookup.started)
            if not step.has_ignored_markers:  # such a call costs the same under every policy
                group.places.learn(step)
                to_replay.append(step)
        for step in to_replay:
            self._fold(step)

    def forecast(self) -> Forecast:
        billed = sum(group.billed for group in self._groups.values())
        if not billed:
            return Forecast()
        error = sum(group.error for group in self._groups.values())
        what_ifs = what_ifs_of(self._groups, abs(error))
        return Forecast(
            what_ifs, self._calls, billed, round(error / billed, 6), round(self._anchored / billed, 6)
        )

    def _fold(self, step: Step) -> None:
        group, sketch = self._groups[step.group], step.lookup.sketch
        replayed = self._replay.send(step, group.places, tries_layouts=group.tries_layouts(step))
        present = replayed[Layout.PRESENT]
        predicted = present.predicted()
        anchor = Anchor.of(step.usage.cache_read or 0, predicted, sketch.rules.slack)
        actual_cost = step.cost(present.read(anchor, predicted), present.writes)
        self._check_model(step, group, actual_cost, unanchored=step.cost(predicted, present.writes))
        self._note_policy(step, group, present, actual_cost)
        actual = Actual(step, anchor, actual_cost, self._ping(step, group, present))
        for layout, call in replayed.items():
            group.layouts[layout].add(actual, layout, call)

    def _check_model(self, step: Step, group: GroupTable, actual_cost: float, unanchored: float) -> None:
        """Misses that really happened are put into the model. A hit that it cannot explain is its error."""
        is_error = unanchored > actual_cost and not self._may_be_unseen_write(step)
        group.error += (unanchored if is_error else actual_cost) - step.billed
        self._anchored += max(0, actual_cost - unanchored)

    def _may_be_unseen_write(self, step: Step) -> bool:
        """An automatic cache often outdoes its rules, and any may have been warm when the calls began."""
        sketch, longest = step.lookup.sketch, step.lifetime or 0
        return (
            sketch.rules.storage != "markers"
            or self._is_sampled
            or step.lookup.started - self._began <= longest
        )

    def _note_policy(self, step: Step, group: GroupTable, present: Replayed, actual_cost: float) -> None:
        """What the group does now, which decides the changes that are open to it."""
        sketch, miss = step.lookup.sketch, step.miss
        group.lifetimes.update([lifetime for _, lifetime in present.writes])
        if sketch.markers and sketch.rules.storage == "markers":
            group.unmarked_saving = (
                (group.unmarked_saving or 0) + actual_cost - step.total * step.prices.input
            )
        change = step.fault and step.fault.change
        if miss and change and (change in group.changes or len(group.changes) < _MOST_PLACES):
            group.changes[change] += miss.lost_tokens or 0

    def _ping(self, step: Step, group: GroupTable, call: Replayed) -> float:
        """Ends the idle gap before the call, and begins the one after it. Returns the length of the first."""
        lookup, sketch, gaps = step.lookup, step.lookup.sketch, self._gaps
        lifetime = call.writes[-1][1] if call.writes else sketch.lifetime
        if not (call.reach and sketch.rules.renews and lifetime and lifetime > PING_EARLY):
            return 0
        conversation = hash((step.group, step.conversation_id or sketch.conversation))
        is_first_turn = not sketch.last_answer and group.places.is_shared_by_many(sketch, lookup.shared)
        goes_on = step.conversation_id or not is_first_turn
        prefix = lookup.keys[call.found_at - 1] if call.found_at else None
        idle = gaps.close(prefix, conversation if goes_on else None, lookup.started)
        price = call.reach * step.prices.read
        gap = Gap(lookup.started, lifetime, price, group.pings, conversation)
        gaps.open(lookup.keys[call.stored_at - 1], gap)
        group.ping_lifetime = lifetime
        return idle

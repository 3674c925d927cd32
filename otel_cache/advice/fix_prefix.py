"""`fix_prefix`: the agent stops changing what it has sent before."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from otel_cache.advice import fixes, trim_in_steps
from otel_cache.advice.fixes import Setting
from otel_cache.advice.results import Edit
from otel_cache.advice.step import Entry, Step
from otel_cache.bounded import BoundedMap
from otel_cache.diagnosis.families import Outline
from otel_cache.records.miss import PREFIX_CHANGES, Miss

_MOST_PLACES = 3


class _Uses(NamedTuple):
    readable: float = -math.inf  # when the latest call began that has an answer
    pending: float = -math.inf  # and the one after it
    answered: float = -math.inf  # which can be read from then on


class Heads:
    """When each prompt was last sent, in any conversation, but for its times, ids and order of tools."""

    def __init__(self, most: int) -> None:
        self._sent: BoundedMap[int, _Uses] = BoundedMap(most)

    def send(self, step: Step) -> Entry | None:
        """For a call whose head has changed, what the cache would hold of it had that not happened."""
        if step.miss is None:
            return None
        sketch, change, now = step.lookup.sketch, step.change, step.lookup.started
        key = hash((sketch.account, sketch.model, *Outline.of(step.subject, sketch)[:3]))
        sent, pending, answered = uses = self._sent.get(key, _Uses())
        if answered <= now:
            sent, record = pending, step.record
            uses = _Uses(sent, now, now + (record.time_to_first_chunk or record.duration))
        self._sent.put(key, uses)
        if change is None or change.start >= sketch.head:
            return None
        tokens, _, lifetime = step.repeated
        shared = sketch.tokens_in(change.in_head, sketch.head, step.total).likely
        return Entry(min(tokens, shared), now - max(sent, change.earlier.started), lifetime)


def changed_in(step: Step) -> Miss | None:
    """The first of its reasons that is a change of the prefix and no cut, with nothing of the single call."""
    cuts = ("history_trimmed", "messages_changed") if trim_in_steps.is_cut(step) else ()
    reason = next((each for each in step.reasons if each in PREFIX_CHANGES and each not in cuts), None)
    if step.miss and reason == step.miss.reason:
        return Miss(reason, step.miss.location, hint=step.miss.hint)
    return Miss(reason) if reason else None


def fix_prefix(changes: Sequence[Miss], setting: Setting) -> Edit:
    """`changes` has the costliest first. One fault may show at several places, and that one is named."""
    placed, causes_by_fix = {miss.reason for miss in changes if miss.location}, dict[str, str]()
    changes = [miss for miss in changes if miss.location or miss.reason not in placed]
    for miss in changes[:_MOST_PLACES]:
        fix = fixes.usual_fix(
            miss._replace(dialect=setting.dialect, lifetime=setting.lifetime), setting.framework
        )
        if (cause := fixes.describe(Miss(miss.reason, miss.location))) not in causes_by_fix.values():
            causes_by_fix.setdefault(fix, cause)
    how = " ".join(f"For {cause}: {fix}" for fix, cause in causes_by_fix.items())
    return Edit(
        "fix_prefix",
        how,
        tuple(dict.fromkeys(miss.location for miss in changes[:_MOST_PLACES] if miss.location)),
    )

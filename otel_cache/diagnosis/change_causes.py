"""Decides whether a change is why a call fell short, and what else would remain once it was fixed."""

from otel_cache.diagnosis.changes import Change
from otel_cache.diagnosis.families import SMALLEST_CONSTANT
from otel_cache.diagnosis.marker_causes import marker_fault_behind
from otel_cache.diagnosis.measure import SMALLEST_FAULT, Cause, Measure
from otel_cache.records.miss import Miss
from otel_cache.sketch.sketch import DENSITY_SPREAD, INPUT

_READ_ALL_THE_SAME = 0.95  # of a changed prompt: another process had stored this version


def is_costly(measure: Measure, change: Change) -> bool:
    sketch, earlier, at_stake = measure.sketch, change.earlier, measure.at_stake(change)
    if change.relation == "side_call" or not measure.falls_short(at_stake, has_cause=True):
        return False
    own = measure.up_to(sketch.length if change.dropped else change.end)
    if measure.read >= _READ_ALL_THE_SAME * min(own.likely, at_stake.likely) and not measure.unseen.likely:
        return False
    if not change.continues and (measure.outlived_every_lifetime(earlier) or _read_past(measure, change)):
        return False
    behind, storage = _behind(measure, change), measure.lookup.storage
    if not storage.needs_markers:
        return storage.reads_inside_blocks or change.continues or behind >= SMALLEST_FAULT
    old = earlier.sketch
    if change.continues and max(old.head, old.last_answer) < old.last_own_marker <= change.old_start:
        return False  # a reminder, which was put behind the marker so that it can come and go
    is_covered = change.old_start < old.last_marker and measure.lookup.shared < sketch.last_marker
    if is_covered and (change.continues or (change.is_alike and change.start < sketch.head)):
        return True
    # Any other change matters only if there is something to read around it.
    return max(behind, measure.likely(change.inside, change.start)) >= SMALLEST_FAULT


def _behind(measure: Measure, change: Change) -> float:
    """The tokens after the first difference that could have been read."""
    return measure.likely(change.behind, change.end)


def _read_past(measure: Measure, change: Change) -> bool:
    """Whether the provider read well beyond the difference, and so had seen this version."""
    intact = change.size - change.behind
    return measure.read > DENSITY_SPREAD * measure.likely(intact, measure.sketch.length) + SMALLEST_FAULT


def causes_of_change(measure: Measure, change: Change) -> list[Cause]:
    earlier, reusable = change.earlier, measure.repeated(change)
    misses, idle = [_described(measure, change), *change.differences[1:]], measure.idle_too_long(earlier)
    behind = max(_behind(measure, change), measure.unseen.likely - reusable.likely)
    if (
        measure.lookup.storage.reads_inside_blocks
        and behind < SMALLEST_FAULT
        and measure.at_stake(change) == reusable
    ):
        # This cache reads up to the very character, so the change is not why the call fell short.
        if not measure.falls_short(reusable):
            return []
        misses = [] if idle else [Miss("unexplained")]
    if fault := marker_fault_behind(measure, change):
        # With no marker at all, nothing shows that the account matters, and no marker is misplaced.
        is_first = misses[0].reason in ("account_changed", "marker_misplaced") and not earlier.sketch.markers
        if is_first:
            misses[:1] = [fault._replace(offset=misses[0].offset)]
        else:
            misses.append(fault)
    if idle and not measure.unseen.likely:
        misses.insert(0, Miss("expired", idle_seconds=idle))
    return [Cause(miss, reusable, earlier) for miss in misses]


def _described(measure: Measure, change: Change) -> Miss:
    """The first difference, with what the text around it says of the way to fix it."""
    miss, sketch = change.differences[0], measure.sketch
    if change.relation == "handoff":
        return miss._replace(hint="handoff")
    if miss.offset is None:
        return miss
    is_split = change.inside >= max(2 * change.behind, SMALLEST_CONSTANT // 2)
    if measure.lookup.storage.needs_markers and is_split:
        if change.is_joined:  # a split would be in another place on every turn
            return miss._replace(hint="appended")
        is_edit = miss.reason == "system_changed" and miss.hint
        if not (change.continues or is_edit):
            return miss._replace(reason="marker_misplaced")
    # A conversation's history follows any change of its system prompt, but cannot be put first.
    movable = change.behind_in_part if change.continues else change.behind
    is_in_head = change.start < sketch.head
    is_input = is_in_head or (not change.continues and sketch.kinds[change.start] == INPUT)
    is_template = not (is_in_head and change.is_alike) and is_input and movable >= SMALLEST_CONSTANT
    return miss._replace(hint="constant_after") if is_template and not miss.hint else miss

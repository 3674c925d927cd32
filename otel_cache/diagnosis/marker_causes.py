"""Finds repeated content that no marker stores, on the caches that store only at markers."""

from otel_cache.cache.model import PastRequest
from otel_cache.catalog.cache_rules import highest_minimum
from otel_cache.diagnosis.changes import Change
from otel_cache.diagnosis.measure import SMALLEST_FAULT, Cause, Measure
from otel_cache.records.miss import Miss
from otel_cache.sketch.sketch import Sketch

# Tokens. Real minimums have been measured at up to this where the documents say less.
_SURELY_OVER_THE_MINIMUM = 2048
_DENSEST = 2  # characters a token


def ignores_markers(measure: Measure) -> bool:
    """Two requests in a row were marked, long enough, and neither read nor written."""
    sketch, sharer = measure.sketch, measure.lookup.sharer
    if measure.read or measure.write or sharer is None:
        return False
    if measure.write is None:  # a gateway that reports no writes shows it only by never reading
        is_ignored = sketch.rules.is_assumed and measure.lookup.held.readable and not sharer.was_ever_cached
    else:
        is_ignored = sharer.stored_tokens == 0
    if not is_ignored:
        return False
    minimum = max(highest_minimum(sketch.rules), _SURELY_OVER_THE_MINIMUM)
    return measure.up_to(sketch.last_marker).at_least >= minimum


def repeated_prefix(measure: Measure) -> int:
    """The position up to which a request repeats an earlier one in a way that a marker could plan for."""
    sketch, request, lookup = measure.sketch, measure.request, measure.lookup
    shared, sharer = lookup.shared, lookup.sharer
    if shared == sketch.length and sketch.last_own_marker:
        return max(sketch.head, sketch.last_answer, sketch.last_marker)  # a retry, or a regenerated answer
    if lookup.extends:
        return shared
    if sharer and sketch.head < shared <= sketch.last_answer:
        # Where the examples vary, the first ones are constant only if calls keep parting at the same place.
        do_examples_vary = shared < sketch.last_answer and not (
            measure.has_real_turns or _restates_last_message(sketch, sharer.sketch, shared)
        )
        return sketch.head if do_examples_vary and sharer.forked_at != request.forked_at else shared
    if shared <= sketch.tool_count < sketch.head and sharer and sharer.family != request.family:
        return 0  # another feature with the same tools
    return sketch.input_end_before(shared)


def unmarked_prefix(measure: Measure, held: float) -> list[Cause]:
    """The prefix is intact beyond the `held` tokens that the cache had of it."""
    sketch, lookup, sharer = measure.sketch, measure.lookup, measure.lookup.sharer
    if not lookup.storage.needs_markers or sharer is None or measure.outlived_every_lifetime(sharer):
        return []
    end = repeated_prefix(measure)
    # Providers add text of their own, which is in the counts and which no marker can cover.
    stored = lookup.held.readable.position if lookup.held.readable else 0
    if sketch.size_between(stored, end) < _DENSEST * SMALLEST_FAULT:
        return []
    reusable = measure.shared_prefix(end)
    if not measure.falls_short(reusable, held, has_cause=True) or _is_branch(measure, sharer):
        return []
    if 0 < sharer.stored_up_to < sharer.sketch.last_marker <= lookup.shared:  # a gateway dropped that marker
        return [Cause(Miss("unsupported", sketch.path(sketch.last_marker - 1)), reusable, sharer)]
    # A request that marks all of it has the fault no longer, unless its marker trails by a turn.
    marked = sketch.length if lookup.extends and sketch.last_marker == sketch.length else _marked(sketch, end)
    is_trailing = lookup.extends and 0 < sharer.stored_up_to < sharer.sketch.length
    if not (is_trailing or measure.falls_short(reusable, measure.up_to(marked).likely, has_cause=True)):
        return []
    if end == sketch.input_end_before(lookup.shared) < lookup.shared:  # the last worked example's answer
        end, reusable = lookup.shared, measure.shared_prefix(lookup.shared)
    misses = [_misplaced_or_missing(sketch, end, is_conversation=lookup.extends and end > sketch.head)]
    if idle := measure.idle_too_long(sharer):
        misses.append(Miss("expired", idle_seconds=idle))
    return [Cause(miss, reusable, sharer) for miss in misses]


def marker_fault_behind(measure: Measure, change: Change) -> Miss | None:
    """What would still keep the repeated content from being read, were the change taken out."""
    old = change.earlier.sketch
    if not measure.lookup.storage.needs_markers:
        return None
    marked = _marked(old, change.old_end)
    size = min(old.size_between(marked, change.old_end), change.size - old.ends[marked])
    if measure.likely(max(0, size), change.end) < SMALLEST_FAULT:
        return None
    return _misplaced_or_missing(measure.sketch, change.end, is_conversation=change.continues)


def _marked(sketch: Sketch, end: int) -> int:
    """The position of the last marker up to `end`."""
    return max((marker.position for marker in sketch.markers if marker.position <= end), default=0)


def _misplaced_or_missing(sketch: Sketch, end: int, *, is_conversation: bool) -> Miss:
    """For repeated content up to `end`. In a conversation, the next turn repeats the whole request."""
    later = [marker for marker in sketch.markers if marker.position > end and not marker.is_implicit]
    if later and not is_conversation:
        return Miss("marker_misplaced", sketch.path(later[0].position - 1))
    return Miss("not_marked", sketch.path((sketch.length if is_conversation else end) - 1))


def _is_branch(measure: Measure, sharer: PastRequest) -> bool:
    """A branch parts from its conversation once. A marker on varying content does so on every turn."""
    sketch, old, shared = measure.sketch, sharer.sketch, measure.lookup.shared
    if measure.lookup.extends or not measure.read or sketch.messages_between(sketch.head, shared) < 2:
        return False
    if max(old.last_marker, sketch.last_marker) <= sketch.head:  # no turn is marked, on any branch
        return False
    parts_again = old.ends[old.head] < sharer.forked_at <= sketch.ends[shared]
    return not (parts_again or _restates_last_message(sketch, old, shared))


def _restates_last_message(sketch: Sketch, old: Sketch, shared: int) -> bool:
    """The earlier request's last message came back in another form, with an answer to it."""
    return sketch.ends[shared] >= old.ends[old.last_answer] and sketch.last_answer >= shared

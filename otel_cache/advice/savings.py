"""What one call would save under one layout of markers, with each lifetime and each change to its prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from otel_cache.advice import mark
from otel_cache.advice.mark import Layout
from otel_cache.advice.replay import Replayed
from otel_cache.advice.step import Anchor, Entry, Lifetime, Step
from otel_cache.advice.tables import Needs
from otel_cache.advice.trim_in_steps import Leftovers

Saving = tuple[Lifetime, Needs, float]


@dataclass(slots=True)
class Mending:
    """What changes to the prompts would do to one call."""

    needs: Sequence[Needs] = ()  # each of these lets it read all that it sent again
    has_changed: bool = False  # in a way that takes `fix_prefix`
    is_cut: bool = False
    head: Entry | None = None  # its tools and system prompt, as that fix would leave them in the cache
    leftovers: Leftovers | None = None  # what they would add to it
    as_continuation: float | None = None  # its cost under `share_prefix`


def savings_of(
    step: Step, layout: Layout, call: Replayed, anchor: Anchor, actual: float, mending: Mending
) -> Iterator[Saving]:
    """`actual` is what the call costs as it is."""
    costs = call.costs(step, anchor)
    mended, mended_anchor = _mended(step, layout, call, mending), Anchor(least=step.usage.cache_read or 0)
    if mended and not (mending.needs or mending.is_cut):  # the new markers were all that it needed
        call, anchor, costs = mended, mended_anchor, mended.costs(step, mended_anchor)
    for lifetime, cost in costs.items():
        yield lifetime, (), actual - cost
        if mending.as_continuation is not None:
            yield lifetime, ("share_prefix",), cost - mending.as_continuation
    if mending.is_cut and mending.head:  # while it is still cut, it reads no further
        head = _at_a_marker(step, call, mending.head, step.lookup.sketch.head)
        with_head = call.holding(head).costs(step, mended_anchor)
        yield from (
            (lifetime, ("fix_prefix",), costs[lifetime] - cost) for lifetime, cost in with_head.items()
        )
        costs = with_head
    if mended and mending.needs:
        for lifetime, cost in mended.costs(step, mended_anchor).items():
            yield from ((lifetime, needs, costs[lifetime] - cost) for needs in mending.needs)
    if mending.leftovers:
        call, anchor = (mended, mended_anchor) if mended else (call, anchor)
        for lifetime in costs:
            is_read = call.read(anchor, call.predicted(lifetime)) > step.tokens_at(step.lookup.sketch.head)
            yield from _longer_history(step, lifetime, mending, mending.leftovers, call, is_read)


def _mended(step: Step, layout: Layout, call: Replayed, mending: Mending) -> Replayed | None:
    """The call, were the cache to hold what it sent again. None where that would not help."""
    # New markers come with the split or the extra marker that they need.
    needs_markers = bool(step.reasons) and (mark.needs_split(step) or mark.is_too_far(step))
    if not (mending.needs or needs_markers):
        return None
    if layout is Layout.PRESENT and (needs_markers or "marker_misplaced" in step.reasons):
        return None
    if layout is Layout.BEFORE_LAST and mending.needs and step.change and step.change.continues:
        return None  # what it sent again ends with a last message, which that layout does not store
    end = None if needs_markers else mark.constant_end(step)
    if mending.head:
        call = call.holding(_at_a_marker(step, call, mending.head, step.lookup.sketch.head))
    return call.holding(step.repeated if end is None else _at_a_marker(step, call, step.repeated, end))


def _at_a_marker(step: Step, call: Replayed, entry: Entry, end: int) -> Entry:
    """What is stored of a prefix whose next block varies."""
    if not step.lookup.storage.needs_markers:
        return entry
    marked = max([marker.position for marker in call.markers if marker.position <= end], default=0)
    tokens = min(entry.tokens, step.tokens_at(marked)) if marked < end else entry.tokens
    return entry._replace(tokens=tokens if tokens >= step.lookup.sketch.rules.minimum else 0)


def _longer_history(
    step: Step, lifetime: Lifetime, mending: Mending, leftovers: Leftovers, call: Replayed, is_read: bool
) -> Iterator[Saving]:
    """What is no longer dropped is read if the history is, and is otherwise billed as its last tokens are."""
    prices, is_written = step.prices, call.writes and call.stored_at > step.lookup.sketch.head
    is_long = is_written and (lifetime or call.writes[-1][1]) > step.shortest
    full = prices.long_write if is_long else prices.write if is_written else prices.input
    price = prices.read if is_read else full
    yield lifetime, ("fix_prefix",), -leftovers.edited_out * price
    for trim, tokens in leftovers.since_cut.items():
        yield lifetime, (trim,), -tokens * (full if mending.has_changed else price)
        if mending.has_changed:
            yield lifetime, ("fix_prefix", trim), tokens * (full - price)

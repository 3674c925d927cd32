"""`assert_stable_prefix()`: the judge's verdicts under a perfect cache, whatever the usage said."""

import sys
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from otel_cache.advice import fixes
from otel_cache.cache.model import Lookup
from otel_cache.catalog.cache_rules import CacheRules
from otel_cache.diagnosis.judge import Judge, OpenCall
from otel_cache.diagnosis.live import Diagnosis
from otel_cache.diagnosis.measure import SMALLEST_FAULT
from otel_cache.fleet.analysis import identify
from otel_cache.fleet.judging import Sketched, callers_of
from otel_cache.fleet.roster import Roster
from otel_cache.records.miss import PREFIX_CHANGES, Miss
from otel_cache.records.record import CallRecord
from otel_cache.records.usage import Usage
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.calls import IncomingCall
from otel_cache.sketch.sketch import Marker, Sketch

_MOST_EXAMPLES = 5
_CHARACTERS_A_TOKEN = 4
_FEWEST_TOKENS = 10 * SMALLEST_FAULT  # a test's short prompt is judged as if it were long enough to cache
_CHANGES = PREFIX_CHANGES - {"account_changed"}  # whether two credentials share a cache, only usage can tell


def instability(calls: Sequence[tuple[CallRecord, Diagnosis]], accept: Collection[str] = ()) -> str | None:
    """The failure message, given the calls in the order that they began."""
    acceptance = Acceptance.of(accept)
    incoming = [
        IncomingCall(record, diagnosis.excerpt, exported=diagnosis.exported) for record, diagnosis in calls
    ]
    identified = zip(incoming, identify(incoming, Roster()), strict=True)
    sketched = {
        n: Sketched(call.record, call.exported, who)
        for n, (call, who) in enumerate(identified)
        if call.exported
    }
    if not sketched:
        return "No request with a prompt succeeded inside capture(), so there is no prefix to check."
    found: dict[object, list[tuple[int, int | None, Miss]]] = {}
    for index, earlier, miss in _changes(sketched):
        if not acceptance.covers(miss, agent := sketched[index].identity.agent):
            found.setdefault((agent, miss.reason, miss.location, miss.hint), []).append(
                (index, earlier, miss)
            )
    if not found:
        return None
    lines = [f"The prompt prefix changed in {sum(map(len, found.values()))} of {len(calls)} calls."]
    for (index, earlier, miss), *others in list(found.values())[:_MOST_EXAMPLES]:
        record, agent = calls[index][0], sketched[index].identity.agent
        call = f"Call {index + 1}" + (f", against call {earlier + 1}" if earlier is not None else "")
        more = f" (and {len(others)} more like it)" if others else ""
        lines.append(
            f"  {call}: {fixes.describe(miss)}{more}" + (f", in the agent {agent}." if agent else ".")
        )
        lines += [f"    {line}" for line in (incoming[index].excerpt or "").splitlines()]
        lines.append(f"    Fix: {fixes.usual_fix(miss, record.framework)}")
    return "\n".join(lines)


def _changes(calls: dict[int, Sketched]) -> Iterator[tuple[int, int | None, Miss]]:
    """For each request that breaks an earlier one's prefix: its index, the earlier index, and how."""
    judge, densities = Judge(sys.maxsize, sees_all=True), dict[int, float]()
    for (index, sketched), caller in zip(calls.items(), callers_of(list(calls.values())), strict=True):
        sketch = _in_a_perfect_cache(sketched.exported.sketch)
        density = max(1 / _CHARACTERS_A_TOKEN, _FEWEST_TOKENS / max(1, sketch.ends[-1]))
        call = judge.open(sketch, caller, index)
        usage = _usage(call.lookup, densities.setdefault(caller.habit.family, density))
        miss = judge.judge(call, usage, "hit" if usage.cache_read else "miss", None)
        if not (miss and miss.lost_tokens):
            miss = _rewrite(call)
        earlier = call.change.earlier if call.change else call.lookup.sharer
        judge.close(call, was_processed=True)
        # A block that must be split is one whose text changes ahead of its marker.
        if miss and (miss.reason in _CHANGES or (miss.reason == "marker_misplaced" and miss.offset)):
            yield index, int(earlier.started) if earlier else None, miss._replace(also=())


def _rewrite(call: OpenCall) -> Miss | None:
    """A test's turns are short, so a history that came back changed counts however little it lost."""
    change, sketch = call.change, call.lookup.sketch
    if change is None or change.relation != "turn" or change.start < sketch.head:
        return None
    old = change.earlier.sketch
    is_stored = change.old_start < min(old.last_input, old.last_marker or old.length)
    return (
        change.differences[0] if is_stored and call.lookup.shared < change.end <= sketch.last_answer else None
    )


def _in_a_perfect_cache(sketch: Sketch) -> Sketch:
    """It stores at the application's markers, or everywhere if there are none. Nothing expires."""
    markers = tuple(Marker(position, None, is_implicit) for position, _, is_implicit in sketch.markers)
    if sketch.last_own_marker:
        return replace(
            sketch, rules=CacheRules("markers", sketch.rules.dialect), markers=markers, lifetime=None
        )
    return replace(sketch, rules=CacheRules("prefixes", sketch.rules.dialect), markers=(), lifetime=None)


def _usage(lookup: Lookup, density: float) -> Usage:
    sketch, readable, sharer = lookup.sketch, lookup.held.readable, lookup.sharer
    was_edited = sharer and sketch.cleared_tokens > sharer.sketch.cleared_tokens
    read = round(density * sketch.ends[readable.position]) if readable and not was_edited else 0
    write = round(density * sketch.ends[sketch.last_marker]) - read if sketch.markers else None
    return Usage(round(density * sketch.ends[-1]), 0, read, write)

"""Picks the best combination of changes for each group, and lists every change by what it saves alone."""

import itertools
from collections.abc import Iterator, Mapping

from otel_cache.advice import wording
from otel_cache.advice.layouts import Layout
from otel_cache.advice.results import WhatIf
from otel_cache.advice.savings import MOST_PINGS, Timing
from otel_cache.advice.step import lifetimes_on_offer
from otel_cache.advice.tables import GroupTable, Policy

# Of a group's input cost. A smaller saving is within the error of estimating tokens from sizes.
SMALLEST_SAVING = 0.01
_UNCHANGED = Policy()
_TOO_SMALL = f"that is under {SMALLEST_SAVING:.0%} of what its input cost"
_WITHIN_ERROR = "that is within the model's error"


def what_ifs_of(groups: Mapping[int, GroupTable], error: float) -> tuple[WhatIf, ...]:
    """`error` is the model's, in USD over all groups."""
    what_ifs, together = [], 0.0
    for number, group in groups.items():
        # A saving counts only if it is larger than this, in USD.
        margin = max(error, abs(group.error), SMALLEST_SAVING * group.billed)
        # Each change in a combination has to earn its place.
        best = max(
            _policies(group, margin), key=lambda policy: group.saving(policy) - margin * len(_parts(policy))
        )
        together += group.saving(best) if best != _UNCHANGED else 0
        what_ifs += [_what_if(number, group, change, best, margin) for change in _single_changes(group, best)]
    steps = ", ".join(dict.fromkeys(each.change for each in what_ifs if each.in_all))
    how = f"Make these changes together: {steps}." if steps else "No change is recommended."
    what_ifs.append(WhatIf("all", None, together, bool(steps), how))
    return tuple(sorted(what_ifs, key=lambda each: (-round(each.saving, 9), each.group is not None)))


def _layouts(group: GroupTable) -> list[Layout]:
    tried = [Layout.LAST] if group.has_skipped else sorted(group.layouts, reverse=True)
    return [layout for layout in tried if layout is not Layout.PRESENT and group.places.locations(layout)]


def _lifetimes(group: GroupTable) -> list[Timing]:
    offered = lifetimes_on_offer(group.dialect)
    in_use = group.lifetimes or set(list(offered)[:1])
    return [Timing(lifetime) for lifetime in offered if in_use != {lifetime}]


def _pings(group: GroupTable) -> list[Timing]:
    return [Timing(pings=count + 1) for count in range(MOST_PINGS)] if group.ping_lifetime else []


def _policies(group: GroupTable, margin: float) -> Iterator[Policy]:
    """A fix and a marker may need each other. A lifetime or a ping has to pay by itself."""
    fixes = (False, True) if group.changes else (False,)
    timings = [*_lifetimes(group), *_pings(group)]
    timings = [Timing(), *(timing for timing in timings if group.saving(Policy(timing=timing)) > margin)]
    for fixes_prefix, layout, timing in itertools.product(fixes, [Layout.PRESENT, *_layouts(group)], timings):
        if layout is Layout.PRESENT or not timing.pings:  # pings are replayed with the present markers only
            yield Policy(fixes_prefix, layout, timing)
    if group.unmarked_saving is not None:
        yield Policy(layout=None)


def _parts(policy: Policy) -> list[Policy]:
    """The single changes that make it up."""
    parts = [Policy(policy.fixes_prefix), Policy(layout=policy.layout), Policy(timing=policy.timing)]
    return [part for part in parts if part != _UNCHANGED]


def _single_changes(group: GroupTable, best: Policy) -> Iterator[Policy]:
    """One of each kind: that of the best combination, or else the best of its kind."""
    is_cached = bool(group.lifetimes) or not _layouts(group)
    kinds = [
        [Policy(fixes_prefix=True)] if group.changes else [],
        [Policy(layout=layout) for layout in _layouts(group)],
        [Policy(layout=None)] if group.unmarked_saving is not None else [],
        *([Policy(timing=timing)] for timing in _lifetimes(group)),
        [Policy(timing=timing) for timing in _pings(group)],
    ]
    for changes in filter(None, kinds):
        if chosen := [change for change in changes if change in _parts(best)]:
            yield chosen[0]
        elif is_cached or changes[0].timing == Timing():
            yield max(changes, key=lambda change: round(group.saving(change), 9))


def _what_if(number: int, group: GroupTable, change: Policy, best: Policy, margin: float) -> WhatIf:
    saving, is_in_best = round(group.saving(change), 9), change in _parts(best)
    is_recommended = saving > margin and (is_in_best or _gain_as_substitute(group, change, best) > margin)
    name, how, locations = wording.describe(change, group)
    others = " and ".join(wording.describe(part, group).name for part in _parts(best) if part != change)
    why_not = None
    if is_in_best and not is_recommended:
        how += f" It pays only together with {others}."
    elif is_recommended and not is_in_best:
        how += f" This is second best, to take only in place of {others}."
    elif not is_recommended and saving > margin:
        why_not = f"it adds nothing to {others}"
    elif not is_recommended and saving > 0:
        why_not = _TOO_SMALL if saving <= SMALLEST_SAVING * group.billed else _WITHIN_ERROR
    pings = change.timing.pings or None
    return WhatIf(name, number, saving, is_recommended, how, locations, pings, is_in_best, why_not)


def _gain_as_substitute(group: GroupTable, change: Policy, best: Policy) -> float:
    """What it adds to the best combination in place of one of its kind, as pings for a lifetime."""
    (kind,) = (name for name in Policy._fields if getattr(change, name) != getattr(_UNCHANGED, name))
    with_it, without = (best._replace(**{kind: getattr(policy, kind)}) for policy in (change, _UNCHANGED))
    return group.saving(with_it) - group.saving(without)

"""Picks the best combination of changes for each agent, and lists every change by what it saves alone."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product

from otel_cache.advice import (
    fix_prefix,
    handoff,
    keep_alive,
    lifetime,
    mark,
    send_one_first,
    share_prefix,
    trim_in_steps,
)
from otel_cache.advice.mark import Layout
from otel_cache.advice.results import Edit, Forecast, Subject, WhatIf, Withheld
from otel_cache.advice.tables import Mend, Policy, Table, Tables
from otel_cache.advice.trim_in_steps import INTERVALS, Trim

# Of an agent's input cost. A smaller saving is within the error of estimating tokens from sizes.
SMALLEST_SAVING = 0.01
_FEWEST_CALLS = 5  # that show that a prompt is not reused, or not for long
_TOO_SMALL = f"that is under {SMALLEST_SAVING:.0%} of what its input cost"
_UNCHANGED = Policy()
_WHY_WITHHELD: dict[Withheld, str] = {
    "sampled": "the spans are a sample",
    "memory": "the analysis had to forget requests that could still have been read",
    "too_few_calls": "there are too few calls",
    "unpriced": "there is no price for",
}


def forecast_of(tables: Tables, sampled: Collection[str | None] = ()) -> Forecast:
    """`sampled` has the services of which only some calls were seen."""
    if not tables:
        return Forecast()
    withheld: dict[Subject, Withheld | None] = {
        subject: "sampled" if subject.service in sampled else table.withheld
        for subject, table in tables.items()
    }
    what_ifs: list[WhatIf] = []
    together: dict[Subject, float | None] = {}
    best = {subject: _best_policy(table) for subject, table in tables.items()}
    uncached = {subject for subject in best if best[subject].layout not in (Layout.PRESENT, Layout.LAST)}
    for subject, table in tables.items():
        policy = best[subject]
        if table.sources & uncached:  # there would be no warm conversation to go on from
            policy = policy._replace(mends=tuple(mend for mend in policy.mends if mend != "share_prefix"))
        together[subject], items = _advice_for(subject, table, policy, withheld[subject])
        what_ifs += items
    for item in _for_teams(tables, withheld):
        what_ifs.append(item)
        if item.subject and item.in_all:
            together[item.subject] = (together[item.subject] or 0) + (item.saving or 0)
    what_ifs = [*_one_for_each_edit(what_ifs), all_changes(what_ifs, together)]
    what_ifs.sort(key=lambda each: (-round(each.saving or 0, 9), each.subject is not None))
    priced = [table for table in tables.values() if table.withheld != "unpriced"]
    whole = [table for subject, table in tables.items() if withheld[subject] not in ("unpriced", "sampled")]
    billed, checked = sum(table.billed for table in priced), sum(table.checked for table in whole)
    return Forecast(
        tuple(what_ifs),
        sum(table.calls for table in priced),
        billed,
        round(sum(table.error for table in whole) / checked, 6) if 2 * checked > billed else None,
        round(sum(table.anchored for table in priced) / billed, 6) if billed else None,
        tuple(together.items()),
    )


def _best_policy(table: Table) -> Policy:
    """Each change in it has to earn its place."""
    margin = SMALLEST_SAVING * table.billed
    policies = [policy for policy in _policies(table, margin) if not _lacks_evidence(table, policy)]
    return max(policies, key=lambda each: round(table.saving(each) - margin * len(_parts(each)), 9))


def _advice_for(
    subject: Subject, table: Table, best: Policy, withheld: Withheld | None
) -> tuple[float | None, list[WhatIf]]:
    """What the best combination saves, and the single changes."""
    margin = SMALLEST_SAVING * table.billed
    items = []
    for change in _single_changes(table, best):
        item = _what_if(subject, table, change, best, margin)
        why: Withheld | None = "too_few_calls" if _lacks_evidence(table, change) else None
        is_open = change.lifetime and withheld in ("sampled", "memory")  # missing calls can turn its sign
        if not (withheld or why):
            items.append(item)
        elif item.in_all or item.recommended or is_open or (why and table.saving(change) > margin):
            items.append(
                WhatIf(item.edit, subject, None, withheld=withheld or why, labels=item.labels, code=item.code)
            )
    is_unknown = withheld or (table.calls == 1 and best == _UNCHANGED)
    return None if is_unknown else table.saving(best) * (best != _UNCHANGED), items


def _lacks_evidence(table: Table, policy: Policy) -> bool:
    """Markers are given up, or kept for less long, for what did not happen. That takes several calls."""
    is_shorter = policy.lifetime is not None and policy.lifetime < max(table.lifetimes, default=0)
    if policy.layout is None or is_shorter:
        return table.calls < _FEWEST_CALLS
    return table.calls == 1 and policy.layout is not Layout.PRESENT


def _layouts(table: Table) -> list[Layout]:
    tried = {layout for layout, *_ in table.saved} - {Layout.PRESENT}
    are_all_whole = table.has_one_opening and not table.has_skipped
    whole = [layout for layout in sorted(tried, reverse=True) if layout is Layout.LAST or are_all_whole]
    return [layout for layout in whole if table.places.locations(layout, table.dialect)]


def _timings(table: Table) -> list[list[Policy]]:
    """By kind."""
    can_ping = table.pings.lifetime and not table.pings.are_refused
    return [
        *([Policy(lifetime=seconds)] for seconds in lifetime.other_lifetimes(table.dialect, table.lifetimes)),
        [Policy(pings=count + 1) for count in range(keep_alive.MOST_PINGS) if can_ping],
    ]


def _mends(table: Table) -> list[list[Mend]]:
    """By kind. A team's one prompt is no change to one agent."""
    tried = {mend for *_, needs in table.saved for mend in needs}
    kinds: list[list[Mend]] = [
        ["fix_prefix"],
        ["send_one_first"],
        ["share_prefix"],
        list(map(Trim, INTERVALS)),
    ]
    return [
        kind for kind in kinds if not tried.isdisjoint(kind) and (kind != ["fix_prefix"] or table.changes)
    ]


def _policies(table: Table, margin: float) -> Iterator[Policy]:
    """A mend and a marker may need each other. A lifetime or a ping has to pay by itself."""
    timings = [timing for kind in _timings(table) for timing in kind if table.saving(timing) > margin]
    yield _UNCHANGED
    if table.unmarked_saving is not None:
        yield Policy(layout=None)
    choices = list(product(*[[None, *kind] for kind in _mends(table)]))
    for layout, timing in product((Layout.PRESENT, *_layouts(table)), (_UNCHANGED, *timings)):
        if layout is Layout.PRESENT or not timing.pings:  # pings are replayed with the present markers only
            for mends in choices:
                if not (timing.pings and "send_one_first" in mends):  # each warms the cache for a fan-out
                    yield timing._replace(layout=layout, mends=tuple(filter(None, mends)))


def _parts(policy: Policy) -> list[Policy]:
    """The single changes that make it up."""
    parts = [Policy(mends=(mend,)) for mend in policy.mends]
    parts += [Policy(layout=policy.layout), Policy(lifetime=policy.lifetime), Policy(pings=policy.pings)]
    return [part for part in parts if part != _UNCHANGED]


def _single_changes(table: Table, best: Policy) -> Iterator[Policy]:
    """One of each kind: that of the best combination, or else the best of its kind."""
    is_cached = bool(table.lifetimes) or not _layouts(table)
    kinds = [
        *([Policy(mends=(mend,)) for mend in kind] for kind in _mends(table)),
        [Policy(layout=layout) for layout in _layouts(table)],
        [Policy(layout=None)] if table.unmarked_saving is not None else [],
        *_timings(table),
    ]
    for changes in filter(None, kinds):
        if chosen := [change for change in changes if change in _parts(best)]:
            yield chosen[0]
        elif is_cached or not (changes[0].lifetime or changes[0].pings):
            yield max(changes, key=lambda change: round(table.saving(change), 9))


def _edit(change: Policy, table: Table) -> Edit:
    """`change` is a single one."""
    setting = table.setting
    match change:
        case Policy(mends=(Trim() as trim,)):
            return trim_in_steps.trim_in_steps(trim, setting, drops_turns=table.drops_turns)
        case Policy(mends=("fix_prefix",)):
            return fix_prefix.fix_prefix(table.changes.largest_first(), setting)
        case Policy(mends=("send_one_first",)):
            return send_one_first.send_one_first(setting)
        case Policy(mends=("share_prefix",)):
            return share_prefix.share_prefix(setting)
    if change.layout is None:
        return mark.unmark(table.places, setting)
    if change.layout is not Layout.PRESENT:
        return mark.mark(change.layout, table.places, setting)
    if change.lifetime:
        return lifetime.ask_for(change.lifetime, setting)
    return keep_alive.keep_alive(change.pings, table.pings, setting)


def _what_if(subject: Subject, table: Table, change: Policy, best: Policy, margin: float) -> WhatIf:
    saving, is_in_best, edit = round(table.saving(change), 9), change in _parts(best), _edit(change, table)
    names = {part: _edit(part, table).change for part in _parts(best) if part != change}
    others, why_not = " and ".join(names.values()), None
    # A lifetime and pings do the same job, so either can stand in for the other.
    is_timing = bool(change.lifetime or change.pings) and not is_in_best and saving > margin
    instead_of = tuple(name for part, name in names.items() if is_timing and (part.lifetime or part.pings))
    is_recommended = saving > margin and (is_in_best or bool(instead_of))
    if is_in_best and not is_recommended:
        edit = edit._replace(how=f"{edit.how} It pays only together with {others}.")
    elif instead_of:
        edit = edit._replace(
            how=f"{edit.how} This is second best, to take only in place of {' and '.join(instead_of)}."
        )
    elif not is_recommended and saving > 0:
        why_not = (
            f"it adds nothing to {others or 'the recommended changes'}" if saving > margin else _TOO_SMALL
        )
    mend = Trim(INTERVALS[0]) if edit.turns else next(iter(change.mends), None)
    labels = tuple(sorted((table.labels or {}).items()))
    return WhatIf(
        edit,
        subject,
        saving,
        is_recommended,
        is_in_best,
        instead_of,
        why_not,
        None,
        labels,
        table.code_of(mend),
    )


def _for_teams(tables: Tables, withheld: Mapping[Subject, Withheld | None]) -> Iterator[WhatIf]:
    """One item for each team, under the agent that loses most to its handoffs."""
    for sizes in handoff.teams({subject: table.own_prompts for subject, table in tables.items()}):
        team = {subject: tables[subject] for subject in sizes if subject in tables}
        gains = {subject: table.saved[Layout.PRESENT, None, ("handoff",)] for subject, table in team.items()}
        cost = sum(
            (sum(sizes.values()) - sizes[each]) * table.price_of_longer_prompt for each, table in team.items()
        )
        subject, saving = max(gains, key=gains.__getitem__), round(sum(gains.values()) - cost, 9)
        table, pays = team[subject], saving > SMALLEST_SAVING * sum(each.billed for each in team.values())
        item = WhatIf(
            handoff.one_prompt(list(sizes), table.setting), subject, None, code=table.code_of("handoff")
        )
        if why := withheld[subject]:
            yield item._replace(withheld=why)
        else:
            why_not = _TOO_SMALL if saving > 0 and not pays else None
            yield item._replace(saving=saving, recommended=pays, in_all=pays, why_not=why_not)


def _one_for_each_edit(items: list[WhatIf]) -> Iterator[WhatIf]:
    """An agent that calls several models needs the same edit only once."""
    alike: dict[object, list[WhatIf]] = {}
    for item in sorted(items, key=lambda item: -(item.saving or 0)):
        key = (item.subject and item.subject[:2], item.edit, item.recommended, item.in_all, item.withheld)
        alike.setdefault(key, []).append(item)
    for largest, *others in alike.values():
        subjects = [item.subject for item in (largest, *others) if item.subject]
        shared = [values[0] if len(set(values)) == 1 else None for values in zip(*subjects, strict=True)]
        yield largest._replace(
            subject=Subject(*shared),
            saving=None if largest.saving is None else sum([item.saving or 0 for item in (largest, *others)]),
            labels=tuple(label for label in largest.labels if all(label in item.labels for item in others)),
            models=tuple(sorted({subject.model or "" for subject in subjects})) if shared[3] is None else (),
        )


def all_changes(items: list[WhatIf], together: dict[Subject, float | None]) -> WhatIf:
    steps = ", ".join(dict.fromkeys(each.edit.change for each in items if each.in_all))
    how = f"Make these changes together: {steps}." if steps else "No change is recommended."
    withheld = dict.fromkeys(item.withheld for item in items if item.withheld)
    unpriced = sorted(
        {
            str(model)
            for item in items
            if item.subject and item.withheld == "unpriced"
            for model in item.models or [item.subject.model]
        }
    )
    for why in withheld:
        how += f" Some savings are not known, because {_WHY_WITHHELD[why]}"
        how += f" {', '.join(unpriced)}." if why == "unpriced" else "."
    known = [saving for saving in together.values() if saving is not None]
    is_unknown = not known or (not steps and bool(withheld.keys() - {"too_few_calls"}))
    why_unknown = next(iter(withheld), None) if is_unknown else None
    saving = None if is_unknown else round(sum(known), 9)
    return WhatIf(Edit("all", how), None, saving, bool(steps), withheld=why_unknown)

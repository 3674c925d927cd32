"""Groups misses by the fix that they need: one fault is one cause for each agent."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from otel_cache.advice import fixes
from otel_cache.records.miss import PREFIX_CHANGES, SERVER_EDITS, Miss, Reason
from otel_cache.records.record import CodeLocation
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.calls import NO_SERVICE, OTHER_AGENTS, Series, Service
from otel_cache.report.course import Course, course_of
from otel_cache.report.misses import Loss, Misses, MissKind, costliest_first
from otel_cache.report.summary import Summary
from otel_cache.report.timeline import CallTimes

MOST_CAUSES = 1000
_MOST_EXAMPLES = 3  # of a cause's rows, and of its lines of code
# The place of these tells which option or server changed. For the others, it is where one fault showed.
_TOLD_APART_BY_PLACE: frozenset[Reason] = frozenset({"params_changed", "account_changed"})


@dataclass(frozen=True, eq=False)
class ReportedCause:
    """Misses that have one fix."""

    agent: str | None
    miss: Miss  # a typical one
    fix: str
    is_accepted: bool
    course: Course
    loss: Loss
    calls_by_version: dict[str, int]
    series: list[Series]  # those that lost most, and likewise `code`
    has_other_series: bool
    code: list[CodeLocation]
    has_other_places: bool
    also: list[Reason]
    idle_seconds: tuple[float, ...]
    excerpt: str | None


class _Group(NamedTuple):
    kind: MissKind  # with None for whatever its misses differ in
    is_accepted: bool


def is_accepted(kind: MissKind, acceptance: Acceptance) -> bool:
    return acceptance.covers(Miss(kind.reason, hint=kind.hint), kind.agent)


def causes_of(
    summary: Summary, acceptance: Acceptance, deployed: Collection[Service]
) -> tuple[list[ReportedCause], int]:
    """The costliest first, and how many of the smallest were folded together."""
    groups: dict[_Group, dict[MissKind, Misses]] = defaultdict(dict)
    for kind, misses in summary.misses.items():
        groups[_Group(_shared_by_one_fault(kind), is_accepted(kind, acceptance))][kind] = misses
    folded = costliest_first({group: _loss(kinds.values()) for group, kinds in groups.items()})[MOST_CAUSES:]
    for group, kinds in [(group, groups.pop(group)) for group in folded]:
        shared = MissKind(NO_SERVICE, OTHER_AGENTS, None, group.kind.reason, group.kind.hint, None)
        groups[_Group(shared, group.is_accepted)] |= kinds
    calls: dict[tuple[str | None, str | None], dict[Service, CallTimes]] = defaultdict(dict)
    for (service, agent), activity in summary.activity.items():
        if activity.judged.columns:
            calls[service.name, agent][service] = activity.judged
    causes = []
    for group in costliest_first({group: _loss(kinds.values()) for group, kinds in groups.items()}):
        kind, is_folded = group.kind, group.kind.agent == OTHER_AGENTS
        versions: dict[Service, Misses] = defaultdict(Misses)
        for each, misses in groups[group].items():
            versions[NO_SERVICE if is_folded else each.service].merge(misses)
        own_calls = {} if is_folded else calls[kind.service.name, kind.agent]
        course = course_of(kind.reason, dict(versions), own_calls, deployed, summary.input.end)
        causes.append(_cause(group, groups[group], versions, course))
    return causes, len(folded)


def _shared_by_one_fault(kind: MissKind) -> MissKind:
    has_own_fix = kind.reason in _TOLD_APART_BY_PLACE or kind.place == SERVER_EDITS
    return MissKind(
        Service(kind.service.name),
        kind.agent,
        None if kind.reason in PREFIX_CHANGES else kind.provider,  # each spells its markers in its own way
        kind.reason,
        None if kind.hint == "constant_after" else kind.hint,  # which shows only in some of the calls
        kind.place if has_own_fix else None,
    )


def _loss(parts: Iterable[Misses]) -> Loss:
    return Loss.sum_of(misses.loss for misses in parts)


def _cause(
    group: _Group, kinds: Mapping[MissKind, Misses], versions: Mapping[Service, Misses], course: Course
) -> ReportedCause:
    whole = Misses()
    for misses in versions.values():
        whole.merge(misses)
    typical = kinds[costliest_first({kind: misses.loss for kind, misses in kinds.items()})[0]]
    excerpt = typical.first_excerpt or whole.first_excerpt
    in_order = sorted(versions, key=lambda service: (versions[service].times.start, repr(service)))
    return ReportedCause(
        agent=group.kind.agent,
        miss=typical.first.miss,
        fix=fixes.usual_fix(typical.first.miss, typical.first.framework),
        is_accepted=group.is_accepted,
        course=course,
        loss=whole.loss,
        calls_by_version={each.version: versions[each].loss.calls for each in in_order if each.version},
        series=costliest_first(whole.by_series)[:_MOST_EXAMPLES],
        has_other_series=len(whole.by_series) > _MOST_EXAMPLES,
        code=costliest_first(whole.by_code)[:_MOST_EXAMPLES],
        has_other_places=whole.has_other_places,
        also=sorted(whole.also),
        idle_seconds=whole.idle_seconds,
        excerpt=excerpt and excerpt[1],
    )

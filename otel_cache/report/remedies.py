"""Sets the advice beside the causes: which change mends which, and what is still worth doing."""

from collections import defaultdict
from collections.abc import Sequence

from otel_cache.advice.choice import all_changes
from otel_cache.advice.results import Forecast, WhatIf
from otel_cache.records.miss import PREFIX_CHANGES, Reason
from otel_cache.report.causes import ReportedCause
from otel_cache.report.figures import dollars

HAS_ENDED = "its fault has ended"
_NEGLIGIBLE = 0.1  # of a saving, which is no surer than that
_MENDED: dict[str, frozenset[Reason]] = {
    "fix_prefix": PREFIX_CHANGES - {"history_trimmed"},
    "share_prefix": PREFIX_CHANGES,
    "trim_in_steps": frozenset({"history_trimmed", "messages_changed"}),
    "mark": frozenset({"not_marked", "marker_misplaced"}),
    "send_one_first": frozenset({"concurrent"}),
    **dict.fromkeys(("keep_alive", "ttl_30m", "ttl_1h", "ttl_12h"), frozenset({"expired"})),
}

Agent = tuple[str | None, str | None]  # its service's name, and its own


def mends(change: WhatIf, cause: ReportedCause) -> bool:
    """The two are of one agent."""
    if cause.miss.hint == "handoff":  # one prompt for a team is the `fix_prefix` that names no place
        return change.edit.change == "fix_prefix" and not change.edit.locations
    return cause.miss.reason in _MENDED.get(change.edit.change, ())


def changes_by_agent(forecast: Forecast) -> defaultdict[Agent, list[WhatIf]]:
    changes = defaultdict[Agent, list[WhatIf]](list)
    for change in forecast.what_ifs:
        if change.subject:
            changes[change.subject.service, change.subject.agent].append(change)
    return changes


def without_ended_faults(forecast: Forecast, causes: Sequence[ReportedCause]) -> Forecast:
    """The replay covers the whole period, but what a fault lost before it ended can no longer be avoided."""
    causes_of = defaultdict[Agent, list[ReportedCause]](list)
    for cause in causes:
        causes_of[cause.course.service.name, cause.agent].append(cause)
    changes, together, is_changed = list[WhatIf](), dict(forecast.by_subject), False
    for agent, before in changes_by_agent(forecast).items():
        after = [_still_to_do(change, causes_of[agent]) for change in before]
        changes += after
        if after != before:
            is_changed = True
            savings = {
                subject: saving for subject, saving in together.items() if subject[:2] == agent and saving
            }
            left = sum(savings.values()) - _in_all(before) + _in_all(after)
            left = max(0, left) if any(change.in_all for change in after) else 0
            together |= {
                subject: saving * left / sum(savings.values()) for subject, saving in savings.items()
            }
    if not is_changed:
        return forecast
    changes.append(all_changes(changes, together))
    changes.sort(key=lambda change: (-(change.saving or 0), change.subject is not None))
    return forecast._replace(what_ifs=tuple(changes), by_subject=tuple(together.items()))


def _in_all(changes: Sequence[WhatIf]) -> float:
    return sum(change.saving or 0 for change in changes if change.in_all)


def _still_to_do(change: WhatIf, causes: Sequence[ReportedCause]) -> WhatIf:
    mended = [cause for cause in causes if mends(change, cause)]
    ended = sum(cause.loss.tokens or 0 for cause in mended if cause.course.status == "ended")
    share = ended / max(1, sum(cause.loss.tokens or 0 for cause in mended))
    if share <= _NEGLIGIBLE or not (change.recommended or change.in_all or change.withheld):
        return change
    if share >= 1 - _NEGLIGIBLE:
        return change._replace(recommended=False, in_all=False, instead_of=(), why_not=HAS_ENDED)
    if not change.saving or change.saving < 0:
        return change
    past = change.saving * share
    how = f"{change.edit.how} Its saving leaves out {dollars(past)} that was lost to a fault which has ended."
    return change._replace(saving=round(change.saving - past, 9), edit=change.edit._replace(how=how))

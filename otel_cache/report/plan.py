"""The advice in the order that it is read: what to do, with its alternatives, and then the rest."""

from typing import NamedTuple

from otel_cache.advice.results import WhatIf
from otel_cache.report.figures import Money
from otel_cache.report.remedies import HAS_ENDED, changes_by_agent
from otel_cache.report.report import Report


class Recommendation(NamedTuple):
    change: WhatIf
    alternatives: list[WhatIf]


class Plan(NamedTuple):
    steps: list[Recommendation]
    smaller: list[WhatIf]  # the steps beyond the limit
    overlap: float  # what the steps save together, less the sum of what each saves alone
    unknown: list[WhatIf]  # these may pay, but their saving is withheld
    others: list[WhatIf]
    money: Money

    @property
    def smaller_saving(self) -> float:
        return sum(change.saving or 0 for change in self.smaller)


def plan_of(report: Report, most: int) -> Plan:
    forecast = report.advice
    advised, rest = forecast.listed(is_advised=True), forecast.listed(is_advised=False)
    chosen, by_agent = [change for change in advised if change.in_all], changes_by_agent(forecast)
    steps, placed = [], set[int]()
    for change in chosen[:most]:
        assert change.subject
        own = by_agent[change.subject.service, change.subject.agent]
        alternatives = [
            each for each in own if change.edit.change in each.instead_of and id(each) not in placed
        ]
        placed.update(map(id, alternatives))
        steps.append(Recommendation(change, alternatives))
    shown = [each.saving for step in steps for each in (step.change, *step.alternatives)]
    money = Money.for_all([*shown, forecast.avoidable, report.total.cost])
    overlap = (forecast.avoidable or 0) - sum(change.saving or 0 for change in chosen)
    unknown = [change for change in rest if change.withheld and change.why_not != HAS_ENDED]
    return Plan(
        steps,
        chosen[most:],
        overlap if abs(overlap) >= money.smallest else 0,
        unknown,
        [change for change in rest if not change.withheld or change.why_not == HAS_ENDED],
        money,
    )

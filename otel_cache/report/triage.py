"""Sorts the causes by what their reader should do about them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from otel_cache.advice.results import Forecast, WhatIf
from otel_cache.report.calls import OTHER_AGENTS
from otel_cache.report.causes import ReportedCause
from otel_cache.report.course import HOUR
from otel_cache.report.remedies import Agent, changes_by_agent, mends
from otel_cache.report.tally import Tally

# `minor` is small, or has no fix that saves much.
Priority = Literal["act", "ended", "accepted", "minor"]

_SMALLEST_SHARE = 0.02  # of an agent's input. A healthy one loses less to chance.
_SHARE_OF_EXPIRY = 0.2  # every cache expires now and then, so less than this is tuning and no fault
_FEWEST_CALLS = 3  # from which a cause that has only just begun is judged by its own time


class Problem(NamedTuple):
    cause: ReportedCause
    priority: Priority
    remedy: WhatIf | None  # the recommended change that mends it

    @property
    def edit(self) -> str:
        """A `fix_prefix` that names places only repeats the fixes of all its causes."""
        edit = self.remedy.edit if self.remedy else None
        return (
            self.cause.fix if edit is None or (edit.change == "fix_prefix" and edit.locations) else edit.how
        )


def triage(
    causes: Sequence[ReportedCause], forecast: Forecast, agents: Mapping[Agent, Tally]
) -> list[Problem]:
    """In the order of `causes`."""
    changes, problems = changes_by_agent(forecast), []
    for cause in causes:
        agent = (cause.course.service.name, cause.agent)
        tried = [change for change in changes[agent] if mends(change, cause)]
        remedy = next((change for change in tried if change.in_all), None)
        priority: Priority = "minor"
        if cause.is_accepted:
            priority = "accepted"
        elif cause.agent == OTHER_AGENTS or not (remedy or _is_large(cause, agents.get(agent))):
            priority = "minor"
        elif cause.course.status == "ended":
            priority = "ended"
        elif _is_worth_fixing(cause, tried, agents.get(agent)):
            priority = "act"
        problems.append(Problem(cause, priority, remedy))
    return problems


def most_urgent_first(problems: Sequence[Problem]) -> list[Problem]:
    """What a deploy broke, and then by the loss an hour."""

    def urgency(problem: Problem) -> tuple[bool, float, float]:
        course = problem.cause.course
        hours = max(1, course.seconds / HOUR)  # so that a few misses just now outrank nothing
        return course.began_with_deploy, (course.loss.cost or 0) / hours, (course.loss.tokens or 0) / hours

    return sorted(problems, key=urgency, reverse=True)


def _is_large(cause: ReportedCause, agent: Tally | None) -> bool:
    if agent is None or not agent.input_tokens:
        return bool(cause.loss.tokens)
    course, tokens_a_call = (
        cause.course,
        agent.input_tokens / max(1, agent.calls - agent.outcomes["no_usage"]),
    )
    share = (cause.loss.tokens or 0) / agent.input_tokens
    if course.loss.calls >= _FEWEST_CALLS:
        share = max(share, (course.loss.tokens or 0) / (course.agent_calls * tokens_a_call))
    return share >= _SMALLEST_SHARE


def _is_worth_fixing(cause: ReportedCause, tried: Sequence[WhatIf], agent: Tally | None) -> bool:
    """Some fixes have a fee. The replay says little of a fault that a deploy has only just brought."""
    reason, savings = cause.miss.reason, [change.saving for change in tried]
    if cause.course.began_with_deploy or agent is None:
        return True
    if reason == "expired":
        if not savings or None in savings:
            return (cause.loss.tokens or 0) >= _SHARE_OF_EXPIRY * agent.input_tokens
        return max(filter(None, savings), default=0) >= _SHARE_OF_EXPIRY * (agent.input_cost or 0)
    has_a_fee = reason in ("not_marked", "history_trimmed") or cause.miss.hint == "handoff"
    return not has_a_fee or not savings or None in savings or any(change.in_all for change in tried)

"""When a cause began, with which deploy, and whether it still goes on."""

import math
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from otel_cache.records.miss import Reason
from otel_cache.report.calls import Service
from otel_cache.report.deploys import SHORTEST_ABSENCE
from otel_cache.report.misses import Loss, Misses
from otel_cache.report.timeline import CallTimes

# `quiet` has not been seen lately, but nothing shows that it was fixed.
Status = Literal["ongoing", "quiet", "ended"]

HOUR = 3600
_SHORTEST_RATED = 300  # seconds, from which a loss is scaled to an hour
# These come and go with the traffic, so only a new version ends them.
_OF_TRAFFIC: frozenset[Reason] = frozenset({"expired", "concurrent", "unexplained", "history_unread"})


class Course(NamedTuple):
    began: float  # stray misses of earlier versions aside
    service: Service  # in which it began
    began_with_deploy: bool
    may_be_older: bool  # it was there as soon as it could be seen
    last_seen: float
    status: Status
    seconds: float  # from its beginning to the end of the period
    loss: Loss  # in that time
    agent_calls: float  # in that time

    @property
    def cost_an_hour(self) -> float | None:
        if self.status == "ended" or self.loss.cost is None or self.seconds < _SHORTEST_RATED:
            return None
        return self.loss.cost * HOUR / self.seconds


def course_of(
    reason: Reason,
    misses: Mapping[Service, Misses],
    calls: Mapping[Service, CallTimes],
    deployed: Collection[Service],
    end: float,
) -> Course:
    """`calls` has the judged calls of the cause's agent. `end` is that of the period."""
    calls = {**{service: each.times for service, each in misses.items()}, **calls}  # if they were folded
    faulty, follows_healthy = _faulty_versions(misses, calls)
    service = min(faulty, key=lambda service: misses[service].times.start)
    own = misses[service].times
    recent = [each for each in misses.values() if each.times.start >= own.start]
    loss = Loss.sum_of(each.loss for each in recent)
    was_healthy_at_first = own.is_absent(calls[service].without(own), calls[service].start, own.start)
    times, every = CallTimes.sum_of(each.times for each in misses.values()), CallTimes.sum_of(calls.values())
    since = CallTimes.sum_of(each.times for each in recent)
    return Course(
        began=own.start,
        service=service,
        began_with_deploy=service in deployed and follows_healthy and not was_healthy_at_first,
        may_be_older=not (follows_healthy or was_healthy_at_first),
        last_seen=times.end,
        status=_status(reason, since, times.end, every, [calls[each] for each in faulty], end),
        seconds=end - own.start,
        loss=loss,
        agent_calls=max(loss.calls, every.calls_between(own.start, math.inf)),
    )


def _faulty_versions(
    misses: Mapping[Service, Misses], calls: Mapping[Service, CallTimes]
) -> tuple[list[Service], bool]:
    """The latest run of versions that had the fault, and whether one before them is known not to have.

    A healthy version has stray misses too, as when it takes over a conversation from a faulty one.
    """

    def loss_a_call(service: Service) -> float:
        return (misses[service].loss.tokens or misses[service].loss.calls) / calls[service].calls

    in_order = sorted(calls, key=lambda service: (calls[service].start, repr(service)))
    worst = max((each for each in in_order if each in misses), key=lambda each: misses[each].loss.size)
    share, faulty, clean_calls = misses[worst].loss.calls / calls[worst].calls, list[Service](), 0
    for service in reversed(in_order):
        if service in misses and 4 * loss_a_call(service) >= loss_a_call(worst):
            faulty.append(service)
            clean_calls = 0
        elif faulty:
            clean_calls += calls[service].calls
            if clean_calls * share >= 3:  # fewer calls might not have shown it
                return faulty, True
    return faulty, False


def _status(
    reason: Reason, misses: CallTimes, last_seen: float, calls: CallTimes, faulty: list[CallTimes], end: float
) -> Status:
    if misses.is_absent(calls.without(misses), last_seen, calls.end):
        if all(version.is_absent(calls.without(version), version.end, calls.end) for version in faulty):
            return "ended"
        return "ended" if calls.end - last_seen >= SHORTEST_ABSENCE and reason not in _OF_TRAFFIC else "quiet"
    longest_pause = max((resumed - paused for paused, resumed in calls.pauses()), default=0)
    longest_pause += 2 * calls.column_seconds  # which is how much of one the columns may hide
    return "quiet" if end - calls.end > max(HOUR, 2 * longest_pause) else "ongoing"

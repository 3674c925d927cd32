"""Finds the versions that began within the period, as against those that were there before it."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from otel_cache.report.activity import Activity
from otel_cache.report.calls import Service
from otel_cache.report.timeline import CallTimes

# Seconds. A shorter time without some calls may be one long conversation, or one test, of other calls.
SHORTEST_ABSENCE = 600


class Deploy(NamedTuple):
    time: float  # of its first call
    service: Service
    last_call: float


def deploys_in(activity: Mapping[tuple[Service, str | None], Activity]) -> list[Deploy]:
    by_name: dict[str | None, dict[Service, CallTimes]] = defaultdict(lambda: defaultdict(CallTimes))
    for (service, _), calls in activity.items():
        if service.version:
            by_name[service.name][service].merge(calls.judged)
            by_name[service.name][service].merge(calls.unjudged)
    deploys = []
    for versions in by_name.values():
        first, *later = sorted(versions, key=lambda service: (versions[service].start, repr(service)))
        every = CallTimes.sum_of(versions.values())
        deploys += [
            Deploy(versions[service].start, service, versions[service].end)
            for service in later
            if _replaces(versions[service], versions[first], every)
            or _is_new(service, first, versions[service], every)
        ]
    return sorted(deploys, key=lambda deploy: (deploy.time, repr(deploy)))


def _replaces(new: CallTimes, old: CallTimes, every: CallTimes) -> bool:
    return old.end <= new.start or (
        old.end < new.end and old.is_absent(every.without(old), old.end, every.end)
    )


def _is_new(version: Service, first: Service, calls: CallTimes, every: CallTimes) -> bool:
    """In the middle of a rollout, the old version's first call comes late only by chance."""
    if _is_lower(version, first):
        return False
    may_be_new = _is_lower(first, version) or calls.start - every.start >= SHORTEST_ABSENCE
    return may_be_new and calls.is_absent(every.without(calls), every.start, calls.start)


def _is_lower(one: Service, other: Service) -> bool:
    """Only dotted numbers have an order."""
    found = [re.fullmatch(r"v?(\d{1,9}(\.\d{1,9})+)", service.version or "") for service in (one, other)]
    numbers = [list(map(int, match[1].split("."))) for match in found if match]
    return len(numbers) == 2 and numbers[0] < numbers[1]

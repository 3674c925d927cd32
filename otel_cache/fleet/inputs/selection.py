"""Which calls the command asks for, and what to say where there are none."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.report.calls import NO_NAME
from otel_cache.report.figures import moment

_MOST_NAMED_SERVICES = 20


class Selection(NamedTuple):
    """Calls before `since` are kept, to warm the model. Times are in seconds since the epoch."""

    services: Collection[str] = ()  # none for all
    since: float = 0
    until: float = math.inf
    period: str = "the period"  # as the user named it


@dataclass(slots=True)
class Found:
    """What the inputs held, whether or not it was asked for."""

    services: set[str | None] = field(default_factory=set)
    earliest: float = math.inf  # of the calls of the services asked for
    latest: float = -math.inf
    has_any_in_period: bool = False

    def keeps(self, selection: Selection, service: str | None, start: float) -> bool:
        if service in selection.services or len(self.services) < _MOST_NAMED_SERVICES:
            self.services.add(service)
        if selection.services and service not in selection.services:
            return False
        self.earliest, self.latest = min(self.earliest, start), max(self.latest, start)
        self.has_any_in_period |= selection.since <= start < selection.until
        return start < selection.until

    def merge(self, other: "Found") -> None:
        self.services |= other.services
        self.earliest, self.latest = min(self.earliest, other.earliest), max(self.latest, other.latest)
        self.has_any_in_period |= other.has_any_in_period

    def notes(self, selection: Selection) -> Iterator[str]:
        names = sorted(name or NO_NAME for name in self.services)[:_MOST_NAMED_SERVICES]
        for service in selection.services:
            if names and service not in self.services:
                yield f"No call is of the service {service}. The spans have: {', '.join(names)}."
        if self.earliest <= self.latest and not self.has_any_in_period:
            yield (
                f"No call is within {selection.period}."
                f" The last began at {moment(self.latest)}, and the first at {moment(self.earliest)}."
            )

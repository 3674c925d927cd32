"""All that a report says, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from otel_cache.advice.results import Forecast
from otel_cache.records.record import CodeLocation
from otel_cache.report.calls import Series
from otel_cache.report.summary import Summary

# Below this share of calls, spans are a sample. A few are lost in any export.
ALL_SEEN = 0.99


class Group(NamedTuple):
    """The calls that one change applies to."""

    series: Series
    code: CodeLocation | None  # of the first


@dataclass(frozen=True)
class Report:
    summary: Summary
    forecast: Forecast = field(default_factory=Forecast)
    groups: Sequence[Group] = ()  # by `WhatIf.group`
    seen: float | None = None  # the share of calls that sampling let through, where that can be told
    notes: Sequence[str] = ()

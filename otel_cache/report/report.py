"""All that a report says, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from otel_cache.advice.results import Forecast
from otel_cache.report.summary import Summary

# Below this share of calls, spans are a sample. A few are lost in any export.
ALL_SEEN = 0.99


@dataclass(frozen=True)
class Report:
    summary: Summary
    forecast: Forecast = field(default_factory=Forecast)
    seen: float | None = None  # the share of calls that sampling let through, where that can be told
    notes: Sequence[str] = ()

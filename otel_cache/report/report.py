"""All that a report says, as data. The text, the JSON and the page all show this."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from otel_cache.advice.results import Forecast
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.calls import OTHER_SERIES, JudgedCall, Series
from otel_cache.report.causes import ReportedCause, causes_of
from otel_cache.report.deploys import Deploy, deploys_in
from otel_cache.report.summary import Row, Summary
from otel_cache.report.tally import Tally

# Below this share of calls, spans are a sample. A few are lost in any export.
ALL_SEEN = 0.99
MOST_SERIES = 1000

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Report:
    """What it derives is worked out once, so the summary must not change while the report is in use."""

    summary: Summary
    forecast: Forecast = field(default_factory=Forecast)
    seen: float | None = None  # the share of calls that sampling let through, where that can be told
    notes: Sequence[str] = ()
    acceptance: Acceptance = field(default_factory=Acceptance)

    @functools.cached_property
    def total(self) -> Tally:
        return Tally.sum_of(self.summary.rows.values())

    def grouped(self, key: Callable[[Row], _Key]) -> dict[_Key, Tally]:
        """The costliest first."""
        groups: dict[_Key, Tally] = defaultdict(Tally)
        for row, tally in self.summary.rows.items():
            groups[key(row)].merge(tally)
        ranked = sorted(sorted(groups, key=repr), key=lambda name: groups[name].size, reverse=True)
        return {name: groups[name] for name in ranked}

    @functools.cached_property
    def _every_series(self) -> dict[Series, Tally]:
        return self.grouped(lambda row: row.series)

    @functools.cached_property
    def series(self) -> dict[Series, Tally]:
        """The costliest, and then the rest folded together: by agent and model, as far as there is room."""
        ranked = list(self._every_series.items())
        shown: dict[Series, Tally] = defaultdict(Tally)
        for rank, (series, tally) in enumerate(ranked):
            if rank >= MOST_SERIES:
                series = series._replace(labels=None)
            has_room = series in shown or len(shown) < 2 * MOST_SERIES
            shown[series if has_room else OTHER_SERIES].merge(tally)
        return dict(shown)

    @property
    def folded_series(self) -> int:
        return max(0, len(self._every_series) - MOST_SERIES)

    @functools.cached_property
    def latest(self) -> list[tuple[int, JudgedCall]]:
        """Each with its number."""
        calls = self.summary.latest()
        return list(enumerate(calls, self.total.calls - len(calls) + 1))

    @functools.cached_property
    def deploys(self) -> list[Deploy]:
        return deploys_in(self.summary.activity)

    @functools.cached_property
    def _causes(self) -> tuple[list[ReportedCause], int]:
        return causes_of(self.summary, self.acceptance, {deploy.service for deploy in self.deploys})

    @property
    def causes(self) -> list[ReportedCause]:
        """The costliest first."""
        return self._causes[0]

    @property
    def folded_causes(self) -> int:
        return self._causes[1]

"""All that a report says, as data. The text, the JSON and the page all show this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from otel_cache.advice.results import Forecast
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.accounts import Account, accounts_of, grouped
from otel_cache.report.activity import FirstChunks, first_chunks
from otel_cache.report.calls import OTHER_SERIES, JudgedCall, Series
from otel_cache.report.causes import ReportedCause, causes_of
from otel_cache.report.chargeback import as_csv
from otel_cache.report.deploys import Deploy, deploys_in
from otel_cache.report.figures import Money
from otel_cache.report.remedies import Agent, without_ended_faults
from otel_cache.report.summary import Row, Summary
from otel_cache.report.tally import Tally
from otel_cache.report.triage import Priority, Problem, most_urgent_first, triage

# Below this share of calls, spans are a sample. A few are lost in any export.
ALL_SEEN = 0.99
MOST_SERIES = 1000

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Report:
    """What it derives is worked out once, so the summary must not change while the report is in use."""

    summary: Summary
    forecast: Forecast = field(default_factory=Forecast)  # for the whole period; `advice` is what is shown
    seen: float | None = None  # the share of calls that sampling let through, where that can be told
    notes: Sequence[str] = ()
    sampled: frozenset[str | None] = frozenset()  # the services whose spans may be a sample
    lacks_calls: bool = False  # some input was skipped, and nothing tells whose calls it had
    acceptance: Acceptance = field(default_factory=Acceptance)

    @cached_property
    def total(self) -> Tally:
        return Tally.sum_of(self.summary.rows.values())

    def as_csv(self) -> str:
        rows = self.summary.rows
        partial = {row.charged_to for row in rows if self.lacks_calls or row.service in self.sampled}
        return as_csv(self.summary.by, ((row.charged_to, tally) for row, tally in rows.items()), partial)

    @property
    def money(self) -> Money:
        return Money.for_all([self.total.cost])

    @cached_property
    def accounts(self) -> dict[Row, Account]:
        return accounts_of(self.summary.rows, self.advice)

    def grouped(self, key: Callable[[Row], _Key]) -> dict[_Key, Account]:
        """The costliest first."""
        return grouped((key(row), account) for row, account in self.accounts.items())

    @cached_property
    def agents(self) -> dict[Agent, Account]:
        return self.grouped(lambda row: (row.service, row.series.agent))

    @cached_property
    def has_several_services(self) -> bool:
        return len({service for service, _ in self.agents}) > 1

    @cached_property
    def models(self) -> dict[Series, Account]:
        return self.grouped(lambda row: Series(row.series.provider, row.series.model, ()))

    @cached_property
    def every_series(self) -> dict[Series, Account]:
        return self.grouped(lambda row: row.series)

    @cached_property
    def series(self) -> dict[Series, Account]:
        """The costliest, and then the rest folded together: by agent and model, as far as there is room."""
        ranked = list(self.every_series.items())
        rest = list(
            grouped((series._replace(labels=None), each) for series, each in ranked[MOST_SERIES:]).items()
        )
        last = [(OTHER_SERIES, account) for _, account in rest[MOST_SERIES:]]
        return grouped([*ranked[:MOST_SERIES], *rest[:MOST_SERIES], *last]) if rest else self.every_series

    @property
    def folded_series(self) -> int:
        return max(0, len(self.every_series) - MOST_SERIES)

    @cached_property
    def latest(self) -> list[tuple[int, JudgedCall]]:
        """Each with its number."""
        calls = self.summary.latest()
        return list(enumerate(calls, self.total.calls - len(calls) + 1))

    @cached_property
    def first_chunks(self) -> list[FirstChunks]:
        return first_chunks(self.summary.activity)

    @cached_property
    def deploys(self) -> list[Deploy]:
        return deploys_in(self.summary.activity)

    @cached_property
    def _causes(self) -> tuple[list[ReportedCause], int]:
        return causes_of(self.summary, self.acceptance, {deploy.service for deploy in self.deploys})

    @property
    def causes(self) -> list[ReportedCause]:
        """The costliest first."""
        return self._causes[0]

    @property
    def folded_causes(self) -> int:
        return self._causes[1]

    @cached_property
    def advice(self) -> Forecast:
        return without_ended_faults(self.forecast, self.causes)

    @cached_property
    def problems(self) -> list[Problem]:
        """One for each cause."""
        return triage(self.causes, self.advice, {agent: each.tally for agent, each in self.agents.items()})

    def problems_of(self, priority: Priority) -> list[Problem]:
        found = [problem for problem in self.problems if problem.priority == priority]
        return most_urgent_first(found) if priority == "act" else found

"""A report beside its baseline."""

from typing import NamedTuple

from otel_cache.report.calls import Series


class Figures(NamedTuple):
    """Money is for an average call that has the figure, so that runs of different lengths compare."""

    calls: int
    hit_rate: float | None
    measured: float | None
    cost_per_call: float | None
    lost_cost_per_call: float | None


class Pair(NamedTuple):
    before: Figures | None
    after: Figures | None


class Comparison(NamedTuple):
    total: Pair
    series: dict[Series, Pair]
    agents: dict[Series, Pair]  # for each agent and model, whatever the labels
    reasons: dict[str, tuple[int, int | None]]  # faulty calls. None if this run could not have shown them.
    doubts: list[str]  # why a fall may be no improvement

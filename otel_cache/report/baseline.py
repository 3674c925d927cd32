"""Compares a report with an earlier one. Both are given as the data of their JSON."""

import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import msgspec

from otel_cache.records.record import CodeLocation, LabelValue, agent_of
from otel_cache.records.usage import CACHE_OUTCOMES
from otel_cache.report.calls import Series
from otel_cache.report.checks import Checks
from otel_cache.report.comparison import Comparison, Figures, Pair
from otel_cache.report.figures import listed, percent, plural
from otel_cache.report.report import ALL_SEEN

FORMAT_VERSION = 1  # of the report's JSON. Release 0.1 wrote none, which is version 0.

_Amount = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
_Key = TypeVar("_Key")


class _Version(msgspec.Struct):
    format_version: _Count = 0


class _Code(msgspec.Struct):
    function: str


class _Sums(msgspec.Struct):
    """A row or the total. Whatever has a default came after release 0.1, or is of one of the two alone."""

    calls: _Count
    hit_rate: _Amount | None
    cache_read: _Amount | None
    cache_write: _Amount | None
    uncached: _Amount | None
    cost: _Amount | None
    outcomes: dict[str, _Count]
    reasons: dict[str, _Count]
    errors: _Count
    unpriced: _Count
    measured: _Amount | None = None
    lost_cost: _Amount | None = None
    judged_calls: _Count | None = None
    seen: _Amount | None = None
    provider: str | None = None
    model: str | None = None
    labels: dict[str, LabelValue] | None = None
    code: _Code | None = None
    agent: str | msgspec.UnsetType | None = msgspec.UNSET

    @property
    def priced(self) -> int:
        """A call that failed has no usage, and must not make the others look cheap."""
        return max(0, self.calls - self.outcomes.get("no_usage", 0) - self.unpriced)

    @property
    def judged(self) -> int:
        rated = sum(self.outcomes.get(outcome, 0) for outcome in CACHE_OUTCOMES)
        return rated if self.judged_calls is None else self.judged_calls


class _Cause(msgspec.Struct):
    lost_cost: _Amount | None


class _Stored(_Version, kw_only=True):
    total: _Sums
    series: list[_Sums]
    causes: list[_Cause]

    @property
    def is_sample(self) -> bool:
        return self.total.seen is not None and self.total.seen < ALL_SEEN


class Baseline:
    def __init__(self, document: object) -> None:
        """Raises ValueError, with the reason, for anything but a report that this release can read."""
        try:
            if (version := msgspec.convert(document, _Version).format_version) > FORMAT_VERSION:
                raise ValueError(
                    f"its format is version {version}, from a later otel-cache. Upgrade to read it"
                )
            self._before = msgspec.convert(document, _Stored)
        except (msgspec.ValidationError, OverflowError) as error:
            raise ValueError(
                f"it is not the JSON of `otel-cache run` or `otel-cache analyze`: {error}"
            ) from None
        total = self._before.total
        if version == 0 and total.cost is not None and total.hit_rate is not None:
            total.lost_cost = sum(cause.lost_cost or 0 for cause in self._before.causes)
        self._names_agents = all(row.agent is not msgspec.UNSET for row in self._before.series)

    def compare(self, document: Mapping[str, Any], checks: Checks) -> Comparison:
        before, after = self._before, msgspec.convert(document, _Stored)
        tried = _grouped(after.series, self._plain_agent)
        is_cut_short = checks.is_running or bool(checks.exit_status)
        untested, absent = Counter[str](), []
        for agent, rows in _grouped(before.series, self._plain_agent).items():
            was, now = (sum(row.judged for row in side) for side in (rows, tried.get(agent, ())))
            if was and not now:
                absent.append(agent or "the calls with no agent")
            for reason, faults in _faults(rows).items():
                # A first call cannot miss. Enough others would have shown the fault twice.
                is_enough = now >= was or (not is_cut_short and (now - 1) * faults >= 2 * was)
                if not (now and is_enough) or (after.is_sample and not before.is_sample):
                    untested[reason] += faults
        old, new = _faults([before.total]), _faults([after.total])
        return Comparison(
            Pair(_figures([before.total]), _figures([after.total])),
            _pairs(before, after, self._series),
            _pairs(before, after, lambda row: self._series(row)._replace(labels=())),
            {
                reason: (
                    old[reason],
                    None if 0 < old[reason] - new[reason] <= 2 * untested[reason] else new[reason],
                )
                for reason in sorted(old | new)
            },
            list(_doubts(before, after, checks, absent)),
        )

    def _series(self, row: _Sums) -> Series:
        labels = None if row.labels is None else tuple(sorted(row.labels.items()))
        if self._names_agents:
            return Series(row.provider, row.model, labels, row.agent or None)
        # Release 0.2 told only calls with no labels apart by their function, and 0.1 told none.
        is_by_function = self._before.format_version > 0 and labels == ()
        code = CodeLocation(row.code.function, "", 0) if row.code and is_by_function else None
        return Series(row.provider, row.model, labels, agent_of(row.labels or {}, None, code))

    def _plain_agent(self, row: _Sums) -> str:
        """Without the number that hindsight gave it, which a fix to its prompt may change."""
        return re.sub(r"#\d+$", "", self._series(row).agent or "")


def _doubts(before: _Stored, after: _Stored, checks: Checks, absent: Sequence[str]) -> Iterator[str]:
    was, now = before.total, after.total
    if checks.is_running:
        yield "The comparison with the baseline is not final, because the program is still running."
    elif checks.exit_status:
        yield f"The comparison with the baseline may mislead: the exit status was {checks.exit_status}."
    if not now.judged:
        why = "no call was seen" if not now.calls else "no call could be judged"
        why = "every call failed" if 0 < now.calls == now.errors else why
        yield f"Nothing can be compared with the baseline, because {why}."
        return
    if absent:
        yield f"The comparison with the baseline lacks {listed(absent)}, which had no call to judge."
    covered = [min(side.judged, side.priced) / max(1, side.calls) for side in (was, now)]
    if covered[1] < 0.9 * covered[0]:
        yield (
            f"The comparison with the baseline covers {percent(covered[1])} of {plural(now.calls, 'call')}."
            " The others failed, had no price or could not be judged."
        )
    if before.is_sample != after.is_sample:
        yield "The comparison with the baseline has a sample on one side, which shows fewer faults."


def _grouped(rows: Iterable[_Sums], key: Callable[[_Sums], _Key]) -> dict[_Key, list[_Sums]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def _pairs(before: _Stored, after: _Stored, key: Callable[[_Sums], Series]) -> dict[Series, Pair]:
    old, new = (
        {series: _figures(rows) for series, rows in _grouped(side.series, key).items()}
        for side in (before, after)
    )
    return {series: Pair(old.get(series), new.get(series)) for series in new | old}


def _faults(rows: Iterable[_Sums]) -> Counter[str]:
    faults = Counter[str]()
    for row in rows:
        faults.update(row.reasons)
    del faults["first_seen"]
    return faults


def _figures(rows: Sequence[_Sums]) -> Figures:
    rated = [row for row in rows if row.hit_rate is not None]
    return Figures(
        sum(row.calls for row in rows),
        _mean(
            (row.cache_read, (row.cache_read or 0) + (row.cache_write or 0) + (row.uncached or 0))
            for row in rated
        ),
        _mean((row.measured * row.calls, row.calls) for row in rows if row.measured is not None),
        _mean((row.cost, row.priced) for row in rows),
        _mean((row.lost_cost, min(row.judged, row.priced)) for row in rows),
    )


def _mean(parts: Iterable[tuple[float | None, float]]) -> float | None:
    """Of sums, each with its count. A sum that is unknown takes its count with it."""
    known = [(amount, count) for amount, count in parts if amount is not None]
    whole = sum(count for _, count in known)
    mean = sum(amount for amount, _ in known) / whole if whole else math.nan
    return mean if math.isfinite(mean) else None

"""Compares a report with an earlier one. Both are given as the data of their JSON."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from otel_cache.report.calls import Series

FORMAT_VERSION = 1  # of the report's JSON. Release 0.1 wrote none, which is version 0.

Document = Mapping[str, Any]


class Figures(NamedTuple):
    """Money is for an average call, so that runs of different lengths compare."""

    calls: int
    hit_rate: float | None
    measured: float | None
    cost_per_call: float | None
    lost_cost_per_call: float | None


class Row(NamedTuple):
    series: Series
    before: Figures | None
    after: Figures | None


class Comparison(NamedTuple):
    before: Figures
    after: Figures
    rows: list[Row]
    reasons: dict[str, tuple[int, int]]  # faulty calls, before and after


@dataclass(frozen=True)
class Baseline:
    version: int
    total: Figures
    rows: dict[Series, Figures]
    faults: Counter[str]

    @classmethod
    def of(cls, document: Document) -> "Baseline":
        """Raises ValueError, with the reason, for anything but a report that this release can read."""
        try:
            version = int(document.get("format_version", 0))
            if version <= FORMAT_VERSION:
                return cls._of(document, version, by_function=version > 0)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise ValueError("it is not the JSON of `otel-cache run` or `otel-cache analyze`") from None
        raise ValueError(f"its format is version {version}, from a later otel-cache. Upgrade to read it")

    @classmethod
    def _of(cls, document: Document, version: int, *, by_function: bool) -> "Baseline":
        rows: dict[Series, list[Document]] = {}
        for row in document["series"]:
            rows.setdefault(_series(row, by_function=by_function), []).append(row)
        total = dict(document["total"])
        if version == 0 and total["cost"] is not None and total["hit_rate"] is not None:
            total["lost_cost"] = sum(cause["lost_cost"] or 0 for cause in document["causes"])
        faults = Counter({str(reason): int(calls) for reason, calls in total["reasons"].items()})
        del faults["first_seen"]
        return cls(version, _figures([total]), {key: _figures(same) for key, same in rows.items()}, faults)

    def compare(self, document: Document) -> Comparison:
        now = self._of(document, FORMAT_VERSION, by_function=self.version > 0)
        rows = [Row(series, self.rows.get(series), now.rows.get(series)) for series in now.rows | self.rows]
        reasons = {reason: (self.faults[reason], now.faults[reason]) for reason in self.faults | now.faults}
        return Comparison(self.total, now.total, rows, reasons)


def _series(row: Document, *, by_function: bool) -> Series:
    """Without the line and the folder, which a fix or another checkout changes."""
    provider, model = (None if row[key] is None else str(row[key]) for key in ("provider", "model"))
    labels = None if row["labels"] is None else tuple(sorted(row["labels"].items()))
    if by_function and labels == () and (code := row["code"]):
        return Series(provider, model, (), str(code["function"]))
    return Series(provider, model, labels)


def _figures(rows: list[Document]) -> Figures:
    calls = sum(int(row["calls"]) for row in rows)
    rated = [row for row in rows if row["hit_rate"] is not None]
    rated_input = _sum(row[part] for row in rated for part in ("cache_read", "cache_write", "uncached"))
    measured = [row for row in rows if row.get("measured") is not None]
    return Figures(
        calls,
        _ratio(_sum(row["cache_read"] for row in rated), rated_input),
        _ratio(_sum(row["measured"] * row["calls"] for row in measured), calls),
        _ratio(_sum(row["cost"] for row in rows), calls),
        _ratio(_sum(row.get("lost_cost") for row in rows), calls),
    )


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(sum(known)) if known else None


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None

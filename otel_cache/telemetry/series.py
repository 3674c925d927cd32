"""Keeps the number of a metric's series bounded, without losing a count."""

import threading
from collections import defaultdict
from collections.abc import Iterator

from otel_cache.faults import warn_once
from otel_cache.labelling import is_reserved
from otel_cache.records.record import LabelValue
from otel_cache.settings import DEFAULT_MAX_SERIES
from otel_cache.telemetry.attributes import OPERATION, PROVIDER, Attributes

# Where a call came from and went to. The application chooses these values, so they have no bound.
Origin = frozenset[tuple[str, LabelValue]]
# How one metric splits a call further, such as by outcome. These values are ours, and are never merged.
Split = tuple[tuple[str, LabelValue], ...]
Series = tuple[Origin, Split]

OTHER = "_other"
OVERFLOW = "otel_cache.overflow"
# A label that is named after data, or holds a document, must not grow every export.
MOST_LABEL_NAMES = 16
LONGEST_VALUE = 128
# How full a table may get, as a multiple of its limit, with each of the two finer kinds of merged series.
_ROOM_WITHOUT_WIDEST, _ROOM_WITHOUT_LABELS = 1.15, 1.22
_ROOM_IN_ALL = 1.25


def sdk_limit(max_series: int) -> int:
    """The SDK's cardinality limit that holds `max_series` and the merged series after them."""
    return round(max(max_series, DEFAULT_MAX_SERIES) * _ROOM_IN_ALL)


class LabelLimits:
    """Bounds the number of label names and the length of their values."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def apply(self, labels: Split) -> Iterator[tuple[str, LabelValue]]:
        for name, value in labels:
            if name not in self._names and len(self._names) >= MOST_LABEL_NAMES:
                warn_once(
                    "label names",
                    "otel_cache: metrics carry %d label names, and leave out %r and any later ones.",
                    MOST_LABEL_NAMES,
                    name,
                )
                continue
            self._names.add(name)
            yield name, value[:LONGEST_VALUE] if isinstance(value, str) else value


class SeriesTable:
    """The series that one metric has used so far, each with its attributes."""

    def __init__(self) -> None:
        self.attributes: dict[Series, Attributes] = {}
        self._values: defaultdict[str, set[LabelValue]] = defaultdict(set)
        self._lock = threading.RLock()

    def admit(self, series: Series, limit: int) -> Series:
        """Returns `series` itself if it is known or there is room, or else the series that it merges into."""
        if series in self.attributes:
            return series
        origin, split = series
        with self._lock:
            if len(self.attributes) < limit:
                for name, value in origin:
                    self._values[name].add(value)
                self.attributes[series] = dict((*origin, *split))
                return series
            merged = self._merge(series, limit)
        warn_once(
            ("series", limit),
            "otel_cache: a metric has reached %d series, so new ones are merged into %s."
            " Put ids in span_labels(), or raise max_series.",
            limit,
            OTHER,
        )
        return merged

    def _merge(self, series: Series, limit: int) -> Series:
        """Gives up as little as there is room for, so that a tenant goes before a feature."""
        origin, split = series
        for room, names in self._names_to_merge(dict(origin)):
            kept = dict(origin) | dict.fromkeys(names, OTHER) | {OVERFLOW: True}
            merged = frozenset(kept.items()), split
            if merged in self.attributes or len(self.attributes) < limit * room:
                break
        if merged not in self.attributes:
            self.attributes[merged] = kept | dict(split)
        return merged

    def _names_to_merge(self, origin: Attributes) -> Iterator[tuple[float, list[str]]]:
        widths = {name: len(self._values[name]) for name in origin if name not in (OPERATION, PROVIDER)}
        # Attributes that vary together, as the request's and the response's model do, go together.
        half_of_widest = max(widths.values(), default=0) / 2
        widest = [name for name, width in widths.items() if width > half_of_widest]
        yield _ROOM_WITHOUT_WIDEST, widest
        labels = [name for name in self._values if not is_reserved(name)]
        yield _ROOM_WITHOUT_LABELS, widest + labels
        yield _ROOM_IN_ALL, [*widths, *labels]

"""Input over time, and the moments at which versions were deployed, in bounded memory."""

from typing import NamedTuple

from otel_cache.report.calls import Service, Split

MOST_COLUMNS = 120  # each is then still a few pixels wide
_MOST_VERSIONS = 200
_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
# Milliseconds. Each divides the next, so narrow columns merge into wide ones exactly.
ROUND_WIDTHS = (
    *(1, 5, 10, 50, 100, 500, 1000, 5000, 10_000, 30_000),
    *(_MINUTE, 5 * _MINUTE, 10 * _MINUTE, 30 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR),
    *(_DAY << doublings for doublings in range(32)),
)


class Column(NamedTuple):
    start: float  # seconds since the epoch
    split: Split


class Deploy(NamedTuple):
    time: float
    service: Service


class Timeline:
    def __init__(self) -> None:
        self.start, self.end = float("inf"), float("-inf")
        self._first_calls: list[Column] = []
        self._width = ROUND_WIDTHS[0]
        self._columns: dict[int, Split] = {}
        self._first_seen: dict[Service, float] = {}

    def add(self, time: float, split: Split, service: Service) -> None:
        self.start, self.end = min(self.start, time), max(self.end, time)
        if len(self._first_calls) <= MOST_COLUMNS:
            self._first_calls.append(Column(time, split))
        while self._index(self.end) - self._index(self.start) >= MOST_COLUMNS:
            self._widen()
        self._add_to(self._index(time), split)
        if service.version and len(self._first_seen) < _MOST_VERSIONS:
            self._first_seen.setdefault(service, time)

    @property
    def column_seconds(self) -> float | None:
        """None while the calls are so few that each has a column of its own."""
        return self._width / 1000 if len(self._first_calls) > MOST_COLUMNS else None

    def columns(self) -> list[Column]:
        if self.column_seconds is None:
            return sorted(self._first_calls)
        indexes = range(self._index(self.start), self._index(self.end) + 1)
        return [Column(index * self.column_seconds, self._columns.get(index, Split())) for index in indexes]

    def deploys(self) -> list[Deploy]:
        """The first call of each version but a service's earliest, which was there before the calls began."""
        deploys, names = [], set()
        for service, time in self._first_seen.items():
            if service.name in names:
                deploys.append(Deploy(time, service))
            names.add(service.name)
        return deploys

    def _index(self, time: float) -> int:
        return int(time * 1000) // self._width

    def _add_to(self, index: int, split: Split) -> None:
        self._columns[index] = split.plus(self._columns[index]) if index in self._columns else split

    def _widen(self) -> None:
        narrow, columns = self._width, self._columns
        self._width, self._columns = ROUND_WIDTHS[ROUND_WIDTHS.index(narrow) + 1], {}
        for index, split in columns.items():
            self._add_to(index * narrow // self._width, split)

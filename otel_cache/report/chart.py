"""The geometry of the page's charts. Labels are spaced so that none meets another on a phone."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from otel_cache.report.calls import Split
from otel_cache.report.conversations import in_order
from otel_cache.report.deploys import SHORTEST_ABSENCE
from otel_cache.report.report import Report
from otel_cache.report.timeline import MOST_COLUMNS, ROUND_WIDTHS

_MOST_TIME_LABELS = 8  # a phone shows every other one
_LAST_PLACE = 0.9  # of the width, at which a time still has room
_ROOM_FOR_A_NUMBER = 0.1  # of the width
_FEWEST_COLUMNS = 8  # so that a lone bar is still a bar
_DAY = 86_400


class Column(NamedTuple):
    start: float
    split: Split


class Mark(NamedTuple):
    share: float  # of the chart's width or height
    text: str


class Bars(NamedTuple):
    """For an SVG that is `width` wide and 100 high."""

    width: int
    paths: dict[str, str]  # for each part of a split


class Chart(NamedTuple):
    columns: list[Column]
    column_seconds: float | None  # None where each call has a column of its own
    bars: Bars
    levels: list[Mark]
    times: list[Mark]
    deploys: list[Mark]  # by their numbers, with no text where there is no room


def chart_of(report: Report) -> Chart:
    timeline, turns = report.summary.input, report.summary.turns
    if turns and len(turns) <= MOST_COLUMNS and timeline.end - timeline.start < SHORTEST_ABSENCE:
        seconds, columns = None, [Column(turn.time, turn.split) for turn in in_order(turns)]
    else:
        seconds, indexes = timeline.column_seconds, range(min(timeline.columns), max(timeline.columns) + 1)
        columns = [Column(index * seconds, timeline.columns.get(index, Split())) for index in indexes]
    tallest = max(1, *(sum(column.split) for column in columns))
    step = _round_step(tallest)
    steps = math.ceil(tallest / step)
    bars = bars_of([column.split for column in columns], steps * step)
    times = [Mark(index / bars.width, text) for index, text in _time_labels(columns, seconds)]
    return Chart(
        columns,
        seconds,
        bars,
        [Mark(level / steps, _short(level * step)) for level in range(steps + 1)],
        [mark for mark in times if mark.share <= _LAST_PLACE],
        _numbered([_column_at(deploy.time, columns, seconds) / bars.width for deploy in report.deploys]),
    )


def bars_of(splits: Sequence[Split], top: float | None = None) -> Bars:
    top = top or max(1, *map(sum, splits))
    paths = dict.fromkeys(Split._fields, "")
    for index, split in enumerate(splits):
        level = 100.0
        for part, tokens in split._asdict().items():
            if height := 100 * tokens / top:
                paths[part] += f"M{index + 0.1:g} {level:.1f}h.8v-{height:.1f}h-.8z"
                level -= height
    return Bars(max(len(splits), _FEWEST_COLUMNS), {part: path for part, path in paths.items() if path})


def _round_step(tallest: int) -> int:
    """A round number of tokens that divides the height into four at most."""
    unit: int = 10 ** max(0, len(str(tallest)) - 2)
    return next(unit * size for size in (1, 2, 5, 10, 20, 25) if 4 * unit * size >= tallest)


def _short(tokens: int) -> str:
    thousands = min(4, (len(str(tokens)) - 1) // 3)
    return f"{tokens / 1000**thousands:g}{' kMGT'[thousands]}".rstrip()


def _time_labels(columns: list[Column], seconds: float | None) -> list[tuple[int, str]]:
    """Evenly spaced and at round times, each with the index of its column."""
    apart = math.ceil(len(columns) / _MOST_TIME_LABELS)
    if seconds is None:
        return [(index, f"call {index + 1}") for index in range(0, len(columns), apart)]
    interval = next(width for width in ROUND_WIDTHS if width >= max(1000, apart * seconds * 1000))
    labels = []
    for index, (start, _) in enumerate(columns):
        if round(start * 1000) % interval == 0:
            time = datetime.fromtimestamp(start, UTC)
            hour = f"{time:%H:%M}" if interval >= 60_000 else f"{time:%H:%M:%S}"
            labels.append((index, hour if start % _DAY else f"{time:%b} {time.day}"))
    return labels


def _column_at(time: float, columns: list[Column], seconds: float | None) -> float:
    if seconds is None:
        return sum(column.start < time for column in columns)
    return (time - columns[0].start) / seconds


def _numbered(shares: list[float]) -> list[Mark]:
    marks, free = [], 0.0
    for number, share in enumerate(shares, 1):
        marks.append(Mark(share, str(number) if share >= free else ""))
        free = share + _ROOM_FOR_A_NUMBER if share >= free else free
    return marks

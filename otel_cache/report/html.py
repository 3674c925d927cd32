"""A report as one HTML page, with no script and nothing to fetch. The template escapes every value."""

import functools
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import jinja2

from otel_cache.report import figures, words
from otel_cache.report.baseline import Comparison
from otel_cache.report.calls import Split
from otel_cache.report.causes import ReportedCause
from otel_cache.report.conversations import costliest, in_order
from otel_cache.report.report import Report
from otel_cache.report.timeline import MOST_COLUMNS, ROUND_WIDTHS, Timeline
from otel_cache.version import __version__

_MOST_TIME_LABELS = 8
_MOST_NAMED_DEPLOYS = 6  # more names would overlap; the rest show theirs on hover
_MOST_OPEN_CHANGES = 8  # the rest are folded away, so that the causes stay near the top
_PARTS = {
    "read": "read from the cache",
    "new": "new",
    "lost": "lost: sent before and billed again",
    "unjudged": "not read, and not judged",
    "unmeasured": "not measured",
}


class Column(NamedTuple):
    start: float
    split: Split


class _Mark(NamedTuple):
    share: float  # of the chart's width or height
    text: str


class _Chart(NamedTuple):
    columns: list[Column]
    top: float  # tokens at full height
    levels: list[_Mark]
    times: list[_Mark]
    deploys: list[_Mark]
    column_seconds: float | None


def as_html(report: Report, comparison: Comparison | None = None) -> str:
    summary = report.summary
    by_code: dict[str, list[ReportedCause]] = {}
    for cause in report.causes:
        by_code.setdefault(words.code_name(cause.code[0]) if cause.code else "", []).append(cause)
    return _template().render(
        report=report,
        total=report.total,
        timeline=summary.input,
        chart=_chart(report) if report.latest else None,
        whole=sum(summary.input.columns.values(), Split()),
        causes_by_code=by_code,
        conversations=costliest(summary.turns or ()),
        rows=list(report.series.items()),
        comparison=comparison,
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for figure in (figures.compact, figures.dollars, figures.duration, figures.moment, figures.percent):
        environment.filters[figure.__name__] = figure
    environment.filters["plural"] = figures.plural
    environment.globals.update(words=words, parts=_PARTS, version=__version__)
    environment.globals.update(most_named=_MOST_NAMED_DEPLOYS, most_open=_MOST_OPEN_CHANGES)
    return environment.get_template("report.html")


def _chart(report: Report) -> _Chart:
    timeline, turns = report.summary.input, report.summary.turns
    seconds = None if turns and len(turns) <= MOST_COLUMNS else timeline.column_seconds
    if seconds is None:
        columns = [Column(turn.time, turn.split) for turn in in_order(turns or ())]
    else:
        indexes = range(min(timeline.columns), max(timeline.columns) + 1)
        columns = [Column(index * seconds, timeline.columns.get(index, Split())) for index in indexes]
    tallest = max(1, *(sum(column.split) for column in columns))
    step = _round_step(tallest)
    steps = math.ceil(tallest / step)
    levels = [_Mark(level / steps, figures.compact(level * step)) for level in range(steps + 1)]
    times = [
        _Mark(index / len(columns), _time_label(timeline, columns, index) if seconds else f"call {index + 1}")
        for index in _labelled(columns, seconds)
    ]
    deploys = [
        _Mark(_place_of(time, columns, seconds), words.service_name(service))
        for time, service, _ in report.deploys
    ]
    return _Chart(columns, steps * step, levels, times, deploys, seconds)


def _round_step(tallest: int) -> int:
    """A round number of tokens that divides the height into five at most."""
    unit: int = 10 ** max(0, len(str(tallest)) - 2)
    return next(unit * size for size in (1, 2, 5, 10, 20) if 5 * unit * size >= tallest)


def _labelled(columns: list[Column], column_seconds: float | None) -> Sequence[int]:
    """The indexes of the columns that get a label: evenly spaced, and at round times."""
    apart = math.ceil(len(columns) / _MOST_TIME_LABELS)
    if column_seconds is None:
        return range(0, len(columns), apart)
    interval = next(width for width in ROUND_WIDTHS if width >= apart * column_seconds * 1000)
    return [index for index, column in enumerate(columns) if round(column.start * 1000) % interval == 0]


def _time_label(timeline: Timeline[Split], columns: list[Column], index: int) -> str:
    start = datetime.fromtimestamp(columns[index].start, UTC)
    if timeline.end - timeline.start > 86_400:
        return f"{start:%b %d %H:%M}"
    return f"{start:%H:%M}" if timeline.column_seconds >= 60 else f"{start:%H:%M:%S}"


def _place_of(time: float, columns: list[Column], column_seconds: float | None) -> float:
    if column_seconds is None:
        return sum(column.start < time for column in columns) / len(columns)
    return (time - columns[0].start) / column_seconds / len(columns)

"""A report as one HTML page, with no script and nothing to fetch. The templates escape every value."""

import functools
import os

import jinja2

from otel_cache.report import figures, words
from otel_cache.report.calls import Split
from otel_cache.report.caveats import caveats, verdict
from otel_cache.report.chart import bars_of, chart_of
from otel_cache.report.checks import NO_CHECKS, Checks
from otel_cache.report.conversations import costliest
from otel_cache.report.cost_tables import cost_tables
from otel_cache.report.page import spelt_out
from otel_cache.report.plan import plan_of
from otel_cache.report.report import Report
from otel_cache.version import __version__

_MOST_LISTED = 100  # of changes, of each kind of cause, and of the rows of a table
_PARTS = {
    "read": "read from the cache",
    "new": "new input",
    "lost": "lost: sent before, and billed again",
    "unjudged": "not read, and not known to be new or lost",
    "unmeasured": "unknown: the provider did not say",
}


def as_html(report: Report, checks: Checks = NO_CHECKS) -> str:
    tables, other_labels = cost_tables(report)
    return _template().render(
        report=report,
        checks=checks,
        notes=[_without_home(note) for note in (*caveats(report), *report.notes)],
        verdict=verdict(report),
        chart=chart_of(report) if report.latest else None,
        tokens=sum(report.summary.input.columns.values(), Split()),
        plan=plan_of(report, _MOST_LISTED),
        tables=tables,
        other_labels=other_labels,
        conversations=costliest(report.summary.turns or ()),
    )


def _without_home(note: str) -> str:
    """A note may name an input, and the page is made to be passed on."""
    home = os.path.expanduser("~").rstrip(os.sep)
    return note.replace(home + os.sep, "~" + os.sep) if home else note


def _as_text(value: object) -> object:
    """What a macro gives is markup, whose values have been here already."""
    return spelt_out(value) if type(value) is str else value


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("clock", "compact", "dollars", "duration", "listed", "moment", "percent", "plural"):
        environment.filters[name] = getattr(figures, name)
    environment.globals.update(words=words, money_for=figures.Money.for_all, bars_of=bars_of)
    environment.globals.update(parts=_PARTS, most=_MOST_LISTED, version=__version__)
    return environment.get_template("report.html")

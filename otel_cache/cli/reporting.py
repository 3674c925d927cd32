"""What `run` and `analyze` do with a report: the files, the baseline, the gates and the terminal."""

import argparse
import dataclasses
import json
from pathlib import Path

from otel_cache.cli.errors import Failure
from otel_cache.cli.gates import Gates
from otel_cache.cli.output_file import OutputFile
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.baseline import Baseline
from otel_cache.report.checks import Checks
from otel_cache.report.document import as_document
from otel_cache.report.render import render
from otel_cache.report.report import Report
from otel_cache.report.terminal import Terminal


class Reporter:
    def __init__(self, options: argparse.Namespace) -> None:
        """Fails at once on a file that cannot be read or written."""
        if bool(options.by) != bool(options.csv):
            raise Failure("--by and --csv need each other, as in: --by tenant,day --csv costs.csv")
        self.by: tuple[str, ...] = tuple(dict.fromkeys(options.by))
        self._csv = OutputFile(options.csv) if options.csv else None
        self._baseline = _load_baseline(options.baseline) if options.baseline else None
        self._json = OutputFile(options.json) if options.json else None
        self._html = OutputFile(options.html) if options.html else None
        self._latest: tuple[Report, Report] | None = None  # as given and as shown, to derive its parts once
        try:
            self.gates = Gates(options.min_hit_rate, options.max_lost, Acceptance.of(options.accept))
        except ValueError as error:
            raise Failure(f"--accept: {error}") from None

    @property
    def can_refresh(self) -> bool:
        files = [file for file in (self._json, self._html, self._csv) if file]
        return bool(files) and all(file.is_replaceable for file in files)

    def write_files(self, report: Report, exit_status: int | None, *, is_running: bool = False) -> None:
        """`exit_status` is that of the program under `run`, once it has ended."""
        report, checks = self.checked(report, exit_status, is_running=is_running)
        if self._csv:
            self._csv.store(report.as_csv())
        if self._json:
            self._json.store_json(as_document(report, checks))
        if self._html:
            from otel_cache.report.html import as_html  # jinja2 takes a tenth of the start-up

            self._html.store(as_html(report, checks))

    def show(
        self, report: Report, terminal: Terminal, why_no_calls: str, exit_status: int | None = None
    ) -> None:
        report, checks = self.checked(report, exit_status)
        page = render(report, terminal.new_page(), checks.comparison)
        if not (report.summary.rows or report.notes):
            page.paragraph(why_no_calls, "dim")
        terminal.show(page)
        for note in report.notes:
            terminal.say(note, "yellow")

    def checked(
        self, report: Report, exit_status: int | None = None, *, is_running: bool = False
    ) -> tuple[Report, Checks]:
        """The report with what the options add to it, and how it does against the gates and the baseline."""
        if self._latest is None or self._latest[0] is not report:
            rows, keys = report.summary.rows, enumerate(report.summary.by)
            unused = [key for n, key in keys if rows and not any(row.charged_to[n] for row in rows)]
            notes = [*report.notes, *(f"No call has a value for {key}, which --by names." for key in unused)]
            self._latest = report, dataclasses.replace(report, acceptance=self.gates.acceptance, notes=notes)
        report = self._latest[1]
        checks = Checks(exit_status, is_running, self.gates.judge(report.summary))
        if self._baseline:
            checks = checks._replace(comparison=self._baseline.compare(as_document(report), checks))
        return report, checks


def complain(problems: list[str]) -> None:
    for problem in problems:
        Terminal(stderr=True).say(f"otel-cache: {problem}", "bold red")


def _load_baseline(name: str) -> Baseline:
    try:
        return Baseline(json.loads(Path(name).read_bytes()))
    except OSError as error:
        reason = error.strerror
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        reason = "it is not a whole JSON document. Give a file that --json wrote"
    except ValueError as error:
        reason = str(error)
    raise Failure(f"cannot read the baseline {name}: {reason}")

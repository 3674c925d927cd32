"""What `run` and `analyze` do with a report: the files, the baseline, the gates and the terminal."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from otel_cache.cli.errors import Failure
from otel_cache.cli.gates import Gates
from otel_cache.cli.output_file import OutputFile
from otel_cache.report.acceptance import Acceptance
from otel_cache.report.baseline import Baseline, Comparison
from otel_cache.report.chargeback import as_csv
from otel_cache.report.document import as_document, comparison_document
from otel_cache.report.render import render
from otel_cache.report.report import Report
from otel_cache.report.terminal import Terminal


class Reporter:
    def __init__(self, options: argparse.Namespace) -> None:
        """Fails at once on a file that cannot be read or written."""
        if bool(options.by) != bool(options.csv):
            raise Failure("--by and --csv need each other, as in: --by tenant,day --csv costs.csv")
        self.by: tuple[str, ...] = options.by
        self._csv = OutputFile(options.csv) if options.csv else None
        self._baseline = _load_baseline(options.baseline) if options.baseline else None
        self._json = OutputFile(options.json) if options.json else None
        self._html = OutputFile(options.html) if options.html else None
        try:
            self.gates = Gates(options.min_hit_rate, options.max_lost, Acceptance.of(options.accept))
        except ValueError as error:
            raise Failure(f"--accept: {error}") from None

    @property
    def can_refresh(self) -> bool:
        files = [file for file in (self._json, self._html, self._csv) if file]
        return bool(files) and all(file.is_replaceable for file in files)

    def write_files(self, report: Report, exit_status: int | None) -> None:
        """`exit_status` is that of the program under `run`, once it has ended."""
        report = self._completed(report)
        comparison = self._comparison(report)
        if self._csv:
            self._csv.store(as_csv(self.by, report.grouped(lambda row: row.charged_to)))
        if self._json:
            outcome: dict[str, Any] = {
                "baseline": comparison and comparison_document(comparison),
                "exit_status": exit_status,
                "min_hit_rate": self.gates.min_hit_rate,
                "max_lost": self.gates.max_lost,
                "passed": not self.gates.failures(report.summary) if self.gates.are_set else None,
            }
            self._json.store_json(as_document(report) | outcome)
        if self._html:
            from otel_cache.report.html import as_html  # jinja2 takes a tenth of the start-up

            self._html.store(as_html(report, comparison))

    def show(self, report: Report, terminal: Terminal, why_no_calls: str) -> None:
        report = self._completed(report)
        page = render(report, terminal.new_page(), self._comparison(report))
        if not (report.summary.rows or report.notes):
            page.paragraph(why_no_calls, "dim")
        terminal.show(page)
        for note in report.notes:
            terminal.say(note, "yellow")

    def _completed(self, report: Report) -> Report:
        rows = report.summary.rows
        unused = [key for n, key in enumerate(self.by) if rows and not any(row.charged_to[n] for row in rows)]
        notes = [f"No call has a value for {key}, which --by names." for key in unused]
        return dataclasses.replace(report, acceptance=self.gates.acceptance, notes=[*report.notes, *notes])

    def _comparison(self, report: Report) -> Comparison | None:
        return self._baseline.compare(as_document(report)) if self._baseline else None


def complain(problems: list[str]) -> None:
    for problem in problems:
        Terminal(stderr=True).say(f"otel-cache: {problem}", "bold red")


def _load_baseline(name: str) -> Baseline:
    try:
        return Baseline.of(json.loads(Path(name).read_bytes()))
    except OSError as error:
        reason = error.strerror
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        reason = "it is not a whole JSON document. Give a file that --json wrote"
    except ValueError as error:
        reason = str(error)
    raise Failure(f"cannot read the baseline {name}: {reason}")

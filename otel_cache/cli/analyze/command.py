"""Reads exported spans, analyses them, and reports."""

import argparse
import contextlib
import gc
import itertools
import sqlite3
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from otel_cache.cli.analyze.sources import Sources
from otel_cache.cli.errors import Failure
from otel_cache.cli.output_file import STDOUT
from otel_cache.cli.reporting import Reporter, complain
from otel_cache.fleet.analysis import CALLS_A_BATCH, Analysis, decoded
from otel_cache.fleet.inputs.errors import InputError
from otel_cache.fleet.inputs.files import holds_spans
from otel_cache.fleet.sampling import ShareSeen
from otel_cache.records.notes import Notes
from otel_cache.report.report import Report
from otel_cache.report.terminal import Terminal

_WHY_NO_CALLS = "A span counts when it has the attribute otel_cache.outcome."


def analyze(options: argparse.Namespace) -> int:
    for name in filter(None, (options.json, options.html, options.csv)):
        if holds_spans(Path(name)):  # as after `--json spans/*`
            raise Failure(f"{name} holds spans, which the report would overwrite. Name another file.")
    reporter, console = Reporter(options), Console(stderr=True)
    progress = Progress(console=console, transient=True)
    # The analysis makes no cycles, and searching its large model for them takes a seventh of the time.
    gc.disable()
    try:
        with progress if console.is_terminal else contextlib.nullcontext():
            report = _report(options, progress)
    except InputError as error:
        raise Failure(str(error)) from None
    except sqlite3.OperationalError as error:
        raise Failure(f"cannot sort the calls in the temporary folder: {error}. Set TMPDIR.") from None
    finally:
        gc.enable()
    try:
        reporter.show(
            report, Terminal(stderr=STDOUT in (options.json, options.html, options.csv)), _WHY_NO_CALLS
        )
    finally:  # also when the pipe has closed, as under `head`
        reporter.write_files(report, exit_status=None)
    failures = reporter.gates.failures(report.summary)
    complain(failures)
    return int(bool(failures))


def _report(options: argparse.Namespace, progress: Progress) -> Report:
    notes = Notes()
    calls = Sources(options.service, options.hours, notes, progress).read(options.paths)
    analysis = Analysis(is_exported=True, by=options.by)
    tracked, seen = (
        iter(progress.track(calls.calls(options.by), len(calls), description="Analysing calls")),
        ShareSeen(),
    )
    while batch := [decoded(incoming, notes) for incoming in itertools.islice(tracked, CALLS_A_BATCH)]:
        for exported in filter(None, [incoming.exported for incoming in batch]):
            seen.count(exported.process, exported.sequence)
        analysis.add(batch, seen=seen.share)
    return analysis.result.report(notes, seen.share)

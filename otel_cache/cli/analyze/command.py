"""Reads exported spans, analyses them, and reports."""

import argparse
import contextlib
import importlib.util
import math
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb

from otel_cache.cli.analyze.progress import Stages
from otel_cache.cli.analyze.sources import Sources
from otel_cache.cli.errors import Failure
from otel_cache.cli.output_file import STDOUT
from otel_cache.cli.reporting import Reporter, complain
from otel_cache.fleet.inputs.errors import InputError
from otel_cache.fleet.inputs.files import holds_spans
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.fleet.split.engines import Engine, EngineError, Processes, cores, no_collection
from otel_cache.fleet.split.pipeline import Pipeline
from otel_cache.report.report import Report
from otel_cache.report.terminal import Terminal

_WHY_NO_CALLS = "A span counts when it has the attribute otel_cache.outcome."


def analyze(options: argparse.Namespace) -> int:
    outputs = (options.json, options.html, options.csv)
    for name in filter(None, outputs):
        if holds_spans(Path(name)):  # as after `--json spans/*`
            raise Failure(
                f"{name} holds spans or logged calls, which the report would overwrite. Name another file."
            )
    reporter = Reporter(options)
    try:
        report = _report(options, reporter.by)
    except (InputError, EngineError) as error:
        raise Failure(str(error)) from None
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        reason = str(error).partition("\n")[0]
        raise Failure(f"cannot work in the temporary folder: {reason}. Give another --work-dir.") from None
    try:
        reporter.show(report, Terminal(stderr=STDOUT in outputs), _WHY_NO_CALLS)
    finally:  # also when the pipe has closed, as under `head`
        reporter.write_files(report, exit_status=None)
    failures = reporter.gates.failures(report.summary)
    complain(failures)
    return int(bool(failures))


def _report(options: argparse.Namespace, by: Sequence[str]) -> Report:
    selection = _selection(options)
    with (
        no_collection(),
        _work_folder(options) as folder,
        contextlib.closing(_engine(options, folder)) as engine,
        Stages() as stages,
    ):
        sources = Sources(selection, folder, stages)
        pipeline = Pipeline(engine, folder, stages, threads=options.jobs or cores())
        texts = sources.texts(options.paths, show_text=options.show_text)
        result, sampling = pipeline.analyse(texts, selection, by)
    return result.report(sources.notes, sampling)


def _selection(options: argparse.Namespace) -> Selection:
    since, until = options.since or 0, math.inf if options.until is None else options.until
    if options.hours:
        since = (time.time() if options.until is None else until) - options.hours * 3600
    if options.since is not None and since >= until:
        raise Failure("--since must be before --until.")
    named = [f"--{name}" for name in ("hours", "since", "until") if getattr(options, name) is not None]
    return Selection(tuple(dict.fromkeys(options.service)), since, until, " and ".join(named))


@contextlib.contextmanager
def _work_folder(options: argparse.Namespace) -> Iterator[Path]:
    """It may grow large, so it is deleted on SIGTERM too. It is hidden, in case it lies among the inputs."""
    if options.work_dir:
        Path(options.work_dir).mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # off the main thread
            previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        temporary = tempfile.TemporaryDirectory(
            "", ".otel-cache-", options.work_dir, ignore_cleanup_errors=True
        )
        folder = Path(stack.enter_context(temporary)).absolute()
        if options.cluster and options.work_dir:  # its workers may run as another user
            shutil.copymode(options.work_dir, folder)
        yield folder


def _engine(options: argparse.Namespace, folder: Path) -> Engine:
    if not options.cluster:
        return Processes(options.jobs)
    if not importlib.util.find_spec("distributed"):
        raise Failure("--cluster needs an extra: pip install 'otel-cache[cluster]'")
    from otel_cache.fleet.split.cluster import Cluster

    return Cluster(options.cluster, folder)

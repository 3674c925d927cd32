"""Runs the program, then reports."""

import argparse
import contextlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from otel_cache.cli.errors import Failure
from otel_cache.cli.reporting import Reporter, complain
from otel_cache.cli.run import spool
from otel_cache.cli.run.follower import Follower
from otel_cache.cli.run.supervisor import end_like, supervise
from otel_cache.report.report import Report
from otel_cache.report.terminal import Terminal

_STARTUP = str(Path(__file__).absolute().with_name("startup"))
_WHY_NO_CALLS = (
    "Calls are seen when Python makes them through a provider's SDK, httpx, httpx2, requests or aiohttp,"
    " and is started without -I, -E or -S and with the PYTHONPATH that it inherits."
)


def run(options: argparse.Namespace) -> int:
    reporter = Reporter(options)
    status, report = _observe(options, reporter)
    problems = reporter.gates.failures(report.summary)
    try:
        reporter.write_files(report, status)
    except Failure as failure:
        problems.append(str(failure))
    # A closed terminal or pipe must not replace the program's status. rich exits on a broken pipe.
    with contextlib.suppress(OSError, SystemExit):
        terminal = Terminal(stderr=True)
        terminal.console.line()
        reporter.show(report, terminal, _WHY_NO_CALLS, status)
        complain(problems)
    return end_like(status) if status else int(bool(problems))


def _observe(options: argparse.Namespace, reporter: Reporter) -> tuple[int, Report]:
    with (
        tempfile.TemporaryDirectory(prefix="otel-cache-", ignore_cleanup_errors=True) as folder,
        ThreadPoolExecutor(1) as thread,
    ):
        follower = Follower(folder, reporter, show_text=options.show_text)
        report = thread.submit(follower.follow)
        try:
            status = supervise(options.command, _environment(folder))
        finally:
            follower.has_ended.set()
        return status, report.result()


def _environment(folder: str) -> dict[str, str]:
    environment = dict(os.environ)
    for name, entry in (("PYTHONPATH", _STARTUP), (spool.VARIABLE, folder)):
        environment[name] = os.pathsep.join(filter(None, [entry, environment.get(name)]))
    return environment

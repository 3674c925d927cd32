"""Analyses the program's calls while it runs, and keeps the report's files up to date."""

import contextlib
import threading

from otel_cache.cli.errors import Failure
from otel_cache.cli.reporting import Reporter
from otel_cache.cli.run import spool
from otel_cache.fleet.analysis import Analysis
from otel_cache.records.notes import Notes
from otel_cache.report.calls import IncomingCall
from otel_cache.report.report import Report

REFRESH_SECONDS = 2.0
MOST_KEPT = 10_000  # calls; they take about 50 MB, and three seconds to analyse
MOST_ROWS = 10_000  # a server may run for days, with labels that never repeat


class Follower:
    """Calls arrive as they end, and are analysed in the order that they began.

    A refresh cannot wait for the calls in flight, so it takes some out of order. A run that is short enough
    to be kept whole is therefore analysed anew at its end.
    """

    def __init__(self, folder: str, reporter: Reporter, *, show_text: bool) -> None:
        self._notes = Notes()
        self._reader = spool.Reader(folder, self._notes, show_text=show_text)
        self._analysis, self._reporter = Analysis(is_exported=False, by=reporter.by), reporter
        self._waiting: list[IncomingCall] = []
        self._all: list[IncomingCall] | None = []  # None once there are too many
        self.has_ended = threading.Event()

    def follow(self) -> Report:
        """Returns once `has_ended` is set. It needs its own thread, so that no signal is kept waiting."""
        with contextlib.closing(self._reader):
            while not self.has_ended.wait(REFRESH_SECONDS):
                self._read()
                if self._waiting and self._reporter.can_refresh:
                    self._catch_up()
            self._read()
        if self._all is not None:
            self._analysis, self._waiting = Analysis(is_exported=False, by=self._reporter.by), self._all
        self._analyse_waiting()
        return self._analysis.result.report(self._notes)

    def _read(self) -> None:
        for incoming in self._reader.drain():
            if len(self._waiting) >= MOST_KEPT:
                self._catch_up()
            self._waiting.append(incoming)
            if self._all is not None and len(self._all) < MOST_KEPT:
                self._all.append(incoming)
            else:
                self._all = None

    def _analyse_waiting(self) -> None:
        self._analysis.add(sorted(self._waiting, key=lambda incoming: incoming.record.start_time))
        self._waiting.clear()
        if len(self._analysis.result.summary.rows) > 3 * MOST_ROWS:
            self._analysis.result.summary.fold(MOST_ROWS)

    def _catch_up(self) -> None:
        self._analyse_waiting()
        if self.has_ended.is_set() or not self._reporter.can_refresh:
            return
        with contextlib.suppress(Failure):  # the last write reports what is still wrong by then
            report = self._analysis.result.report(self._notes)
            self._reporter.write_files(report, exit_status=None, is_running=True)

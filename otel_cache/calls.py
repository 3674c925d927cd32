"""What `capture()` yields."""

import sys
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, overload

from otel_cache.diagnosis.live import Diagnosis
from otel_cache.records.notes import Notes
from otel_cache.records.record import CallRecord
from otel_cache.records.totals import Totals

if TYPE_CHECKING:
    from otel_cache.report.page import Page


class Calls(Totals, Sequence[CallRecord]):
    """The records of finished calls, in the order that they finished, and their totals."""

    def __init__(self, *, show_text: bool = False) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._records: list[CallRecord] = []
        self._diagnoses: list[Diagnosis] = []
        self.show_text = show_text
        self.notes = Notes()

    @overload
    def __getitem__(self, index: int) -> CallRecord: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[CallRecord]: ...
    def __getitem__(self, index: int | slice) -> CallRecord | Sequence[CallRecord]:
        return self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __repr__(self) -> str:
        return f"<{len(self)} calls: outcomes {dict(self.outcomes)}, reasons {dict(self.reasons)}>"

    def __str__(self) -> str:
        return self.report()

    def report(self, width: int = 80) -> str:
        """The report of `otel-cache run`, without colour, in characters that stdout can show."""
        from otel_cache.report.page import Page

        return str(self._render(Page(width, getattr(sys.stdout, "encoding", None) or "utf-8")))

    def print_report(self) -> None:
        """Prints the report, in colour if stdout is a terminal and the `cli` extra is installed."""
        try:
            from otel_cache.report.terminal import Terminal
        except ImportError:
            print(self)
        else:
            terminal = Terminal()
            terminal.show(self._render(terminal.new_page()))

    def assert_stable_prefix(self, *, accept: Collection[str] = ()) -> None:
        """Fails if a request changed what an earlier one had made reusable, whatever usage was reported.

        Args:
            accept: Reasons or hints that do not count, each alone or as NAME@AGENT.
        """
        from otel_cache.fleet.stability import instability

        __tracebackhide__ = True
        if message := instability(self._in_order(), accept):
            raise AssertionError(message)

    def _in_order(self) -> list[tuple[CallRecord, Diagnosis]]:
        with self._lock:
            return sorted(
                zip(self._records, self._diagnoses, strict=True), key=lambda call: call[0].start_time
            )

    def _render(self, page: "Page") -> "Page":
        from otel_cache.fleet.analysis import analyse
        from otel_cache.report.calls import IncomingCall
        from otel_cache.report.render import render

        incoming = [
            IncomingCall(record, found.excerpt, exported=found.exported) for record, found in self._in_order()
        ]
        report = analyse(incoming).report(self.notes)
        render(report, page)
        for note in report.notes:
            page.paragraph(note, "yellow")
        return page

    def hear(self, record: CallRecord, diagnosis: Diagnosis) -> None:
        if diagnosis.excerpt and not self.show_text:  # another capture asked for it
            diagnosis = diagnosis._replace(excerpt=None)
        with self._lock:
            self._records.append(record)
            self._diagnoses.append(diagnosis)
            self.add(record)

    def note(self, sentence: str) -> None:
        self.notes.add(sentence)

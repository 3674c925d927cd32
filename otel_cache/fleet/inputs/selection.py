"""Keeps the calls that the command asks for, out of many documents."""

from collections.abc import Collection, Iterator
from typing import Any

from otel_cache.fleet.inputs.documents import MALFORMED, Span, spans_in
from otel_cache.fleet.inputs.ordering import TimeOrdered
from otel_cache.fleet.inputs.records import record_of
from otel_cache.records.notes import Notes
from otel_cache.report.calls import IncomingCall
from otel_cache.report.figures import moment

_MOST_NAMED_SERVICES = 20


class Selection:
    def __init__(self, services: Collection[str], since: float, notes: Notes) -> None:
        """With no `services`, the calls of all are kept. `since` is in seconds since the epoch."""
        self._services, self._since, self._notes = services, since, notes
        self._found: set[str | None] = set()  # the services that have calls
        self._latest = 0.0  # the start of their last call
        self._spans = TimeOrdered()

    def __len__(self) -> int:
        return len(self._spans)

    def add(self, document: dict[str, Any], source: str) -> None:
        try:
            for span in filter(self._is_wanted, spans_in(document)):
                self._spans.add(span)
        except MALFORMED:
            self._notes.add(f"A batch of spans in {source} is malformed, and the rest of it was skipped.")

    def calls(self, span_labels: Collection[str]) -> Iterator[IncomingCall]:
        """In the order that they began."""
        self._note_unmatched_options()
        for span in self._spans:
            try:
                yield IncomingCall(record_of(span, span_labels), service=span.service)
            except MALFORMED:
                self._notes.add("Some spans have attributes that cannot be read, and were skipped.")

    def _is_wanted(self, span: Span) -> bool:
        name = span.service.name
        if name in self._services or len(self._found) < _MOST_NAMED_SERVICES:
            self._found.add(name)
        if self._services and name not in self._services:
            return False
        self._latest = max(self._latest, span.start)
        return span.start >= self._since

    def _note_unmatched_options(self) -> None:
        for service in self._services:
            if self._found and service not in self._found:
                others = ", ".join(sorted(name or "one with no name" for name in self._found))
                self._notes.add(f"No call is of the service {service}. The spans have: {others}.")
        if 0 < self._latest < self._since:
            self._notes.add(f"No call is within --hours. The last began at {moment(self._latest)}.")

"""Sorts spans by time on disk, so that memory does not grow with their number."""

import sqlite3
import weakref
from collections.abc import Iterator

import msgspec

from otel_cache.fleet.inputs.documents import Span
from otel_cache.report.calls import Service


class TimeOrdered:
    """Gives its spans back earliest first. Spans of one time keep their order."""

    def __init__(self) -> None:
        # With no name, SQLite spills to a private file that is gone however the process ends.
        self._database = sqlite3.connect("")
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA temp_store = FILE;
            PRAGMA page_size = 16384;  -- a span then seldom needs a page to itself
            CREATE TABLE spans (identity TEXT UNIQUE, start REAL, rest BLOB);
            CREATE INDEX by_start ON spans (start);
            """
        )

    def __len__(self) -> int:
        return self._database.total_changes

    def add(self, span: Span) -> None:
        """Of the spans with one identity, the first is kept."""
        row = (
            span.identity,
            span.start,
            msgspec.json.encode((span.duration, *span.service, span.attributes)),
        )
        self._database.execute("INSERT OR IGNORE INTO spans VALUES (?, ?, ?)", row)

    def __iter__(self) -> Iterator[Span]:
        for identity, start, rest in self._database.execute("SELECT * FROM spans ORDER BY start, rowid"):
            duration, name, version, attributes = msgspec.json.decode(rest)
            yield Span(identity, start, duration, Service(name, version), attributes)

"""Turns JSON texts into calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from otel_cache.fleet.inputs.documents import MALFORMED, Document, Text, is_in_other_encoding, is_json, parse
from otel_cache.fleet.inputs.errors import InputError
from otel_cache.fleet.inputs.records import record_of
from otel_cache.fleet.inputs.selection import Found, Selection
from otel_cache.records.notes import MOST_NOTES, Notes
from otel_cache.records.record import CallRecord
from otel_cache.report.calls import IncomingCall
from otel_cache.telemetry.attributes import OUTCOME

UNREADABLE = "Some spans have attributes that cannot be read, and were skipped."
_decode_call = msgspec.msgpack.Decoder(tuple[CallRecord, str | None]).decode


class ReadCall(NamedTuple):
    identity: str | None  # of the calls with one identity, the first counts
    call: IncomingCall


class _Skipped(NamedTuple):
    first_line: int
    lines: int


@dataclass(slots=True)
class Reader:
    """Keeps what there is to say of the texts that it has read. Readers add up."""

    selection: Selection = field(default_factory=Selection)
    span_labels: Sequence[str] = ()  # the other attributes to keep
    notes: Notes = field(default_factory=Notes)
    found: Found = field(default_factory=Found)
    skipped: dict[str, _Skipped] = field(default_factory=dict)  # by source

    def calls_in(self, text: Text) -> Iterator[ReadCall]:
        """What is damaged is noted and skipped."""
        if text.is_call:
            call = IncomingCall(*_decode_call(text.content))
            if self.found.keeps(self.selection, None, call.record.start_time):
                yield ReadCall(None, call)
            return
        if (document := parse(text.content)) is None:
            self._skip(text)
            return
        try:
            yield from self._calls_of_spans(document)
        except MALFORMED:
            self._note_malformed(text)

    def merge(self, later: "Reader") -> None:
        self.notes.merge(later.notes)
        self.found.merge(later.found)
        for source, skipped in later.skipped.items():
            self._count_skipped(source, skipped)

    def all_notes(self) -> Notes:
        notes = Notes()
        notes.merge(self.notes)
        for source, (first, lines) in self.skipped.items():
            more = f" So were {lines - 1:,} more." if lines > 1 else ""
            notes.add_gap(f"Line {first:,} of {source} is damaged or holds no spans, and was skipped.{more}")
        notes.merge(self.found.notes(self.selection))
        return notes

    def _calls_of_spans(self, document: Document) -> Iterator[ReadCall]:
        for span in document.model_calls():
            try:
                record = record_of(span, self.span_labels)
            except MALFORMED:
                self.notes.add_gap(UNREADABLE)
                continue
            if self.found.keeps(self.selection, span.service.name, span.start):
                yield ReadCall(span.identity, IncomingCall(record, service=span.service))

    def _skip(self, text: Text) -> None:
        source, line, content, _ = text
        if not is_json(content):
            if content.endswith(b"\n"):
                self._count_skipped(source, _Skipped(line, 1))
            else:
                self.notes.add_gap(f"The last line of {source} is cut short, and was skipped.")
        elif is_in_other_encoding(content):
            raise InputError(
                f"line {line:,} of {source} is not in UTF-8, and may be in cp1252. Save the file as UTF-8."
            )
        elif b'"resourceSpans"' in content or OUTCOME.encode() in content:
            self._note_malformed(text)
        else:
            self._count_skipped(source, _Skipped(line, 1))

    def _note_malformed(self, text: Text) -> None:
        self.notes.add_gap(
            f"A batch of spans in {text.source} is malformed, and was skipped in whole or in part."
        )

    def _count_skipped(self, source: str, skipped: _Skipped) -> None:
        if known := self.skipped.get(source):
            self.skipped[source] = _Skipped(known.first_line, known.lines + skipped.lines)
        elif len(self.skipped) <= MOST_NOTES:
            self.skipped[source] = skipped

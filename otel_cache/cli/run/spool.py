"""Carries records from the program's processes to the command, through a private folder.

Each process appends a line to one file the moment that a call ends, and closes the file again. The program so
holds no buffer, lock or descriptor, which makes forks, `os._exit` and SIGKILL safe, and it never waits.
"""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from otel_cache.diagnosis.live import Diagnosis
from otel_cache.records.miss import Miss
from otel_cache.records.notes import Notes
from otel_cache.records.record import CallRecord, CodeLocation
from otel_cache.records.usage import Usage
from otel_cache.report.calls import IncomingCall, conversation_id_of, short_labels
from otel_cache.sketch.export import writer_with
from otel_cache.sketch.thinning import FOR_THIS_MACHINE

VARIABLE = "OTEL_CACHE_RUN_SPOOLS"  # `startup/` reads it too
MOST_WAITING = 512 * 2**20  # bytes, about 200,000 calls, should the command be stopped or killed
RENEW_AFTER = 16 * 2**20  # bytes read, after which the file is begun anew to give the disk back
_CALLS, _KEY, _SHOW_TEXT, _LOST = "calls", "key", "show-text", "lost"


class Writer:
    def __init__(self, folder: str) -> None:
        self._folder, self._calls = Path(folder), os.path.join(folder, _CALLS)
        self.show_text, self._key = False, b""
        with contextlib.suppress(OSError):  # this process has outlived the run
            self._key = (self._folder / _KEY).read_bytes()
            self.show_text = (self._folder / _SHOW_TEXT).exists()

    def note(self, sentence: str) -> None:
        self._append(sentence)

    def hear(self, record: CallRecord, diagnosis: Diagnosis) -> None:
        if self._key:
            record = record._replace(
                labels=short_labels(record.labels),
                span_labels=short_labels(record.span_labels),
                conversation_id=conversation_id_of(record),
                usage=record.usage._replace(turns=()),  # only pricing needs them
                sketch=diagnosis.exported
                and writer_with(self._key).write(diagnosis.exported, FOR_THIS_MACHINE),
            )
            self._append((record, diagnosis.excerpt if self.show_text else None))

    def _append(self, item: tuple[CallRecord, str | None] | str) -> None:
        # The first newline keeps this line whole after one that a full disk cut short.
        line = f"\n{json.dumps(item, default=dict)}\n".encode()
        with contextlib.suppress(OSError), open(self._calls, "ab", buffering=0) as file:
            if file.tell() < MOST_WAITING and file.write(line) == len(line):
                return
        with contextlib.suppress(OSError):
            (self._folder / _LOST).touch()


class Reader:
    def __init__(self, folder: str, notes: Notes, *, show_text: bool) -> None:
        """Make it before the program starts. It leaves the key for the sketches of all processes."""
        self._folder, self._notes = Path(folder), notes
        (self._folder / _KEY).write_bytes(secrets.token_bytes())
        if show_text:
            (self._folder / _SHOW_TEXT).touch()
        self._files = [self._open()]

    def close(self) -> None:
        for file in self._files:
            file.close()

    def drain(self) -> Iterator[IncomingCall]:
        """The calls that had been written when it began."""
        for file in self._files:
            for line in _whole_lines(file):
                try:
                    if isinstance(item := json.loads(line), str):
                        self._notes.add_gap(item)
                    else:
                        yield _decode(*item)
                except (TypeError, ValueError):
                    self._notes.add_gap(
                        "Some calls could not be read. Does the program use another otel-cache version?"
                    )
        try:
            self._read_notes()
            if self._files[-1].tell() >= RENEW_AFTER:
                self._renew()
        except OSError:
            self._notes.add_gap(
                "Calls may be missing: the run's temporary folder was removed or cannot be used."
            )

    def _read_notes(self) -> None:
        for path in self._folder.iterdir():
            if path.suffix == ".note":  # from `startup/`, in a Python that cannot import this module
                self._notes.add_gap(path.read_text(encoding="utf-8"))
                path.unlink()
            elif path.name == _LOST:
                self._notes.add_gap(
                    "Some calls are missing: they could not be stored until they were counted."
                )

    def _open(self) -> BinaryIO:
        (self._folder / _CALLS).touch()
        return (self._folder / _CALLS).open("rb")

    def _renew(self) -> None:
        """The old file is read until the next renewal, since a writer may have opened it a moment ago."""
        with contextlib.suppress(PermissionError):  # Windows keeps a file that is open
            (self._folder / _CALLS).unlink()
            self._files.append(self._open())
        if len(self._files) > 2:
            self._files.pop(0).close()


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    end = os.fstat(file.fileno()).st_size
    while file.tell() < end:
        line = file.readline()
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)  # it is still being written
            return
        if line != b"\n":
            yield line


def _decode(fields: list[Any], excerpt: str | None) -> IncomingCall:
    """JSON has turned every tuple into a list."""
    record = CallRecord(*fields)
    miss = Miss(*record.miss) if record.miss else None
    record = record._replace(
        usage=Usage(*record.usage),
        miss=miss and miss._replace(also=tuple(miss.also)),
        code=CodeLocation(*record.code) if record.code else None,
    )
    return IncomingCall(record, excerpt)

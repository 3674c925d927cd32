"""Turns the command's PATH arguments into calls."""

import io
import sys
import time
from pathlib import Path
from typing import Any, cast

from rich.progress import Progress

from otel_cache.fleet.inputs.errors import InputError, OtherKind
from otel_cache.fleet.inputs.files import documents_in, files_in
from otel_cache.fleet.inputs.jaeger import Jaeger
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.records.notes import Notes
from otel_cache.report.figures import plural

_JAEGER_HOURS = 24  # unless --hours says otherwise
_BUFFER_BYTES = 2**17  # the progress bar moves once for each


class Sources:
    def __init__(self, services: list[str], hours: float | None, notes: Notes, progress: Progress) -> None:
        self._services, self._notes, self._progress = services, notes, progress
        self._now, self._jaeger_seconds = time.time(), (hours or _JAEGER_HOURS) * 3600
        self._selection = Selection(services, self._now - hours * 3600 if hours else 0, notes)
        self._task = progress.add_task("Reading spans", total=None)

    def read(self, paths: list[str]) -> Selection:
        for path in paths:
            try:
                self._read(path)
            except OSError as error:
                raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
        self._progress.update(self._task, total=1, completed=1)
        return self._selection

    def _read(self, path: str) -> None:
        if path.startswith(("http://", "https://")):
            self._read_jaeger(Jaeger(path))
        elif path == "-":
            self._progress.reset(self._task, total=None)
            self._read_stream(cast(io.BufferedReader, sys.stdin.buffer), "standard input")
        elif Path(path).is_dir():
            self._read_folder(Path(path))
        else:
            self._read_file(Path(path))

    def _read_folder(self, folder: Path) -> None:
        """A folder may hold other things beside spans, and a Collector may be rotating its files."""
        paths, of_other_kinds = files_in(folder), []
        for number, path in enumerate(paths, 1):
            self._progress.update(self._task, description=f"Reading file {number:,} of {len(paths):,}")
            try:
                self._read_file(path)
            except OtherKind as error:
                of_other_kinds.append(str(error))
            except FileNotFoundError:
                self._notes.add(f"{path} was moved while its folder was being read, and was skipped.")
        if len(of_other_kinds) == len(paths):
            raise InputError(of_other_kinds[0] if paths else f"{folder} holds no file.")
        if of_other_kinds:
            count = plural(len(of_other_kinds), "file")
            self._notes.add(f"Skipped {count} of another kind in {folder}. For example, {of_other_kinds[0]}")

    def _read_file(self, path: Path) -> None:
        size = path.stat().st_size
        self._progress.reset(self._task, total=size)
        with self._progress.open(path, "rb", total=size, task_id=self._task) as file:
            self._read_stream(io.BufferedReader(cast(Any, file), _BUFFER_BYTES), str(path))

    def _read_stream(self, stream: io.BufferedReader, name: str) -> None:
        for document in documents_in(stream, name, self._notes):
            self._selection.add(document, name)

    def _read_jaeger(self, jaeger: Jaeger) -> None:
        jaeger.check(self._services)
        start = max(0, self._now - self._jaeger_seconds)
        for service in self._services:
            self._progress.reset(self._task, total=self._now - start)
            for document, until in jaeger.documents(service, start, self._now):
                self._selection.add(document, "Jaeger")
                self._progress.update(self._task, completed=until - start)

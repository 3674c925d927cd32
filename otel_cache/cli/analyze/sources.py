"""Turns the command's PATH arguments into JSON texts."""

import contextlib
import io
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from otel_cache.cli.analyze.progress import Stages
from otel_cache.fleet.inputs.bedrock import is_side_file
from otel_cache.fleet.inputs.documents import Text
from otel_cache.fleet.inputs.errors import InputError, OtherForm, OtherKind
from otel_cache.fleet.inputs.files import files_in, texts_in
from otel_cache.fleet.inputs.jaeger import Jaeger
from otel_cache.fleet.inputs.logs import Logs
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.records.notes import Notes
from otel_cache.report.figures import plural

_JAEGER_SECONDS = 24 * 3600  # where no option says when the period begins
_WARMING_SECONDS = 3600  # how long before the period Jaeger is asked for calls that warm the model
_BUFFER_BYTES = 2**18


class Sources:
    def __init__(self, selection: Selection, scratch: Path, stages: Stages) -> None:
        self._selection, self._scratch, self._stages = selection, scratch, stages
        self.notes = Notes()

    def texts(self, paths: list[str], *, show_text: bool = False) -> Iterator[Text]:
        files = (
            file for path in map(Path, paths) for file in (files_in(path) if os.path.isdir(path) else [path])
        )
        with contextlib.closing(Logs(self._scratch, files, self.notes)) as self._logs:
            for path in _without_side_files(paths):
                try:
                    yield from self._texts(path)
                except OSError as error:
                    raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None
            if self._logs.requests:
                self._stages.begin("Reading logged calls", self._logs.requests)
            yield from self._logs.texts(self._stages.reach, show_text=show_text)

    def _texts(self, path: str) -> Iterator[Text]:
        if path.startswith(("http://", "https://")):
            return self._of_jaeger(Jaeger(path, list(self._selection.services)))
        if path == "-":
            return self._of_stream(cast(io.BufferedReader, sys.stdin.buffer), "standard input")
        return self._of_folder(Path(path)) if Path(path).is_dir() else self._of_file(Path(path))

    def _of_folder(self, folder: Path) -> Iterator[Text]:
        """A folder may hold other things beside spans, and a Collector may be rotating its files."""
        paths, of_other_kinds = [path for path in files_in(folder) if not is_side_file(path)], list[str]()
        for number, path in enumerate(paths, 1):
            try:
                yield from self._of_file(path, f"Reading file {number:,} of {len(paths):,}")
            except OtherForm as error:
                of_other_kinds.insert(0, str(error))  # the note's example is one that matters
                self.notes.lacks_calls = True
            except OtherKind as error:
                of_other_kinds.append(str(error))
            except FileNotFoundError:
                self.notes.add_gap(f"{path} was moved while its folder was being read, and was skipped.")
        if len(of_other_kinds) == len(paths):
            raise InputError(of_other_kinds[0] if paths else f"{folder} holds no file.")
        if of_other_kinds:
            count = plural(len(of_other_kinds), "file")
            self.notes.add(f"Skipped {count} of another kind in {folder}. For example, {of_other_kinds[0]}")

    def _of_file(self, path: Path, stage: str = "Reading spans") -> Iterator[Text]:
        with path.open("rb", _BUFFER_BYTES) as file:
            yield from self._of_stream(cast(io.BufferedReader, file), str(path), stage, path.stat().st_size)

    def _of_stream(
        self, stream: io.BufferedReader, name: str, stage: str = "Reading spans", size: int = 0
    ) -> Iterator[Text]:
        self._stages.begin(stage, size)
        for text in texts_in(stream, name, self.notes, self._scratch, self._logs):
            if self._stages.is_due():
                self._stages.reach(stream.tell() if size else 0)
            yield text

    def _of_jaeger(self, jaeger: Jaeger) -> Iterator[Text]:
        services, since, until, _ = self._selection
        end = time.time() if until == math.inf else until
        start = max(0, since - _WARMING_SECONDS if since else end - _JAEGER_SECONDS)
        for service in services:
            self._stages.begin("Asking Jaeger", end - start)
            for text, reached in jaeger.texts(service, start, end):
                self._stages.reach(reached - start)
                yield text


def _without_side_files(paths: list[str]) -> list[str]:
    """What Bedrock keeps beside its logs is read only where a log points to it."""

    def has_only_those(path: Path) -> bool:
        files = list(path.glob("*")) if os.path.isdir(path) else [path]
        return bool(files) and all(is_side_file(file) and os.path.isfile(file) for file in files)

    if others := [path for path in paths if not has_only_those(Path(path))]:
        return others
    raise InputError(f"{paths[0]} has only bodies that Bedrock keeps beside its logs. Give the logs too.")

"""Gathers the logs that hold whole requests and answers, and gives their calls in order of time.

The requests wait in a file that has no name, so it is gone however the command ends.
"""

import codecs
import contextlib
import io
import pickle
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from otel_cache.fleet.inputs import bedrock, har
from otel_cache.fleet.inputs.documents import Text
from otel_cache.fleet.inputs.errors import InputError
from otel_cache.fleet.inputs.json_stream import JsonStream
from otel_cache.fleet.inputs.logged import LoggedCall
from otel_cache.fleet.inputs.settling import Settler
from otel_cache.records.notes import Notes
from otel_cache.settings import load_settings

_MOST_VALUES_OF_A_LABEL = 1000  # one with more is an id, such as a trace's
_MOST_LABELS = 1000
_ACCOUNT_ID = re.compile(r"(?<!\d)\d{12}(?!\d)")


def is_log(head: bytes) -> bool:
    """By the first few kilobytes of an input."""
    return _is_har(head) or bedrock.opens(head)


def _is_har(head: bytes) -> bool:
    return har.opens(head.removeprefix(codecs.BOM_UTF8))


class Logs:
    def __init__(self, scratch: Path, inputs: Iterable[Path], notes: Notes) -> None:
        """`inputs` are all the files that the command was given. `scratch` is a folder to write in."""
        self._bodies, self._notes = bedrock.BodyFiles(inputs), notes
        self._values = defaultdict[str, set[str]](set)  # of each label
        self._has_bedrocks, self.requests = False, 0
        self._closing = contextlib.ExitStack()
        self._waiting = self._closing.enter_context(tempfile.TemporaryFile(dir=scratch))  # noqa: SIM115
        # With no name, SQLite keeps a database in a temporary file once it outgrows its cache.
        self._index = sqlite3.connect("", check_same_thread=False)
        self._closing.callback(self._index.close)
        self._index.execute("CREATE TABLE calls (identity UNIQUE, start, turn, read, position)")
        self._has_logs = False

    def close(self) -> None:
        self._closing.close()

    def add(self, content: io.BufferedIOBase, head: bytes, name: str) -> None:
        """`content` begins with `head`, for which `is_log` is true."""
        stream = JsonStream(content, name)
        if _is_har(head):
            calls = har.calls_in(stream, name, self._notes)
        else:
            calls, self._has_bedrocks = bedrock.calls_in(stream, name, self._notes, self._bodies), True
        for call in calls:
            try:
                self._keep(call)
            except (OSError, sqlite3.OperationalError) as error:
                raise InputError(f"cannot keep {name} in the temporary folder: {error}") from None
        self._has_logs = True
        if stream.is_cut_short:
            self._notes.add_gap(f"{name} is cut short, and was read as far as it goes.")

    def texts(self, reach: Callable[[float], None], *, show_text: bool) -> Iterator[Text]:
        """Once all logs have been added. `reach` hears how many of the requests have been read."""
        if not self._has_logs:
            return
        try:
            settings = load_settings({})
        except ValueError as error:
            raise InputError(str(error)) from None
        ids = [name for name, values in self._values.items() if len(values) > _MOST_VALUES_OF_A_LABEL]
        settler, number = Settler(settings, ids, show_text=show_text), 0
        for number, call in enumerate(settler.calls_of(self._in_order(reach)), 1):
            yield Text("the logs", number, msgspec.msgpack.encode(call[:2]), is_call=True)
        self._notes.merge(settler.notes())
        if not number:
            self._notes.add("The logs hold no call to a model.")
        if self._has_bedrocks:  # its folders are named after the account
            self._notes[:] = [_ACCOUNT_ID.sub("ACCOUNT", note) for note in self._notes]

    def _keep(self, call: LoggedCall) -> None:
        row = (call.identity, call.start, *call.rank, self._waiting.tell())
        if self._index.execute("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)", row).rowcount:
            pickle.dump(call, self._waiting)
            self.requests += 1
            for name, value in call.labels.items():
                if len(self._values) < _MOST_LABELS and len(self._values[name]) <= _MOST_VALUES_OF_A_LABEL:
                    self._values[name].add(value)

    def _in_order(self, reach: Callable[[float], None]) -> Iterator[LoggedCall]:
        rows = self._index.execute("SELECT position FROM calls ORDER BY start, turn, read, position")
        for number, (position,) in enumerate(rows):
            reach(number)
            self._waiting.seek(position)
            yield pickle.load(self._waiting)

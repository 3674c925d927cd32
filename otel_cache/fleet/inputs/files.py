"""Reads JSON documents from files, folders and streams, gzipped or not."""

import codecs
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from otel_cache.fleet.inputs.documents import LARGEST_DOCUMENT, TOO_LARGE, is_telemetry
from otel_cache.fleet.inputs.errors import InputError, OtherKind
from otel_cache.records.notes import Notes
from otel_cache.telemetry.attributes import OUTCOME

MOST_LEADING_LINES = 100  # that hold no spans, such as a Collector's log before its first export
_GZIP = b"\x1f\x8b"
# What people may take for span files, by how each begins.
_OTHER_KINDS = {
    rb"\x28\xb5\x2f\xfd": "it is compressed with zstd. Unpack it first",
    rb"BZh\d|\xfd7zXZ": "it is compressed with bzip2 or xz. Unpack it first",
    rb"PK\x03\x04|.{257}ustar": "it is a zip or tar archive. Unpack it first",
    rb"\xff\xfe|\xfe\xff": "it is in UTF-16. Save it as UTF-8",
    rb"\x00": "it is binary. Set the file exporter to `format: json`, with no `compression`",
    rb"\[\s*(\{|$)": "it is a JSON array. Give one document a line, as `jq -c '.[]'` does",
    rb'\{\s*"name":.*"attributes"': "it is the console exporter's. Use the Collector's file exporter",
    rb'\{\s*"(format_version|total)"': "it is a report. Give it to --baseline",
}

_Texts = Iterator[tuple[int, bytes]]  # each with the number of its first line


def files_in(folder: Path) -> list[Path]:
    """At any depth, but for hidden files and folders."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(
        path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def holds_spans(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return bool(next(documents_in(file, str(path), Notes()), None))
    except (InputError, OSError):
        return False


def documents_in(stream: io.BufferedReader, name: str, notes: Notes) -> Iterator[dict[str, Any]]:
    """What is damaged is noted and skipped."""
    is_gzipped = stream.peek(len(_GZIP)).startswith(_GZIP)
    try:
        yield from _documents(gzip.GzipFile(fileobj=stream) if is_gzipped else stream, name, notes)
    except EOFError:
        notes.add(f"{name} is cut short, and was read as far as it goes.")
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from None


def _documents(stream: io.BufferedIOBase, name: str, notes: Notes) -> Iterator[dict[str, Any]]:
    skipped, texts = _skip_to_telemetry(_texts(stream, name), name)
    first_skipped = 1 if skipped else 0
    for number, text in texts:
        if is_telemetry(document := _parsed(text)):
            yield document
        elif text.endswith(b"\n"):
            first_skipped, skipped = first_skipped or number, skipped + 1
        else:
            notes.add(f"The last line of {name} is cut short, and was skipped.")
    if skipped:
        more = f" So were {skipped - 1:,} more." if skipped > 1 else ""
        notes.add(f"Line {first_skipped:,} of {name} is damaged or holds no spans, and was skipped.{more}")


def _skip_to_telemetry(texts: _Texts, name: str) -> tuple[int, _Texts]:
    """How many texts came before the first telemetry, and the rest. Raises for a file of another kind."""
    kinds: list[str] = []
    for number, text in texts:
        if (kind := _kind_of(text)) is None:
            return len(kinds), itertools.chain([(number, text)], texts)
        kinds.append(kind)
        if kind in _OTHER_KINDS.values() or len(kinds) > MOST_LEADING_LINES:
            break
    if kinds:
        raise OtherKind(f"{name} is not OTLP JSON Lines or Jaeger's JSON: {kinds[0]}.")
    return 0, texts


def _kind_of(text: bytes) -> str | None:
    """None for telemetry, whole or damaged."""
    if is_telemetry(document := _parsed(text)):
        return None
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, text, re.DOTALL):
            return kind
    if document is not None:
        return "its JSON has no `resourceSpans` or traces"
    return None if text.startswith(b'{"resource') or f'"{OUTCOME}"'.encode() in text else "it is not JSON"


def _texts(stream: io.BufferedIOBase, name: str) -> _Texts:
    """The lines of an indented document, from `{` to `}`, come as one."""
    lines = enumerate(iter(lambda: stream.readline(LARGEST_DOCUMENT + 1), b""), 1)
    for number, line in lines:
        if len(line) > LARGEST_DOCUMENT:
            raise InputError(f"line {number:,} of {name} is {TOO_LARGE}. Export smaller batches.")
        text = line.removeprefix(codecs.BOM_UTF8)
        if text in (b"{\n", b"{\r\n"):
            yield number, _indented(text, lines, name)
        elif text and not text.isspace():
            yield number, text


def _indented(opening: bytes, lines: _Texts, name: str) -> bytes:
    text = bytearray(opening)
    for _, line in lines:
        text += line
        if len(text) > LARGEST_DOCUMENT:
            raise InputError(f"{name} holds a JSON document {TOO_LARGE}. Download fewer traces at a time.")
        if line.startswith((b"}", b"{")):  # the latter where a line was cut after its first character
            break
    return bytes(text)


def _parsed(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None

"""Cuts files and streams, gzipped or not, into JSON texts."""

import codecs
import gzip
import io
import itertools
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from otel_cache.fleet.inputs import documents, parquet
from otel_cache.fleet.inputs.documents import (
    TOO_LARGE,
    Text,
    is_in_other_encoding,
    is_json,
    is_too_large,
    parse,
)
from otel_cache.fleet.inputs.errors import InputError, OtherForm, OtherKind
from otel_cache.fleet.inputs.logs import Logs, is_log
from otel_cache.records.notes import Notes
from otel_cache.telemetry.attributes import OUTCOME

MOST_LEADING_LINES = 100  # that hold no spans, such as a Collector's log before its first export
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_REPORT = "it is a report. Give it to --baseline"
# What people may take for span files, by how each begins.
_OTHER_KINDS = {
    rb"\x28\xb5\x2f\xfd": "it is compressed with zstd. Unpack it first",
    rb"BZh\d|\xfd7zXZ": "it is compressed with bzip2 or xz. Unpack it first",
    rb"PK\x03\x04|.{257}ustar": "it is a zip or tar archive. Unpack it first",
    _PARQUET: "it is Parquet inside gzip. Unpack it first",
    rb"\xff\xfe|\xfe\xff|\x00\x00\xfe\xff|\{\x00|\x00\{\x00": "it is in UTF-16 or UTF-32. Save it as UTF-8",
    rb"\x00": "it is binary. Set the file exporter to `format: json`, with no `compression`",
    rb"\[\s*(\{|$)": "it is a JSON array. Give one document a line, as `jq -c '.[]'` does",
    rb'\{\s*"name":.*"attributes"': "it is the console exporter's. Use the Collector's file exporter",
    rb'\{\s*"(format_version|total)"': _REPORT,
    rb'\{\s*"meta":\s*\[': "it is in ClickHouse's format JSON. Export it as JSONEachRow or Parquet",
    rb'\{\s*"traces":\s*\[': "it is a list of traces from Tempo's search. Download each trace",
    rb'\{\s*"error":\s*\{': "it is a server's error",
}
_KINDS_READ = "OTLP JSON Lines, an export of Jaeger, Tempo or ClickHouse, HAR or a log of Bedrock's"
_HEAD_BYTES = 8192

_Lines = Iterator[tuple[int, bytes]]  # each with its number


def files_in(folder: Path) -> list[Path]:
    """At any depth, but for hidden files and folders."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return sorted(
        path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def holds_spans(path: Path) -> bool:
    """Or is a log."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            if file.peek().startswith(_PARQUET):
                return True
            content = _unpacked(file)
            if is_log(content.peek(_HEAD_BYTES)[:_HEAD_BYTES]):
                return True
            texts = itertools.islice(_if_telemetry(_texts(content, str(path))), MOST_LEADING_LINES + 1)
            return any(document and document.is_telemetry for document in (parse(t.content) for t in texts))
    except (EOFError, InputError, OSError, zlib.error):
        return False


def texts_in(
    stream: io.BufferedReader, name: str, notes: Notes, scratch: Path, logs: Logs | None = None
) -> Iterator[Text]:
    """Raises `OtherKind` before the first text, if at all. A log gives none, and is added to `logs`.

    `scratch` is a folder to write in.
    """
    if not stream.peek().startswith(_PARQUET):
        yield from _json_texts(stream, name, notes, logs)
    elif stream.seekable() and getattr(stream, "name", None) == name:
        yield from parquet.texts_in(Path(name), name)
    else:  # Parquet is read from its end
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
            shutil.copyfileobj(stream, copy)
        yield from parquet.texts_in(Path(copy.name), name)


def _unpacked(stream: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    return gzip.GzipFile(fileobj=stream) if stream.peek().startswith(_GZIP) else stream


def _json_texts(stream: io.BufferedReader, name: str, notes: Notes, logs: Logs | None) -> Iterator[Text]:
    content = _unpacked(stream)
    try:
        if logs and is_log(head := content.peek(_HEAD_BYTES)[:_HEAD_BYTES]):
            logs.add(content, head, name)
        else:
            yield from _if_telemetry(_texts(content, name))
    except EOFError:
        notes.add_gap(f"{name} is cut short, and was read as far as it goes.")
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from None


def _if_telemetry(texts: Iterator[Text]) -> Iterator[Text]:
    """The texts before the first telemetry are passed on empty, to be counted as skipped."""
    leading, kinds = list[Text](), list[str]()
    for text in texts:
        if (kind := _kind_of(text.content)) is None:
            return itertools.chain(leading, [text], texts)
        leading.append(text._replace(content=b"\n"))
        kinds.append(kind)
        if kind in _OTHER_KINDS.values() or len(kinds) > MOST_LEADING_LINES:
            break
    if leading:
        error = OtherForm if kinds[0] in _OTHER_KINDS.values() and kinds[0] != _REPORT else OtherKind
        raise error(f"{leading[0].source} is not {_KINDS_READ}: {kinds[0]}.")
    return texts


def _kind_of(content: bytes) -> str | None:
    """None for telemetry, whole or damaged."""
    if parse(content):
        return None
    for start, kind in _OTHER_KINDS.items():
        if re.match(start, content, re.DOTALL):
            return kind
    if re.match(rb'\{\s*"resource(Spans|Metrics|Logs)', content):
        return None
    if not is_json(content):
        return None if f'"{OUTCOME}"'.encode() in content else "it is not JSON"
    return None if is_in_other_encoding(content) else "its JSON has no `resourceSpans` or traces"


def _texts(stream: io.BufferedIOBase, name: str) -> Iterator[Text]:
    """The lines of an indented document, from `{` to `}`, come as one."""
    lines = enumerate(iter(lambda: stream.readline(documents.LARGEST_DOCUMENT + 1), b""), 1)
    for number, line in lines:
        if is_too_large(line):
            raise InputError(f"line {number:,} of {name} is {TOO_LARGE}. Export smaller batches.")
        content = line.removeprefix(codecs.BOM_UTF8)
        if content in (b"{\n", b"{\r\n"):
            if is_too_large(content := _indented(content, lines)):
                raise InputError(f"{name} holds a document {TOO_LARGE}. Download fewer traces at a time.")
            yield Text(name, number, content)
        elif content and not content.isspace():
            yield Text(name, number, content)


def _indented(opening: bytes, lines: _Lines) -> bytes:
    content = bytearray(opening)
    for _, line in lines:
        content += line
        # A line opens with a brace where the one before was cut after its first character.
        if line.startswith((b"}", b"{")) or len(content) > documents.LARGEST_DOCUMENT:
            break
    return bytes(content)

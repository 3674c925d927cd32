"""Gives the model calls in a Parquet export of ClickHouse's `otel_traces` as rows of JSON."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import duckdb

from otel_cache.fleet import database
from otel_cache.fleet.inputs import documents
from otel_cache.fleet.inputs.documents import TOO_LARGE, Text
from otel_cache.fleet.inputs.errors import InputError, OtherKind
from otel_cache.telemetry.attributes import OUTCOME

_NEEDED = ("Timestamp", "Duration", "SpanAttributes")
_WANTED = ("TraceId", "SpanId", "ServiceName", "ResourceAttributes")


def texts_in(path: Path, name: str) -> Iterator[Text]:
    # Older servers write strings as binary.
    table = f"read_parquet({database.literal(path)}, binary_as_string = true, hive_partitioning = false)"
    try:
        with database.connect() as connection:
            types = {
                column[0]: column[1] for column in connection.execute(f"DESCRIBE FROM {table}").fetchall()
            }
            _check(types, name)
            columns = ", ".join(
                f"'{column}', {column}" for column in (*_NEEDED[1:], *_WANTED) if column in types
            )
            rows = connection.execute(
                f"""SELECT encode(json_object('Timestamp', Timestamp::VARCHAR, {columns}))
                FROM {table} WHERE list_contains(map_keys(SpanAttributes), '{OUTCOME}')"""
            )
            for number, (content,) in zip(itertools.count(1), iter(rows.fetchone, None)):
                if documents.is_too_large(content):
                    raise InputError(f"a row of {name} is {TOO_LARGE}.")
                yield Text(name, number, content + b"\n")
    except duckdb.OutOfMemoryException:
        raise InputError(f"the rows of {name} are too large to read. Export only model calls.") from None
    except (duckdb.Error, UnicodeDecodeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is a Parquet file that is damaged or cut short: {reason}") from None


def _check(types: dict[str, str], name: str) -> None:
    problems = [f"it has no column {column}" for column in _NEEDED if column not in types]
    for column, kind in (("Timestamp", "TIMESTAMP"), ("SpanAttributes", "MAP")):
        if not types.get(column, kind).startswith(kind):
            problems.append(f"its column {column} is no {kind.lower()}")
    if problems:
        raise OtherKind(f"{name} is not an export of ClickHouse's otel_traces: {problems[0]}.")

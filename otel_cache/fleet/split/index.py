"""Loads the index into DuckDB as the table `calls`, in which each call stands once. Its `id` follows time."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from otel_cache.fleet import database
from otel_cache.fleet.inputs.selection import Selection

_COLUMNS = {
    "INTEGER": "piece position size labels",
    "BIGINT": "sequence prompt conversation cache",
    "BIGINT[]": "turns sentences prefixes",
    "DOUBLE": "started answered ended",
    "VARCHAR": "service agent process",
    "UUID": "identity response",
    "BOOLEAN": "was_fetched",
}

# The first of the spans with one identity counts. So does one record of a response that was fetched: one
# that an earlier period has counted, or else that of whoever ordered it, who most likely has more labels.
_LOAD = """
CREATE TABLE entries AS
SELECT *, piece::BIGINT << 32 | position AS place, started >= {since} AS is_counted
FROM read_ndjson({path}, columns = {columns}, hive_partitioning = false);

CREATE TABLE distinct_spans AS
SELECT place, started, response, was_fetched, is_counted, labels FROM entries
WHERE identity IS NULL OR place IN (SELECT min(place) FROM entries GROUP BY identity);

CREATE TABLE numbered AS
WITH repeats AS (
    SELECT place FROM distinct_spans
    WHERE response IN (SELECT response FROM distinct_spans WHERE was_fetched)
    WINDOW records AS (PARTITION BY response ORDER BY is_counted, was_fetched, labels DESC, started, place)
    QUALIFY row_number() OVER records > 1 AND (was_fetched OR first_value(was_fetched) OVER records)
)
SELECT place, (row_number() OVER (ORDER BY started, place) - 1)::INTEGER AS id
FROM distinct_spans ANTI JOIN repeats USING (place);

CREATE TABLE calls AS
SELECT * EXCLUDE (place, identity, response, was_fetched, labels) FROM entries JOIN numbered USING (place);

DROP TABLE entries; DROP TABLE distinct_spans; DROP TABLE numbered;
"""


def load(connection: DuckDBPyConnection, path: Path, selection: Selection) -> None:
    """`path` has each `Entry` on a line, and is deleted."""
    columns = {name: kind for kind, names in _COLUMNS.items() for name in names.split()}
    since = f"'{selection.since!r}'::DOUBLE"
    connection.execute(_LOAD.format(path=database.literal(path), columns=columns, since=since))
    path.unlink()

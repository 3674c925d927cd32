"""Opens DuckDB, within a limit on its memory and with no way to fetch anything."""

import glob
from pathlib import Path

import duckdb

_MEGABYTES_A_THREAD = 500  # it spills what does not fit


def connect(spill_folder: Path | None = None, threads: int = 1) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "threads": threads,
            "memory_limit": f"{max(2, threads) * _MEGABYTES_A_THREAD}MB",
            "temp_directory": str(spill_folder or ""),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(path: Path) -> str:
    """For a query. DuckDB would take a name for a pattern, or its start for a protocol.

    Parameters are avoided, since the first one makes DuckDB import pandas where that is installed.
    """
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"

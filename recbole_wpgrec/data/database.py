"""DuckDB, which parses Parquet and dates for us. It is slow to import, so only they load it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def open_database() -> "DuckDBPyConnection":
    """An empty one in memory, which spills nothing to disk and draws no progress bar."""
    import duckdb

    return duckdb.connect().execute("SET enable_progress_bar = false; SET temp_directory = ''")

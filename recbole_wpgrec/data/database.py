"""DuckDB, which parses tables and dates for us."""

import duckdb


def open_database() -> duckdb.DuckDBPyConnection:
    """An empty one in memory, which draws no progress bar into the caller's standard output."""
    return duckdb.connect().execute("SET enable_progress_bar = false")

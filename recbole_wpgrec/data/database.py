"""DuckDB, which parses Parquet and dates for us."""

lazy import duckdb


def open_database() -> duckdb.DuckDBPyConnection:
    """An empty one in memory, which spills nothing to disk and draws no progress bar."""
    return duckdb.connect().execute("SET enable_progress_bar = false; SET temp_directory = ''")

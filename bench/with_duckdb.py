"""Runs SQL in DuckDB, with each Parquet file of a folder as a view. Prints the seconds that the SQL itself took."""

import sys
import time
from pathlib import Path

import duckdb

folder, sql = sys.argv[1:]
start = time.monotonic()
database = duckdb.connect()
database.execute("SET enable_progress_bar = false")
for path in Path(folder).glob("*.parquet"):
    database.execute(f"CREATE VIEW {path.stem} AS FROM '{path}'")
database.execute(sql)
print(time.monotonic() - start)

"""Loads a Delta table with dlt and ConnectorX. A table that exists is merged, and keeps the rows that were deleted."""

import sys
from pathlib import Path

import dlt
from dlt.sources.sql_database import sql_table

source, folder = sys.argv[1:]
lake, dataset = Path(folder).parent, Path(folder).name
destination = dlt.destinations.filesystem(str(lake))
pipeline = dlt.pipeline("bench", destination=destination, dataset_name=dataset, pipelines_dir=str(lake / "pipelines"))
reflected = source.replace("://", "+psycopg2://")
table = sql_table(reflected, table="posting", backend="connectorx", backend_kwargs={"conn": source})
merge = {"disposition": "merge", "strategy": "upsert"}
pipeline.run(table, write_disposition=merge if Path(folder).exists() else "append", table_format="delta")

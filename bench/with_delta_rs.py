"""Loads a Delta table with delta-rs. ConnectorX reads all of the source, and a table that exists is merged."""

import sys

import connectorx
from deltalake import DeltaTable, write_deltalake

source, folder = sys.argv[1:]
rows = connectorx.read_sql(source, "SELECT * FROM posting", return_type="arrow")
if DeltaTable.is_deltatable(folder):
    differs = " OR ".join(f"(old.{name} IS DISTINCT FROM new.{name})" for name in rows.column_names)
    merge = DeltaTable(folder).merge(rows, "old.id = new.id", source_alias="new", target_alias="old")
    merge.when_matched_update_all(differs).when_not_matched_insert_all().when_not_matched_by_source_delete().execute()
else:
    write_deltalake(folder, rows)

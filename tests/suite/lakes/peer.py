"""Runs the tests' requests with the `deltalake` package: one line of JSON in, and one out."""

import datetime
import decimal
import json
import os
import sys
import traceback

import deltalake
import pyarrow
import pyarrow.parquet

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def spelled(value):
    """Booleans and decimals are spelled as the tests spell those of a database."""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, decimal.Decimal):
        digits = format(value, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "NULL" if value is None else str(value)


def answer(request):
    place, options = request["table"], request["options"] or None

    def table():
        return deltalake.DeltaTable(place, storage_options=options)

    def lines(sql):
        rows = pyarrow.table(deltalake.QueryBuilder().register("t", table()).execute(sql).read_all())
        return ["|".join(map(spelled, row)) for row in zip(*(column.to_pylist() for column in rows.columns))]

    def write(columns, **settings):
        deltalake.write_deltalake(place, pyarrow.table(columns), storage_options=options, mode="append", **settings)

    names = {"place": place, "table": table, "lines": lines, "write": write}
    return eval(request["code"], names | {"pa": pyarrow, "datetime": datetime, "Decimal": decimal.Decimal})


for line in sys.stdin:
    try:
        reply = {"value": answer(json.loads(line))}
    except Exception:  # noqa: BLE001 The test that asked shows the error.
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply, default=str), flush=True)

"""PostgreSQL into a Delta table, beside delta-rs and dlt."""

import os
import shutil
from dataclasses import replace

from databases import Postgres, output_of
from loads import HERE, Loads
from timing import Bench, Command

TOTALS = "SELECT count(*), sum(id), sum(units), sum(length(status)) FROM posting"
READ_TOTALS = """import sys, deltalake, pyarrow
query = deltalake.QueryBuilder().register("posting", deltalake.DeltaTable(sys.argv[1])).execute(sys.argv[2])
print(*pyarrow.table(query.read_all()).to_pylist()[0].values())"""


def race(bench: Bench, has_peers: bool) -> None:
    loads, lake = Loads(bench, Postgres), bench.folder / "lake"
    python = [f"{os.environ['PEERS']}/bin/python", "-B"]
    flow = {"targets": [{"table": "lake.downflow", "from": "src.posting"}]}
    project = bench.project({"src": loads.src.url, "lake": f"deltalake:{lake}"}, {"load": flow})
    runners: dict[str, Command] = {"downflow": [*project, "run"]}
    if has_peers:
        runners["delta-rs"] = [*python, str(HERE / "with_delta_rs.py"), loads.src.url, str(lake / "delta-rs")]
        runners["dlt"] = [*python, str(HERE / "with_dlt_delta.py"), loads.src.url, str(lake / "dlt")]
        os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", HOME=str(bench.folder))

    def check() -> None:
        expected = loads.src.run(TOTALS).replace("|", " ").split()
        for table in runners.keys() - {"dlt"}:
            if output_of(*python, "-c", READ_TOTALS, str(lake / table), TOTALS).split() != expected:
                raise SystemExit(f"the table of {table} does not have the source's rows")

    def change() -> None:
        loads.change_some()
        loads.src.settle()

    bench.race(f"First load of {bench.rows:,} rows", runners, lambda: shutil.rmtree(lake, ignore_errors=True), check)
    bench.race("1% changed", runners, change, check)


def delta_lake(bench: Bench) -> None:
    race(bench, has_peers=True)


def large_delta_lake(bench: Bench) -> None:
    """The peers are left out, since they would hold all the rows in memory."""
    race(replace(bench, rows=10 * bench.rows), has_peers=False)

"""Prints a table for each case. The ratio is downflow's time as a share of that row's."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import engine
import joins
import lakes
import loads
import readers
import scale
from databases import Mariadb, Sqlite
from timing import Bench

CASES: dict[str, Callable[[Bench], None]] = {
    "postgres": loads.postgres,
    "text_key": loads.text_key,
    "joins": joins.joins,
    "growth": loads.growth,
    "engine": engine.engine,
    "mysql": lambda bench: loads.plain(bench, Mariadb),
    "sqlite": lambda bench: loads.plain(bench, Sqlite),
    "peers": loads.peers,
    "delta_lake": lakes.delta_lake,
    "large_delta_lake": lakes.large_delta_lake,
    "flows": scale.flows,
    "tables": scale.tables,
    "csv": scale.csv,
    "csv_into_postgres": readers.csv_into_postgres,
    "mysql_into_postgres": readers.mysql_into_postgres,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; without any, all")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for unknown in set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown}")
    for name in options.cases or CASES:
        print(f"\n| {name} | run by | time | peak memory | ratio |\n| --- | --- | --- | --- | --- |", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](Bench(Path(folder), options.rows, options.rounds))


main()

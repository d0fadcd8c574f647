"""Rows that must be parsed on their way into PostgreSQL: from a CSV file, and from MariaDB."""

import shlex

from databases import Mariadb, Postgres, output_of
from loads import HERE, shell
from timing import Bench, Command, timed

CHECKSUM = "SELECT count(*), sum(CAST(hashtextextended(CAST(t AS text), 0) AS numeric)) FROM posting AS t"


class IntoPostgres:
    """Both sides end with the table and its primary key. The baseline's table is there before its rows come."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.origin, self.dst, self.by_hand = (Postgres(bench.folder) for _ in range(3))
        output_of(*self.origin.psql("-v", f"rows={bench.rows}", "-f", str(HERE / "tables.sql")))
        output_of(*self.by_hand.psql("-v", "rows=0", "-f", str(HERE / "tables.sql")))

    def loader(self, source: object) -> Command:
        flow = {"targets": [{"table": "dst.posting", "from": "src.posting", "mode": "replace", "key": ["id"]}]}
        return [*self.bench.project({"src": source, "dst": self.dst.url}, {"load": flow}), "run"]

    def race(self, case: str, source: object, baselines: dict[str, Command]) -> None:
        def clear() -> None:
            self.dst.run("DROP TABLE IF EXISTS posting")
            self.by_hand.run("TRUNCATE posting")
            self.dst.settle()

        def check() -> None:
            if len({database.run(CHECKSUM) for database in (self.origin, self.dst, self.by_hand)}) > 1:
                raise SystemExit("a table does not have the source's rows")

        self.bench.race(case, {"downflow": self.loader(source), **baselines}, clear, check)


def csv_into_postgres(bench: Bench) -> None:
    into, path = IntoPostgres(bench), bench.folder / "posting.csv"
    output_of(*into.origin.psql("-c", f"\\copy posting to '{path}' csv header"))
    listing = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'posting'::regclass"
    types = dict(line.split("|") for line in into.origin.run(f"{listing} AND attnum > 0").splitlines())
    copy = {"`psql`'s `\\copy`": into.by_hand.psql("-c", f"\\copy posting from '{path}' csv header")}
    for case, columns in ("CSV, types given", types), ("CSV, types found out", {}):
        folder = {"url": f"file:{bench.folder}", "tables": {"posting": {"path": path.name, "columns": columns}}}
        into.race(case, folder, copy)


def mysql_into_postgres(bench: Bench) -> None:
    into, shop = IntoPostgres(bench), Mariadb(bench.folder)
    fill = {"targets": [{"table": "shop.posting", "from": "src.posting", "mode": "replace"}]}
    timed([*bench.project({"src": into.origin.url, "shop": shop.url}, {"fill": fill}), "run"])
    shop.settle()
    read = shop.client("--quick", "--batch", "-e", "SELECT * FROM posting")
    write = into.by_hand.psql("-c", "COPY posting FROM STDIN (NULL 'NULL')")
    into.race("MariaDB", shop.url, {"`mariadb` piped into `psql`": shell(f"{shlex.join(read)} | {shlex.join(write)}")})

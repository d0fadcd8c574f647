"""Copies and deltas between two databases of one kind."""

import itertools
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from databases import Database, Postgres, output_of
from timing import Bench, Command, timed

HERE = Path(__file__).parent
TABLE = "select * from src.posting"
JOIN = "select p.*, a.holder, a.segment from src.posting p join src.account a on a.id = p.account"


class Loads:
    def __init__(self, bench: Bench, kind: Callable[[Path], Database]) -> None:
        self.bench, self.changes = bench, itertools.count(1)
        self.key = ["id"]
        self.origin = Postgres(bench.folder)
        output_of(*self.origin.psql("-v", f"rows={bench.rows}", "-f", str(HERE / "tables.sql")))
        self.src, self.dst = self.origin if kind is Postgres else kind(bench.folder), kind(bench.folder)
        if self.src is not self.origin:
            targets = [
                {"table": f"dst.{name}", "from": f"src.{name}", "mode": "replace"} for name in ("posting", "account")
            ]
            timed(
                [*bench.project({"src": self.origin.url, "dst": self.src.url}, {"fill": {"targets": targets}}), "run"]
            )
        self.src.settle()

    def loader(self, table: str, sql: str, mode: str) -> Command:
        flow = {"steps": {"result": sql}, "targets": [{"table": f"dst.{table}", "mode": mode, "key": self.key}]}
        return [*self.bench.project({"src": self.src.url, "dst": self.dst.url}, {"load": flow}), "run"]

    def check(self, *tables: str) -> None:
        totals = "SELECT count(*), sum(id), sum(units), sum(length(status)) FROM "
        for table in tables:
            if self.dst.run(totals + table) != self.src.run(totals + "posting"):
                raise SystemExit(f"{table} does not have the source's rows")

    def drop(self, *tables: str) -> None:
        for table in tables:
            self.dst.run(f"DROP TABLE IF EXISTS {table}")
        self.dst.settle()

    def change_some(self) -> None:
        """Updates 0.8% of the rows, deletes 0.1% and adds 0.1%, spread evenly."""
        turn = next(self.changes)
        copied = "account, company, ledger, units, posted, token, payer, status, address, gross, net"
        self.src.run(f"UPDATE posting SET units = units + 1, status = 'edited {turn}' WHERE id % 125 = {turn}")
        self.src.run(f"DELETE FROM posting WHERE id % 1000 = {500 + turn + 60}")
        self.src.run(
            f"INSERT INTO posting (id, {copied}) SELECT id + {turn * self.bench.rows}, {copied} "
            f"FROM posting WHERE id % 1000 = 999 AND id <= {self.bench.rows}"
        )

    def change_all(self) -> None:
        self.src.run("UPDATE posting SET units = units + 1")

    def first_loads(self, baselines: dict[str, Command], prepare: Callable[[], object] = lambda: None) -> None:
        def clear() -> None:
            self.drop("copied", "synced")
            prepare()

        for case, table, mode in ("Copy", "copied", "replace"), ("First sync", "synced", "sync"):
            self.bench.race(case, {"downflow": self.loader(table, TABLE, mode), **baselines}, clear)
            self.check(table)

    def delta(
        self,
        case: str,
        sql: str,
        change: Callable[[], object],
        baselines: dict[str, Command],
        beside_replace: bool = True,
    ) -> None:
        def prepare() -> None:
            change()
            self.src.settle()
            self.dst.settle()

        runners = {"downflow": self.loader("synced", sql, "sync")}
        if beside_replace:
            runners["`mode: replace`"] = self.loader("copied", sql, "replace")
        self.drop("copied", "synced")
        for command in [*runners.values(), *baselines.values()]:
            timed(command)
        tables = ["synced", "copied"][: len(runners)]
        self.bench.race(case, runners | baselines, prepare, lambda: self.check(*tables))

    def deltas(self, baselines: dict[str, Command]) -> None:
        self.delta("No change", TABLE, lambda: None, {})
        self.delta("1% changed", TABLE, self.change_some, baselines)
        self.delta("Join, 1% changed", JOIN, self.change_some, {})
        self.delta("Everything changed", TABLE, self.change_all, {})


def plain(bench: Bench, kind: Callable[[Path], Database]) -> None:
    loads = Loads(bench, kind)
    loads.first_loads({})
    loads.deltas({})


def pipe(
    source: Postgres, query: str, target: Postgres, table: str, before: str = "SELECT", after: str = "SELECT"
) -> str:
    read = source.psql("-c", f"COPY ({query}) TO STDOUT (FORMAT binary)")
    write = target.psql("-1", "-c", before, "-c", f"COPY {table} FROM STDIN (FORMAT binary)", "-c", after)
    return f"{shlex.join(read)} | {shlex.join(write)}"


def shell(*lines: str) -> Command:
    return ["bash", "-e", "-o", "pipefail", "-c", "\n".join(lines)]


def checksums_by_hand(source: Postgres, target: Postgres) -> Command:
    """Keeps a SHA-256 of each row beside the source, and moves the rows whose checksum has changed."""
    names = source.run("SELECT attname FROM pg_attribute WHERE attrelid = 'posting'::regclass AND attnum > 1").split()
    row = ", ".join(f"quote_nullable({name})" for name in names)
    source.run("CREATE UNLOGGED TABLE sums (id bigint, sum bytea)")
    find = f"""DROP TABLE IF EXISTS moved;
        CREATE UNLOGGED TABLE fresh AS SELECT id, sha256(convert_to(concat_ws(',', {row}), 'UTF8')) AS sum FROM posting;
        ANALYZE fresh;
        CREATE UNLOGGED TABLE moved AS SELECT id FROM fresh FULL JOIN sums USING (id) WHERE fresh.sum IS DISTINCT FROM sums.sum;
        ANALYZE moved; DROP TABLE sums; ALTER TABLE fresh RENAME TO sums"""
    delete = "ANALYZE moved; DELETE FROM posting WHERE id IN (SELECT id FROM moved)"
    return shell(
        shlex.join(source.psql("-c", find)),
        pipe(source, "TABLE moved", target, "moved", "CREATE TEMP TABLE moved (id bigint)", delete),
        pipe(source, "SELECT * FROM posting WHERE id IN (SELECT id FROM moved)", target, "posting"),
    )


def postgres(bench: Bench) -> None:
    loads, other = Loads(bench, Postgres), Postgres(bench.folder)
    output_of(*other.psql("-v", "rows=0", "-f", str(HERE / "tables.sql")))
    piped = shell(pipe(loads.origin, "TABLE posting", other, "posting"))
    loads.first_loads({"`psql` pipe": piped}, lambda: other.run("TRUNCATE posting"))
    by_hand = {"Checksums by hand": checksums_by_hand(loads.origin, other)}
    loads.delta("View, 1% changed", "select * from src.posting_view", loads.change_some, by_hand)
    loads.deltas(by_hand)


def text_key(bench: Bench) -> None:
    """The key is three texts, as in SAP's tables. The checksums by hand still go by the integer."""
    loads, other = Loads(bench, Postgres), Postgres(bench.folder)
    output_of(*other.psql("-v", "rows=0", "-f", str(HERE / "tables.sql")))
    loads.key = ["client", "document", "item"]
    parts = {
        "client": "'100'",
        "document": "lpad(CAST(id / 4 * 37 AS text), 10, '0')",
        "item": "'00' || CAST(id % 4 AS text)",
    }
    added = ", ".join(f"ADD {name} varchar(10) GENERATED ALWAYS AS ({value}) STORED" for name, value in parts.items())
    key = f"DROP CONSTRAINT posting_pkey, ADD PRIMARY KEY ({', '.join(parts)}), ADD UNIQUE (id)"
    loads.src.run(f"ALTER TABLE posting {added}, {key}")
    other.run("ALTER TABLE posting " + ", ".join(f"ADD {name} varchar(10)" for name in parts))
    by_hand = {"Checksums by hand": checksums_by_hand(loads.origin, other)}
    loads.delta("Key of three texts, 1% changed", TABLE, loads.change_some, by_hand)


def growth(bench: Bench) -> None:
    """The same delta on a table, and on one with ten times its rows."""
    for rows in bench.rows, 10 * bench.rows:
        loads, other = Loads(replace(bench, rows=rows), Postgres), Postgres(bench.folder)
        output_of(*other.psql("-v", "rows=0", "-f", str(HERE / "tables.sql")))
        by_hand = {"Checksums by hand": checksums_by_hand(loads.origin, other)}
        loads.delta(f"1% of {rows:,} rows", TABLE, loads.change_some, by_hand, beside_replace=False)


def peers(bench: Bench) -> None:
    os.environ.update(SLING_DISABLE_TELEMETRY="true", RUNTIME__DLTHUB_TELEMETRY="false", HOME=str(bench.folder))
    loads, home = Loads(bench, Postgres), Path(os.environ["PEERS"])
    src, dst = loads.src.url, loads.dst.url
    sling = [str(next(home.glob("lib/*/site-packages/sling_linux_amd64/bin/sling*"))), "run", "--src-conn", src]
    sling += ["--src-stream", "public.posting", "--tgt-conn", dst, "--tgt-object", "public.by_sling", "--mode"]
    dlt = [str(home / "bin/python"), "-B", str(HERE / "with_dlt.py"), src, dst]
    runners = {"downflow": loads.loader("synced", TABLE, "sync"), "Sling": [*sling, "full-refresh"], "dlt": dlt}
    bench.race(
        "First load", runners, lambda: loads.drop("synced"), lambda: loads.check("synced", "by_sling", "by_dlt.posting")
    )

    def change() -> None:
        loads.change_some()
        loads.src.settle()
        loads.dst.settle()

    # Without a stamp, Sling reads every row and merges it, and deleted rows stay. dlt loads everything again.
    runners["Sling"] = [*sling, "incremental", "--primary-key", "id"]
    bench.race("1% changed", runners, change, lambda: loads.check("synced", "by_dlt.posting"))

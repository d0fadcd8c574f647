"""A flow that joins five tables within one PostgreSQL database, beside a full reload by hand."""

import itertools
from collections.abc import Callable

from databases import Postgres, output_of
from loads import HERE
from timing import Bench, Command, timed

DIMENSIONS = """
    CREATE TABLE batch AS SELECT n AS id, md5(CAST(n AS text)) AS label, n % 300 AS clerk
        FROM generate_series(0, (SELECT max(batch) FROM posting)) AS n;
    CREATE TABLE clerk AS SELECT n AS id, 'Clerk ' || n AS name FROM generate_series(0, 299) AS n;
    CREATE TABLE segment AS SELECT n AS id, 'Segment ' || n AS name FROM generate_series(0, 22) AS n;
    ALTER TABLE batch ADD PRIMARY KEY (id); ALTER TABLE clerk ADD PRIMARY KEY (id);
    ALTER TABLE segment ADD PRIMARY KEY (id); CREATE INDEX ON posting (account); CREATE INDEX ON posting (batch)"""
FLOW = """select p.*, a.holder, s.name as segment, b.label, c.name as approver,
        round(p.net * p.rate, 2) as converted, upper(p.town) || ', ' || p.address as place
    from posting p join account a on a.id = p.account join segment s on s.id = a.segment
    join batch b on b.id = p.batch join clerk c on c.id = b.clerk"""
CHECKSUM = "SELECT count(*), sum(CAST(hashtextextended(CAST(t AS text), 0) AS numeric)) FROM {} AS t"


class Star:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.turns = itertools.count(1)
        self.database = Postgres(bench.folder)
        output_of(*self.database.psql("-v", f"rows={bench.rows}", "-f", str(HERE / "tables.sql")))
        self.database.run(f"{DIMENSIONS}; CREATE TABLE by_hand AS {FLOW} WITH NO DATA")
        self.database.settle()

    def loader(self, table: str, **options: object) -> Command:
        flow = {"datastore": "db", "steps": {"result": FLOW}, "targets": [{"table": f"db.{table}", **options}]}
        command = [*self.bench.project({"db": self.database.url}, {"load": flow}), "run"]
        timed(command)
        return command

    def change(self, postings: str, accounts: str) -> None:
        """Each condition may name the round, as `{turn}`."""
        turn = next(self.turns)
        self.database.run(f"UPDATE posting SET units = units + 1 WHERE {postings.format(turn=turn)}")
        self.database.run(f"UPDATE account SET holder = 'Holder {turn}' WHERE {accounts.format(turn=turn)}")

    def race(self, case: str, table: str, loader: Command, change: Callable[[], object]) -> None:
        def prepare() -> None:
            change()
            self.database.settle()

        def check() -> None:
            if self.database.run(CHECKSUM.format(table)) != self.database.run(CHECKSUM.format("by_hand")):
                raise SystemExit(f"{table} does not have the flow's rows")

        by_hand = self.database.psql("-c", f"TRUNCATE by_hand; INSERT INTO by_hand {FLOW}")
        self.bench.race(case, {"downflow": loader, "A full reload by hand": by_hand}, prepare, check)


def joins(bench: Bench) -> None:
    star = Star(bench)
    star.race("Full reload", "replaced", star.loader("replaced", mode="replace"), lambda: None)
    star.database.run("DROP TABLE replaced")
    by_versions = star.loader("hashed", key=["id"])
    star.race(
        "1% changed, `hash`", "hashed", by_versions, lambda: star.change("id % 199 = {turn}", "id % 199 = {turn}")
    )
    star.database.run("DROP TABLE hashed")
    by_log = star.loader("logged", key=["id"], delta="cdc")

    def change_a_few() -> None:
        star.change("id BETWEEN {turn}000 AND {turn}100", "id BETWEEN {turn}0 AND {turn}3")

    def on_a_quiet_log() -> None:
        # The slot passes the last reload's log here, and the second run lets it forget that.
        for _ in range(2):
            star.database.settle()
            timed(by_log)
        change_a_few()

    star.race("300 rows changed, `cdc`, a reload in the log", "logged", by_log, change_a_few)
    star.race("300 rows changed, `cdc`, a quiet log", "logged", by_log, on_a_quiet_log)
    timed([*by_log[:-1], "reset", "db.logged"])

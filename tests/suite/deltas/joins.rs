//! What a delta through joins reads, what it keeps, and when it gives way.

use super::crashes::{paused, resume};
use crate::support::{Db, Kind, assert_same_rows, between, wait_until, within};

const SUMS: &str = "select c.id, c.name, sum(s.total) as total from src.sale s join src.client c on c.id = s.client group by c.id, c.name";
const WIDE: &str = "select s.id, s.total, c.name from src.sale s left join src.client c on c.id = s.client";

fn shop(src: &Db, sales: u32) {
    src.execute(&format!(
        "CREATE TABLE client (id int PRIMARY KEY, name text) WITH (autovacuum_enabled = off);
         CREATE TABLE sale (id int PRIMARY KEY, client int, total int) WITH (autovacuum_enabled = off);
         CREATE INDEX ON sale (client);
         INSERT INTO client SELECT n, 'c' || n FROM generate_series(1, {sales} / 4) AS n;
         INSERT INTO sale SELECT n, n % ({sales} / 4) + 1, n FROM generate_series(1, {sales}) AS n; ANALYZE"
    ));
}

fn assert_loaded(src: &Db, dst: &Db, sql: &str) {
    assert_same_rows(dst.all("copy"), src.rows(&sql.replace("src.", "")));
}

/// Counts the rows that other sessions have read from a table. The server hears of those when a session ends.
fn rows_read_from(db: &Db, table: &str) -> u64 {
    let others = "pg_stat_activity WHERE datname = current_database() AND application_name = 'downflow'";
    wait_until("the run's sessions end", || db.count(others) == 0);
    db.value(&format!("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = '{table}'"))
        .parse()
        .unwrap()
}

#[test]
fn the_log_spares_all_other_rows() {
    let two_part_key = "select client, id % 2 as odd, sum(total) as total from (select client, id, total from src.sale) s group by 1, 2";
    let joined_totals = "select c.id, t.total from src.client c left join (select client, sum(total) as total from src.sale group by client) t on t.client = c.id";
    for (sql, key) in [(WIDE, "id"), (SUMS, "id"), (two_part_key, "[client, odd]"), (joined_totals, "id")] {
        between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
            shop(src, 20_000);
            project.query("copy", "dst.copy", sql, &format!("key: {key}, delta: cdc"));
            project.run();
            src.execute("UPDATE sale SET client = 9 WHERE id = 1; DELETE FROM sale WHERE id = 77; DELETE FROM client WHERE id = 6");
            let before = rows_read_from(src, "sale");
            project.run();
            assert!(rows_read_from(src, "sale") - before < 1000, "{sql}");
            assert_loaded(src, dst, sql);
        });
    }
}

#[test]
fn a_window_runs_once_for_all_changed_keys() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute("CREATE TABLE page (url text PRIMARY KEY, site int, hits int) WITH (autovacuum_enabled = off)");
        src.execute("INSERT INTO page SELECT rpad(md5(n::text), 1500, 'x'), n % 100, n FROM generate_series(1, 8000) AS n; ANALYZE");
        project.query("copy", "dst.copy", "select url, sum(hits) over (partition by site) as total from src.page", "");
        project.run();
        src.connect_again().execute("UPDATE page SET hits = hits + 1 WHERE site < 30");
        let before = rows_read_from(src, "page");
        let outcome = project.run_with(&[]);
        assert_eq!((outcome.changes(), outcome.rows_read()), ((0, 2400, 0), 2400));
        assert_eq!((rows_read_from(src, "page") - before) / 8000, 2);
    });
}

#[test]
fn a_row_that_passes_through_a_group_between_the_log_and_the_snapshot_leaves_no_trace() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        between(kind, Kind::Sqlite, |project, src, dst| {
            let sql = "select client, sum(total) as total from src.passing group by client";
            src.execute("CREATE TABLE passing (id int PRIMARY KEY, client int, total int); INSERT INTO passing VALUES (1, 1, 1), (2, 2, 10), (3, 3, 100)");
            project.query("copy", "dst.copy", sql, "key: client, delta: cdc");
            project.run();
            src.execute("UPDATE passing SET total = 20 WHERE id = 2");
            let mut run = paused(project, "copy", "prepared");
            src.execute("UPDATE passing SET client = 2 WHERE id = 1");
            resume(&mut run);
            assert!(run.wait().unwrap().success());
            src.execute("UPDATE passing SET client = 3 WHERE id = 1");
            project.run();
            assert_loaded(src, dst, sql);
        });
    }
}

#[test]
fn a_commit_that_is_late_for_one_run_is_followed_in_the_next() {
    within(Kind::Postgres, |project, src, dst| {
        shop(src, 12_000);
        project.query("copy", "dst.copy", SUMS, "key: id");
        project.run();
        let late = src.connect_again();
        late.execute("BEGIN; UPDATE sale SET client = 7 WHERE id = 1; DELETE FROM sale WHERE id = 2");
        src.execute("INSERT INTO sale VALUES (0, 20, 5)");
        assert_eq!(project.run(), (0, 1, 0));
        late.execute("COMMIT");
        assert_eq!(project.run(), (0, 3, 0));
        assert_loaded(src, dst, SUMS);
        project
            .succeeds(&["explain"])
            .says("following the changed row versions of")
            .says("the rows joined to changed ones");
    });
}

#[test]
fn links_that_are_lost_or_come_from_a_backup_are_made_again() {
    for delta in ["cdc", "hash"] {
        between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
            shop(src, 12_000);
            project.query("copy", "dst.copy", SUMS, &format!("key: id, delta: {delta}"));
            project.run();
            dst.execute("CREATE TABLE backup AS TABLE _downflow_links");
            src.execute("UPDATE sale SET client = 10 WHERE id = 1");
            project.run();
            for (client, harm) in [
                (20, "TRUNCATE _downflow_links; INSERT INTO _downflow_links TABLE backup"),
                (30, "DROP TABLE _downflow_links"),
            ] {
                dst.execute(harm);
                src.execute(&format!("UPDATE sale SET client = {client} WHERE id = 1"));
                assert_eq!(project.run(), (0, 2, 0));
            }
            project.query("copy", "dst.copy", SUMS, "key: id, delta: compare");
            project.run();
            assert_eq!(dst.count("_downflow_links"), 0);
        });
    }
}

#[test]
fn links_grow_with_their_table_and_go_with_erase_and_reset() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        shop(src, 8);
        project.query("copy", "dst.copy", SUMS, "key: id, delta: cdc");
        project.run();
        src.execute("INSERT INTO sale SELECT n, n % 2 + 1, 1 FROM generate_series(9, 140000) AS n");
        project.run();
        assert!(dst.count("_downflow_links") > 1000);
        src.execute("UPDATE sale SET client = 3 - client WHERE id = 100");
        assert_eq!(project.run(), (0, 2, 0));
        for command in [&["erase", "dst.copy", "--where", "id = 1"][..], &["reset", "dst.copy"]] {
            project.succeeds(command);
            assert_eq!(dst.count("_downflow_links"), 0);
            project.run();
            assert_loaded(src, dst, SUMS);
        }
    });
}

#[test]
fn no_links_are_kept_for_a_few_rows_of_large_tables() {
    within(Kind::Postgres, |project, src, dst| {
        shop(src, 40);
        src.execute("UPDATE pg_class SET reltuples = 5e7 WHERE oid = 'sale'::regclass");
        project.query("copy", "dst.copy", SUMS, "key: id");
        project.run();
        src.execute("UPDATE sale SET client = 5 WHERE id = 1");
        assert_eq!((project.run(), dst.count("_downflow_links")), ((0, 2, 0), 0));
    });
}

#[test]
fn a_null_key_fails_as_in_a_reload() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        shop(src, 8);
        project.query(
            "copy",
            "dst.copy",
            "select client, count(*) as n from src.sale group by client",
            "key: client, delta: cdc",
        );
        project.run();
        src.execute("UPDATE sale SET client = NULL WHERE id = 1");
        project.fails(&["run"]).says("key is NULL");
    });
}

#[test]
fn under_full_pushdown_no_key_leaves_the_database() {
    within(Kind::Postgres, |project, src, dst| {
        shop(src, 12_000);
        project.query("copy", "dst.copy", WIDE, "key: [id], pushdown: full");
        project.succeeds(&["explain"]).says("keys may not pass through downflow");
        project.run();
        src.execute("UPDATE client SET name = 'new' WHERE id = 1");
        assert_eq!(project.run(), (0, 4, 0));
        assert!(!dst.tables().contains(&"_downflow_links".into()));
        assert_loaded(src, dst, WIDE);
    });
}

#[test]
fn explain_says_why_changes_are_not_followed() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        shop(src, 12_000);
        src.execute("CREATE TABLE note (id int PRIMARY KEY, email text, code text)");
        for (sql, reason) in [
            (
                "select c.id, count(*) as n from src.client c join src.sale s on s.total > c.id group by c.id",
                "has no `=`",
            ),
            ("select id, total from src.sale order by total limit 5", "a limit in step"),
            (
                "select id from src.sale where client not in (select id from src.client)",
                "is not tied to the row by `=`",
            ),
            (
                "select id from (select id, rank() over (partition by client order by total) as n from src.sale) x where n = 1",
                "is not partitioned by the key",
            ),
            (
                "select cast(n.code as int) as id from src.note n join src.sale s on s.id = n.id",
                "could fail on other rows",
            ),
            (
                "select c.id, count(*) as n from src.client c join src.note n on n.email = c.name join src.sale s on s.id = c.id group by c.id",
                "note.email, which the target lacks",
            ),
        ] {
            for delta in ["cdc", "hash"] {
                project.query("copy", "dst.copy", sql, &format!("key: id, delta: {delta}"));
                let explained = project.plan(&[])["delta"].to_string();
                let is_hashed_whole = delta == "hash" && explained.contains("hash of the result");
                assert!(explained.contains(reason) || is_hashed_whole, "{sql}: {explained}");
            }
        }
    });
}

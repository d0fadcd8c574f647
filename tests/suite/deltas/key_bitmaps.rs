//! A large table with a whole number as its key is asked for bits in place of signatures, which hides no change.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Db, Kind, Project, assert_same_rows, between, wait_until};

const KEY_BITMAP: &str = "a bit for each key";

/// 12,000 rows, from the key `first` on.
fn create(src: &Db, key_type: &str, first: i64) {
    src.execute(&format!(
        "create table t (id {key_type} primary key, n int);
         insert into t select {first} + n, n from generate_series(0, 11999) n; analyze t"
    ));
}

#[test]
fn random_changes_are_found_wherever_the_keys_lie() {
    for (key_type, first) in [("smallint", -6000), ("bigint", i64::MIN + 1), ("bigint", i64::MAX - 12_099)] {
        between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
            create(src, key_type, first);
            project.query("copy", "dst.copy", "select n * 2 as twice, id from src.t where n % 7 <> 3", "");
            project.run();
            let mut random = StdRng::seed_from_u64(first as u64);
            for changes in [30, 1, 0, 30, 5] {
                for _ in 0..changes {
                    // Few keys, so that the same ones come and go.
                    let mut key =
                        || first + [0, 5950, 11_900][random.random_range(0..3)] + random.random_range(-1..130);
                    let id = key();
                    let other = key();
                    let n = random.random_range(0..7);
                    let near = format!("id between {id} and {}", id + [0, 70][random.random_range(0..2)]);
                    src.execute(&match random.random_range(0..4) {
                        0 => format!("delete from t where {near}"),
                        1 => format!("update t set n = n + {n} where {near}"),
                        2 => format!("insert into t values ({id}, {n}) on conflict do nothing"),
                        _ => format!("delete from t where id = {other}; update t set id = {other} where id = {id}"),
                    });
                }
                src.execute("vacuum freeze t");
                project.succeeds(&["explain"]).says(KEY_BITMAP);
                let outcome = project.run_with(&[]);
                assert_eq!(outcome.rows_read(), outcome.changes().0 + outcome.changes().1);
                assert_same_rows(dst.all("copy"), src.rows("select n * 2, id from t where n % 7 <> 3"));
            }
        });
    }
}

#[test]
fn signatures_are_asked_for_only_where_the_keys_lie_far_apart() {
    let src = Db::postgres();
    let dst = Db::sqlite();
    let project = Project::empty();
    create(&src, "bigint", 1);
    src.execute("create policy trap on t using ((select 1 / (current_query() not like '%ctid%')::int = 1))");
    let asks_for_signatures = || {
        src.execute("alter table t enable row level security");
        let outcome = project.call(&["run"]);
        src.execute("alter table t disable row level security");
        let is_trapped = outcome.contains("division by zero");
        outcome.exited(is_trapped.into());
        is_trapped
    };
    project.configure(&[("src", &src.reader_url()), ("dst", &dst.url)], "");
    // While another test's older transaction is open, this one's rows go on counting as newly written.
    let outlast_others = || {
        let next = src.value("select pg_snapshot_xmax(pg_current_snapshot())");
        let open = format!("pg_current_snapshot() as now where pg_snapshot_xmin(now) < '{next}'");
        wait_until("older transactions have ended", || src.count(&open) == 0);
    };
    project.copy("copy", "dst.copy", "src.t", "");
    outlast_others();
    project.run();
    assert!(!asks_for_signatures());
    src.execute("insert into t values (1e15, 0); update t set n = -1 where id = 5; delete from t where id = 6");
    assert_eq!(project.run(), (1, 1, 1));
    assert!(asks_for_signatures());
    src.execute("delete from t where id = 1e15; update t set n = -2 where id = 5");
    outlast_others();
    assert_eq!(project.run(), (0, 1, 1));
    assert!(!asks_for_signatures());
}

#[test]
fn a_transaction_that_outlasts_loads_is_found_once_it_commits() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        create(src, "int", 1);
        project.copy("copy", "dst.copy", "src.t", "");
        let slow = src.connect_again();
        let undone = src.connect_again();
        slow.execute("begin; update t set n = -1 where id = 1");
        undone.execute("begin; delete from t where id = 4");
        src.execute("update t set n = -1 where id = 2");
        project.run();
        slow.execute("savepoint part; update t set n = -1 where id = 3; release part");
        src.execute("update t set n = -2 where id = 2");
        assert_eq!([project.run(), project.run()], [(0, 1, 0), (0, 0, 0)]);
        slow.execute("commit");
        undone.execute("rollback");
        project.succeeds(&["explain"]).says(KEY_BITMAP);
        assert_eq!(project.run(), (0, 2, 0));
        assert_same_rows(dst.all("copy"), src.all("t"));
    });
}

#[test]
fn rows_come_and_go_by_the_time_alone() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        create(src, "int", 1);
        src.execute("alter table t add due timestamptz default '2000-01-01'");
        src.execute("update t set due = '2999-01-01' where id = 2");
        let sql = "select id, n from src.t where (due < now()) = (id > 1)";
        project.query("copy", "dst.copy", sql, "");
        project.run();
        src.execute("update t set due = now() + interval '1 second' where id < 3");
        project.succeeds(&["explain"]).says(KEY_BITMAP);
        project.run();
        src.execute("select pg_sleep_until(max(due)) from t");
        project.run();
        assert_same_rows(dst.all("copy"), src.rows("select id, n from t where id > 1"));
    });
}

#[test]
fn changes_that_write_no_row_are_found() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute(
            "create type mood as enum ('sad', 'glad'); create type pair as (m mood, n int);
             create table t (id int primary key, p pair, n int) partition by range (id);
             create table low partition of t for values from (0) to (10);
             create table high partition of t default;
             create table spare (like low); insert into spare values (1, ('glad', 1), 5);
             insert into t select n, case when n = 20 then ('sad', n)::pair end, n from generate_series(1, 12000) n;
             analyze t;
             create function f(n int) returns int language sql immutable as 'select n'",
        );
        let queries = ["select id, src.f(n) as n from src.t", "select id, cast(p as text) as p from src.t"];
        for (number, sql) in queries.iter().enumerate() {
            project.query(&format!("q{number}"), &format!("dst.q{number}"), sql, "");
        }
        for change in [
            "select 1",
            "alter type mood rename value 'sad' to 'blue'",
            "create or replace function f(n int) returns int language sql immutable as 'select n % 11990'",
            "alter table t detach partition low; alter table t attach partition spare for values from (0) to (10)",
            "alter table t drop column n; alter table t add column n int default 8",
        ] {
            src.execute(change);
            project.run_with(&[]);
            for (number, sql) in queries.iter().enumerate() {
                let expected = src.connect_again().rows(&sql.replace("src.", ""));
                assert_same_rows(dst.all(&format!("q{number}")), expected);
            }
            project.succeeds(&["explain", "q0"]).says(KEY_BITMAP);
        }
    });
}

#[test]
fn an_emptied_source_or_target_is_noticed() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        create(src, "int", 1);
        project.copy("copy", "dst.copy", "src.t", "allow_empty: true");
        project.run();
        dst.execute("delete from copy where id = 9");
        assert_eq!(project.run(), (1, 0, 0));
        dst.execute("delete from _downflow_digests; update copy set n = 0 where id = 9");
        assert_eq!(project.run(), (0, 1, 0));
        src.execute("delete from t");
        assert_eq!(project.run_with(&["--allow-deletes"]).changes(), (0, 0, 12_000));
    });
}

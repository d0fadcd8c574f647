//! Row versions and signatures spare work, and never hide a change.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Db, Kind, Project, assert_same_rows, between, wait_until, within};

/// `{}` is an expression's argument. Each result's key is `id`.
const SHAPES: &[&str] = &[
    "select id, {n} as v from src.sale where n <> 3",
    "select s.id, {s.n + i.price} as v from src.sale s join src.item i on i.id = s.item",
    "select s.id, {s.n} as v, i.one from src.sale s left join (select id, 1 as one from src.item) i on i.id = s.item",
    "select coalesce(s.id, -i.id) as id, {s.n} as v, i.price from src.sale s full join src.item i on i.id = s.item",
    "select item as id, sum({n} * id) as v from src.sale group by item having count(*) < 5",
    "select i.id, {t.total} as v from src.item i
        left join (select item, sum(n) as total from src.sale group by item) t on t.item = i.id",
    "select s.id, {s.n} as v, t.most from src.sale s cross join (select max(price) as most from src.item) t",
    "select id, {n} as v from src.sale union all select -id, price from src.item",
    "select id, sum({v}) as v from (select item as id, n as v from src.sale union select id, price from src.item) u group by id",
    "with t as (select item, sum({n}) as total from src.sale group by item)
        select a.item as id, a.total - b.total as v from t a left join t b on b.item = a.item + 1
        where a.item in (select item from t where total <> 4)",
    "select id, {n} as v from src.sale s where not exists (select 1 from src.item i where i.id = s.item and price > 2)",
    "select id, {n} as v from src.sale order by n, id limit 4",
    "select id, {n} + (select count(*) from src.item) as v from src.sale",
    "select id, sum({n}) over (order by id) as v from src.sale",
];

/// Enough arithmetic for hashing the inputs to pay.
fn costly(shape: &str) -> String {
    shape.replace('{', "((").replace('}', &format!("){})", " + 1 - 1".repeat(10)))
}

fn change(src: &Db, random: &mut StdRng) {
    let id = random.random_range(1..12);
    let item = random.random_range(1..6);
    let n = random.random_range(0..6);
    src.execute(&match random.random_range(0..8) {
        0 => format!("delete from sale where id = {id}"),
        1 => format!("delete from item where id = {item}"),
        2 => format!("update sale set n = 5 - n where item = {item}"),
        3 => format!("update sale set item = {item} where id = {id}"),
        4 => format!("delete from item where id = {item}; insert into item values ({item}, {n})"),
        _ => format!("delete from sale where id = {id}; insert into sale values ({id}, {item}, {n})"),
    });
}

fn every_shape_equals_a_full_reload(project: &Project, src: &Db, dst: &Db) {
    src.execute("create table item (id int primary key, price int)");
    src.execute("create table sale (id int primary key, item int, n int)");
    for (number, shape) in SHAPES.iter().enumerate() {
        let target = |name: &str, mode: &str| {
            format!("  - {{table: dst.{name}_{number}, from: q, mode: {mode}, key: [id], allow_empty: true}}\n")
        };
        let sql = serde_json::Value::from(costly(shape));
        let targets = target("synced", "sync") + &target("whole", "replace");
        project.flow(&format!("q{number}"), &format!("steps:\n  q: {sql}\ntargets:\n{targets}"));
    }
    let mut random = StdRng::seed_from_u64(src.kind as u64);
    for changes in [40, 1, 2, 0, 3, 8] {
        (0..changes).for_each(|_| change(src, &mut random));
        project.run_with(&[]);
        for (number, shape) in SHAPES.iter().enumerate() {
            println!("after {changes} changes: {shape}");
            assert_same_rows(dst.all(&format!("synced_{number}")), dst.all(&format!("whole_{number}")));
        }
    }
    let targets = project.succeeds(&["explain", "--json"]).targets();
    let signed = targets.iter().filter(|target| target["delta"].as_str().unwrap().contains("first")).count();
    assert_eq!(signed, SHAPES.len() - 2, "{}", targets.iter().map(|target| &target["delta"]).join("\n"));
}

#[test]
fn shapes_from_postgres() {
    between(Kind::Postgres, Kind::Sqlite, every_shape_equals_a_full_reload);
}

#[test]
fn shapes_from_mysql() {
    between(Kind::Mysql, Kind::Sqlite, every_shape_equals_a_full_reload);
}

#[test]
fn shapes_within_postgres() {
    within(Kind::Postgres, every_shape_equals_a_full_reload);
}

#[test]
fn shapes_within_sqlite() {
    within(Kind::Sqlite, every_shape_equals_a_full_reload);
}

fn on_postgres(test: impl Fn(&Project, &Db, &Db) + Copy) {
    between(Kind::Postgres, Kind::Postgres, test);
    within(Kind::Postgres, test);
}

#[test]
fn only_changed_rows_are_computed() {
    on_postgres(|project, src, dst| {
        src.execute(
            "create table item as select n as id, n as price from generate_series(1, 9) n;
             create table sale as select n as id, n % 9 + 1 as item, n * 100 as n from generate_series(1, 90) n;
             create function checked(n int) returns int language plpgsql immutable as $$ begin return n; end $$",
        );
        src.execute(&format!("alter database {} set track_functions = 'all'", src.name));
        // A session reports its calls when it ends.
        let calls = || -> u64 {
            let others = "pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()";
            wait_until("the run's sessions end", || src.count(others) == 0);
            src.value("select pg_stat_get_function_calls('checked'::regproc)").parse().unwrap()
        };
        let shapes = [
            "select id, src.checked(n) as v from src.sale",
            "select s.id, src.checked(n + price) as v from src.sale s join src.item i on i.id = s.item",
            "select item as id, sum(src.checked(n)) as v from src.sale group by item",
        ];
        let flows = shapes.iter().cartesian_product(["hash", "cdc"]).enumerate().collect_vec();
        src.execute("alter table item add primary key (id); alter table sale add primary key (id)");
        for (number, (sql, delta)) in &flows {
            project.query(&format!("q{number}"), &format!("dst.q{number}"), sql, &format!("key: [id], delta: {delta}"));
        }
        project.run_with(&[]);
        let for_all_rows = calls();
        src.execute("update sale set n = 7 where id = 1; update item set price = 0 where id = 3");
        project.run_with(&[]);
        let for_changes = calls() - for_all_rows;
        assert!(for_changes > 0 && for_changes * 4 < for_all_rows, "{for_changes} calls after {for_all_rows}");
        for (number, (sql, _)) in &flows {
            assert_same_rows(dst.all(&format!("q{number}")), src.rows(&sql.replace("src.", "")));
        }
    });
}

#[test]
fn changes_that_leave_row_versions_alone_are_found() {
    on_postgres(|project, src, dst| {
        src.execute(
            "create type mood as enum ('sad', 'glad'); create type pair as (m mood, n int);
             create table t (id int primary key, p pair, n int) partition by range (id);
             create table low partition of t for values from (0) to (10);
             create table high partition of t for values from (10) to (20);
             create table spare (like low);
             insert into t values (1, ('sad', 1), 1), (11, ('glad', 2), 2); insert into spare values (1, ('sad', 1), 5);
             create table rate as select 2 as r;
             create function deeper(n int) returns int language sql immutable as 'select n';
             create function upper_one(n int) returns int language sql immutable as 'select deeper(n)';
             create function lookup(n int) returns int language sql immutable as 'select n * r from rate'",
        );
        let queries = [
            "select id, cast(p as text) as p, src.upper_one(n) as n from src.t",
            "select id, src.lookup(n) as n from src.t",
        ];
        for (number, sql) in queries.iter().enumerate() {
            project.query(&format!("q{number}"), &format!("dst.q{number}"), sql, "");
        }
        for change in [
            "select 1",
            "alter type mood rename value 'sad' to 'blue'",
            "create or replace function deeper(n int) returns int language sql immutable as 'select -n'",
            "update rate set r = 3",
            "alter table t detach partition low; alter table t attach partition spare for values from (0) to (10)",
            "alter table t drop column n; alter table t add column n int default 8",
        ] {
            src.execute(change);
            project.run_with(&[]);
            for (number, sql) in queries.iter().enumerate() {
                let expected = src.connect_again().rows(&sql.replace("src.", ""));
                assert_same_rows(dst.all(&format!("q{number}")), expected);
            }
        }
    });
}

#[test]
fn rows_that_are_rewritten_alike_are_not_fetched() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute(
            "create table t (id int primary key, n int); insert into t select n, n from generate_series(1, 12000) n",
        );
        project.copy("copy", "dst.copy", "src.t", "");
        project.run();
        for rewrite in ["update t set n = n where id < 9", "update t set n = n", "vacuum full t"] {
            src.execute(rewrite);
            src.execute("update t set n = n + 1 where id = 5");
            let outcome = project.run_with(&[]);
            assert_eq!((outcome.changes(), outcome.rows_read()), ((0, 1, 0), 1), "{rewrite}");
        }
    });
}

#[test]
fn a_signature_follows_the_transaction_that_wrote_the_row() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)");
        project.copy("copy", "dst.copy", "src.t", "");
        project.run();
        let saved = || dst.lines("select segment, hex(entries) from _downflow_digests");
        let first = saved();
        src.execute("create table other (n int)");
        src.execute("vacuum freeze t");
        assert_eq!((project.run(), saved()), ((0, 0, 0), first));

        wait_until("a new row takes the old one's place", || {
            for sql in ["delete from t where id = 2", "vacuum t", "insert into t values (2, 5)"] {
                src.execute(sql);
            }
            src.value("select ctid from t where id = 2") == "(0,2)"
        });
        assert_eq!(project.run(), (0, 1, 0));
    });
}

#[test]
fn many_changed_rows_are_fetched_after_a_sample() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        src.execute("create table t as select n as id, n from generate_series(1, 12000) n");
        project.copy("copy", "dst.copy", "src.t", "key: [id]");
        project.run();
        src.execute("update t set n = -n where id <= 6000; delete from t where id = 7000");
        assert_eq!([project.run(), project.run()], [(0, 6000, 1), (0, 0, 0)]);
        src.execute("update t set n = n + id % 2 where id <= 6000");
        assert_eq!(project.run_with(&[]).rows_read(), 3000);
        assert_same_rows(dst.all("copy"), src.all("t"));
    });
}

#[test]
fn a_table_whose_every_row_has_changed_is_rewritten_where_nothing_can_tell() {
    for kind in Kind::ALL {
        between(Kind::Postgres, kind, |project, src, dst| {
            src.execute("create table t (id int primary key, n int); insert into t select n, n from generate_series(1, 10100) n");
            project.copy("copy", "dst.copy", "src.t", "");
            project.run();
            src.execute("update t set n = n + 1; delete from t where id < 3; insert into t values (0, 0)");
            assert_eq!([project.run(), project.run()], [(1, 10098, 2), (0, 0, 0)]);
            assert_same_rows(dst.all("copy"), src.all("t"));

            dst.execute("create table deleted (id int)");
            dst.execute(match kind {
                Kind::Postgres => "create rule note as on delete to copy do also insert into deleted values (old.id)",
                Kind::Mysql => {
                    "create trigger note after delete on copy for each row insert into deleted values (old.id)"
                }
                Kind::Sqlite | Kind::Duckdb => {
                    "create trigger note after delete on copy begin insert into deleted values (old.id); end"
                }
            });
            project.run();
            src.execute("update t set n = n + 1");
            assert_eq!((project.run(), dst.count("deleted")), ((0, 10099, 0), 0));

            dst.execute(if kind == Kind::Postgres { "drop rule note on copy" } else { "drop trigger note" });
            dst.execute("alter table copy add remark int; update copy set remark = 1");
            project.run();
            src.execute("update t set n = n + 1");
            assert_eq!((project.run(), dst.count("copy where remark = 1")), ((0, 10099, 0), 10099));
        });
    }
}

#[test]
fn numbers_and_dates_that_hash_alike_are_changes() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute(
            "create table t (id int primary key, a numeric(9,4), b numeric(9,4), d date);
             insert into t values (1, 1, 1, '2000-01-01'); create view w as select * from t",
        );
        project.query("copy", "dst.copy", "select id, a, b, d from src.w", "key: [id]");
        project.run();
        for change in ["a = 10000, b = 10000", "a = -a, b = -b", "a = 0", "a = null", "d = null"] {
            src.execute(&format!("update t set {change}"));
            assert_eq!(project.run(), (0, 1, 0), "{change}");
        }
    });
}

#[test]
fn explain_says_what_is_asked_first_and_why() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute("create table t (id int primary key, n int); create view w as select * from t");
        for (sql, expected) in [
            ("select * from src.t", "hash, asking row versions first"),
            ("select * from src.w", "hash of the result, since there are no row versions in the view w"),
            ("select t.id, w.n from src.t join src.w using (id)", "row versions first, and the values of the view w"),
            ("select id, rank() over (order by n) as r from src.t", "since a window function"),
            ("select id, src.random() as r from src.t", "since it calls a function that is not immutable"),
        ] {
            project.query("copy", "dst.copy", sql, "key: [id]");
            project.succeeds(&["explain"]).says(expected);
        }
    });
}

#[test]
fn a_reader_of_some_columns_goes_without_versions() {
    let src = Db::postgres();
    let dst = Db::sqlite();
    let user = crate::support::unique_name("reader");
    src.execute(&format!(
        "create table t (id int primary key, n int, secret text); insert into t values (1, 1, '');
         create role {user} login; grant select (id, n) on t to {user}"
    ));
    let project = Project::empty();
    project.configure(&[("src", &src.url_as(&user)), ("dst", &dst.url)], "");
    project.query("copy", "dst.copy", "select id, n from src.t", "");
    project.run();
    src.execute("update t set n = 2");
    assert_eq!(project.run(), (0, 1, 0));
}

#[test]
fn lost_signatures_lose_no_delete() {
    within(Kind::Postgres, |project, db, _| {
        super::loaded(project, db, "");
        for (id, damage) in [(1, "DELETE FROM"), (2, "DROP TABLE")] {
            let signatures = db.tables().into_iter().find(|name| name.starts_with("_downflow_signatures")).unwrap();
            db.execute(&format!("{damage} {signatures}; DELETE FROM item WHERE id = {id}"));
            assert_eq!(project.run(), (0, 0, 1));
        }
        project.succeeds(&["reset", "dst.copy"]);
        assert!(!db.tables().iter().any(|name| name.starts_with("_downflow_signatures")));
    });
}

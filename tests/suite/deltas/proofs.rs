//! A delta gives way wherever the plan and the catalog do not prove it right.

use crate::support::{Db, Kind, Project, assert_same_rows, between, on_each_kind, within};

const LOG: &str = "log_table: src.t_log, sequence: _seq";
const WATERMARK: &str = "watermark: ver";

fn stamped_and_logged(project: &Project, src: &Db) {
    src.execute(
        "create table t (id int primary key, ver int, v int); insert into t values (1, 1, 11), (2, 2, 12), (3, 3, 13)",
    );
    project.succeeds(&["capture", "src.t", "--log-table", "src.t_log", "--install"]);
}

fn delta_of(project: &Project) -> String {
    project.plan(&[])["delta"].as_str().unwrap().into()
}

fn a_row_that_depends_on_others_is_hashed(kind: Kind) {
    let shapes = [
        ("a window function", "select id, ver, sum(v) over (order by id) as v from src.t"),
        ("a join", "select a.id, a.ver, b.v from src.t a join src.t b on b.id = a.id - 1"),
        ("a subquery", "select id, ver, v - (select max(v) from src.t) as v from src.t"),
        ("a limit", "select id, ver, v from src.t order by v desc, id limit 1"),
        ("the view running", "select * from src.running"),
    ];
    between(kind, Kind::Sqlite, |project, src, dst| {
        stamped_and_logged(project, src);
        src.execute("create view running as select id, ver, max(v) over (order by id) as v from t");
        for (round, (cause, sql)) in shapes.iter().enumerate() {
            for (number, delta) in [LOG, WATERMARK].iter().enumerate() {
                let table = format!("copy_{round}_{number}");
                project.query("copy", &format!("dst.{table}"), sql, &format!("key: [id], delta: {{{delta}}}"));
                src.execute("update t set v = 11, ver = ver + 10 where id = 1");
                project.run();
                src.execute("update t set v = 50, ver = ver + 10 where id = 1");
                project.run();
                assert_same_rows(dst.all(&table), src.rows(&sql.replace("src.", "")));
                assert!(delta_of(project).contains(cause), "{sql}: {}", delta_of(project));
            }
        }
    });
}

fn a_view_that_only_maps_one_table_keeps_its_watermark(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        stamped_and_logged(project, src);
        src.execute("create view inner_one as select id, ver, abs(v) as v from t where v > 0");
        src.execute("create view outer_one as select id, ver, coalesce(v, 0) as v from inner_one");
        project.copy("copy", "dst.copy", "src.outer_one", "mode: upsert, key: [id], delta: {watermark: ver}");
        assert_eq!(delta_of(project), "watermark");
        src.execute("drop view outer_one; create view outer_one as select id, ver, current_date as v from inner_one");
        assert!(delta_of(project).starts_with("hash"), "{}", delta_of(project));
    });
}

fn a_datastore_that_names_another_database_is_compared(kind: Kind) {
    let dst = Db::sqlite();
    let project = Project::empty();
    project.copy("copy", "dst.copy", "src.t", "delta: {watermark: ver}");
    for value in [1, 2] {
        let src = Db::new(kind);
        src.execute(&format!(
            "create table t (id int primary key, ver int, v int); insert into t values (1, 1, {value})"
        ));
        project.configure(&[("src", &src.url), ("dst", &dst.url)], "");
        project.run();
        assert_eq!(dst.value("select v from copy"), value.to_string());
    }
}

on_each_kind!(
    a_row_that_depends_on_others_is_hashed - duckdb,
    a_view_that_only_maps_one_table_keeps_its_watermark - duckdb,
    a_datastore_that_names_another_database_is_compared
);

#[test]
fn other_tables_can_be_ignored() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        stamped_and_logged(project, src);
        src.execute("create table c as select 1 as id, 'old' as name");
        let sql = "select t.id, t.ver, c.name from src.t left join src.c on c.id = t.id";
        for delta in [LOG, WATERMARK] {
            project.query("copy", "dst.copy", sql, &format!("key: [id], delta: {{{delta}, other_tables: ignore}}"));
            project.run();
            src.execute("update c set name = name || '!'");
            assert_eq!(project.run(), (0, 0, 0), "{delta}");
        }
    });
}

#[test]
fn a_log_that_cannot_name_the_key_is_not_used() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        stamped_and_logged(project, src);
        for (number, key) in ["id + 100", "ver"].iter().enumerate() {
            let sql = format!("select {key} as id, v from src.t");
            project.query("copy", &format!("dst.copy_{number}"), &sql, &format!("key: [id], delta: {{{LOG}}}"));
            src.execute("update t set ver = id + 50");
            project.run();
            src.execute("update t set v = v + 1 where id = 1");
            assert_eq!(project.run(), (0, 1, 0), "{key}");
            assert_same_rows(dst.all(&format!("copy_{number}")), src.rows(&sql.replace("src.", "")));
        }
    });
}

#[test]
fn a_definition_that_is_steps_away_is_followed() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        stamped_and_logged(project, src);
        let define = |factor: usize| {
            format!("create or replace function g(n int) returns int language sql immutable as 'select n * {factor}'")
        };
        src.execute(&define(1));
        src.execute(
            "create function f(n int) returns int language sql immutable as 'select g(n)';
             create view w as select id, ver, f(v) as v from t",
        );
        let steps = [
            "select * from src.w",
            "{native: src, sql: 'select id, ver, f(v) as v from t'}",
            "{native: src, sql: select * from w}",
        ];
        for (number, step) in steps.iter().enumerate() {
            project.flow(
                &format!("copy_{number}"),
                &format!("{{steps: {{q: {step}}}, targets: [{{table: dst.copy_{number}, mode: upsert, key: [id], delta: {{{WATERMARK}}}}}]}}"),
            );
        }
        project.run_with(&[]);
        src.execute(&define(2));
        project.run_with(&[]);
        for (number, target) in project.succeeds(&["explain", "--json"]).targets().iter().enumerate() {
            assert_eq!(target["delta"], "watermark");
            assert_eq!(dst.lines(&format!("select v from copy_{number}")), ["22", "24", "26"]);
        }
    });
}

#[test]
fn a_function_that_is_only_declared_immutable_is_not_trusted() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute(
            r#"create table t as select 1 as id; create table rate as select 2 as r; create view "my rate" as table rate;
               create function one() returns int language sql immutable as 'select r from generate_series(1, 1) g, only rate';
               create function two() returns int language sql immutable as 'select r from "my rate"';
               create function three() returns int language plpgsql immutable as
                   $$ declare r int; begin execute 'select r from ra' || 'te' into r; return r; end $$;
               create function four() returns int language sql immutable as 'select extract(second from clock_timestamp())::int'"#,
        );
        for name in ["one", "two", "three", "four"] {
            project.query("copy", "dst.copy", &format!("select id, src.{name}() as v from src.t"), "key: [id]");
            assert!(delta_of(project).ends_with("a function that is not immutable"), "{name}: {}", delta_of(project));
        }
    });
    between(Kind::Mysql, Kind::Sqlite, |project, src, _| {
        src.execute(
            "create table t (id int primary key); insert into t values (1); create table rate as select 2 as r",
        );
        src.execute("create function rated(n int) returns int deterministic return (select n * r from rate)");
        project.query("copy", "dst.copy", "select id, src.rated(id) as v from src.t", "delta: cdc");
        project.run();
        src.execute("update rate set r = 3");
        assert_eq!(project.run(), (0, 1, 0));
    });
}

#[test]
fn a_policy_that_reads_another_table_is_followed() {
    let src = Db::postgres();
    let dst = Db::sqlite();
    src.execute(
        "create table t (id int primary key, ver int); insert into t values (1, 9), (2, 1); create table allowed as select 1 as most;
         alter table t enable row level security; create policy few on t using (id <= (select most from allowed))",
    );
    let project = Project::empty();
    project.configure(&[("src", &src.reader_url()), ("dst", &dst.url)], "");
    project.copy("copy", "dst.copy", "src.t", "mode: upsert, delta: {watermark: ver}");
    assert_eq!(project.run(), (1, 0, 0));
    src.execute("update allowed set most = 2");
    assert_eq!(project.run(), (1, 0, 0));
    assert!(delta_of(&project).contains("row security"));
}

/// `random()` in the view stands for ties that two queries break differently.
#[test]
fn rows_that_differ_from_the_scan_are_all_read_again() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        src.execute(
            "create table t as select n as id, n % 50 as customer from generate_series(1, 500) n;
             create view latest as select distinct on (customer) * from t order by customer, random()",
        );
        project.copy("copy", "dst.copy", "src.latest", "key: [id], allow_empty: true");
        project.run();
        project.run_with(&[]).says("other rows when it was asked by key");
        assert_eq!(dst.value("select count(*), count(distinct customer) from copy"), "50|50");
    });
    within(Kind::Postgres, |project, db, _| {
        db.execute("create table t (id int primary key, n int)");
        project.query("copy", "dst.copy", "select * from src.t order by n limit 3", "");
        assert!(delta_of(project).contains("ties"));
    });
}

#[test]
fn a_key_that_cannot_be_asked_for_is_not_taken_for_gone() {
    for delta in ["hash", "{log_table: src.t_log, sequence: _seq}"] {
        between(Kind::Postgres, Kind::Postgres, |project, src, _| {
            src.execute("create table t (k date primary key, v int); insert into t values ('999999-12-31', 1), ('2020-01-01', 2)");
            project.succeeds(&["capture", "src.t", "--log-table", "src.t_log", "--install"]);
            project.copy("copy", "dst.copy", "src.t", &format!("delta: {delta}"));
            project.run();
            src.execute("update t set v = v + 10");
            assert_eq!(project.run(), (0, 2, 0), "{delta}");
        });
    }
}

#[test]
fn a_key_that_changes_only_its_letter_case_is_updated() {
    let test = |project: &Project, src: &Db, dst: &Db| {
        src.execute(
            "create extension citext; create table t (mail citext primary key); insert into t values ('ann@x.org')",
        );
        dst.execute("create extension if not exists citext");
        project.copy("copy", "dst.copy", "src.t", "");
        project.run();
        src.execute("update t set mail = 'Ann@X.org'");
        assert_eq!(project.run(), (0, 1, 0));
        assert_eq!(dst.value("select mail::text from copy"), "Ann@X.org");
    };
    between(Kind::Postgres, Kind::Postgres, test);
    within(Kind::Postgres, test);
}

#[test]
fn a_column_of_the_clock_and_constants_is_no_change() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        stamped_and_logged(project, src);
        let sql = "select id, cast(now() + interval '1 day' as text) || '!' as due from src.t";
        project.query("copy", "dst.copy", sql, "");
        assert_eq!([project.run(), project.run()], [(3, 0, 0), (0, 0, 0)]);
    });
}

//! A result column gets another type.

use super::{follow_hint, loading_into};
use crate::support::{Db, Kind, Project, on_each_kind};

const TEXTS: &str = "create table t (id int primary key, q text); insert into t values (1, '9'), (2, '10')";

fn a_corrected_type_reaches_the_table(kind: Kind) {
    for mode in ["sync", "replace", "upsert", "history", "changes"] {
        println!("{mode}");
        let (project, src, dst) = loading_into(kind, TEXTS);
        let mode = format!("mode: {mode}");
        project.query("copy", "dst.copy", "select id, q from src.t", &mode);
        project.run_with(&[]);
        project.query("copy", "dst.copy", "select id, cast(q as int) as q from src.t", &mode);
        project.succeeds(&["check"]).says("the next run will change column q from text to");
        assert_eq!(project.run(), if mode.ends_with("replace") { (2, 0, 2) } else { (0, 0, 0) });
        assert_eq!(dst.value("select max(q) from copy"), "10");
        project.succeeds(&["check"]).never_says("the next run");
        project.query("copy", "dst.copy", "select id, q from src.t", &mode);
        src.execute("update t set q = 'x' where id = 1");
        project.run_with(&[]);
        assert_eq!(dst.value("select max(q) from copy"), "x");
    }
}

fn each_kind_of_value_converts(kind: Kind) {
    let (project, _src, dst) = loading_into(kind, "create table t (id int primary key); insert into t values (1)");
    for (before, after, stored) in [
        ("'2026-03-01'", "date '2026-03-01'", "2026-03-01"),
        ("timestamp '2026-03-01'", "date '2026-03-01'", "2026-03-01"),
        ("date '2026-03-01'", "'2026-03-01'", "2026-03-01"),
        ("cast(7 as numeric(5, 2))", "7", "7"),
        ("'1.25'", "cast(1.25 as numeric(5, 2))", "1.25"),
        ("cast(1.25 as double precision)", "cast(1.25 as numeric(5, 2))", "1.25"),
        ("cast(4 as double precision)", "4", "4"),
        ("42", "cast('42' as varchar(3))", "42"),
    ] {
        // DuckDB has no exact way from a float to a decimal of any scale.
        if kind == Kind::Duckdb && before.contains("double") {
            continue;
        }
        println!("{before} to {after}");
        dst.execute("drop table if exists dim");
        for value in [before, after] {
            project.query("dim", "dst.dim", &format!("select id, {value} as v from src.t"), "mode: history");
            project.run_with(&[]);
        }
        assert_eq!(dst.lines("select v from dim"), [stored]);
        assert_eq!(project.run(), (0, 0, 0));
    }
}

fn values_that_do_not_convert_are_loaded_anew_or_refused(kind: Kind) {
    let tables = "create table t (id int primary key, q text); insert into t values (1, 'n/a'), (2, '10'), (3, '9')";
    let cleaned = "select id, cast(nullif(q, 'n/a') as int) as q from src.t";
    let (project, src, dst) = loading_into(kind, tables);
    project.query("copy", "dst.copy", "select id, q from src.t", "");
    project.query("dim", "dst.dim", "select id, q from src.t", "mode: history");
    project.run_with(&[]);
    project.query("copy", "dst.copy", cleaned, "");
    project.query("dim", "dst.dim", cleaned, "mode: history");
    project.kill_at("saved", &["run", "copy"]);
    assert_eq!(dst.lines("select q from copy"), ["10", "9", "n/a"]);
    project.fails(&["check"]).says("n/a");
    let refusal = project.fails(&["run"]);
    assert_eq!([dst.value("select max(q) from copy"), dst.value("select max(q) from dim")], ["10", "n/a"]);
    follow_hint(&dst, refusal.says("column `q` of dst.dim cannot change"));
    project.run_with(&[]);
    assert_eq!(dst.value("select max(q), max(q_old), count(*) from dim"), "10|n/a|3");

    src.execute("alter table t add day date; update t set day = '2026-01-31'");
    project.query("copy", "dst.copy", "select id, day as q from src.t", "");
    project.run_with(&[]);
    project.query("copy", "dst.copy", "select id, id as q from src.t", "");
    project.run_with(&[]);
    assert_eq!(dst.value("select sum(q) from copy"), "6");
    project.succeeds(&["verify"]);
}

fn a_key_column_changes_its_type(kind: Kind) {
    let tables = "create table t (id varchar(5) not null primary key); insert into t values ('007'), ('7'), ('10')";
    let (project, src, dst) = loading_into(kind, tables);
    for (key, highest) in [("id", "7"), ("cast(id as int)", "10"), ("'k' || id", "k7"), ("cast(id as int)", "10")] {
        project.query("copy", "dst.copy", &format!("select {key} as k from src.t"), "key: [k]");
        project.run_with(&[]);
        assert_eq!(dst.value("select max(k) from copy"), highest);
        project.succeeds(&["verify"]);
        assert!(dst.try_execute("insert into copy select * from copy").is_err());
        src.execute("delete from t where id = '007'");
    }
}

fn a_bad_cell_retypes_nothing(kind: Kind) {
    let dst = Db::new(kind);
    let project = Project::empty();
    project.configure(&[("f", "file:data"), ("dst", &dst.url)], "");
    project.query("t", "dst.t", "select id, day, amount, zip from f.\"t.csv\"", "key: [id]");
    project.write("data/t.csv", "id,day,amount,zip\n1,2026-01-01,1.5,01234\n2,2026-01-02,10.5,9\n");
    project.run_with(&[]);
    for (row, column) in [("1,2026-02-31,1.5,9", "day"), ("1,2026-01-01,n/a,9", "amount")] {
        project.write("data/t.csv", format!("id,day,amount,zip\n{row}\n"));
        project.fails(&["run"]).says("t.csv:2").says(column);
    }
    project.write("data/t.csv", "id,day,amount,zip\n1,2026-01-01,2,10\n2,2026-01-02,10,9\n");
    project.run_with(&[]).never_says("column");
    assert_eq!(dst.value("select max(zip) from t"), "9");
    project.query("t", "dst.t", "select id, day, amount, cast(zip as bigint) as zip from f.\"t.csv\"", "key: [id]");
    project.run_with(&[]);
    assert_eq!(dst.value("select max(zip) from t"), "10");
}

fn a_table_whose_first_load_failed_is_still_downflows(kind: Kind) {
    let (project, _src, dst) = loading_into(kind, TEXTS);
    project.query("copy", "dst.copy", "select 1 as id, q from src.t", "key: [id]");
    project.fails(&["run"]);
    project.query("copy", "dst.copy", "select id, cast(q as int) as q from src.t", "");
    project.run_with(&[]);
    assert_eq!(dst.value("select max(q) from copy"), "10");
}

on_each_kind!(
    a_corrected_type_reaches_the_table,
    each_kind_of_value_converts,
    values_that_do_not_convert_are_loaded_anew_or_refused,
    a_key_column_changes_its_type,
    a_bad_cell_retypes_nothing,
    a_table_whose_first_load_failed_is_still_downflows,
);

#[test]
fn a_users_column_stays_and_is_warned_of() {
    let (project, _src, dst) = loading_into(Kind::Postgres, TEXTS);
    dst.execute("create table copy (id int primary key, q text)");
    project.query("copy", "dst.copy", "select id, q from src.t", "");
    project.run_with(&[]);
    project.query("copy", "dst.copy", "select id, cast(q as int) as q from src.t", "");
    let outcome = project.run_with(&[]);
    assert_eq!(dst.value("select max(q) from copy"), "9");
    follow_hint(&dst, outcome.says("stays text"));
    assert_eq!(dst.value("select max(q) from copy"), "10");
}

#[test]
fn a_null_and_a_second_writer_decide_no_type() {
    let (project, _src, dst) = loading_into(Kind::Postgres, TEXTS);
    project.query("one", "dst.shared", "select id, q || 'x' as q, 1 as n from src.t", "mode: upsert");
    project.query("two", "dst.shared", "select id + 5 as id, 5 as q from src.t", "mode: upsert, key: [id]");
    project.query("copy", "dst.copy", "select id, id as n from src.t", "");
    project.run_with(&[]);
    project.query("copy", "dst.copy", "select id, null as n from src.t", "");
    project.run_with(&[]).never_says("changed column");
    assert_eq!(dst.value("select pg_typeof(n)::text from copy limit 1"), "bigint");
}

#[test]
fn a_view_in_the_way_is_named() {
    let (project, _src, dst) = loading_into(Kind::Postgres, TEXTS);
    project.query("copy", "dst.copy", "select id, q from src.t", "");
    project.run_with(&[]);
    dst.execute("create view ids as select id from copy; create view report as select q from copy; create materialized view above as table report");
    project.query("copy", "dst.copy", "select id, cast(q as int) as q from src.t", "");
    follow_hint(&dst, project.fails(&["check"]).says("public.above and the view public.report").never_says("ids"));
    project.run_with(&[]);
}

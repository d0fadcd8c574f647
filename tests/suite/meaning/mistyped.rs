//! SQLite lets a column hold values of other types than its own.

use crate::support::{Db, Project};

fn mistyped() -> (Project, Db) {
    let db = Db::sqlite();
    db.execute(
        "create table t (id integer primary key, n int, part int, ratio real, note text, data blob, odd blob);
        insert into t values (1, 5, 1, 1.5, 'a', x'61', x'61'), (2, '', 1.5, 'n/a', x'61', 'a', 7)",
    );
    (Project::with(&[("db", &db)]), db)
}

#[test]
fn a_value_of_another_type_is_not_computed_with() {
    let (project, _db) = mistyped();
    for (column, sql) in [
        ("n", "select count(*) as v from db.t where n > 100"),
        ("n", "select count(*) as v from db.t where n < 100"),
        ("n", "select count(*) as v from db.t where n not in (1, 2)"),
        ("n", "select count(*) as v from db.t where n not in (select id from db.t)"),
        ("n", "select count(n) as v from db.t"),
        ("n", "select max(n) > 1 as v from db.t"),
        ("n", "select count(*) as v from db.t group by n"),
        ("n", "select id from db.t order by n limit 1"),
        ("n", "select n from db.t"),
        ("part", "select count(*) as v from db.t where part > 1"),
        ("ratio", "select sum(ratio) as v from db.t"),
        ("odd", "select count(distinct odd) as v from db.t"),
    ] {
        project.query("q", "db.q", sql, "mode: replace");
        project.fails(&["run"]).says(&format!("column {column}")).says("is not a valid");
    }
}

#[test]
fn nan_is_a_float_although_it_is_stored_as_text() {
    let (project, db) = mistyped();
    db.execute("update t set ratio = 'NaN' where id = 2");
    project.query("q", "db.q", "select id, ratio + 1 as v from db.t where ratio > 2", "mode: replace");
    project.run();
    assert_eq!(db.lines("select * from q"), ["2|NaN"]);
}

#[test]
fn text_and_bytes_are_read_from_either_class() {
    let (project, db) = mistyped();
    for sql in [
        "select count(*) as v from db.t where note = 'a'",
        "select count(*) as v from db.t where 'a' = note",
        "select count(*) as v from db.t where data in ('a', 'b')",
        "select count(*) as v from db.t group by note, data",
    ] {
        project.query("q", "db.q", sql, "mode: replace");
        project.run();
        assert_eq!(db.value("select v from q"), "2", "{sql}");
    }
    project.query("q", "db.q", "select count(*) as v from db.t where note > 'b'", "mode: replace");
    project.fails(&["run"]).says("column note").says("stored as blob");
}

#[test]
fn a_changed_row_is_found_by_a_text_key_that_is_stored_as_bytes() {
    let source = Db::sqlite();
    let target = Db::sqlite();
    source.execute(
        "create table t (code text not null primary key, n int);
        with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 2000)
        insert into t select cast('k' || n as blob), n from numbers",
    );
    let project = Project::with(&[("src", &source), ("dst", &target)]);
    project.copy("copy", "dst.t", "src.t", "");
    project.run();
    project.run();
    source.execute("update t set n = 0 where n = 7");
    assert_eq!(project.run(), (0, 1, 0));
}

#[test]
fn a_targets_value_of_another_type_is_repaired() {
    let (project, db) = mistyped();
    project.query("q", "db.t", "select 2 as id, 6 as n", "mode: upsert, key: [id], delta: compare");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(db.value("select n from t where id = 2"), "6");
}

#[test]
fn indexes_still_answer_comparisons() {
    let db = Db::sqlite();
    let target = Db::sqlite();
    db.execute("create table t (id int primary key, n int, note text); create index by_n on t (n); create index by_note on t (note)");
    let project = Project::with(&[("db", &db), ("dst", &target)]);
    for (sql, searches) in [
        ("select id from db.t where n > 100", 1),
        ("select id from db.t where note = 'a'", 1),
        ("select id from db.t where note >= 'a' and note < 'b'", 1),
        ("select id from db.t where n in (1, 2)", 1),
        ("select id from db.t where n in (select id from db.t where note = 'a')", 2),
        ("select a.id from db.t a join db.t b on b.n = a.id where a.note = 'a'", 2),
        ("select max(n) as n from db.t", 1),
        ("select total from (select n, count(*) as total from db.t group by n) totals where n = 5", 1),
        (
            "select id from db.t where n = 1 and exists (select 1 from (select id from db.t union all select n from db.t) u where u.id = t.id)",
            3,
        ),
    ] {
        project.query("q", "dst.q", sql, "mode: replace");
        let plan = project.plan(&[]);
        let sent = plan["statements"].as_array().unwrap().iter().find(|sent| sent["datastore"] == "db").unwrap();
        let explained = db.rows(&format!("explain query plan {}", sent["sql"].as_str().unwrap()));
        let steps: Vec<String> = explained.into_iter().filter_map(|mut row| row.pop()?).collect();
        assert_eq!(steps.iter().filter(|step| step.starts_with("SEARCH")).count(), searches, "{sql}: {steps:?}");
    }
}

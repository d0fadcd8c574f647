//! `scope`: one period is loaded, and the others stay as they are.

use super::LEDGER;
use crate::support::{Db, Kind, Project, between, on_each_kind, on_each_route, within};

on_each_route!(each_period_is_loaded_by_itself);
on_each_kind!(
    a_key_of_another_period_is_never_overwritten,
    a_table_without_a_key_keeps_each_period_apart,
    a_constant_period_joins_the_default_key,
    a_null_is_outside_the_scope,
    other_periods_outlive_a_change_of_type,
);

fn load_period(project: &Project, period: u32) -> (u64, u64, u64) {
    project.run_with(&["--var", &format!("period={period}")]).changes()
}

fn each_period_is_loaded_by_itself(project: &Project, src: &Db, dst: &Db) {
    src.execute(LEDGER);
    project.declare("variables: {period: 1}");
    project.copy("a", "dst.synced", "src.gl", "scope: period = $period");
    project.copy("b", "dst.replaced", "src.gl", "scope: period = $period, mode: replace");
    let load = |period: &str| project.run_with(&["--var", &format!("period={period}")]);
    let assert_both = |expected: &[&str]| {
        assert_eq!(dst.lines("select * from synced"), expected);
        assert_eq!(dst.lines("select * from replaced"), expected);
    };
    load("1");
    assert_both(&["1|1|10", "2|1|20"]);
    assert_eq!(load("2").changes_in("dst.synced"), (2, 0, 0));
    src.execute("update gl set amount = 0; delete from gl where id = 3");
    let second = load("2");
    assert_eq!([second.changes_in("dst.synced"), second.changes_in("dst.replaced")], [(0, 1, 1), (1, 0, 2)]);
    assert_both(&["1|1|10", "2|1|20", "4|2|0"]);
    project.succeeds(&["verify", "--var", "period=2"]);
    project.fails(&["verify"]);

    src.execute("update gl set period = 2 where id = 1");
    assert_eq!(load("2").changes_in("dst.synced"), (0, 1, 0));
    assert_both(&["1|2|0", "2|1|20", "4|2|0"]);
    load("2").never_says("compared every row");
    project.run_with(&["--full"]);
    assert_both(&["1|2|0", "2|1|0", "4|2|0"]);
}

fn a_key_of_another_period_is_never_overwritten(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(
            "create table plan (plant int, period int, amount int); insert into plan values (1, 1, 10), (1, 2, 20)",
        );
        project.declare("variables: {period: 1}");
        for mode in ["sync", "replace"] {
            project.copy(
                "a",
                &format!("dst.{mode}d"),
                "src.plan",
                &format!("scope: period = $period, key: plant, mode: {mode}"),
            );
            project.run();
            project.fails(&["run", "--var", "period=2"]).says("outside the `scope`").says("plant = 1");
            assert_eq!(dst.lines(&format!("select * from {mode}d")), ["1|1|10"]);
        }
    });
}

fn a_table_without_a_key_keeps_each_period_apart(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(
            "create table plan (plant int, period int, amount int); insert into plan values (1, 1, 10), (1, 2, 20), (2, 2, 5);
             create table fact (plant int, period int, amount int); insert into fact values (1, 3, 7), (1, 3, 7), (2, 2, 1), (2, 2, 2)",
        );
        project.declare("variables: {period: 1}");
        project.copy("a", "dst.fact", "src.plan", "scope: period = $period, key: plant");
        assert_eq!(load_period(project, 1), (1, 0, 0));
        load_period(project, 2);
        db.execute("update plan set amount = amount + 1");
        assert_eq!(load_period(project, 1), (0, 1, 0));
        assert_eq!(db.lines("select * from fact"), ["1|1|11", "1|2|20", "1|3|7", "1|3|7", "2|2|5"]);
    });
}

fn a_constant_period_joins_the_default_key(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(LEDGER);
        project.declare("variables: {period: 1}");
        project.query(
            "a",
            "dst.snapshot",
            "select id, $period as taken, amount from src.gl where id < 2",
            "scope: taken = $period",
        );
        load_period(project, 1);
        src.execute("update gl set amount = 11");
        assert_eq!(load_period(project, 2), (1, 0, 0));
        assert_eq!(dst.lines("select * from snapshot"), ["1|1|10", "1|2|11"]);
    });
}

fn a_null_is_outside_the_scope(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute(
            "create table t (id int primary key, day date, code varchar(3)); insert into t values (1, '2026-01-05', 'a');
             create table fact (id int primary key, day date, code varchar(3));
             insert into fact values (2, null, 'a'), (3, '2026-01-06', 'A'), (4, '2026-01-06', 'a'), (5, '2025-12-31', 'a')",
        );
        project.copy(
            "a",
            "dst.fact",
            "src.t",
            r#"scope: "date_trunc('month', day) = date '2026-01-01' and code = 'a'""#,
        );
        assert_eq!(project.run(), (1, 0, 1));
        assert_eq!(db.lines("select id from fact"), ["1", "2", "3", "5"]);
    });
}

fn other_periods_outlive_a_change_of_type(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(LEDGER);
        project.query("a", "dst.fact", "select id, period, 'x' || amount as amount from src.gl", "");
        project.run();
        project.copy("a", "dst.fact", "src.gl", "scope: period = 1");
        project.fails(&["run"]).says("does not convert");
        assert_eq!(dst.value("select amount from fact where id = 4"), "x40");
    });
}

#[test]
fn the_guards_count_within_the_scope() {
    between(Kind::Sqlite, Kind::Postgres, |project, src, dst| {
        src.execute(&format!("{LEDGER}; insert into gl values (5, 1, 1), (6, 1, 1), (7, 1, 1)"));
        project.declare("variables: {period: 1}");
        project.copy("a", "dst.fact", "src.gl", "scope: period = $period, max_deletes: 40%");
        load_period(project, 1);
        load_period(project, 2);
        src.execute("delete from gl where id = 3");
        project.fails(&["run", "--var", "period=2"]).says("remove 1 of 2 rows");
        src.execute("delete from gl where id = 4");
        project.fails(&["run", "--var", "period=2"]).says("remove all 2 rows");
        assert_eq!(dst.count("fact"), 7);
    });
}

#[test]
fn every_delta_keeps_to_the_scope() {
    for delta in ["hash", "compare", "cdc", "{watermark: amount}"] {
        between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
            src.execute(LEDGER);
            project.declare("variables: {period: 1}");
            project.copy("a", "dst.fact", "src.gl", &format!("scope: period = $period, delta: {delta}"));
            load_period(project, 1);
            load_period(project, 2);
            src.execute("update gl set amount = amount + 100; delete from gl where id in (1, 3)");
            assert_eq!(load_period(project, 2), (0, 1, 1), "{delta}");
            assert_eq!(dst.lines("select * from fact"), ["1|1|10", "2|1|20", "4|2|140"]);
            assert_eq!(load_period(project, 1), (0, 1, 1), "{delta}");
            project.succeeds(&["reset", "dst.fact"]);
        });
    }
}

#[test]
fn a_scope_shows_in_explain_and_lineage_and_has_its_limits() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute(LEDGER);
        project.copy("a", "dst.fact", "src.gl", "scope: period = 1");
        project.succeeds(&["explain"]).says("With scope: period = 1");
        let lineage = project.succeeds(&["lineage", "dst.fact.amount", "--json"]).json();
        assert_eq!(lineage["columns"][0]["influences"][0], "src.gl.period");
        for (options, says) in [
            ("scope: perod = 1", "did you mean `period`?"),
            ("scope: period = 1, mode: upsert", "only `mode: sync` or `mode: replace`"),
            ("scope: period in (select id from src.gl)", "in a variable"),
        ] {
            project.copy("a", "dst.fact", "src.gl", options);
            project.refuses(&["check"]).says("a.yaml:2").says(says);
        }
    });
}

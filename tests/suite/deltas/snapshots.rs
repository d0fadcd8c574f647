//! A flow sees each source at one moment, whatever is done to it between the plan and the read.

use std::process::Stdio;

use super::crashes::{paused, resume};
use crate::support::{Db, Kind, Project, assert_same_rows, between, on_each_kind, wait_until};

/// Commits `change` once a run waits for it.
fn run_during(project: &Project, src: &Db, change: &str) {
    let other = src.connect_again();
    other.execute(&format!("begin; {change}"));
    let mut run = project.command(&["run"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the run waits", || {
        src.count("pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'") > 0
    });
    other.execute("commit");
    assert!(run.wait().unwrap().success(), "{change}");
}

#[test]
fn a_source_that_is_reloaded_in_one_transaction_never_looks_empty() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute(
            "create table t (id int primary key) partition by range (id); create table a partition of t for values from (0) to (10);
             create table b partition of t default; insert into t select generate_series(1, 99); analyze;
             create function all_ids() returns setof int language plpgsql as 'begin return query select id from t; end'",
        );
        for step in ["select id from src.t", "{native: src, sql: 'select all_ids() as id'}"] {
            project.flow("copy", &format!("{{steps: {{q: {step}}}, targets: [{{table: dst.copy, key: [id]}}]}}"));
            project.run();
            run_during(project, src, "truncate a; insert into a select generate_series(1, 9)");
            assert_eq!(dst.count("copy"), 99, "{step}");
        }
    });
}

fn a_source_that_is_swapped_or_altered_after_the_plan_is_planned_again(kind: Kind) {
    between(kind, Kind::Postgres, |project, src, dst| {
        src.execute(
            "create table t (id int primary key, v decimal(10,2)); insert into t values (1, 1);
             create table next (id int primary key, v decimal(12,4), note varchar(9)); insert into next values (1, 1.2345, 'new')",
        );
        project.copy("copy", "dst.copy", "src.t", "");
        project.run();
        let mut run = paused(project, "copy", "prepared");
        src.execute("alter table t rename to previous; alter table next rename to t");
        resume(&mut run);
        assert!(run.wait().unwrap().success());
        assert_same_rows(dst.all("copy"), src.all("t"));
    });
}

fn a_deferred_constraint_fails_before_any_database_commits(kind: Kind) {
    let src = Db::sqlite();
    src.execute("create table t (id int primary key); insert into t values (1)");
    let deferred = if kind == Kind::Mysql { "" } else { "deferrable initially deferred" };
    let others = [Db::postgres(), Db::sqlite()];
    let strict = Db::new(kind);
    strict.execute(&format!(
        "create table parent (id int primary key); create table log (id int, foreign key (id) references parent (id) {deferred})"
    ));
    others.iter().for_each(|other| other.execute("create table log (id int)"));
    let project = Project::with(&[("src", &src), ("one", &others[0]), ("two", &others[1]), ("strict", &strict)]);
    let targets = ["one", "two", "strict"].map(|name| format!("{{table: {name}.log, from: src.t, mode: append}}"));
    project.flow("all", &format!("targets: [{}]", targets.join(", ")));
    project.fails(&["run"]);
    assert_eq!(others.map(|other| other.count("log")), [0, 0]);
}

on_each_kind!(
    a_source_that_is_swapped_or_altered_after_the_plan_is_planned_again - duckdb,
    a_deferred_constraint_fails_before_any_database_commits
);

#[test]
fn datastores_with_other_settings_are_other_connections() {
    let src = Db::postgres();
    let dst = Db::sqlite();
    src.execute("create view tenant as select current_setting('app.tenant') as name");
    let url = |options: &str| format!("{}?options=-c%20app.tenant%3D{options}", src.url);
    let project = Project::empty();
    let datastores = [("a", url("a")), ("b", url("b")), ("patient", url("a%20-c%20lock_timeout%3D99999"))];
    let mut datastores = datastores.iter().map(|(name, url)| (*name, url.as_str())).collect::<Vec<_>>();
    datastores.push(("dst", &dst.url));
    project.configure(&datastores, "");
    for (other, names, pushdown) in [("b", ["a", "b"], "partial"), ("patient", ["a", "a"], "source")] {
        let sql = format!("select name from a.tenant union all select name from {other}.tenant");
        project.query("copy", "dst.copy", &sql, "mode: replace");
        project.run();
        assert_eq!(dst.lines("select * from copy"), names);
        assert_eq!(project.plan(&[])["pushdown"], pushdown);
    }
}

#[test]
fn a_target_that_a_view_reads_through_a_function_is_read_before_it_is_emptied() {
    let db = Db::postgres();
    db.execute(
        "create table t as select 1 as id; create table copy as select 1 as id, 77 as was;
         create function seen(n int) returns int language sql stable as 'select max(was) from copy where id = n';
         create view w as select id, seen(id) as was from t",
    );
    for source in [db.url.clone(), db.reader_url()] {
        let project = Project::empty();
        project.configure(&[("src", &source), ("dst", &db.url)], "");
        project.copy("copy", "dst.copy", "src.w", "mode: replace");
        project.run();
        assert_eq!(db.value("select * from copy"), "1|77");
    }
}

#[test]
fn a_before_statement_may_add_a_column_that_the_flow_reads() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute("create table t (id int primary key); insert into t values (1)");
        let flow = |before: &str| {
            let yaml = format!(
                "{{before: [{{datastore: src, sql: {before}}}], steps: {{q: 'select id, plant from src.t'}}, targets: [{{table: dst.copy}}]}}"
            );
            project.flow("copy", &yaml);
        };
        flow("delete from t");
        project.refuses(&["run"]).says("plant");
        flow("alter table t add plant int default 7");
        project.run();
        assert_eq!(dst.value("select * from copy"), "1|7");
    });
}

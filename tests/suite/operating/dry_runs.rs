//! `run --dry-run` gives the counts of the run that follows it, and changes nothing.

use serde_json::Value;

use super::{chain, verdicts};
use crate::support::{Db, Kind, Outcome, Project, between, on_each_kind};

on_each_kind!(every_mode_is_counted_as_it_loads);

fn counts(outcome: &Outcome) -> Vec<String> {
    let of =
        |target: &Value| ["table", "inserted", "updated", "deleted"].map(|field| target[field].to_string()).join(" ");
    outcome.targets().iter().map(of).collect()
}

/// Takes a dry run, and then a real one. It returns what the dry run has printed.
#[track_caller]
fn foretells(project: &Project, db: &Db) -> Outcome {
    let content = || db.tables().iter().map(|table| format!("{table} {:?}", db.all(table))).collect::<Vec<_>>();
    let before = content();
    let dry = project.run_with(&["--dry-run"]);
    assert_eq!(content(), before);
    assert_eq!(counts(&dry), counts(&project.run_with(&[])));
    dry
}

fn every_mode_is_counted_as_it_loads(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        src.execute("create table t as select id, id as n, id as seq, 'U' as op from generate_series(1, 9) id");
        src.execute("alter table t add primary key (id)");
        let variants = [
            "mode: sync",
            "mode: upsert",
            "mode: replace",
            "mode: append",
            "mode: append, delta: {watermark: seq}",
            "mode: upsert, delta: {watermark: seq}",
            "mode: history, surrogate_key: sk",
            "mode: changes",
            "mode: apply, operation: op",
            "scope: n < 5",
            "unknown_member: {id: -1}",
        ];
        for (number, options) in variants.iter().enumerate() {
            project.copy(&format!("v{number}"), &format!("dst.v{number}"), "src.t", options);
        }
        foretells(project, dst).says("CREATE TABLE");
        src.execute(
            "update t set n = 0, seq = 10 where id = 1; delete from t where id = 2; update t set n = 0 where id = 3;
             insert into t values (10, 4, 11, 'I'); update t set op = 'D' where id = 4",
        );
        foretells(project, dst).never_says("CREATE");
        src.execute("alter table t add plant int; update t set plant = 1, n = 1 where id = 5");
        foretells(project, dst).says("the next run will add column plant").says("ALTER TABLE");
    });
}

#[test]
fn later_flows_read_what_earlier_ones_would_load() {
    let (project, db) = chain();
    project.copy("d", "db.d", "db.a", "mode: upsert, delta: cdc");
    project.copy("core/c", "db.c", "db.b", "");
    project.query("e", "db.e", "select count(*) as n, sum(d.n) as total from db.d join db.b using (id)", "key: n");
    project.write(
        "flows/a.yaml",
        "after: {datastore: db, sql: create table if not exists hooked ()}\ntargets: [{table: db.a, from: db.t}]",
    );
    project.run_with(&["--dry-run"]).says("`after:` of `a` is skipped");
    assert_eq!(db.count("pg_replication_slots where database = current_database()"), 0);
    foretells(&project, &db);
    db.execute("update t set n = 2; insert into t values (2, 5)");
    foretells(&project, &db);
    db.execute("update t set n = 0 where id = 2");
    let statuses = project.fails(&["run", "--dry-run", "--json"]).statuses();
    assert_eq!([&statuses["a"], &statuses["b"], &statuses["c"]], ["ok", "failed", "skipped"]);
    assert!(!project.path(".downflow").exists());
    project.succeeds(&["reset", "db.d"]);
}

#[test]
fn guards_keys_and_tests_fail_as_in_a_run_and_no_file_is_made() {
    let project = Project::empty();
    project.configure(&[("files", "file:in"), ("out", "file:out"), ("dwh", "sqlite:new/dwh.db")], "");
    project.write("in/t.csv", "id,n\n1,1\n2,2\n");
    project.copy("load", "dwh.t", "files.\"t.csv\"", "key: id, tests: [check: n > 0]");
    project.copy("export", "out.\"t.csv\"", "dwh.t", "mode: replace");
    let dry = project.run_with(&["--dry-run"]);
    assert!(["out", "new", ".downflow"].iter().all(|name| !project.path(name).exists()));
    assert_eq!(verdicts(&dry.targets()[0]["tests"]), ["check(n > 0) ok 0"]);
    assert_eq!(counts(&dry), counts(&project.run_with(&[])));
    for (content, message) in [
        ("id,n\n1,-1\n", "fails for 1 row"),
        ("id,n\n1,1\n1,2\n", "several rows with the key"),
        ("id,n\n", "remove all 2 rows"),
    ] {
        project.write("in/t.csv", content);
        project.fails(&["run", "--dry-run"]).says(message);
    }
}

#[test]
fn a_drop_folder_and_a_file_of_changes_are_counted_and_left_alone() {
    let db = Db::postgres();
    let project = Project::empty();
    let folder = "{url: 'file:in', tables: {
        day: {path: 'day*.csv', file_column: file, resent: replace, bad_rows: bad.csv},
        once: {path: 'once*.csv', archive: done/, if_none: skip}}}";
    let datastores = [("db", &*db.url), ("files", &folder.replace('\n', " ")), ("out", "file:out")];
    project.configure(&datastores, "environments: {dev: {schema_prefix: dev_}}");
    project.copy("days", "db.days", "files.day", "mode: append, delta: files, tests: [unique: id]");
    project.copy("export", "out.\"changes.csv\"", "db.days", "mode: changes, key: id, tests: [not_null: n]");
    project.copy("once", "db.once", "files.once", "mode: append");
    project.write("in/day1.csv", "id,n\n1,1\n2,2\n3,3,3\n");
    project.write("in/once1.csv", "id,n\n1,1\n");
    project.run_with(&["--dry-run"]).says("`archive` of files.once is skipped");
    project.run_with(&["--env", "dev", "days", "once"]).says("`bad_rows` of files.day is skipped");
    assert_eq!((project.path("in").read_dir().unwrap().count(), project.path("out").exists()), (2, false));
    db.execute("drop schema dev_public cascade");
    foretells(&project, &db);
    project.write("in/day1.csv", "id,n\n1,5\n");
    project.write("in/day2.csv", "id,n\n4,4\n");
    assert_eq!(foretells(&project, &db).says("would load nothing").changes_in("out.\"changes.csv\""), (1, 1, 1));
}

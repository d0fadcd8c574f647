//! `archive` moves a file once all its readers have loaded it, and `if_none` lets them wait for the next.

use super::patterns::folder;
use crate::support::{Db, Project};

fn archived(db: &Db) -> Project {
    let project = folder(db, "path: '**/*.csv', archive: done/, if_none: skip");
    project.copy("a", "db.a", "files.t", "mode: append");
    project.write("in/x.csv", "n\n1\n");
    project
}

#[test]
fn a_file_waits_for_its_last_reader_and_overwrites_nothing() {
    let db = Db::sqlite();
    let project = archived(&db);
    project.query("b", "db.b", "select n from files.t", "mode: upsert, key: [n]");
    project.succeeds(&["run", "a"]).says("left 1 file for `b`");
    project.succeeds(&["run"]).says("moved 1 file to done/");
    project.write("in/x.csv", "n\n2\n");
    project.write("in/north/x.csv", "n\n3\n");
    project.succeeds(&["run", "--jobs", "2"]);
    assert_eq!(["a", "b"].map(|table| db.count(table)), [3, 3]);
    let kept = ["x.csv", "x.2.csv", "north/x.csv"].map(|name| project.read(&format!("in/done/{name}")));
    assert_eq!(kept, ["n\n1\n", "n\n2\n", "n\n3\n"]);
    project.succeeds(&["run"]).says("files.t has no file");
    project.succeeds(&["lineage", "db.a.n"]).says("files.t.n");
}

#[test]
fn a_reader_that_fails_keeps_the_file_in_its_place() {
    let db = Db::sqlite();
    let project = archived(&db);
    for broken in
        ["targets: [{table: db.b, from: files.t", "targets: [{table: db.b, from: files.t, mode: upsert, key: [x]}]"]
    {
        project.flow("b", broken);
        project.refuses(&["run"]).says("left 1 file for `b`");
    }
    project.copy("b", "db.b", "files.t", "mode: append");
    project.succeeds(&["run"]);
    assert_eq!(["a", "b"].map(|table| db.count(table)), [1, 1]);
    assert!(!project.path("in/x.csv").exists());
}

#[test]
fn a_reader_that_needs_the_moved_files_is_a_mistake() {
    let db = Db::sqlite();
    let project = archived(&db);
    project.remove("in/x.csv");
    for (table, from, options) in [
        ("db.b", "files.t", "key: [n]"),
        ("db.b", "files.\"**/*.csv\"", "mode: replace"),
        ("files.\"out.txt\"", "files.t", "mode: append"),
    ] {
        project.copy("b", table, from, options);
        project.refuses(&["run", "b"]).says("b.yaml:2").says("has an `archive`");
    }
}

#[test]
fn without_a_file_nothing_changes() {
    let db = Db::sqlite();
    let project = folder(&db, "path: '*.csv', if_none: skip");
    project.flow("a", "before: [{datastore: db, sql: 'create table if not exists log (n int)'}]\ntargets: [{table: db.a, from: files.t, key: [n]}]");
    project.copy("mart", "db.mart", "db.a", "");
    project.flow("raw", "targets: [{table: db.raw_*, from: files.*}]");
    project.succeeds(&["check"]).says("files.t has no file");
    assert!(project.run_with(&[]).statuses().values().all(|status| status == "ok"));
    assert!(db.user_tables().is_empty());
    project.write("in/x.csv", "n\n1\n");
    project.succeeds(&["run"]);
    project.remove("in/x.csv");
    project.succeeds(&["run"]);
    assert_eq!(["a", "mart", "raw_t"].map(|table| db.count(table)), [1, 1, 1]);
}

//! `delta: files` loads each file once, whatever happens to the flow, the state or the run.

use super::patterns::folder;
use crate::support::{Db, Kind, Project, on_each_kind};

on_each_kind!(
    each_file_is_loaded_once,
    a_killed_run_loads_no_file_twice,
    a_resent_file_replaces_its_own_rows,
    a_lost_list_repeats_no_row,
    upsert_and_apply_read_a_changed_file_again
);

const APPEND: &str = "mode: append, delta: files";

fn appending(db: &Db, options: &str) -> Project {
    let project = folder(db, &format!("path: '*.csv', {options}"));
    project.copy("f", "db.t", "files.t", APPEND);
    project.write("in/a.csv", "n\n1\n2\n");
    project
}

fn numbers(db: &Db) -> Vec<String> {
    db.lines("select n from t order by n")
}

fn each_file_is_loaded_once(kind: Kind) {
    let db = Db::new(kind);
    let project = appending(&db, "");
    assert_eq!(project.run(), (2, 0, 0));
    project.write("in/a.csv", "n\n1\n2\n");
    project.write("in/b.csv", "n\n2\n");
    assert_eq!(project.plan(&[])["delta"], "files: 1 to read");
    assert_eq!(project.run_with(&[]).rows_read(), 1);
    project.query("f", "db.t", "select n, n + 1 as next from files.t", APPEND);
    assert_eq!(project.run_with(&["--full"]).changes(), (0, 0, 0));
    assert_eq!(db.columns("t"), ["n", "next"]);
    project.write("in/a.csv", "n\n1\n3\n");
    project.fails(&["run"]).says("a.csv").says("has changed");
    assert_eq!(numbers(&db), ["1", "2", "2"]);
    for emptying in ["delete from t", "drop table t"] {
        db.execute(emptying);
        assert_eq!(project.run(), (3, 0, 0));
    }
    project.succeeds(&["status"]).says("files loaded: 2");
}

fn a_killed_run_loads_no_file_twice(kind: Kind) {
    let db = Db::new(kind);
    let project = appending(&db, "archive: done, if_none: skip");
    project.remove("in/a.csv");
    for (count, point) in (1..).zip(["prepared", "written", "saved", "committed"]) {
        project.write(&format!("in/{point}.csv"), format!("n\n{count}\n"));
        project.kill_at(point, &["run"]);
        project.run();
        assert_eq!(db.count("t"), count);
        assert!(project.path(&format!("in/done/{point}.csv")).exists());
    }
}

fn a_resent_file_replaces_its_own_rows(kind: Kind) {
    let db = Db::new(kind);
    let project = appending(&db, "file_column: file, resent: replace, archive: done");
    let many: String = (0..1500).map(|n| format!("{n}\n")).collect();
    project.write("in/A.csv", "n\n7\n");
    project.write("in/it's.csv", format!("n\n{many}"));
    project.run();
    project.write("in/a.csv", "n\n5\n");
    project.write("in/it's.csv", format!("n\n{many}0\n"));
    assert_eq!(project.run(), (1502, 0, 1502));
    assert_eq!(db.lines("select n from t where file like '_.csv' order by n"), ["5", "7"]);
    project.write("in/it's.csv", "n\n");
    project.fails(&["run"]).says("--allow-deletes");
    project.query("f", "db.t", "select n from files.t", APPEND);
    project.refuses(&["run"]).says("`file_column`");
}

fn a_lost_list_repeats_no_row(kind: Kind) {
    for options in ["file_column: file", ""] {
        let db = Db::new(kind);
        let project = appending(&db, options);
        project.run();
        db.lose_state();
        project.write("in/b.csv", "n\n3\n");
        if options.is_empty() {
            project.fails(&["run"]).says("no list of the files");
            project.remove("in/a.csv");
            project.run_with(&["--full"]);
        }
        (0..2).for_each(|_| _ = project.run());
        assert_eq!(numbers(&db), ["1", "2", "3"]);
    }
}

fn upsert_and_apply_read_a_changed_file_again(kind: Kind) {
    let db = Db::new(kind);
    let project = folder(&db, "path: '*.csv'");
    project.flow(
        "f",
        "
        targets:
          - {table: db.latest, from: files.t, key: [id], mode: upsert, delta: files}
          - {table: db.t, from: files.t, key: [id], mode: apply, operation: op, delta: files, allow_empty: true}",
    );
    project.write("in/a.csv", "id,op,n\n1,I,1\n");
    project.run_with(&[]);
    project.write("in/b.csv", "id,op,n\n1,D,2\n");
    (0..2).for_each(|_| _ = project.run_with(&[]));
    assert_eq!((db.count("t"), db.value("select n from latest")), (0, "2".into()));
    project.write("in/b.csv", "id,op,n\n2,I,3\n");
    project.run_with(&[]);
    assert_eq!((numbers(&db), db.count("latest")), (vec!["3".into()], 2));
}

#[test]
fn a_loaded_file_says_nothing_of_the_columns() {
    let db = Db::sqlite();
    let project = appending(&db, "");
    project.run();
    project.write("in/b.csv", "n,note\n3,new\n");
    project.run();
    assert_eq!(db.lines("select * from t where n = 3"), ["3|new"]);
}

#[test]
fn a_steps_check_sees_only_the_new_files() {
    let db = Db::sqlite();
    let project = appending(&db, "");
    project.write("in/b.csv", "n\n-1\n");
    project.flow(
        "f",
        "
        steps:
          valid: {from: files.t, validate: {rules: {positive: n > 0}, max_failures: 50%}}
        targets:
          - {table: db.t, mode: append, delta: files}",
    );
    assert_eq!([project.run(), project.run()], [(2, 0, 0), (0, 0, 0)]);
}

#[test]
fn other_tables_are_read_whole() {
    let db = Db::postgres();
    let project = appending(&db, "");
    project.write("in/names.txt", "n,name\n1,one\n2,two\n3,three\n");
    project.flow(
        "f",
        r#"
        steps:
          rows: select n from files.t
          named: select r.n, l.name from files."names.txt" l join (select * from rows union all select * from rows) r on r.n = l.n
        targets:
          - {table: db.t, mode: append, delta: files}"#,
    );
    assert_eq!(project.run(), (4, 0, 0));
    project.write("in/b.csv", "n\n3\n");
    project.write("in/names.txt", "n,name\n1,one\n3,drei\n");
    assert_eq!(project.run(), (2, 0, 0));
    assert_eq!(db.count("t where name = 'drei'"), 2);
}

#[test]
fn targets_of_one_flow_have_lists_of_their_own() {
    let db = Db::sqlite();
    let project = appending(&db, "");
    project.run();
    project.write("in/b.csv", "n\n3\n");
    project.flow(
        "f",
        "
        steps:
          rows: select n from files.t
        targets:
          - {table: db.t, from: rows, mode: append, delta: files}
          - {table: db.later, from: rows, mode: append, delta: files}
          - {table: db.whole, from: rows, key: [n]}",
    );
    (0..2).for_each(|_| _ = project.run_with(&[]));
    assert_eq!(["t", "later", "whole"].map(|table| db.count(table)), [3, 3, 3]);
}

#[test]
fn several_flows_may_append_to_one_table() {
    let db = Db::sqlite();
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("north", "file:north"), ("south", "file:south")], "");
    for region in ["north", "south"] {
        project.write(&format!("{region}/a.csv"), "n\n1\n");
        project.copy(region, "db.t", &format!("{region}.\"*.csv\""), APPEND);
    }
    project.query("zero", "db.t", "select 0 as n", "mode: append");
    (0..2).for_each(|_| _ = project.succeeds(&["run"]));
    assert_eq!(numbers(&db), ["0", "0", "1", "1"]);
    project.copy("zero", "db.t", "north.\"*.csv\"", APPEND);
    project.refuses(&["check"]).says("both load each file");
}

#[test]
fn what_cannot_follow_files_is_a_mistake() {
    let db = Db::sqlite();
    db.execute("create table other (n int)");
    let project = appending(&db, "");
    for (table, sql, options, complaint) in [
        ("db.t", "select n from files.t", "key: [n], delta: files", "`mode: append`"),
        ("db.t", "select n from db.other", APPEND, "needs a source that is a file"),
        ("db.t", "select n from files.t union all select n from db.other", APPEND, "reads no file"),
        ("db.t", "select n from db.other where n in (select n from files.t)", APPEND, "only looked up in"),
        ("db.t", "select t.n from files.t join files.\"a*.csv\" a on a.n = t.n", APPEND, "need not arrive together"),
        ("files.\"out.txt\"", "select n from files.t", APPEND, "cannot keep a `delta`"),
    ] {
        project.query("f", table, sql, options);
        project.refuses(&["check"]).says("f.yaml").says(complaint);
    }
    project.query("f", "db.t", "select sum(n) as n from files.t", APPEND);
    project.succeeds(&["check"]).says("groups rows");
    appending(&db, "file_column: file, resent: replace")
        .succeeds(&["explain"])
        .says("With resent: replace for files.t");
    let project = appending(&db, "file_column: file, resent: replace");
    project.copy("f", "db.t", "files.t", "mode: append");
    project.refuses(&["check"]).says("`delta: files`");
}

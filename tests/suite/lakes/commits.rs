//! A load of a Delta table is one commit, or it leaves the table as it was.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::Lake;

fn loaded(options: &str) -> Lake {
    let lake = Lake::local();
    lake.db.execute("create table t (id int, n int); insert into t values (1, 1), (2, 2)");
    lake.project.copy("copy", "lake.copy", "db.t", &format!("key: [id], {options}"));
    lake.project.run();
    lake
}

#[test]
fn a_refused_load_leaves_neither_a_commit_nor_a_file() {
    for mode in ["sync", "replace"] {
        let lake = loaded(&format!("mode: {mode}, tests: [{{check: n > 0}}, {{unique: [n]}}]"));
        let files = lake.files("**/*");
        for (rows, message) in [
            ("(1, 5), (1, 6)", "id = 1"),
            ("(null, 5)", "NULL"),
            ("(1, 1), (3, -1)", "fails for 1 row"),
            ("(1, 1), (2, 1)", "unique"),
        ] {
            lake.db.execute(&format!("delete from t; insert into t values {rows}"));
            lake.project.fails(&["run"]).says(message);
        }
        lake.db.execute("delete from t");
        lake.project.fails(&["run"]).says("allow_empty");
        assert_eq!(lake.files("**/*"), files);
    }
}

#[test]
fn a_killed_run_leaves_the_table_as_it_was() {
    let lake = loaded("mode: changes");
    lake.db.execute("update t set n = 5 where id = 1");
    lake.project.kill_at("saved", &["run"]);
    assert_eq!(lake.version("copy"), 0);
    lake.project.kill_at("committed", &["run"]);
    assert_eq!(lake.project.run(), (0, 0, 0));
    assert_eq!(lake.lines("copy", "id, n, _op"), ["1|1|I", "1|5|U", "2|2|I"]);
}

#[test]
fn a_run_that_loses_a_race_starts_again() {
    let lake = loaded("");
    lake.db.execute("update t set n = 5 where id = 1");
    let mut command = lake.project.command(&["run"]);
    command.env("DOWNFLOW_FAILPOINT", "saved").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut run = command.spawn().unwrap();
    let mut messages = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(messages.any(|line| line.starts_with("failpoint")));
    lake.python("copy", "table().delete('id = 2')");
    writeln!(run.stdin.take().unwrap()).unwrap();
    assert!(messages.any(|line| line.contains("has changed the table meanwhile")));
    assert!(run.wait().unwrap().success());
    assert_eq!(lake.lines("copy", "*"), ["1|5", "2|2"]);
}

#[test]
fn runs_at_once_create_a_table_once() {
    let lake = Lake::local();
    lake.db.execute("create table t (id int primary key); insert into t values (1), (2)");
    lake.project.copy("copy", "lake.copy", "db.t", "mode: changes");
    let runs =
        [0; 4].map(|_| lake.project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    assert!(runs.map(|mut run| run.wait().unwrap()).iter().all(|status| status.success()));
    assert_eq!((lake.lines("copy", "id"), lake.version("copy")), (vec!["1".into(), "2".into()], 0));
}

#[test]
fn the_tables_of_one_run_keep_their_checksums_apart() {
    let lake = loaded("");
    lake.project.query("twice", "lake.twice", "select id, 2 * n as n from db.t", "key: [id]");
    lake.project.run_with(&[]);
    lake.db.execute("update t set n = 5 where id = 1");
    let run = lake.project.run_with(&[]);
    assert!(run.targets().iter().all(|target| target["rows_read"] == 1 && target["updated"] == 1));
    assert_eq!([lake.lines("copy", "*"), lake.lines("twice", "*")], [["1|5", "2|2"], ["1|10", "2|4"]]);
}

#[test]
fn many_loads_get_a_checkpoint_and_leave_few_files() {
    let lake = loaded("");
    for round in 3..15 {
        lake.db.execute(&format!("update t set n = {round}; insert into t values ({round}, 0)"));
        lake.project.run();
    }
    assert_eq!(lake.files("copy/_delta_log/*10.checkpoint.parquet").len(), 1);
    assert_eq!(lake.files("copy/_downflow/*").len(), 2);
    lake.files("copy/_delta_log/0000000000000000000?.json").iter().for_each(|old| std::fs::remove_file(old).unwrap());
    assert_eq!(lake.lines("copy", "*"), lake.lines_in_db("t", "*"));
    assert_eq!(lake.project.run_with(&[]).rows_read(), 0);
}

#[test]
fn what_cannot_be_written_is_refused_by_name() {
    let lake = Lake::local();
    lake.db.execute("create table t (id bigint primary key); insert into t values (2)");
    for (table, creation, message) in [
        ("feed", "write({'id': [1]}, configuration={'delta.enableChangeDataFeed': 'true'})", "change data feed"),
        ("log", "write({'id': [1]}, configuration={'delta.appendOnly': 'true'})", "delta.appendOnly"),
        (
            "ruled",
            "[write({'id': [1]}), table().alter.add_constraint({'positive': 'id > 0'})]",
            "constraint `positive`",
        ),
        ("nested", "write({'id': [1], 'tags': [['a']]})", "column `tags`"),
    ] {
        lake.python(table, creation);
        let files = lake.files("**/*");
        lake.project.copy("copy", &format!("lake.{table}"), "db.t", "");
        lake.project.refuses(&["check"]).says(message);
        lake.project.refuses(&["run"]).says(message);
        assert_eq!(lake.files("**/*"), files);
    }
}

#[test]
fn planning_writes_nothing() {
    let lake = Lake::local();
    lake.db.execute("create table t (id int primary key, n int); insert into t values (1, 1)");
    lake.project.copy("copy", "lake.copy", "db.t", "partition_by: [n]");
    lake.project.query("sums", "lake.sums", "select n, count(*) as total from lake.copy group by n", "");
    lake.project.succeeds(&["check"]);
    lake.project.succeeds(&["explain"]).says("rewrites the files of lake.copy").says("partition_by");
    lake.project.succeeds(&["lineage"]).says("lake.copy.n");
    assert_eq!(lake.project.run_with(&["--dry-run"]).changes_in("lake.sums"), (1, 0, 0));
    assert!(!lake.project.path("lake").exists());
    lake.project.run_with(&[]);
    lake.project.succeeds(&["docs", "--out", lake.project.path("site").to_str().unwrap()]);
    assert_eq!(lake.lines("sums", "*"), ["1|1"]);
}

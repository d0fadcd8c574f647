//! A flow reads the files that it was planned for, as they were then, or starts again.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::{Db, Project};

/// Loads `*.csv` into two tables, and writes a file between the first plan and its read. Gives their rows.
fn rows_after_writing(file: &str, content: &str) -> Vec<String> {
    let db = Db::sqlite();
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("files", "file:in")], "");
    project.write("in/a.csv", "n\n1\n");
    let target = |table| format!("{{table: db.{table}, from: 'files.\"*.csv\"', mode: append}}");
    project.flow("load", &format!("targets: [{}, {}]", target("one"), target("other")));

    let mut command = project.command(&["run"]);
    command.env("DOWNFLOW_FAILPOINT", "prepared").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut run = command.spawn().unwrap();
    let mut messages = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(messages.any(|line| line.starts_with("failpoint")));
    project.write(file, content);
    // One line for this try, and one for the next.
    run.stdin.take().unwrap().write_all(b"\n\n").unwrap();
    let messages: Vec<String> = messages.collect();
    assert!(run.wait().unwrap().success(), "{messages:?}");
    assert_eq!(db.lines("select * from one"), db.lines("select * from other"));
    db.lines("select * from one")
}

#[test]
fn a_file_that_is_rewritten_after_the_plan_is_planned_again() {
    assert_eq!(rows_after_writing("in/a.csv", "n\n1\n2.5\n"), ["1", "2.5"]);
}

#[test]
fn a_file_that_arrives_after_the_plan_waits_for_the_next_run() {
    assert_eq!(rows_after_writing("in/b.csv", "n\n2\n"), ["1"]);
}

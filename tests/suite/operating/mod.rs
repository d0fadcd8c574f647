//! A team's work around the loads: tests, choosing flows, trying a change, logs, alerts and the history of runs.

mod choosing;
mod data_tests;
mod dry_runs;
mod environments;
mod history;
mod production;
mod unit_tests;

use crate::support::{Db, Project};

/// `a` feeds `b`, which feeds `c` in another schema; `d` stands apart. `b` fails once `n` is 0.
fn chain() -> (Project, Db) {
    let db = Db::postgres();
    db.execute("create table t (id int primary key, n int); insert into t values (1, 1)");
    let project = Project::with(&[("db", &db)]);
    project.declare("variables: {factor: 1}");
    project.copy("a", "db.a", "db.t", "");
    project.query("core/b", "db.b", "select id, $factor * 10 / n as n from db.a", "");
    project.copy("core/c", "db.mart.c", "db.b", "");
    project.copy("d", "db.d", "db.t", "");
    (project, db)
}

/// Lists the name, status and count of each test in a report of a target, or of a flow's `unit_tests`.
fn verdicts(tests: &serde_json::Value) -> Vec<String> {
    let verdict = |test: &serde_json::Value| {
        format!("{} {} {}", test["name"].as_str().unwrap(), test["status"].as_str().unwrap(), test["rows"])
    };
    tests.as_array().into_iter().flatten().map(verdict).collect()
}

/// Runs git in the project's folder, and returns what it prints.
fn git(project: &Project, arguments: &str) -> String {
    let mut command = std::process::Command::new("git");
    command.current_dir(project.path("")).env("HOME", project.path(""));
    let output = command.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]).args(arguments.split(' '));
    let output = output.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn commit_all(project: &Project) -> String {
    for arguments in ["init -q", "add .", "commit -qm first"] {
        git(project, arguments);
    }
    git(project, "rev-parse HEAD")
}

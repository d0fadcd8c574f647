//! Rounds, timeouts, logs and webhooks.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::Value;

use super::chain;
use crate::support::{Db, Kind, Project, http, on_each_kind, wait_until, within};

on_each_kind!(a_run_says_what_it_waits_for - duckdb, a_verbose_log_has_statements_and_no_values);

fn terminate(run: &Child) {
    Command::new("sh").args(["-c", &format!("kill -TERM {}", run.id())]).status().unwrap();
}

/// Gives the project a webhook, and returns what arrives there.
fn listen(project: &Project, more: &str) -> mpsc::Receiver<Value> {
    let (sender, posts) = mpsc::channel();
    let address = http::serve(move |body| {
        sender.send(serde_json::from_str(body).unwrap()).unwrap();
        ("200 OK", String::new())
    });
    project.declare(&format!("notify: {{webhook: 'http://{address}/secret-path', {more}}}"));
    posts
}

fn a_run_says_what_it_waits_for(kind: Kind) {
    within(kind, |project, db, _| {
        db.execute("create table t (id int primary key); insert into t values (1)");
        project.copy("copy", "dst.copy", "src.t", "mode: replace");
        project.copy("later", "dst.later", "dst.copy", "");
        project.run_with(&[]);
        let holder = db.connect_again();
        let (lock, awaited) = match kind {
            Kind::Postgres => ("begin; lock copy", "a lock on copy, held by process"),
            Kind::Mysql => ("lock tables copy write", "a lock on a table"),
            Kind::Duckdb => unreachable!("DuckDB has no locks on tables"),
            Kind::Sqlite => ("begin immediate", "a SQLite file"),
        };
        holder.execute(lock);
        let mut run = project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
        let first = lines.next().unwrap();
        assert!(first.contains(&format!("is waiting for {awaited}")), "{first}");
        terminate(&run);
        assert_eq!(run.wait().unwrap().code(), Some(143));
        drop(holder);
        project.succeeds(&["status", "copy"]).says("stopped by SIGTERM");
        assert_eq!(project.run_with(&["--failed"]).flows().len(), 2);
    });
}

#[test]
fn a_timeout_fails_the_flow_and_is_posted() {
    let db = Db::postgres();
    db.execute("create view slow as select pg_sleep(600)::text as slept");
    let project = Project::with(&[("db", &db)]);
    let posts = listen(&project, "");
    project.copy("copy", "db.copy", "db.slow", "mode: replace");
    let stopped = project.fails(&["run", "--timeout", "3s", "--json"]);
    assert_ne!(stopped.says("--timeout").statuses()["copy"], "ok");
    assert!(posts.recv().unwrap()["text"].as_str().unwrap().contains("stopped by --timeout"));
    project.refuses(&["run", "--timeout", "30"]).says("with its unit");
}

#[test]
fn a_run_that_is_stopped_after_its_commit_keeps_its_counts() {
    let db = Db::postgres();
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("out", "file:out")], "");
    project.flow(
        "both",
        r#"
        steps: {one: select 1 as id}
        targets: [{table: db.one, from: one, key: id}, {table: out."one.csv", from: one, mode: append}]
        after: {datastore: db, sql: select pg_sleep(600)}"#,
    );
    let mut run = project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let sleeping = "pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";
    wait_until("the hook runs", || db.count(sleeping) == 1);
    terminate(&run);
    run.wait().unwrap();
    let status = project.succeeds(&["status", "--json"]).json();
    let runs = status["targets"].as_array().unwrap().iter().flat_map(|target| target["runs"].as_array().unwrap());
    let runs: Vec<_> = runs.map(|run| format!("{} {}", run["status"], run["inserted"])).collect();
    assert_eq!(runs, ["\"failed\" 1"; 2]);
}

#[test]
fn rounds_wait_out_a_failure_and_post_it_once() {
    let (project, db) = chain();
    let posts = listen(&project, "");
    let mut command = project.command(&["run", "+b", "--every", "50ms", "--json"]);
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(run.stdout.take().unwrap()).lines();
    let mut rounds = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut until = |status: &str| assert!(rounds.any(|round| round["flows"][1]["status"] == status));
    until("ok");
    db.execute("update t set n = 0");
    (0..3).for_each(|_| until("failed"));
    db.execute("update t set n = 5");
    until("ok");
    terminate(&run);
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert_eq!((db.value("select n from b"), posts.try_iter().count()), ("2".into(), 1));
}

fn a_verbose_log_has_statements_and_no_values(kind: Kind) {
    let src = Db::postgres();
    let dst = Db::new(kind);
    src.execute("create table t as select 'Erika' || n as name, 4711 as code from generate_series(1, 30) n");
    src.execute("alter table t add primary key (name)");
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.declare("variables: {salt: {value: zq, secret: true}}");
    project.query("copy", "dst.copy", "select name, code, $salt as salt from src.t", "tests: [check: code > 0]");
    project.succeeds(&["run", "-v"]).says(" s in dst, ").says(" s: commit").never_says("zq");
    src.execute("update t set code = -4712 where name = 'Erika7'");
    let logged = project.fails(&["run", "-v", "--log", "json"]);
    logged.says("fails for 1 row").never_says("Erika").never_says("-4712").never_says("zq");
    let lines: Vec<Value> = logged.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| ["time", "level", "message"].iter().all(|field| line[field].is_string())));
    assert!(lines.iter().any(|line| line["datastore"] == "src" && line["rows"] == 1 && line["flow"] == "copy"));
    assert_eq!(lines.iter().filter(|line| line["status"] == "failed" && line["flow"] == "copy").count(), 1);
}

#[test]
fn a_webhook_gets_no_value_from_a_row() {
    within(Kind::Sqlite, |project, db, _| {
        db.execute("create table t (id int primary key, name text); insert into t values (1, 'Erika'), (2, 'Erika')");
        let posts = listen(project, "on: [failure, warning]");
        let load = |options| project.copy("copy", "dst.copy", "src.t", options);
        load("");
        project.run();
        load("tests: [{unique: name, severity: warn}]");
        project.succeeds(&["run"]).says("Erika");
        load("key: name");
        project.fails(&["run", "--dry-run"]);
        project.fails(&["run"]).says("Erika");
        let posts: Vec<Value> = posts.try_iter().collect();
        assert_eq!(posts.iter().map(|post| &post["flows"][0]["status"]).collect::<Vec<_>>(), ["ok", "failed"]);
        assert!(posts[0]["text"].as_str().unwrap().contains("unique(name)") && !format!("{posts:?}").contains("Erika"));
    });
}

#[test]
fn a_webhook_that_refuses_is_named_by_its_host_alone() {
    let project = Project::empty();
    let address = http::serve(|_| ("404 Not Found", String::new()));
    project.configure(
        &[("db", "sqlite:db")],
        &format!("notify: {{webhook: 'http://{address}/secret-path', on: success}}"),
    );
    project.query("one", "db.one", "select 1 as id", "key: id");
    project.succeeds(&["run", "-v"]).says("webhook at 127.0.0.1 did not get the run").never_says("secret-path");
    project.configure(&[("db", "sqlite:db")], "notify: {webhook: 'hooks/secret-path'}");
    project.refuses(&["check"]).says("downflow.yaml:3").never_says("secret-path");
}

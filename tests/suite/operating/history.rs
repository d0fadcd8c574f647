//! Every run is kept, and can be read back as `run` reported it.

use std::collections::BTreeMap;

use downflow::project::datastores::Datastores;
use downflow::run::history;
use serde_json::json;

use super::{chain, commit_all};
use crate::support::{Db, Kind, Project, on_each_kind};

on_each_kind!(a_run_has_its_variables_and_commit);

fn last_statuses(project: &Project) -> BTreeMap<String, String> {
    let loaded = downflow::project::Project::load(&project.path("")).unwrap();
    let history = history::read(&Datastores::new(&loaded), 2);
    history.flows.iter().map(|(name, runs)| (name.clone(), runs[0].status.to_string())).collect()
}

fn a_run_has_its_variables_and_commit(kind: Kind) {
    let db = Db::new(kind);
    db.execute("create table t (id int primary key); insert into t values (1)");
    let project = Project::with(&[("db", &db)]);
    project.declare("variables: {region: EU, salt: {value: x, secret: true}}");
    project.copy("copy", "db.copy", "db.t", "");
    let commit = commit_all(&project);
    project.run_with(&["--var", "region=US", "--var", "salt=abc"]);
    let last_run = || project.succeeds(&["status", "--json", "copy"]).json()["targets"][0]["runs"][0].clone();
    assert_eq!(last_run()["variables"], json!({"region": "US", "salt": "********"}));
    project.succeeds(&["erase", "db.copy", "--where", "id = 1"]);
    assert_eq!([&last_run()["variables"], &last_run()["commit"]], [&json!({}), &json!(commit)]);
}

#[test]
fn the_history_says_what_the_run_said() {
    let (project, db) = chain();
    project.configure(&[("db", &db.url), ("out", "file:out")], "variables: {factor: 1}");
    db.execute("create schema src; create table src.x (id int primary key, n int); insert into src.x values (1, 1)");
    db.execute("create table src.y as table src.x");
    project.copy("export", r#"out."b.csv""#, "db.b", "mode: replace");
    project.copy("all", "db.raw.*", "db.src.*", "sql: 'select id, 1 / n as n from source'");
    project.copy("first", "db.shared", "db.t", "mode: upsert");
    project.copy("second", "db.shared", "db.t", "mode: upsert");
    project.run_with(&[]);
    project.run_with(&["second"]);
    project.run_with(&["second"]);
    assert_eq!(last_statuses(&project)["first"], "ok");

    db.execute("update t set n = 0; update src.x set n = 0");
    project.write("flows/broken.yaml", "targets: [");
    let statuses = project.refuses(&["run", "--json"]).statuses();
    assert_eq!(
        ["all", "b", "broken", "c", "export"].map(|flow| &statuses[flow]),
        ["failed", "failed", "failed", "skipped", "skipped"]
    );
    assert_eq!(last_statuses(&project), statuses);
    project.succeeds(&["status"]).says("flows/broken.yaml");

    db.execute("update t set n = 1; update src.x set n = 1");
    project.copy("broken", "db.mended", "db.t", "");
    let statuses = project.run_with(&[]).statuses();
    assert_eq!(last_statuses(&project), statuses);
}

#[test]
fn a_user_without_rights_on_the_details_still_loads() {
    let db = Db::postgres();
    db.execute("create table t (id int primary key); insert into t values (1)");
    let project = Project::with(&[("db", &db)]);
    project.copy("copy", "db.copy", "db.t", "delta: compare");
    project.run();
    let url = db.user_url("grant all on t, copy, _downflow_state, _downflow_runs to {user}");
    project.configure(&[("db", &url)], "");
    project.run();
    assert_eq!([db.count("_downflow_runs"), db.count("_downflow_runs_details")], [2, 1]);
}

//! Selectors, `list`, `--failed`, `check --offline`, and looking into a flow.

use itertools::Itertools;
use serde_json::json;

use super::{chain, commit_all};
use crate::support::Project;

fn listed(project: &Project, names: &str) -> String {
    let arguments = ["list", "--json"].into_iter().chain(names.split(' ')).collect_vec();
    project.succeeds(&arguments).flows().iter().map(|flow| flow["name"].as_str().unwrap().to_owned()).join("")
}

#[test]
fn selectors_choose_flows() {
    let (project, _db) = chain();
    project.declare("jobs: {pair: [a, d]}");
    project.write("flows/d.yaml", "tags: [finance]\nsteps: {s: {file: d.sql}}\ntargets: [table: db.d]");
    project.write("flows/d.sql", "select * from db.t");
    commit_all(&project);
    for (names, chosen) in [
        ("b+", "bc"),
        ("+b", "ab"),
        ("+b+", "abc"),
        ("tag:finance", "d"),
        ("+core/", "abc"),
        ("flows/core/ d", "bcd"),
        ("pair+ --exclude c", "abd"),
        ("--exclude b+", "ad"),
        ("changed:HEAD+", ""),
    ] {
        assert_eq!(listed(&project, names), chosen, "{names}");
    }
    assert!(project.run_with(&["changed:HEAD"]).flows().is_empty());
    project.write("flows/d.sql", "select id from db.t");
    project.copy("e", "db.e", "db.a", "");
    assert_eq!(listed(&project, "+changed:HEAD"), "ade");
    let only_b = project.succeeds(&["list", "--json", "b"]).flows();
    assert_eq!(only_b, [json!({"name": "b", "needs": ["a"], "tags": [], "targets": ["db.b"]})]);
    project.write("flows/e.yaml", "tags: [finance]\ntargets: [");
    project.refuses(&["check", "tag:finance"]).says("flows/e.yaml");
    for (name, message) in [
        ("tag:finanse", "did you mean `tag:finance`"),
        ("cor/", "did you mean `core/`"),
        ("changed:--output=x", "name a branch"),
        ("x+", "no flow or job is named `x`"),
    ] {
        project.refuses(&["run", name]).says(message);
    }
}

#[test]
fn a_fresh_checkout_knows_what_has_failed() {
    let (project, db) = chain();
    db.execute("update t set n = 0");
    project.fails(&["run"]);
    std::fs::remove_dir_all(project.path(".downflow")).unwrap();
    db.execute("update a set n = 1");
    assert_eq!(project.run_with(&["--failed", "--exclude", "c"]).statuses().keys().join(""), "b");
    db.execute("update a set n = 0");
    project.fails(&["run", "b+"]);
    std::fs::remove_dir_all(project.path(".downflow")).unwrap();
    db.execute("update a set n = 2");
    assert_eq!(project.run_with(&["--failed"]).statuses().keys().join(""), "bc");
    project.succeeds(&["run", "--failed"]).says("No flow failed");
    let status = project.succeeds(&["status", "--json", "b", "--runs", "3"]).json();
    let [target] = &status["targets"].as_array().unwrap()[..] else { panic!("{status}") };
    let runs = target["runs"].as_array().unwrap().iter().map(|run| run["status"].as_str().unwrap()).join(" ");
    assert_eq!(runs, "ok failed ok");
}

#[test]
fn offline_check_needs_no_url() {
    let project = Project::empty();
    project.configure(
        &[("db", "${NOT_SET}")],
        "variables: {salt: {value: '${NOT_SET}', secret: true}}\nnotify: {webhook: '${NOT_SET}'}",
    );
    project.copy("a", "db.a", "db.b", "tests: [sql: select * from this]");
    project.query("b", "db.b", "select row_hash($salt, n) as n, db.own(n), rank() over () from db.t", "");
    project.succeeds(&["check", "--offline"]);
    for (sql, message) in [
        ("select * from db.t where", "invalid SQL"),
        ("select $slat from db.t", "did you mean `salt`"),
        ("select uper(n) from db.t", "did you mean `upper`"),
        ("select * from db.t join dbb.u using (id)", "unknown datastore `dbb`"),
        ("select * from db.t, earlier", "no earlier step"),
        ("select * from db.a", "wait for one another"),
    ] {
        project.query("b", "db.b", sql, "");
        project.refuses(&["check", "--offline"]).says(message).says("1 error");
    }
}

#[test]
fn preview_and_lineage_show_how_a_number_came_about() {
    let (project, db) = chain();
    db.execute("insert into t values (2, 2)");
    project.flow(
        "d",
        "
        steps:
          doubled: select id, n * 2 as twice from db.t
          result: select id, twice + $factor as n from doubled
        targets: [table: db.d]",
    );
    assert_eq!(project.succeeds(&["preview", "d", "--where", "n > 3", "--json"]).json()["rows"], json!([[2, 5]]));
    project.refuses(&["preview", "d", "doubled", "--where", "twise = 2"]).says("did you mean `twice`");
    project.succeeds(&["lineage", "db.d.n", "--sql"]).says("db.d.n = twice + $factor; twice = n * 2");
    let columns = project.succeeds(&["lineage", "db.mart.c.n", "--sql", "--json"]).json()["columns"].clone();
    assert_eq!([0, 1, 2].map(|position| &columns[position]["sql"]), ["n", "$factor * 10 / n", "n"]);
}

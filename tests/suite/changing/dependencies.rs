//! Which flows wait for which, and who is warned of a table that is no longer loaded.

use itertools::Itertools;

use super::{CITIES, loading_into};
use crate::support::{Db, Kind, Outcome, Project};

/// Each flow with its status, in the order in which they ran.
fn statuses(outcome: &Outcome) -> String {
    let document: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let flows = document["flows"].as_array().unwrap().iter();
    flows.map(|flow| format!("{} {}", flow["name"].as_str().unwrap(), flow["status"].as_str().unwrap())).join(", ")
}

#[test]
fn a_flow_waits_for_the_tables_behind_functions() {
    let on_postgres =
        "create function rate() returns int language plpgsql as 'begin return (select max(id) from rates); end'";
    let on_mysql = "create function rate() returns int reads sql data return (select max(id) from rates)";
    for (kind, function) in [(Kind::Postgres, on_postgres), (Kind::Mysql, on_mysql)] {
        let (project, _src, dst) = loading_into(kind, CITIES);
        dst.execute(function);
        dst.execute("create view seen as select rate() as r");
        project.copy("z_rates", "dst.rates", "src.c", "");
        project.query("called", "dst.called", "select dst.rate() as r", "mode: replace");
        project.copy("viewed", "dst.viewed", "dst.seen", "mode: replace");
        project.flow(
            "written",
            "steps: {s: {native: dst, sql: select rate() as r}}\ntargets: [{table: dst.written, mode: replace}]",
        );
        assert_eq!(statuses(&project.succeeds(&["run", "--json"])), "z_rates ok, called ok, viewed ok, written ok");
    }
}

#[test]
fn a_name_in_a_function_makes_no_circle_and_needs_adds_what_is_hidden() {
    let (project, _src, dst) = loading_into(Kind::Postgres, CITIES);
    dst.execute("create function year_of(b date) returns int language sql as 'select extract(year from b)'");
    project.query("a", "dst.a", "select dst.year_of(date '2026-01-01') as y", "mode: replace");
    project.copy("b", "dst.b", "dst.a", "mode: replace");
    project.flow("_first", "needs: [b]\ntargets: [{table: dst.c, from: src.c}]");
    assert_eq!(statuses(&project.succeeds(&["run", "--json"])), "a ok, b ok, _first ok");
    project.flow("_first", "needs: [bb]\ntargets: [{table: dst.c, from: src.c}]");
    project.refuses(&["check"]).says("did you mean `b`");
}

#[test]
fn a_failure_skips_only_the_readers_of_what_did_not_load() {
    let tables = "create table good (id int primary key); create table bad (id int primary key); insert into good values (1); insert into bad values (-1)";
    let (project, _src, dst) = loading_into(Kind::Postgres, tables);
    dst.execute("create table raw_bad (id int primary key check (id > 0))");
    project.copy("a", "dst.raw_*", "src.*", "");
    project.copy("b", "dst.stage.*", "dst.raw_*", "");
    project.copy("c", "dst.of_good", "dst.stage.raw_good", "");
    project.copy("d", "dst.of_bad", "dst.stage.raw_bad", "");
    assert_eq!(statuses(&project.fails(&["run", "--json"])), "a failed, b skipped, c ok, d skipped");
    assert_eq!(dst.count("of_good"), 1);
    project.succeeds(&["status"]).says("skipped, since a did not load").says("skipped, since b did not load");
}

#[test]
fn a_source_that_is_down_skips_only_the_readers_of_its_own_tables() {
    let erp = Db::postgres();
    let dst = Db::postgres();
    erp.execute(CITIES);
    dst.execute("create schema raw; create table raw.manual (id int primary key)");
    let project = Project::empty();
    project.configure(&[("erp", &erp.reader_url()), ("dst", &dst.url)], "");
    project.copy("a", "dst.raw.*", "erp.*", "");
    project.copy("b", "dst.of_erp", "dst.raw.c", "");
    project.copy("c", "dst.of_manual", "dst.raw.manual", "");
    project.run_with(&[]);
    erp.execute(&format!("revoke connect on database {} from public", erp.name));
    assert_eq!(statuses(&project.fails(&["run", "--json"])), "a failed, b skipped, c ok");
    assert_eq!(dst.count("raw._downflow_runs where target = 'c' and error like '%permission denied%'"), 1);
}

#[test]
fn readers_of_what_is_no_longer_loaded_are_warned() {
    let (project, _src, dst) = loading_into(Kind::Postgres, CITIES);
    project.copy("a", "dst.city", "src.c", "");
    project.query("b", "dst.names", "select id, city from dst.city", "");
    project.query("c", "dst.codes", "select id, code from dst.city", "");
    project.run_with(&[]).never_says("warning");
    project.query("a", "dst.city", "select id, code, city as town from src.c", "");
    for command in ["check", "run"] {
        project.succeeds(&[command]).says("`b` reads the column `city` of dst.city").never_says("`c` reads");
    }
    project.remove("flows/a.yaml");
    dst.execute("create view seen as select id, code from city");
    project.copy("c", "dst.codes", "dst.seen", "");
    for command in ["check", "run"] {
        project.succeeds(&[command]).says("`b` reads dst.city, which no flow loads").says("`c` reads");
    }
    project.succeeds(&["reset", "dst.city"]);
    project.run_with(&[]).never_says("warning");
}

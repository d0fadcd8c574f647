//! `erase`, and what the site and events may show.

use super::loading_into;
use crate::support::{Db, Kind, Project, on_each_kind};

const PEOPLE: &str = "create table t (mail varchar(30) not null primary key, name text, n text);
    insert into t values ('zz@example.org', 'Erika', '1'), ('max@example.org', 'Max', '2')";

fn has_trace(dst: &Db) -> bool {
    let cells = dst.tables().into_iter().flat_map(|table| dst.all(&table)).flatten().flatten();
    let traces = ["zz@", "Erika", "7a7a40"];
    cells.into_iter().any(|cell| traces.iter().any(|trace| cell.to_lowercase().contains(&trace.to_lowercase())))
}

fn erase_leaves_no_trace(kind: Kind) {
    for options in ["", "mode: history", "mode: changes", "mode: upsert, delta: {watermark: mail}", "mode: append"] {
        println!("{options}");
        let (project, src, dst) = loading_into(kind, PEOPLE);
        project.query("t", "dst.t", "select mail, name, cast(n as int) as n from src.t", options);
        project.run_with(&[]);
        src.execute("update t set n = 'Erika' where n = '1'");
        project.fails(&["run"]);
        src.execute("update t set n = '3', name = 'Erika M.' where n = 'Erika'");
        project.run_with(&[]);
        if options.ends_with("changes") {
            dst.execute("delete from t where n = 1");
        }
        src.execute("delete from t where n = '3'");
        assert!(has_trace(&dst));
        project.refuses(&["erase", "dst.t", "--where", "true) or (true"]);
        project.refuses(&["erase", "src.t", "--where", "true"]).says("no target");
        let condition = if options.ends_with("append") { "name like 'Erika%'" } else { "name = 'Erika M.'" };
        project.succeeds(&["erase", "dst.t", "--where", condition]);
        assert!(!has_trace(&dst));
        if let Some(file) = dst.url.strip_prefix("sqlite:") {
            assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("Erika"));
        }
        assert_eq!(project.run(), (u64::from(options.ends_with("append")), 0, 0));
        assert_eq!(dst.lines("select distinct name from t"), ["Max"]);
    }
}

on_each_kind!(erase_leaves_no_trace);

#[test]
fn a_person_whose_changes_were_read_and_deleted_is_erased_too() {
    let (project, _src, dst) = loading_into(Kind::Postgres, PEOPLE);
    project.copy("t", "dst.t", "src.t", "mode: changes");
    project.run_with(&[]);
    dst.execute("delete from t");
    project.succeeds(&["erase", "dst.t", "--where", "name = 'Erika'"]);
    assert!(!has_trace(&dst));
}

fn published(project: &Project) -> String {
    project.call(&["docs", "--out", project.path("site").to_str().unwrap()]);
    let files = glob::glob(&format!("{}/**/*.*", project.path("site").display())).unwrap().flatten();
    files.chain([project.path("events.jsonl")]).map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn the_site_and_events_hold_no_value_of_a_row() {
    let (project, src, dst) = loading_into(Kind::Postgres, PEOPLE);
    project.set_env("OPENLINEAGE_FILE", "events.jsonl");
    project.declare("variables: {first: {sql: select min(name) from src.t}}");
    project.copy("marked", "dst.marked", "src.t", "mode: upsert, delta: {watermark: mail}");
    project.query("picked", "dst.picked", "select mail from src.t where name = $first", "");
    project.query("kept", "dst.kept", "select mail, name from src.t", "mode: history");
    project.query("typed", "dst.typed", "select mail, cast(n as int) as age from src.t", "");
    project.run_with(&[]);
    project.query("kept", "dst.kept", "select mail, length(name) as name from src.t", "mode: history");
    src.execute("update t set n = 'Erika'");
    project.fails(&["run"]).says("Erika");
    dst.execute("insert into _downflow_runs select 'typed', min(started) - 1, 'typed', 0, 0, 0, 0, '', 'Erika' from _downflow_runs");
    let text = published(&project);
    assert!(text.contains("dst.typed: column age: a value cannot be converted"));
    assert!(["Erika", "Max", "zz@"].iter().all(|value| !text.contains(value)));
}

//! A file target stays in its folder, holds no formula unasked, and fails before anything else commits.

use crate::support::{Db, Project};

fn project(db: &Db, out: &str) -> Project {
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("out", out)], "");
    project
}

#[test]
fn a_tables_name_leads_nowhere_else() {
    let db = Db::sqlite();
    let project = project(&db, "file:out");
    project.write("kept.csv", "mine\n");
    let absolute = project.path("kept").display().to_string();
    for name in ["../kept", &absolute, "./plain", "..", "pl*", "plain"] {
        db.execute(&format!("create table \"{name}\" as select '{name}' as name"));
    }
    project.copy("all", "out.\"*.csv\"", "db.*", "mode: replace");
    project.fails(&["run"]).says("\"../kept\" cannot give its name to a file").says("except");
    assert_eq!([project.read("kept.csv"), project.read("out/plain.csv")], ["mine\n", "name\nplain\n"]);
    assert_eq!(project.path("out").read_dir().unwrap().count(), 1);
    for (target, source) in [("out.\"../kept.csv\"", "db.plain"), ("db.copy", "out.\"../kept.csv\"")] {
        project.copy("all", target, source, "mode: replace");
        project.refuses(&["run"]).says("leads out of the datastore's folder");
    }
}

#[test]
fn brackets_in_a_targets_name_or_folder_are_no_pattern() {
    let db = Db::sqlite();
    db.execute("create table t as select 7 as n");
    let project = project(&db, "'file:out[1]'");
    project.write("out[1]/a1.csv", "n\n1\n");
    project.copy("z_write", "out.\"a[1].csv\"", "db.t", "mode: append");
    project.copy("a_read", "db.back", "out.\"*.csv\"", "mode: replace");
    project.run_with(&[]);
    assert_eq!(project.read("out[1]/a[1].csv"), "n\n7\n");
    assert_eq!(db.lines("select * from back"), ["1", "7"]);
}

#[test]
fn a_formula_is_written_only_as_the_project_says() {
    let db = Db::sqlite();
    for (sql, named) in [("select '=1+1' as v", "column v"), ("select 1 as \"@SUM(A1)\"", "the header")] {
        let project = project(&db, "file:out");
        project.query("f", "out.\"t.csv\"", sql, "mode: replace");
        project.fails(&["run"]).says(named).says("spreadsheet_safe");
        assert!(!project.path("out/t.csv").exists());
    }
    for (options, written) in [
        ("spreadsheet_safe: true, tables: {t: t.csv}", "v\n'=1+1\n"),
        ("spreadsheet_safe: false, tables: {t: t.csv}", "v\n=1+1\n"),
        ("spreadsheet_safe: true, tables: {t: {path: t.csv, spreadsheet_safe: false}}", "v\n=1+1\n"),
    ] {
        let project = project(&db, &format!("{{url: 'file:.', {options}}}"));
        project.query("f", "out.t", "select '=1+1' as v", "mode: replace");
        project.run();
        assert_eq!(project.read("t.csv"), written);
    }
}

#[test]
fn a_file_that_cannot_be_written_stops_the_flow_before_a_database_commits() {
    let db = Db::sqlite();
    db.execute("create table t as select 1 as n; create table log (n int)");
    let project = project(&db, "file:out");
    project.write("out/folder.csv/inner", "");
    for file in ["folder.csv", "folder.csv/inner/t.csv", &"x".repeat(250)] {
        let target = |table: &str| format!("{{table: '{table}', from: db.t, mode: append}}");
        project.flow("both", &format!("targets: [{}, {}]", target("db.log"), target(&format!("out.\"{file}\""))));
        project.fails(&["run"]).says("cannot write").says(file);
        assert_eq!(db.count("log"), 0);
    }
}

#[test]
fn a_missing_folder_for_temporary_files_is_named() {
    let db = Db::sqlite();
    db.execute("create table t as select 1 as n");
    let project = project(&db, "file:out");
    project.query("f", "db.total", "select sum(n) as n from db.t", "mode: replace");
    project.set_env("TMPDIR", &project.path("nowhere").display().to_string());
    project.fails(&["run", "--no-pushdown"]).says("nowhere").says("TMPDIR");
}

//! A variable in a file's name.

use crate::support::{Db, Project};

fn project(db: &Db, variables: &str) -> Project {
    let project = Project::empty();
    let files = "{url: 'file:out', tables: {t: 'gl_$year_$month.csv'}}";
    project.configure(&[("db", &db.url), ("files", files)], &format!("variables: {{{variables}}}"));
    project.query("write", "files.t", "select 1 as n", "mode: replace");
    project
}

#[test]
fn a_file_is_written_and_read_under_the_variables_values() {
    let db = Db::sqlite();
    let project = project(&db, "year: 2026, month: {sql: \"select '03'\"}");
    project.copy("read", "db.t", "files.\"gl_$year_$month.csv\"", "mode: append");
    project.succeeds(&["explain"]).says("gl_2026_03.csv");
    project.succeeds(&["run"]);
    project.succeeds(&["run", "--var", "year=2027", "--jobs", "2"]);
    assert_eq!(["2026", "2027"].map(|year| project.read(&format!("out/gl_{year}_03.csv"))), ["n\n1\n"; 2]);
    assert_eq!(db.count("t"), 2);
}

#[test]
fn a_value_that_is_no_plain_name_is_refused() {
    let db = Db::sqlite();
    for (month, complaint) in [
        ("x/../../y", "cannot stand in a file's name"),
        ("'*'", "cannot stand in a file's name"),
        ("null", "is NULL"),
        ("{value: hush, secret: true}", "is secret"),
        ("{sql: select max(n) from files.t}", "its own value"),
    ] {
        let project = project(&db, &format!("year: 2026, month: {month}"));
        project.call(&["run"]).says(complaint);
        assert_eq!(std::fs::read_dir(project.path("out")).into_iter().flatten().count(), 0);
    }
    project(&db, "year: 2026").succeeds(&["check"]).says("starts no variable");
}

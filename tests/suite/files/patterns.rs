//! The files of one pattern need not be alike in everything.

use crate::support::{Db, Project};

/// A project whose table `files.t` has these options, in the folder `in`.
pub fn folder(db: &Db, options: &str) -> Project {
    let project = Project::empty();
    project.configure(&[("db", &db.url), ("files", &format!("{{url: 'file:in', tables: {{t: {{{options}}}}}}}"))], "");
    std::fs::create_dir(project.path("in")).unwrap();
    project
}

#[test]
fn files_may_differ_in_columns_that_are_not_read() {
    for ending in ["csv", "parquet"] {
        let db = Db::sqlite();
        let project = folder(&db, &format!("path: '*.{ending}', file_column: source"));
        for (name, sql) in [("a", "select 1 as id, 'x' as old, 5 as n"), ("b", "select 6 as n, 'y' as remark, 2 as id")]
        {
            project.query("f", &format!("files.\"{name}.{ending}\""), sql, "mode: replace");
            project.run();
        }
        project.query("f", "db.t", "select id, n, source from files.t", "key: [id]");
        project.run();
        assert_eq!(db.lines("select * from t"), [format!("1|5|a.{ending}"), format!("2|6|b.{ending}")]);
        for sql in ["select id, n, source, remark from files.t", "select id, n, source from files.t where old = 'x'"] {
            project.query("f", "db.t", sql, "key: [id]");
            project.fails(&["run"]).says(&format!("a.{ending}")).says(&format!("b.{ending}")).says("lacks");
        }
    }
}

#[test]
fn only_a_last_row_that_looks_like_a_total_is_dropped() {
    let db = Db::sqlite();
    let project = folder(&db, "path: '*.csv', skip_footer: total");
    project.write("in/a.csv", "plant,n\nA,1\nB,(3)\nTotal,(2)\n");
    project.write("in/b.csv", "plant,n\nC,3\nD,4\n");
    project.copy("f", "db.t", "files.t", "key: [plant]");
    project.run();
    assert_eq!(db.lines("select * from t"), ["A|1", "B|-3", "C|3", "D|4"]);
}

#[test]
fn the_files_column_comes_last_and_has_a_name_of_its_own() {
    let db = Db::sqlite();
    let project = folder(&db, "path: '*/*.csv', file_column: source");
    project.write("in/year=2026/a.csv", "n\n1\n");
    project.copy("f", "db.t", "files.t", "mode: replace");
    project.run();
    assert_eq!(db.lines("select * from t"), ["1|2026|year=2026/a.csv"]);
    project.succeeds(&["lineage", "db.t.source"]).says("files.t.source");
    project.write("in/year=2026/a.csv", "n,Source\n1,x\n");
    project.refuses(&["run"]).says("`file_column`");
}

#[test]
fn a_guessed_type_does_not_retype_a_tables_column() {
    let db = Db::postgres();
    let project = folder(&db, "path: a.csv");
    project.copy("f", "db.t", "files.t", "key: [id]");
    project.write("in/a.csv", "id,code,amount\n1,A7,2.50\n");
    project.run();
    project.write("in/a.csv", "id,code,amount\n1,77,\n");
    project.run();
    project.write("in/a.csv", "id,code,amount\n1,77,n/a\n");
    project.fails(&["run"]).says("a.csv:2").says("amount");
    assert_eq!(
        db.value("select cast(pg_typeof(code) as text), cast(pg_typeof(amount) as text) from t"),
        "text|numeric"
    );
}

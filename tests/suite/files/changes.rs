//! A file in mode `changes` gets a row for each changed key, also once its reader has taken it away.

use super::patterns::folder;
use crate::support::{Db, Project};

fn project(db: &Db, options: &str) -> Project {
    db.execute(
        "create table t (id int primary key, n numeric(6, 2)); insert into t values (1, 1.5), (2, 2), (3, null)",
    );
    let project = folder(db, options);
    project.copy("f", "files.t", "db.t", "mode: changes");
    project.query("back", "db.back", "select id, _op from files.t", "mode: replace, allow_empty: true");
    project
}

fn written(project: &Project, db: &Db) -> Vec<String> {
    project.succeeds(&["run", "back"]);
    db.lines("select * from back order by id, _op")
}

#[test]
fn every_format_takes_changes() {
    for (name, more) in [
        ("t.csv", ""),
        ("t.parquet", ""),
        ("t.xlsx", ""),
        ("t.jsonl", ""),
        ("t.txt", "widths: {id: 3, n: 8, _op: 1, _run: 17}"),
    ] {
        let db = Db::sqlite();
        let project = project(&db, &format!("path: {name}, {more}"));
        let run = || project.run_with(&["f"]).changes();
        assert_eq!([run(), run()], [(3, 0, 0), (0, 0, 0)], "{name}");
        db.execute("update t set n = 7 where id = 3; delete from t where id = 2");
        assert_eq!(run(), (0, 1, 1));
        assert_eq!(written(&project, &db), ["1|I", "2|D", "2|I", "3|I", "3|U"]);
        for hidden in glob::glob(&project.path("in/.downflow_*").to_string_lossy()).unwrap() {
            std::fs::remove_file(hidden.unwrap()).unwrap();
        }
        assert_eq!(run(), (0, 0, 0), "{name}");
        project.remove(&format!("in/{name}"));
        db.execute("insert into t values (2, 0)");
        assert_eq!(run(), (1, 0, 0));
        assert_eq!(written(&project, &db), ["2|I"]);
    }
}

#[test]
fn a_killed_run_writes_no_change_twice() {
    let db = Db::sqlite();
    let project = project(&db, "path: t.csv");
    for point in ["gathered", "saved", "committed"] {
        db.execute("update t set n = n + 1 where id = 1");
        project.kill_at(point, &["run", "f"]);
        project.run_with(&["f"]);
    }
    assert_eq!(written(&project, &db), ["1|I", "1|U", "1|U", "2|I", "3|I"]);
}

#[test]
fn the_guards_and_the_key_hold() {
    let db = Db::sqlite();
    let project = project(&db, "path: t.csv");
    project.run_with(&["f"]);
    let before = project.read("in/t.csv");
    for (sql, key, complaint) in [
        ("select * from db.t where id > 5", "id", "remove all 3 rows"),
        ("select * from db.t union all select * from db.t", "id", "id = 1"),
        ("select * from db.t", "n", "by the key"),
    ] {
        project.query("f", "files.t", sql, &format!("mode: changes, key: [{key}]"));
        project.call(&["run", "f"]).says(complaint);
        assert_eq!(project.read("in/t.csv"), before);
    }
    project.write("in/t.csv", "id,n\n1,1\n");
    project.refuses(&["run", "f"]).says("`_op`");
}

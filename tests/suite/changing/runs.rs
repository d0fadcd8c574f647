//! What `status`, `verify`, `explain` and an error tell of a run.

use super::{CITIES, loading_into};
use crate::support::{Db, Kind, Project, on_each_kind};

/// The latest run of a table in `status`.
fn last_run(project: &Project, table: &str) -> serde_json::Value {
    let status: serde_json::Value = serde_json::from_str(&project.call(&["status", "--json"]).stdout).unwrap();
    let mut targets = status["targets"].as_array().unwrap().iter().filter(|target| target["table"] == table);
    targets.next().unwrap_or_else(|| panic!("no {table} in {status}"))["runs"][0].clone()
}

#[test]
fn status_has_a_run_wherever_it_failed() {
    let (project, src, dst) = loading_into(Kind::Postgres, CITIES);
    let assert_failed = |words: &str, inserted: u64| {
        project.call(&["run"]).says(words);
        let run = last_run(&project, "dst.raw.t");
        assert!(
            run["status"] == "failed" && run["inserted"] == inserted && run["error"].as_str().unwrap().contains(words),
            "{run}"
        );
    };
    let target = "targets: [{table: dst.raw.t, from: src.c}]";
    project.flow("t", &target.replace("src.c", "src.absent"));
    assert_failed("src.absent", 0);
    assert_eq!(dst.tables(), [""; 0]);
    project.flow("t", &format!("after: {{datastore: dst, sql: drop table never}}\n{target}"));
    assert_failed("never", 2);
    project.flow("t", &format!("before: {{datastore: dst, sql: drop table earlier}}\n{target}"));
    assert_failed("earlier", 0);
    project.flow("t", target);
    project.configure(&[("src", &src.url), ("dst", "postgres://127.0.0.1:1/none")], "");
    assert_failed("datastore `dst`", 0);
    project.configure(&[("src", &src.url), ("dst", &dst.url)], "");
    assert_eq!(last_run(&project, "dst.raw.t")["status"], "failed");
    project.run_with(&[]);
    assert_eq!(last_run(&project, "dst.raw.t")["status"], "ok");
}

#[test]
fn status_has_the_runs_of_a_file_without_their_values() {
    let src = Db::sqlite();
    src.execute("create table t (n text); insert into t values ('1')");
    let project = Project::empty();
    project.configure(&[("src", &src.url), ("out", "file:out")], "");
    project.query("t", "out.\"t.csv\"", "select cast(n as int) as age from src.t", "mode: replace");
    project.run_with(&[]);
    assert_eq!(last_run(&project, "out.\"t.csv\"")["inserted"], 1);
    src.execute("update t set n = 'Erika'");
    project.fails(&["run"]).says("Erika");
    project.succeeds(&["status"]).says("column age: a value cannot be converted").never_says("Erika");
}

fn verify_covers_upsert_and_history(kind: Kind) {
    let (project, src, dst) = loading_into(kind, CITIES);
    for mode in ["upsert", "history", "changes"] {
        project.copy(mode, &format!("dst.of_{mode}"), "src.c", &format!("mode: {mode}"));
    }
    project.run_with(&[]);
    src.execute("delete from c where id = 2; update c set city = 'Gera'");
    project.run_with(&[]);
    project.succeeds(&["verify"]).says("dst.of_history equals").says("dst.of_changes was not compared");
    dst.execute("update of_upsert set city = 'x'; update of_history set city = 'x'");
    for flow in ["upsert", "history"] {
        project.fails(&["verify", flow]).says("1 row different").never_says("not in the result");
    }
}

fn a_bad_value_names_its_column(kind: Kind) {
    let db = Db::new(kind);
    db.execute("create table t (id int primary key, a varchar(9), b varchar(9), c varchar(9)); insert into t values (1, '1', 'x', '3')");
    let project = Project::with(&[("db", &db)]);
    for flags in [&["run"][..], &["run", "--no-pushdown"]] {
        project.query(
            "t",
            "db.typed",
            "select id, cast(a as int) as one, cast(b as int) as two, cast(c as int) as three from db.t",
            "",
        );
        project.fails(flags).says("db.typed: column two: ");
        project.query("t", "db.filtered", "select id, cast(a as int) as one from db.t where cast(b as int) > 0", "");
        project.fails(flags).says("in a condition or a grouping, on `b`");
    }
}

fn a_hook_is_explained_and_takes_variables(kind: Kind) {
    let (project, _src, dst) = loading_into(kind, CITIES);
    dst.execute("create table audit (word varchar(20), n int, other varchar(20))");
    project.declare("variables: {word: \"it's\", n: -1}");
    project.flow("t", "before: {datastore: dst, sql: \"insert into audit values ($word, 1-$n, '$word')\"}\ntargets: [{table: dst.t, from: src.c}]");
    project.succeeds(&["explain"]).says("insert into audit values ('it''s'");
    project.run_with(&[]);
    assert_eq!(dst.lines("select * from audit"), ["it's|2|$word"]);
}

on_each_kind!(verify_covers_upsert_and_history, a_bad_value_names_its_column, a_hook_is_explained_and_takes_variables);

#[test]
fn a_placeholder_never_becomes_a_name() {
    let (project, src, dst) = loading_into(Kind::Postgres, CITIES);
    project.configure(&[("src", &src.url), ("dst", &format!("{{url: '{}', schema: '${{STAGE:-raw}}'}}", dst.url))], "");
    project.copy("t", "dst.t", "src.c", "");
    project.run_with(&[]);
    assert_eq!(dst.count("raw.t"), 2);
    project.flow("t", "targets:\n  - table: dst.${SCHEMA}.t\n    from: src.c");
    project.refuses(&["run"]).says("only in downflow.yaml");
}

#[test]
fn a_byte_order_mark_beats_the_named_encoding_and_an_empty_folder_suggests_nothing() {
    let dst = Db::sqlite();
    let project = Project::empty();
    project.configure(
        &[("f", "{url: 'file:data', tables: {drop: {path: '*.csv', encoding: windows-1252}}}"), ("dst", &dst.url)],
        "",
    );
    project.copy("t", "dst.t", "f.drop", "key: [id]");
    project.fails(&["run"]).never_says("did you mean");
    project.write("data/1.csv", "\u{feff}id,note\n1,Rück\n");
    project.write("data/2.csv", b"id,note\n2,R\xfcck\n");
    project.run_with(&[]);
    assert_eq!(dst.lines("select note from t"), ["Rück"; 2]);
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let (project, _src, _dst) = loading_into(Kind::Sqlite, CITIES);
    let full = std::fs::File::create("/dev/full").unwrap();
    assert_eq!(project.command(&["explain", "--json"]).stdout(full).output().unwrap().status.code(), Some(1));
}

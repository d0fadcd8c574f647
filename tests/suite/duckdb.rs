//! What is particular to DuckDB. The tests of modes, deltas and the one meaning run on it too.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::duckdb::OpenFile;
use crate::support::{Db, Project};

fn from_postgres(table: &str) -> (Project, Db, Db) {
    let src = Db::postgres();
    let dst = Db::duckdb();
    src.execute(table);
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.copy", "src.t", "");
    (project, src, dst)
}

const TABLE: &str = "create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)";

#[test]
fn without_the_library_the_message_says_how_to_get_it() {
    let (project, _src, _dst) = from_postgres(TABLE);
    project.set_env("DUCKDB_LIBRARY", "libraries/libduckdb.so");
    project.fails(&["run"]).says("cannot load DuckDB's library").says("duckdb.org/install").says("DUCKDB_LIBRARY");
    project.query("copy", "src.copy", "select id, n / 2 as half from src.t", "");
    project.succeeds(&["explain", "--dialect", "duckdb"]).says("Push-down: full");
}

#[test]
fn columns_have_duckdbs_own_types_and_come_back_as_they_were() {
    let (project, src, dst) = from_postgres(
        r"create table t (id smallint primary key, price numeric(38, 10), free numeric, day date, stamp timestamp,
              zoned timestamptz, ok boolean, ratio real, raw bytea, clock time, span interval, tag uuid, note text);
          insert into t values (1, -1234567890123456789012345678.0123456789, 1e40, 'infinity', '0001-01-01 00:00:00.000001',
              '2026-01-02 03:04:05+01', true, 0.1, '\x00ff', '24:00', '-1 month 3000000 hours', gen_random_uuid(), 'é 😀');
          insert into t values (2); create table back as table t with no data",
    );
    project.copy("back", "src.back", "dst.copy", "");
    project.run_with(&[]);
    let types =
        "select string_agg(data_type, ', ' order by column_index) from duckdb_columns() where table_name = 'copy'";
    assert_eq!(
        dst.value(types),
        "SMALLINT, DECIMAL(38,10), VARCHAR, DATE, TIMESTAMP, TIMESTAMP WITH TIME ZONE, BOOLEAN, FLOAT, BLOB, TIME, \
         INTERVAL, UUID, VARCHAR"
    );
    assert_eq!(src.all("back"), src.all("t"));
    assert_eq!(project.run_with(&["copy"]).changes(), (0, 0, 0));
}

#[test]
fn duckdbs_further_types_are_read_exactly_or_named() {
    let (project, dst, src) = from_postgres(TABLE);
    src.execute(
        "create table t (id ubigint primary key, list int[], fine timestamp_ns);
         insert into t values (18446744073709551615, [1, null], '2026-01-02 03:04:05.123456789')",
    );
    project.configure(&[("src", &src.url), ("dst", &dst.url)], "");
    project.fails(&["run"]).says("column fine").says("nanoseconds: cut");
    project.configure(&[("src", &format!("{{url: '{}', nanoseconds: cut}}", src.url)), ("dst", &dst.url)], "");
    project.run();
    assert_eq!(dst.lines("select * from copy"), ["18446744073709551615|[1, NULL]|2026-01-02 03:04:05.123456"]);
}

#[test]
fn a_run_waits_for_another_program_to_let_go_of_the_file() {
    let (project, _src, dst) = from_postgres(TABLE);
    let reader = OpenFile::new(dst.file(), true).unwrap();
    project.succeeds(&["check"]);
    let mut run = project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(messages.any(|line| line.contains("which is open in")));
    project.set_env("DOWNFLOW_DUCKDB_WAIT", "0");
    project.fails(&["run"]).says("is still open in");
    drop(reader);
    assert!(run.wait().unwrap().success());
    assert_eq!(dst.count("copy"), 2);
}

#[test]
fn runs_and_flows_at_once_apply_a_change_once() {
    let (project, _src, dst) = from_postgres(TABLE);
    for table in ["copy", "second", "third"] {
        project.copy(table, &format!("dst.raw.{table}"), "src.t", "mode: changes");
    }
    let start = || project.command(&["run", "--jobs", "3"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let runs = [0; 3].map(|_| start().unwrap());
    assert!(runs.map(|mut run| run.wait().unwrap()).iter().all(|status| status.success()));
    assert_eq!(["raw.copy", "raw.second", "raw.third"].map(|table| dst.count(table)), [2; 3]);
}

#[test]
fn only_a_load_creates_the_file_and_no_other_file_is_taken_for_one() {
    let (project, src, _dst) = from_postgres(TABLE);
    project.configure(&[("src", &src.url), ("dst", "duckdb:data/new.duckdb")], "");
    for command in ["check", "explain", "status"] {
        project.succeeds(&[command]);
    }
    assert!(!project.path("data").exists());
    assert_eq!([project.run(), project.run()], [(2, 0, 0), (0, 0, 0)]);
    project.write("rows.csv", "id\n1\n");
    project.configure(&[("src", &src.url), ("dst", "duckdb:rows.csv")], "");
    project.fails(&["run"]).says("cannot open");
    assert_eq!(project.read("rows.csv"), "id\n1\n");
}

#[test]
fn unique_values_move_between_rows_under_an_index() {
    let (project, src, dst) = from_postgres(TABLE);
    project.copy("copy", "dst.copy", "src.t", "indexes: [{columns: [n], unique: true}]");
    project.run();
    src.execute("delete from t where id = 1; insert into t values (3, 1)");
    assert_eq!(project.run(), (1, 0, 1));
    src.execute("update t set n = 3 - n");
    assert_eq!(project.run(), (0, 2, 0));
    assert_eq!(dst.lines("select * from copy"), ["2|1", "3|2"]);
}

#[test]
fn what_duckdb_cannot_run_is_left_to_the_engine() {
    let (project, _src, dst) = from_postgres(TABLE);
    project.run();
    let sql =
        "select a.id, b.n from dst.copy a left join dst.copy b on b.id = a.id and a.n > any (select n from dst.copy)";
    project.query("copy", "dst.joined", sql, "mode: replace");
    project.succeeds(&["explain"]).says("a subquery in the condition of an outer join");
    project.run();
    assert_eq!(dst.lines("select * from joined"), ["1|NULL", "2|2"]);
}

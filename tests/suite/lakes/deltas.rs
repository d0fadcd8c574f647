//! A Delta table's state, and the deltas that go on from it.

use super::Lake;
use crate::remote_files::servers::{Azure, S3};
use crate::support::Project;

const ROWS: &str = "create table t (id int primary key, day date, n int);
    insert into t select n, date '2026-01-01' + n / 500, n from generate_series(1, 2999) as n; analyze";

fn a_small_change_is_one_commit_of_one_file(lake: &Lake, delta: &str) {
    let Lake { project, db, .. } = lake;
    project.copy("copy", "lake.copy", "db.t", &format!("partition_by: [day], delta: {delta}"));
    assert_eq!(project.run(), (2999, 0, 0));
    let before = lake.data_files("copy");
    db.execute("update t set n = 9000 where id = 7; delete from t where id = 8");
    let run = project.run_with(&[]);
    assert_eq!((run.changes(), run.rows_read()), ((0, 1, 1), 1));
    assert_eq!((lake.version("copy"), before.len(), before.difference(&lake.data_files("copy")).count()), (1, 6, 1));
    assert_eq!(lake.lines("copy", "id, day, n"), lake.lines_in_db("t", "*"));
    assert_eq!(project.run(), (0, 0, 0));
    project.succeeds(&["verify"]);
}

#[test]
fn hash_and_watermark_commit_only_what_has_changed() {
    for delta in ["hash", "{watermark: n}"] {
        let lake = Lake::local();
        lake.db.execute(ROWS);
        a_small_change_is_one_commit_of_one_file(&lake, delta);
        assert_eq!(lake.version("copy"), 1);
    }
}

#[test]
fn a_log_table_names_the_keys() {
    let lake = Lake::local();
    lake.db.execute(ROWS);
    lake.project.succeeds(&["capture", "db.t", "--log-table", "db.t_log", "--install"]);
    a_small_change_is_one_commit_of_one_file(&lake, "{log_table: db.t_log, sequence: _seq}");
}

#[test]
fn cdc_keeps_its_slot_until_the_table_is_reset() {
    let lake = Lake::local();
    lake.db.execute(ROWS);
    a_small_change_is_one_commit_of_one_file(&lake, "cdc");
    let status = lake.project.succeeds(&["status", "--json"]).json();
    assert_eq!(status["slots"][0]["target"], "lake.copy");
    assert_eq!(status["targets"][0]["runs"].as_array().unwrap().len(), 3);
    lake.project.succeeds(&["reset", "lake.copy"]).says("the replication slot");
    assert_eq!(lake.db.count("pg_replication_slots where database = current_database()"), 0);
    assert_eq!(lake.lines("copy", "count(*)"), ["2998"]);
}

#[test]
fn on_s3() {
    let folder = S3::folder();
    let lake = Lake::at(Project::empty(), folder.url(), folder.environment());
    lake.db.execute(ROWS);
    a_small_change_is_one_commit_of_one_file(&lake, "hash");
    lake.project.set_env("AWS_SECRET_ACCESS_KEY", "wrong4711");
    lake.project.fails(&["run", "-v"]).never_says("wrong4711");
}

#[test]
fn on_azure() {
    let folder = Azure::folder();
    let lake = Lake::at(Project::empty(), folder.url(), folder.environment());
    lake.db.execute(ROWS);
    a_small_change_is_one_commit_of_one_file(&lake, "hash");
}

#[test]
fn another_programs_commit_has_every_row_compared_once() {
    let lake = Lake::local();
    lake.db.execute(
        "create table t (id int primary key, n int); insert into t select n, n from generate_series(1, 50) as n",
    );
    lake.project.copy("copy", "lake.copy", "db.t", "");
    lake.project.run();
    lake.python("copy", "table().update({'n': '0'}, predicate='id = 1')");
    lake.python("copy", "write({'id': pa.array([2, None], pa.int32()), 'n': pa.array([2, 2], pa.int32())})");
    assert_eq!(lake.project.run(), (1, 1, 3));
    assert_eq!(lake.lines("copy", "*"), lake.lines_in_db("t", "*"));

    lake.python(
        "copy",
        "[table().optimize.compact(), table().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)]",
    );
    let version = lake.version("copy");
    assert_eq!([0; 2].map(|_| lake.project.run_with(&[]).rows_read()), [50, 0]);
    assert_eq!(lake.version("copy"), version);
}

#[test]
fn damaged_checksums_are_made_anew() {
    let lake = Lake::local();
    lake.db.execute(ROWS);
    lake.project.copy("copy", "lake.copy", "db.t", "");
    lake.project.run();
    std::fs::write(&lake.files("copy/_downflow/*.arrow")[0], "damaged").unwrap();
    lake.db.execute("delete from t where id = 1");
    assert_eq!(lake.project.run(), (0, 0, 1));
    assert_eq!(lake.project.run_with(&[]).rows_read(), 0);
}

#[test]
fn a_pattern_copies_many_tables_through_one_slot() {
    let lake = Lake::local();
    lake.db
        .execute("create table a (id int primary key); create table b (id int primary key); insert into a values (1)");
    lake.project.copy("raw", "lake.raw.*", "db.*", "delta: cdc");
    lake.project.run_with(&[]);
    lake.db.execute("insert into a values (2); insert into b values (3)");
    lake.project.run_with(&[]);
    assert_eq!([lake.lines("raw/a", "*"), lake.lines("raw/b", "*")].concat(), ["1", "2", "3"]);
    assert_eq!(lake.db.count("pg_replication_slots where database = current_database()"), 1);
    lake.project.copy("raw", "db.back.*", "lake.raw.*", "");
    lake.project.run_with(&[]);
    assert_eq!(lake.lines_in_db("back.a", "*"), ["1", "2"]);
}

#[test]
fn each_file_of_a_drop_folder_is_loaded_once() {
    let lake = Lake::local();
    let inbox = "{url: 'file:inbox', tables: {orders: {path: '*.csv', file_column: file, resent: replace}}}";
    lake.project.configure(&[("inbox", inbox), ("lake", "deltalake:lake")], "");
    lake.project.copy("copy", "lake.copy", "inbox.orders", "mode: append, delta: files");
    lake.project.write("inbox/a.csv", "id\n1\n2\n");
    assert_eq!(lake.project.run(), (2, 0, 0));
    lake.project.write("inbox/b.csv", "id\n3\n");
    assert_eq!(lake.project.run(), (1, 0, 0));
    lake.project.write("inbox/a.csv", "id\n4\n");
    assert_eq!(lake.project.run(), (1, 0, 2));
    assert_eq!(lake.lines("copy", "*"), ["3|b.csv", "4|a.csv"]);
}

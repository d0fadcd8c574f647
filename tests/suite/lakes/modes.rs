//! Each mode and each key of a target does to a Delta table what it does to a table in PostgreSQL.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::Lake;

/// Loads both under the same random changes, with a new column halfway, and compares their counts and rows.
fn as_in_postgres(options: &str, own_columns: &str) {
    let lake = Lake::local();
    let Lake { project, db, .. } = &lake;
    db.execute(
        "create table t (id int primary key, name text, price numeric(9, 2), day date not null, stamp bigserial);
         insert into t values (0, 'stays', 0, '2026-01-01'), (100, 'stays', 0, '2026-01-02')",
    );
    project.copy("in_db", "db.copy", "db.t", &options.replace("partition_by: [day]", "description: whole"));
    project.copy("in_lake", "lake.copy", "db.t", options);
    let mut random = StdRng::seed_from_u64(7);
    let mut columns = format!("id, name, price, day{own_columns}");
    for round in 0..6 {
        for _ in 0..[12, 4, 0, 20, 3, 6][round] {
            let id = random.random_range(1..15);
            let name = ["null", "''", "'a'", "'A'"].choose(&mut random).unwrap();
            let price = ["null", "1.5", "-0.01"].choose(&mut random).unwrap();
            let day = random.random_range(1..4);
            db.execute(&format!("delete from t where id = {id}"));
            if random.random_bool(0.75) {
                db.execute(&format!("insert into t values ({id}, {name}, {price}, '2026-01-0{day}')"));
            }
        }
        if round == 4 {
            db.execute("alter table t add plant int default 9");
            columns += ", plant";
        }
        let run = project.run_with(&[]);
        assert_eq!(run.changes_in("lake.copy"), run.changes_in("db.copy"), "round {round}");
        assert_eq!(lake.lines("copy", &columns), lake.lines_in_db("copy", &columns), "round {round}");
    }
}

#[test]
fn sync() {
    as_in_postgres("partition_by: [day]", "");
}

#[test]
fn upsert_with_surrogate_keys_and_an_unknown_member() {
    as_in_postgres("mode: upsert, surrogate_key: sk, unknown_member: {sk: -1, id: -1, name: none}", ", sk");
}

#[test]
fn sync_gives_no_surrogate_key_twice() {
    as_in_postgres("surrogate_key: sk, audit: [stamp], delta: compare", ", sk, stamp");
}

#[test]
fn replace() {
    as_in_postgres("mode: replace", "");
}

#[test]
fn sync_and_replace_within_a_scope() {
    as_in_postgres("scope: \"day < date '2026-01-03'\"", "");
    as_in_postgres("mode: replace, scope: \"day < date '2026-01-03'\", partition_by: [day]", "");
}

#[test]
fn append() {
    as_in_postgres("mode: append", "");
    as_in_postgres("mode: append, delta: {watermark: stamp}", "");
}

#[test]
fn history() {
    as_in_postgres("mode: history, track: [name], overwrite: [price], surrogate_key: sk", ", sk, is_current");
}

#[test]
fn history_with_effective_dates_and_flags() {
    let options = "mode: history, effective: day, validity: {current: cur, flags: [Y, N], open_end: 9000-12-31}";
    as_in_postgres(options, ", cur, cast(valid_from as date), cast(valid_to as date)");
}

#[test]
fn changes() {
    as_in_postgres("mode: changes", ", _op");
}

#[test]
fn changes_that_were_taken_away_are_not_written_again() {
    let lake = Lake::local();
    lake.db.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2), (3, 3)");
    lake.project.copy("copy", "lake.copy", "db.t", "mode: changes");
    lake.project.run();
    lake.db.execute("delete from t where id = 3");
    lake.project.run();
    // Without its state, the table's own rows tell what is current.
    std::fs::remove_dir_all(lake.project.path("lake/copy/_downflow")).unwrap();
    assert_eq!(lake.project.run(), (0, 0, 0));
    lake.python("copy", "table().delete()");
    lake.db.execute("update t set n = 0 where id = 1");
    assert_eq!(lake.project.run_with(&["--dry-run"]).changes(), (0, 1, 0));
    assert_eq!(lake.project.run(), (0, 1, 0));
    assert_eq!(lake.lines("copy", "id, n, _op"), ["1|0|U"]);
}

#[test]
fn apply_takes_each_keys_last_change() {
    let lake = Lake::local();
    lake.db.execute(
        "create table log (seq int, op text, id int, n int);
         insert into log values (1, 'I', 1, 1), (2, 'I', 2, 2), (3, 'u', 1, 5)",
    );
    lake.project.copy("copy", "lake.copy", "db.log", "mode: apply, key: [id], operation: op, sequence: seq");
    assert_eq!(lake.project.run(), (2, 0, 0));
    lake.db.execute("insert into log values (4, 'D', 2, null), (5, 'I', 3, 3)");
    assert_eq!(lake.project.run(), (1, 0, 1));
    lake.db.execute("insert into log values (6, 'X', 3, 3)");
    lake.project.fails(&["run"]).says("the operation in `op`");
    assert_eq!(lake.lines("copy", "*"), ["1|5", "3|3"]);
}

#[test]
fn keys_that_do_not_apply_are_mistakes() {
    let lake = Lake::local();
    lake.db.execute("create table t (id int primary key, ratio float8)");
    for (table, options, message) in [
        ("lake.copy", "mode: view", "cannot take mode `view`"),
        ("lake.copy", "indexes: [[id]]", "takes no `indexes`"),
        ("lake.copy", "renamed_from: lake.old", "cannot rename a Delta table"),
        ("lake.copy", "partition_by: [ratio]", "cannot be partitioned by `ratio`"),
        ("lake.\"../copy\"", "", "cannot be named"),
        ("db.copy", "partition_by: [id]", "only a Delta table takes"),
    ] {
        lake.project.copy("copy", table, "db.t", options);
        lake.project.refuses(&["run"]).says(message);
    }
    assert!(!lake.project.path("lake").exists() && !lake.project.path("copy").exists());
}

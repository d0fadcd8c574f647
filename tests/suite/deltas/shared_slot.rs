//! The one replication slot of a pattern.

use crate::support::{Db, Kind, OwnPostgres, Project, assert_same_rows, between, wait_until};

fn slots(src: &Db) -> u64 {
    src.count("pg_replication_slots WHERE database = current_database()")
}

fn add_tables(src: &Db, names: &[&str]) {
    for name in names {
        src.execute(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, v int); INSERT INTO {name} VALUES (1, 0), (2, 0), (3, 0)"
        ));
    }
}

fn pattern(project: &Project, options: &str) {
    project.flow("all", &format!("targets:\n  - {{table: dst.*, from: src.*, {options}}}"));
}

/// Runs the project, and returns how many rows each table has fetched.
fn rows_read(project: &Project) -> Vec<u64> {
    project.call(&["run", "--json"]).targets().iter().map(|target| target["rows_read"].as_u64().unwrap()).collect()
}

#[test]
fn a_table_that_fails_catches_up_and_costs_the_others_nothing() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        add_tables(src, &["a", "b", "c"]);
        pattern(project, "delta: cdc");
        assert_eq!((rows_read(project), slots(src)), (vec![3, 3, 3], 1));
        dst.execute("ALTER TABLE b ADD CONSTRAINT fussy CHECK (v = 0)");
        src.execute(
            "UPDATE a SET v = 1 WHERE id = 1; UPDATE b SET v = 1 WHERE id = 1; TRUNCATE c; INSERT INTO c VALUES (7, 7)",
        );
        assert_eq!(rows_read(project), [1, 0, 1]);
        src.execute("UPDATE a SET v = 2 WHERE id = 2; UPDATE b SET v = 2 WHERE id = 2");
        assert_eq!(rows_read(project), [1, 0, 0]);
        dst.execute("ALTER TABLE b DROP CONSTRAINT fussy");
        assert_eq!([rows_read(project), rows_read(project)], [[0, 2, 0], [0, 0, 0]]);
        ["a", "b", "c"].iter().for_each(|table| assert_same_rows(dst.all(table), src.all(table)));
        project.succeeds(&["status"]).says("for dst.a and others");
    });
}

#[test]
fn tables_join_and_leave_the_slot() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        add_tables(src, &["a", "b"]);
        pattern(project, "delta: cdc");
        project.run_with(&[]);
        add_tables(src, &["c"]);
        pattern(project, "delta: cdc, except: [b]");
        assert_eq!(rows_read(project), [0, 3]);
        src.execute("UPDATE b SET v = 1; UPDATE c SET v = 1 WHERE id = 1");
        pattern(project, "delta: cdc");
        assert_eq!(rows_read(project), [0, 3, 1]);
        assert_same_rows(dst.all("b"), src.all("b"));

        src.execute("ALTER TABLE c REPLICA IDENTITY NOTHING");
        project.fails(&["run"]).says("REPLICA IDENTITY");
        src.execute("UPDATE c SET v = 2; ALTER TABLE c REPLICA IDENTITY DEFAULT");
        assert_eq!(rows_read(project), [0, 0, 3]);
    });
}

#[test]
fn a_new_table_waits_for_a_transaction_that_has_written_to_it() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        add_tables(src, &["a"]);
        pattern(project, "delta: cdc");
        project.run_with(&[]);
        add_tables(src, &["b"]);
        let open = src.connect_again();
        open.execute("BEGIN; UPDATE b SET v = 1");
        let mut run = project.command(&["run"]).stderr(std::process::Stdio::null()).spawn().unwrap();
        wait_until("the run waits", || src.count("pg_locks WHERE relation = 'b'::regclass AND NOT granted") > 0);
        open.execute("COMMIT");
        assert!(run.wait().unwrap().success());
        assert_same_rows(dst.all("b"), src.all("b"));
    });
}

#[test]
fn the_slot_goes_with_its_last_table() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        add_tables(src, &["a", "b"]);
        pattern(project, "delta: cdc");
        project.run_with(&[]);
        project.succeeds(&["reset", "dst.a"]);
        assert_eq!(slots(src), 1);
        project.succeeds(&["reset", "dst.b"]);
        assert_eq!(slots(src), 0);
        project.kill_at("prepared", &["run"]);
        pattern(project, "delta: hash");
        project.run_with(&[]);
        assert_eq!((slots(src), src.count("pg_publication")), (0, 0));
    });
}

#[test]
fn slots_of_single_tables_are_taken_over_also_where_they_fill_the_server() {
    for (limit, expected) in [("max_replication_slots = 3", [1, 1]), ("max_replication_slots = 2", [3, 1])] {
        let server = OwnPostgres::start(14, &[limit]);
        let src = server.connect();
        let dst = Db::sqlite();
        let project = Project::with(&[("src", &src), ("dst", &dst)]);
        add_tables(&src, &["a", "b"]);
        project.flow(
            "all",
            "targets:\n  - {table: dst.a, from: src.a, delta: cdc}\n  - {table: dst.b, from: src.b, delta: cdc}",
        );
        project.run_with(&[]);
        src.execute("UPDATE a SET v = 1 WHERE id = 1; UPDATE b SET v = 1 WHERE id = 1");
        pattern(&project, "delta: cdc");
        assert_eq!((rows_read(&project), slots(&src)), (expected.to_vec(), 1));
        src.execute("UPDATE b SET v = 2 WHERE id = 2");
        assert_eq!(rows_read(&project), [0, 1]);
        assert_same_rows(dst.all("a"), src.all("a"));
    }
}

#[test]
fn a_server_that_is_put_back_while_the_slot_lags_has_every_row_compared() {
    let server = OwnPostgres::start(14, &[]);
    let src = server.connect();
    let dst = Db::postgres();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    add_tables(&src, &["a", "b"]);
    pattern(&project, "delta: cdc");
    project.run_with(&[]);
    let src = server.while_stopped("cp -a data backup");
    src.execute("DELETE FROM a WHERE id = 1");
    project.run_with(&[]);
    let src = server.while_stopped("rm -r data; mv backup data");
    src.execute("UPDATE a SET v = 1 WHERE id = 2; CREATE TABLE _downflow_filler AS SELECT generate_series(1, 10000)");
    project.run_with(&[]);
    assert_same_rows(dst.all("a"), src.all("a"));
}

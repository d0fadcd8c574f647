use crate::support::{Backup, Db, Kind, Project, between, on_each_kind};

const LOG: &str = "delta: {log_table: src.item_log, sequence: _seq}";
const INSTALL: &[&str] = &["capture", "src.item", "--log-table", "src.item_log", "--install"];

fn captured(project: &Project, src: &Db) {
    src.execute("CREATE TABLE item (code varchar(9) PRIMARY KEY, qty int); INSERT INTO item VALUES ('a', 1), ('b', 2), ('c', 3)");
    project.succeeds(&["capture", "src.item", "--log-table", "src.item_log"]).says("CREATE TABLE");
    assert_eq!(src.user_tables(), ["item"]);
    for _twice in 0..2 {
        project.succeeds(INSTALL);
    }
    project.copy("copy", "dst.copy", "src.item", LOG);
    assert_eq!(project.run(), (3, 0, 0));
}

/// Asserts that a change to one row is found through the log.
#[track_caller]
fn assert_log_is_used(project: &Project, src: &Db) {
    src.execute("UPDATE item SET qty = qty + 100 WHERE code = 'c'");
    let outcome = project.run_with(&[]);
    assert_eq!((outcome.never_says("compared").changes(), outcome.rows_read()), ((0, 1, 0), 1));
    assert_eq!(project.plan(&[])["delta"], "log table");
}

fn drop_update_trigger(src: &Db) {
    let (listing, suffix) = match src.kind {
        Kind::Postgres => ("SELECT tgname FROM pg_trigger WHERE tgname LIKE '%rows'", "ON item"),
        Kind::Mysql => (
            "SELECT CAST(trigger_name AS char) FROM information_schema.triggers
             WHERE trigger_schema = database() AND trigger_name LIKE '%update'",
            "",
        ),
        Kind::Duckdb => unreachable!("DuckDB has no triggers"),
        Kind::Sqlite => ("SELECT name FROM sqlite_schema WHERE name LIKE '%update'", ""),
    };
    src.execute(&format!("DROP TRIGGER {} {suffix}", src.value(listing)));
}

fn triggers_log_every_changed_key(kind: Kind) {
    between(kind, Kind::Postgres, |project, src, dst| {
        captured(project, src);
        src.execute("UPDATE item SET code = 'A' WHERE code = 'a'; UPDATE item SET qty = 0 WHERE code = 'b'; INSERT INTO item VALUES ('d', 4)");
        let outcome = project.run_with(&[]);
        assert_eq!((outcome.changes(), outcome.rows_read(), src.count("item_log")), ((2, 1, 1), 3, 4));
        assert_eq!(dst.lines("SELECT * FROM copy"), src.lines("SELECT * FROM item"));
    });
}

fn prune_keeps_what_any_reader_lacks(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        project.copy("slow", "dst.slow", "src.item", "delta: {log_table: src.item_log, sequence: _seq}");
        src.execute("UPDATE item SET qty = qty + 1");
        project.run_with(&[]);
        src.execute("UPDATE item SET qty = qty + 1");
        project.run_with(&["copy"]);
        project.succeeds(&["prune", "src.item_log"]).says("2 rows");
        assert_eq!(project.run_with(&["slow"]).changes(), (0, 3, 0));
    });
}

fn entries_that_others_delete_unread_are_noticed(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        src.execute("UPDATE item SET qty = 0 WHERE code = 'a'; DELETE FROM item_log");
        assert_eq!(project.run_with(&[]).says("deleted from the log").changes(), (0, 1, 0));
        assert_log_is_used(project, src);
        src.execute(
            "UPDATE item SET qty = 5 WHERE code = 'a'; DELETE FROM item_log; UPDATE item SET qty = 5 WHERE code = 'b'",
        );
        assert_eq!(project.run_with(&[]).says("deleted from the log").changes(), (0, 2, 0));
        // Deleting only what has been read costs nothing.
        src.execute("DELETE FROM item_log");
        assert_log_is_used(project, src);
        src.execute("DELETE FROM item_log");
        assert_eq!(project.run_with(&[]).rows_read(), 0);
        assert_log_is_used(project, src);
    });
}

fn a_log_that_starts_again_with_the_same_entries_is_noticed(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        assert_log_is_used(project, src);
        src.execute(match kind {
            Kind::Postgres => "DELETE FROM item_log; ALTER TABLE item_log ALTER _seq RESTART",
            Kind::Mysql => "TRUNCATE item_log",
            Kind::Duckdb => unreachable!("DuckDB has no triggers"),
            Kind::Sqlite => "DELETE FROM item_log; DELETE FROM sqlite_sequence",
        });
        src.execute("UPDATE item SET qty = 0 WHERE code = 'c'");
        assert_eq!(project.run_with(&[]).says("compared every row").changes(), (0, 1, 0));
    });
}

fn a_source_that_is_put_back_and_written_on_is_noticed(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, dst| {
        captured(project, src);
        let backup = Backup::of(src);
        src.execute("DELETE FROM item WHERE code = 'a'");
        src.execute("UPDATE item SET qty = 9 WHERE code = 'c'");
        assert_eq!(project.run(), (0, 1, 1));
        backup.restore(src);
        src.execute("UPDATE item SET qty = 0 WHERE code = 'b'; UPDATE item SET qty = 0 WHERE code = 'c'");
        assert_eq!(project.run(), (1, 2, 0));
        assert_eq!(dst.lines("SELECT * FROM copy"), src.lines("SELECT * FROM item"));
    });
}

fn a_missing_trigger_gives_way_to_hash_and_a_renewed_one_is_noticed(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        drop_update_trigger(src);
        src.execute("UPDATE item SET qty = 0 WHERE code = 'a'");
        project.succeeds(INSTALL);
        assert_eq!(project.run_with(&[]).says("triggers").changes(), (0, 1, 0));
        assert_log_is_used(project, src);
        drop_update_trigger(src);
        project.succeeds(&["explain"]).says("downflow capture --install");
        for qty in [7, 8] {
            src.execute(&format!("UPDATE item SET qty = {qty} WHERE code = 'a'"));
            assert_eq!(project.run(), (0, 1, 0));
        }
    });
}

fn triggers_that_went_with_a_renamed_table_are_missed_until_renewed(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        src.execute(
            "CREATE TABLE fresh (code varchar(9) PRIMARY KEY, qty int); INSERT INTO fresh SELECT * FROM item;
             ALTER TABLE item RENAME TO retired; ALTER TABLE fresh RENAME TO item",
        );
        project.run();
        src.execute("UPDATE item SET qty = 0 WHERE code = 'a'");
        assert_eq!(project.run(), (0, 1, 0));
        project.succeeds(INSTALL);
        project.run();
        assert_log_is_used(project, src);
    });
}

fn a_computed_key_is_not_the_logged_one(kind: Kind) {
    between(kind, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        project.query(
            "copy",
            "dst.other",
            "SELECT upper(code) AS code, qty FROM src.item",
            &format!("key: code, {LOG}"),
        );
        project.run();
        src.execute("UPDATE item SET qty = 0 WHERE code = 'a'");
        assert_eq!(project.run(), (0, 1, 0));
    });
}

on_each_kind!(
    triggers_log_every_changed_key - duckdb,
    prune_keeps_what_any_reader_lacks - duckdb,
    entries_that_others_delete_unread_are_noticed - duckdb,
    a_log_that_starts_again_with_the_same_entries_is_noticed - duckdb,
    a_source_that_is_put_back_and_written_on_is_noticed - duckdb,
    a_missing_trigger_gives_way_to_hash_and_a_renewed_one_is_noticed - duckdb,
    triggers_that_went_with_a_renamed_table_are_missed_until_renewed - duckdb,
    a_computed_key_is_not_the_logged_one - duckdb,
);

#[test]
fn changes_that_fire_no_trigger_are_found() {
    const PLAIN: &str = "CREATE TABLE item (id int PRIMARY KEY, qty int)";
    const PARTITIONED: &str = "CREATE TABLE item (id int PRIMARY KEY, qty int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (2); CREATE TABLE high PARTITION OF item DEFAULT";
    // Each with a word of what `explain` says of the delta.
    let cases = [
        (Kind::Mysql, PLAIN, "TRUNCATE item; INSERT INTO item VALUES (2, 2)", "log table"),
        (
            Kind::Mysql,
            "CREATE TABLE item (id int PRIMARY KEY, qty int) PARTITION BY HASH (id) PARTITIONS 2",
            "ALTER TABLE item TRUNCATE PARTITION p0",
            "log table",
        ),
        (
            Kind::Mysql,
            "CREATE TABLE head (id int PRIMARY KEY); INSERT INTO head VALUES (1), (2);
             CREATE TABLE item (id int PRIMARY KEY, qty int, FOREIGN KEY (qty) REFERENCES head (id) ON DELETE SET NULL)",
            "DELETE FROM head WHERE id = 1",
            "cascades",
        ),
        (Kind::Sqlite, "CREATE TABLE item (id int PRIMARY KEY, qty int UNIQUE)", "REPLACE INTO item VALUES (3, 1)", "unique"),
        (
            Kind::Sqlite,
            "CREATE TABLE item (id text COLLATE NOCASE PRIMARY KEY, qty int); INSERT INTO item VALUES ('a', 0)",
            "REPLACE INTO item VALUES ('A', 1)",
            "unique",
        ),
        (
            Kind::Postgres,
            "CREATE TABLE item (id int PRIMARY KEY, qty int); CREATE TABLE child () INHERITS (item)",
            "INSERT INTO child VALUES (3, 3)",
            "child table",
        ),
        (Kind::Postgres, PLAIN, "SET session_replication_role = replica; UPDATE item SET qty = 0", "log table"),
        (
            Kind::Postgres,
            PLAIN,
            "ALTER TABLE item DISABLE TRIGGER USER; UPDATE item SET qty = 0; ALTER TABLE item ENABLE TRIGGER USER",
            "log table",
        ),
        (Kind::Postgres, PARTITIONED, "TRUNCATE low", "log table"),
        (
            Kind::Postgres,
            PARTITIONED,
            "ALTER TABLE item DETACH PARTITION high; UPDATE high SET qty = 0; ALTER TABLE item ATTACH PARTITION high DEFAULT",
            "log table",
        ),
        (Kind::Postgres, PARTITIONED, "ALTER TABLE low DISABLE TRIGGER USER; UPDATE item SET qty = 0", "disabled"),
    ];
    for (kind, create, change, word) in cases {
        between(kind, Kind::Sqlite, |project, src, dst| {
            src.execute(&format!("{create}; INSERT INTO item VALUES (1, 1), (2, 2)"));
            project.succeeds(INSTALL);
            project.copy("copy", "dst.copy", "src.item", &format!("key: id, {LOG}"));
            project.run();
            src.execute(change);
            project.run();
            assert_eq!(dst.lines("SELECT * FROM copy"), src.lines("SELECT * FROM item"), "{change}");
            let delta = project.plan(&[])["delta"].to_string();
            assert!(delta.contains(word), "{delta} after {change}");
        });
    }
}

#[test]
fn a_key_that_outgrows_its_log_gives_way_to_hash() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute("CREATE TABLE item (id numeric(4,1) PRIMARY KEY); INSERT INTO item VALUES (1)");
        project.succeeds(INSTALL);
        src.execute("ALTER TABLE item ALTER id TYPE numeric(6,3)");
        project.copy("copy", "dst.copy", "src.item", LOG);
        project.run();
        src.execute("INSERT INTO item VALUES (1.001)");
        assert_eq!(project.run(), (1, 0, 0));
    });
}

#[test]
fn a_mysql_user_who_cannot_see_the_triggers_or_a_truncate_is_told_the_right() {
    between(Kind::Mysql, Kind::Sqlite, |project, src, dst| {
        captured(project, src);
        let reader = src.reader_url();
        let user = reader.split(['/', '@']).nth(2).unwrap();
        project.configure(&[("src", &reader), ("dst", &dst.url)], "");
        for (right, object) in [("TRIGGER", format!("{}.*", src.name)), ("PROCESS", "*.*".into())] {
            project.succeeds(&["explain"]).says(right);
            src.execute(&format!("GRANT {right} ON {object} TO {user}@localhost"));
        }
        project.run();
        assert_log_is_used(project, src);
    });
}

#[test]
fn a_gap_is_remembered_until_its_transaction_commits() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        between(kind, Kind::Sqlite, |project, src, _| {
            captured(project, src);
            let slow = src.connect_again();
            slow.execute("BEGIN; UPDATE item SET qty = 0 WHERE code = 'a'");
            src.execute("UPDATE item SET qty = 0 WHERE code = 'b'");
            assert_eq!([project.run(), project.run()], [(0, 1, 0), (0, 0, 0)]);
            slow.execute("COMMIT");
            project.succeeds(&["prune", "src.item_log"]).says("0 rows");
            assert_eq!(project.run(), (0, 1, 0));
        });
    }
}

#[test]
fn a_truncate_is_logged_on_postgres() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        captured(project, src);
        src.execute("TRUNCATE item; INSERT INTO item VALUES ('z', 1)");
        assert_eq!(project.run(), (1, 0, 3));
    });
}

#[test]
fn a_log_may_be_a_step_with_other_names_and_may_start_again() {
    between(Kind::Sqlite, Kind::Sqlite, |project, src, _| {
        src.execute("CREATE TABLE item (id int PRIMARY KEY, qty int); INSERT INTO item VALUES (1, 1), (2, 2)");
        src.execute(
            "CREATE TABLE audit (number int, object text, ref text); INSERT INTO audit VALUES (7, 'item', '1')",
        );
        project.flow(
            "copy",
            "steps:\n  log: SELECT * FROM src.audit WHERE object = 'item'\ntargets:\n  - table: dst.copy\n    from: src.item\n    delta: {log_table: log, sequence: number, columns: {id: ref}}",
        );
        project.run();
        src.execute("UPDATE item SET qty = 0; INSERT INTO audit VALUES (8, 'item', '2'), (9, 'order', '1')");
        assert_eq!(project.run(), (0, 1, 0));
        src.execute("DELETE FROM audit; INSERT INTO audit VALUES (1, 'item', '2')");
        assert_eq!(project.run_with(&[]).says("started again").changes(), (0, 1, 0));
    });
}

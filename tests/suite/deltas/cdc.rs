use super::loaded;
use crate::support::{Db, Kind, Project, between, servers, wait_until};

const SERVERS: [Kind; 2] = [Kind::Postgres, Kind::Mysql];

fn slots(src: &Db) -> Vec<String> {
    src.lines("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
}

#[test]
fn only_logged_keys_are_read_and_a_truncate_is_followed() {
    for kind in SERVERS {
        between(kind, Kind::Sqlite, |project, src, _| {
            // Another test's DDL that had this name in it would have the table read whole.
            src.execute("CREATE TABLE priced_part (day date, code varchar(9), price decimal(6,2), n bigint, note text, PRIMARY KEY (day, code, price, n))");
            project.copy("copy", "dst.copy", "src.priced_part", "delta: cdc");
            src.insert("priced_part", (0..9).map(|n| format!("'2024-02-29', 'é', -1.50, {n}, ''")));
            project.run();
            src.execute("UPDATE priced_part SET note = 'x' WHERE n = 1; UPDATE priced_part SET n = -5 WHERE n = 2");
            let outcome = project.run_with(&[]);
            assert_eq!(outcome.changes(), (1, 1, 1));
            // MySQL, unlike MariaDB, has its last minute read again.
            assert!(outcome.rows_read() == 2 || kind == Kind::Mysql && !src.is_mariadb());
            src.execute("TRUNCATE priced_part; INSERT INTO priced_part VALUES ('2024-01-01', '', 0, 0, '')");
            assert_eq!(project.run(), (1, 0, 9));
        });
    }
}

#[test]
fn a_join_is_compared_only_when_the_log_has_an_entry() {
    for kind in SERVERS {
        between(kind, Kind::Sqlite, |project, src, _| {
            src.execute("CREATE TABLE a (id int PRIMARY KEY, b int); CREATE TABLE b (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1), (2, 2); INSERT INTO b VALUES (1, 1), (2, 2)");
            project.query("copy", "dst.copy", "SELECT a.id, b.v FROM src.a JOIN src.b ON b.id = a.b", "delta: cdc");
            assert_eq!([project.run(), project.run()], [(2, 0, 0), (0, 0, 0)]);
            src.execute("UPDATE b SET v = 9 WHERE id = 2");
            let outcome = project.run_with(&[]);
            assert_eq!(outcome.changes(), (0, 1, 0));
            // MySQL, unlike MariaDB, has its last minute read again.
            assert!(outcome.rows_read() == 1 || kind == Kind::Mysql && !src.is_mariadb());
        });
    }
}

/// With so little memory for decoding, the server streams each of these transactions before it ends.
#[test]
fn large_transactions_lose_no_key_however_they_end() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        let database = src.value("SELECT current_database()");
        src.execute(&format!(
            "ALTER DATABASE {database} SET logical_decoding_work_mem = '64kB';
             CREATE TABLE big (spare int, id int PRIMARY KEY, n int); CREATE TABLE other (n int);
             INSERT INTO big SELECT -id, id, 0 FROM generate_series(1, 9000) AS id"
        ));
        project.query("copy", "dst.copy", "SELECT id, n FROM src.big", "delta: cdc");
        project.run();
        let writer = src.connect_again();
        writer.execute("BEGIN; UPDATE big SET n = 1 WHERE id <= 1500");
        src.execute("INSERT INTO other SELECT generate_series(1, 5000); UPDATE big SET n = 2 WHERE id = 9000");
        assert_eq!(project.run(), (0, 1, 0));
        writer.execute(
            "SAVEPOINT s; DELETE FROM big WHERE id > 7500; ROLLBACK TO s; DELETE FROM big WHERE id = 1501; COMMIT",
        );
        src.execute("UPDATE big SET n = 3 WHERE id = 8999");
        writer.execute("BEGIN; UPDATE big SET n = 4 WHERE id <= 1500; ROLLBACK");
        src.execute("UPDATE big SET n = 5 WHERE id = 8998");
        let outcome = project.run_with(&[]);
        assert_eq!(outcome.changes(), (0, 1502, 1));
        assert!(outcome.rows_read() <= 3002);
        assert_eq!(dst.value("SELECT sum(n) FROM copy"), "1510");
        assert_eq!(project.run_with(&[]).rows_read(), 0);
        let slots = "pg_stat_replication_slots JOIN pg_replication_slots USING (slot_name)";
        let streaming = format!("{slots} WHERE database = current_database() AND stream_txns > 0");
        wait_until("the server has counted the streams", || src.count(&streaming) == 1);
    });
}

#[test]
fn a_lost_slot_is_made_again_and_said() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        loaded(project, src, "delta: cdc");
        src.execute("UPDATE item SET name = 'x' WHERE id = 1");
        src.execute(&format!("SELECT pg_drop_replication_slot('{}')", slots(src)[0]));
        assert_eq!(project.run_with(&[]).says("was lost").changes(), (0, 1, 0));
    });
}

#[test]
fn statements_xa_transactions_and_a_purge_in_the_binary_log_are_followed() {
    let src = Db::mysql_at(&servers::bare_mysql());
    let dst = Db::sqlite();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    loaded(&project, &src, "delta: cdc");
    src.execute("UPDATE item SET name = 'x' WHERE id = 1; FLUSH BINARY LOGS; UPDATE item SET name = 'x' WHERE id = 2");
    assert_eq!(project.run(), (0, 2, 0));
    // These are on this server, since they would make any other test's flow there compare every row.
    src.execute("CREATE VIEW shown AS SELECT * FROM item");
    project.run();
    src.execute("SET binlog_format = STATEMENT; UPDATE shown SET name = 'z' WHERE id = 3; SET binlog_format = ROW");
    assert_eq!(project.run(), (0, 1, 0));
    src.execute("XA START 'x'; UPDATE item SET name = 'xa' WHERE id = 2; XA END 'x'; XA PREPARE 'x'");
    assert_eq!(project.run(), (0, 0, 0));
    src.execute("XA COMMIT 'x'");
    assert_eq!(project.run(), (0, 1, 0));
    src.execute("XA START 'y'; UPDATE item SET name = 'xa' WHERE id = 3; XA END 'y'; XA PREPARE 'y'; XA COMMIT 'y'");
    let outcome = project.run_with(&[]);
    assert_eq!(outcome.changes(), (0, 1, 0));
    assert!(outcome.rows_read() == 1 || !src.is_mariadb());
    src.execute("UPDATE item SET name = 'y' WHERE id = 1");
    src.execute(if src.is_mariadb() { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
    assert_eq!(project.run_with(&[]).says("purged").changes(), (0, 1, 0));
}

#[test]
fn the_slot_goes_with_reset_or_with_another_delta() {
    between(Kind::Postgres, Kind::Postgres, |project, src, _| {
        loaded(project, src, "delta: cdc");
        project.succeeds(&["status"]).says(&slots(src)[0]).says("holds back");
        project.succeeds(&["reset", "dst.copy"]);
        assert_eq!((slots(src).len(), src.count("pg_publication")), (0, 0));
        assert_eq!((project.run(), slots(src).len()), ((0, 0, 0), 1));
        project.copy("copy", "dst.copy", "src.item", "delta: hash");
        assert_eq!((project.run(), slots(src).len()), ((0, 0, 0), 0));
    });
}

#[test]
fn a_first_run_that_fails_or_is_killed_leaves_nothing_behind() {
    between(Kind::Postgres, Kind::Postgres, |project, src, _| {
        let left = || (slots(src).len(), src.count("pg_publication"));
        src.execute("CREATE TABLE item (id int PRIMARY KEY, kind int); INSERT INTO item VALUES (1, 1), (2, 1)");
        project.copy("copy", "dst.copy", "src.item", "key: kind, delta: cdc");
        project.fails(&["run"]);
        assert_eq!(left(), (0, 0));
        project.copy("copy", "dst.copy", "src.item", "delta: cdc");
        project.kill_at("prepared", &["run"]);
        assert_eq!(left(), (1, 1));
        project.copy("copy", "dst.copy", "src.item", "delta: hash");
        assert_eq!((project.run(), left()), ((2, 0, 0), (0, 0)));
    });
}

#[test]
fn a_table_that_loses_its_identity_is_writable_again_after_the_next_run() {
    for change in ["DROP CONSTRAINT item_pkey", "REPLICA IDENTITY NOTHING"] {
        between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
            loaded(project, src, "delta: cdc");
            src.execute(&format!("ALTER TABLE item {change}"));
            project.fails(&["run"]).says("REPLICA IDENTITY");
            src.execute("UPDATE item SET name = 'x' WHERE id = 1; ALTER TABLE item REPLICA IDENTITY FULL");
            assert_eq!(project.run(), (0, 1, 0));
        });
    }
}

#[test]
fn a_key_that_changes_under_another_replica_identity_is_followed() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        loaded(project, src, "delta: cdc");
        src.execute("ALTER TABLE item ALTER name SET NOT NULL; CREATE UNIQUE INDEX by_name ON item (name)");
        src.execute("ALTER TABLE item REPLICA IDENTITY USING INDEX by_name; UPDATE item SET id = 4 WHERE id = 1");
        src.execute("ALTER TABLE item REPLICA IDENTITY DEFAULT");
        assert_eq!(project.run(), (1, 0, 1));
        src.execute("ALTER TABLE item REPLICA IDENTITY USING INDEX by_name; UPDATE item SET id = 5 WHERE id = 2");
        assert_eq!(project.run(), (1, 0, 1));
        project.succeeds(&["explain"]).says("replica identity");
    });
}

#[test]
fn a_key_that_is_stored_out_of_line_is_followed() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        src.execute("CREATE TABLE item (id text PRIMARY KEY, qty int); ALTER TABLE item ALTER id SET STORAGE EXTERNAL");
        src.execute("INSERT INTO item VALUES (repeat('k', 2500), 1)");
        project.copy("copy", "dst.copy", "src.item", "delta: cdc");
        project.run();
        src.execute("UPDATE item SET qty = 2");
        assert_eq!(project.run(), (0, 1, 0));
    });
}

#[test]
fn a_publication_that_others_alter_for_a_while_is_made_again() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        loaded(project, src, "delta: cdc");
        let publication = format!("ALTER PUBLICATION {}", slots(src)[0]);
        for (before, after) in [
            ("DROP TABLE item", "ADD TABLE item"),
            ("SET (publish = 'insert')", "SET (publish = 'insert, update, delete, truncate')"),
        ] {
            src.execute(&format!("{publication} {before}"));
            src.execute("UPDATE item SET version = version + 1 WHERE id = 1");
            src.execute(&format!("{publication} {after}"));
            assert_eq!(project.run_with(&[]).says("another publication").changes(), (0, 1, 0));
        }
    });
}

#[test]
fn a_datastore_may_come_to_name_another_database_of_its_server() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        loaded(project, src, "delta: cdc");
        let other = Db::postgres();
        other.execute("CREATE TABLE item (id int PRIMARY KEY, name varchar(20), version int); INSERT INTO item VALUES (1, 'x', 1)");
        project.configure(&[("src", &other.url), ("dst", &dst.url)], "");
        assert_eq!((project.run(), slots(src).len(), slots(&other).len()), ((0, 1, 2), 0, 1));
    });
}

#[test]
fn a_negative_mediumint_key_keeps_its_sign() {
    between(Kind::Mysql, Kind::Sqlite, |project, src, _| {
        src.execute(
            "CREATE TABLE medium_keyed (id mediumint PRIMARY KEY, qty int); INSERT INTO medium_keyed VALUES (-5, 1)",
        );
        project.copy("copy", "dst.copy", "src.medium_keyed", "delta: cdc");
        project.run();
        src.execute("UPDATE medium_keyed SET qty = 2");
        assert_eq!(project.run(), (0, 1, 0));
    });
}

#[test]
fn a_failed_load_leaves_its_changes_in_the_log() {
    between(Kind::Postgres, Kind::Postgres, |project, src, dst| {
        loaded(project, src, "delta: cdc");
        dst.execute("ALTER TABLE copy ADD CONSTRAINT fussy CHECK (name <> 'x')");
        src.execute("UPDATE item SET name = 'x' WHERE id = 1");
        project.fails(&["run"]);
        dst.execute("ALTER TABLE copy DROP CONSTRAINT fussy");
        assert_eq!(project.run_with(&[]).rows_read(), 1);
    });
}

#[test]
fn cascades_that_the_binary_log_omits_are_found_by_hash() {
    between(Kind::Mysql, Kind::Sqlite, |project, src, _| {
        src.execute("CREATE TABLE head (id int PRIMARY KEY); CREATE TABLE line (id int PRIMARY KEY, head int, FOREIGN KEY (head) REFERENCES head (id) ON DELETE CASCADE)");
        src.execute("INSERT INTO head VALUES (1), (2); INSERT INTO line VALUES (1, 1), (2, 2)");
        project.copy("copy", "dst.copy", "src.line", "delta: cdc");
        project.run();
        src.execute("DELETE FROM head WHERE id = 1");
        assert_eq!(project.run(), (0, 0, 1));
        project.succeeds(&["explain"]).says("cascades");
    });
}

#[test]
fn a_source_that_cannot_have_it_is_told_what_to_do() {
    between(Kind::Sqlite, Kind::Sqlite, |project, src, _| {
        src.execute("CREATE TABLE item (id int PRIMARY KEY)");
        project.copy("copy", "dst.copy", "src.item", "delta: cdc");
        project.refuses(&["run"]).says("capture");
    });
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        src.execute("CREATE TABLE item (id int)");
        project.copy("copy", "dst.copy", "src.item", "key: id, delta: cdc");
        project.fails(&["run"]).says("REPLICA IDENTITY");
        project.configure(&[("src", &format!("{{url: '{}', read_only: true}}", src.url)), ("dst", &dst.url)], "");
        project.refuses(&["run"]).says("read_only");
        assert_eq!(src.count("pg_publication"), 0);
    });
}

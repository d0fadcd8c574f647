//! Deltas on the oldest and the newest PostgreSQL, and on a server that crashes or is put back to a backup.

use crate::support::{Db, OwnPostgres, Project, assert_same_rows};

#[test]
fn logs_notice_a_server_that_is_put_back_and_gets_the_same_entries_again() {
    let server = OwnPostgres::start(14, &[]);
    let src = server.connect();
    let dst = Db::sqlite();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    src.execute("CREATE TABLE item (id int PRIMARY KEY, qty int); INSERT INTO item VALUES (1, 0), (2, 0), (3, 0)");
    project.succeeds(&["capture", "src.item", "--log-table", "src.item_log", "--install"]);
    project.copy("by_cdc", "dst.by_cdc", "src.item", "delta: cdc");
    project.copy("by_log", "dst.by_log", "src.item", "delta: {log_table: src.item_log, sequence: _seq}");
    project.run_with(&[]);

    let src = server.while_stopped("cp -a data backup");
    src.execute("DELETE FROM item WHERE id = 1; UPDATE item SET qty = 1 WHERE id = 2");
    project.run_with(&[]);

    let src = server.while_stopped("rm -r data; mv backup data");
    src.execute("UPDATE item SET qty = 2 WHERE id = 3; UPDATE item SET qty = 2 WHERE id = 2");
    src.execute("CREATE TABLE filler AS SELECT generate_series(1, 10000)");
    project.run_with(&[]);
    assert_same_rows(dst.all("by_cdc"), src.all("item"));
    assert_same_rows(dst.all("by_log"), src.all("item"));
}

#[test]
fn hash_notices_a_crash_that_loses_a_commit() {
    let settings =
        ["synchronous_commit = off", "wal_writer_delay = 10s", "bgwriter_lru_maxpages = 0", "autovacuum = off"];
    let server = OwnPostgres::start(14, &settings);
    let src = server.connect();
    let dst = Db::postgres();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    src.execute(
        "CREATE TABLE item (id int PRIMARY KEY, qty int); INSERT INTO item SELECT generate_series(1, 20000), 0",
    );
    src.execute("ANALYZE");
    src.execute("CHECKPOINT");
    src.execute("SET LOCAL synchronous_commit = on; UPDATE item SET qty = 0 WHERE id = 20000");
    project.copy("copy", "dst.copy", "src.item", "");
    project.run();
    src.execute("UPDATE item SET qty = 1 WHERE id = 19999");
    assert_eq!(project.run(), (0, 1, 0));

    let src = server.crash(src);
    (1..5).for_each(|id| src.execute(&format!("UPDATE item SET qty = 5 WHERE id = {id}")));
    project.run();
    assert_same_rows(dst.all("copy WHERE qty > 0"), src.all("item WHERE qty > 0"));
}

#[test]
fn cdc_leaves_a_table_with_generated_columns_writable() {
    let server = OwnPostgres::start(18, &[]);
    let src = server.connect();
    let dst = Db::sqlite();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    // Each with its replica identity, and the start of the delta that it gets.
    let tables = [
        ("stored", "id int PRIMARY KEY, qty int, g int GENERATED ALWAYS AS (qty * 2) STORED", "FULL", "cdc"),
        ("keyed", "id int, qty int, g int GENERATED ALWAYS AS (id * 2) STORED PRIMARY KEY", "DEFAULT", "cdc"),
        ("virtual", "id int PRIMARY KEY, qty int, g int GENERATED ALWAYS AS (qty * 2) VIRTUAL", "FULL", "hash"),
    ];
    for (name, columns, identity, delta) in tables {
        src.execute(&format!(
            "CREATE TABLE {name} ({columns}); ALTER TABLE {name} REPLICA IDENTITY {identity};
             INSERT INTO {name} VALUES (1, 1), (2, 2)"
        ));
        project.copy("copy", &format!("dst.{name}_copy"), &format!("src.{name}"), "delta: cdc");
        project.run();
        src.execute(&format!("UPDATE {name} SET id = 3, qty = 5 WHERE id = 1"));
        assert_eq!(project.run(), (1, 0, 1), "{name}");
        assert!(project.plan(&[])["delta"].as_str().unwrap().starts_with(delta), "{name}");
    }
}

#[test]
fn a_virtual_columns_new_expression_reaches_old_rows() {
    let server = OwnPostgres::start(18, &[]);
    let src = server.connect();
    let dst = Db::postgres();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    src.execute("CREATE TABLE item (id int PRIMARY KEY, net int, gross int GENERATED ALWAYS AS (net * 2) VIRTUAL)");
    src.execute("INSERT INTO item VALUES (1, 1), (2, 2)");
    project.succeeds(&["capture", "src.item", "--log-table", "src.item_log", "--install"]);
    let deltas = ["hash", "cdc", "{watermark: id}", "{log_table: src.item_log, sequence: _seq}"];
    for (number, delta) in deltas.iter().enumerate() {
        project.copy(&format!("copy{number}"), &format!("dst.copy{number}"), "src.item", &format!("delta: {delta}"));
    }
    project.run_with(&[]);
    src.execute("ALTER TABLE item ALTER gross SET EXPRESSION AS (net * 3)");
    let outcome = project.run_with(&[]);
    for (number, delta) in deltas.iter().enumerate() {
        assert_eq!(outcome.changes_in(&format!("dst.copy{number}")), (0, 2, 0), "{delta}");
    }
}

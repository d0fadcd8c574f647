use super::loaded;
use crate::support::{Db, Kind, Project, between, on_each_kind};

fn stamped(project: &Project, src: &Db, rows: &str, options: &str) {
    src.execute(&format!(
        "CREATE TABLE event (id int PRIMARY KEY, stamp {}, note varchar(9)); INSERT INTO event VALUES {rows}",
        src.kind.timestamp()
    ));
    project.copy("copy", "dst.copy", "src.event", options);
    project.run();
}

fn ties_fractions_and_null_stamps_lose_nothing(kind: Kind) {
    between(kind, Kind::Postgres, |project, src, _| {
        stamped(
            project,
            src,
            "(1, '2020-05-05 08:00:00.123456', ''), (2, '2020-01-01', ''), (3, NULL, '')",
            "mode: upsert, delta: {watermark: stamp}",
        );
        src.execute(
            "INSERT INTO event VALUES (4, '2020-05-05 08:00:00.123456', ''); UPDATE event SET note = 'x' WHERE id = 3",
        );
        let outcome = project.run_with(&[]);
        assert_eq!((outcome.changes(), outcome.rows_read()), ((1, 1, 0), 3));
        project.succeeds(&["status"]).says("watermark 2020-05-05 08:00:00.123456");
    });
}

fn a_stamp_in_the_future_hides_nothing_and_lookback_finds_late_rows(kind: Kind) {
    between(kind, kind, |project, src, dst| {
        stamped(
            project,
            src,
            "(1, '2020-05-05 08:00:00', ''), (2, '9999-01-01', '')",
            "mode: append, delta: {watermark: stamp, lookback: 10 minutes}",
        );
        src.execute("INSERT INTO event VALUES (3, '2020-05-05 07:51:00', ''), (4, '2020-05-05 07:49:00', ''), (5, '2021-01-01', '')");
        assert_eq!(project.run(), (2, 0, 0));
        assert_eq!(dst.lines("SELECT id FROM copy"), ["1", "2", "3", "5"]);
    });
}

on_each_kind!(
    ties_fractions_and_null_stamps_lose_nothing,
    a_stamp_in_the_future_hides_nothing_and_lookback_finds_late_rows
);

/// The server's zone is behind UTC, so an hour ahead there is still the past in UTC.
#[test]
fn the_future_is_judged_by_the_servers_own_clock() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        let local = "now() AT TIME ZONE 'America/St_Johns'";
        stamped(
            project,
            src,
            &format!("(1, {local} + interval '1 hour', ''), (2, '2020-01-01', '')"),
            "mode: upsert, delta: {watermark: stamp}",
        );
        src.execute(&format!("INSERT INTO event VALUES (3, {local}, '')"));
        assert_eq!(project.run(), (1, 0, 0));
    });
}

#[test]
fn sync_finds_deletes_and_late_commits_by_keys_and_stamps() {
    between(Kind::Postgres, Kind::Postgres, |project, src, _| {
        loaded(project, src, "delta: {watermark: version}");
        src.execute("DELETE FROM item WHERE id = 3; INSERT INTO item VALUES (4, 'late', 0)");
        let outcome = project.run_with(&[]);
        assert_eq!((outcome.changes(), outcome.rows_read()), ((1, 0, 1), 1));
    });
}

#[test]
fn an_edited_flow_or_view_reaches_rows_below_the_mark() {
    between(Kind::Postgres, Kind::Postgres, |project, src, _| {
        loaded(project, src, "mode: upsert, delta: {watermark: version}");
        src.execute("CREATE VIEW seen AS SELECT * FROM item");
        project.query(
            "copy",
            "dst.copy",
            "SELECT id, upper(name) AS name, version FROM src.seen",
            "mode: upsert, key: id, delta: {watermark: version}",
        );
        assert_eq!(project.run(), (0, 3, 0));
        src.execute("CREATE OR REPLACE VIEW seen AS SELECT id, (name || '!')::varchar(20) AS name, version FROM item");
        assert_eq!(project.run(), (0, 3, 0));
    });
}

#[test]
fn a_commit_that_is_late_is_found_without_a_lookback() {
    for kind in [Kind::Postgres, Kind::Mysql] {
        let moments = ["'2020-05-05 07:00:00'", "'2020-05-05 07:10:00'", "'2020-05-05 08:00:00'"];
        for (ty, [first, late, latest]) in [(kind.timestamp(), moments), ("int", ["1", "2", "3"])] {
            between(kind, Kind::Sqlite, |project, src, _| {
                src.execute(&format!(
                    "CREATE TABLE t (id int PRIMARY KEY, stamp {ty}); INSERT INTO t VALUES (1, {first})"
                ));
                project.copy("copy", "dst.copy", "src.t", "mode: append, delta: {watermark: stamp}");
                project.run();
                let slow = src.connect_again();
                slow.execute(&format!("BEGIN; INSERT INTO t VALUES (2, {late})"));
                src.execute(&format!("INSERT INTO t VALUES (3, {latest})"));
                assert_eq!([project.run(), project.run()], [(1, 0, 0), (0, 0, 0)]);
                slow.execute("COMMIT");
                assert_eq!(project.run(), (1, 0, 0), "{kind:?} {ty}");
            });
        }
    }
}

#[test]
fn a_source_that_is_put_back_is_compared_although_its_stamps_have_passed_the_mark() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| {
        loaded(project, src, "mode: upsert, delta: {watermark: version}");
        src.execute("CREATE TABLE backup AS TABLE item; UPDATE item SET name = 'lost', version = 5 WHERE id = 1");
        project.run();
        src.execute(
            "DELETE FROM item; INSERT INTO item TABLE backup; INSERT INTO item VALUES (4, 'd', 4), (6, 'f', 6)",
        );
        assert_eq!(project.run_with(&[]).says("as after a restore").changes(), (2, 1, 0));
        assert_eq!(dst.all("copy ORDER BY id"), src.all("item ORDER BY id"));
    });
}

#[test]
fn changes_has_the_deletes_too() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
        loaded(project, src, "mode: changes, delta: {watermark: version}");
        src.execute("DELETE FROM item WHERE id = 1");
        assert_eq!(project.run(), (0, 0, 1));
    });
}

#[test]
fn check_refuses_a_lookback_of_the_wrong_kind() {
    between(Kind::Sqlite, Kind::Sqlite, |project, src, _| {
        loaded(project, src, "");
        project.copy("copy", "dst.copy", "src.item", "delta: {watermark: version, lookback: 5 minutes}");
        project.refuses(&["check"]).says("lookback");
    });
}

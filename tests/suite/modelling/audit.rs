//! `audit` and `$run_id`.

use super::CUSTOMERS;
use crate::support::{Db, Kind, Project, between, on_each_route};

on_each_route!(audit_columns_are_written_and_never_compared);

fn audit_columns_are_written_and_never_compared(project: &Project, src: &Db, dst: &Db) {
    src.execute(CUSTOMERS);
    let modes = ["sync", "history", "changes"];
    for mode in modes {
        let sql = "select id, name, city, $run_id as run from src.c";
        project.query(mode, &format!("dst.of_{mode}"), sql, &format!("mode: {mode}, audit: [run, city]"));
    }
    project.run_with(&[]);
    src.execute("update c set city = 'Jena'; update c set name = 'Dock' where id = 1");
    let second = project.run_with(&[]);
    assert_eq!(modes.map(|mode| second.changes_in(&format!("dst.of_{mode}"))), [(0, 1, 0); 3]);
    assert_eq!(dst.lines("select id, city from of_sync"), ["1|Jena", "2|Hof"]);
    assert_eq!(dst.lines("select run from of_sync"), dst.lines("select distinct run from of_history"));
    project.succeeds(&["verify"]);

    project.query("sync", "dst.of_sync", "select id, name, city, $run_id as run from src.c", "audit: [run]");
    assert_eq!(project.run_with(&["sync"]).changes(), (0, 1, 0));
}

#[test]
fn a_run_id_keeps_every_delta() {
    for delta in ["hash", "cdc", "{watermark: id}"] {
        between(Kind::Postgres, Kind::Sqlite, |project, src, _| {
            src.execute(CUSTOMERS);
            project.query(
                "a",
                "dst.c",
                "select *, $run_id as run from src.c",
                &format!("audit: [run], delta: {delta}"),
            );
            project.run();
            src.execute("insert into c values (3, 'Dock', 'Kiel')");
            let second = project.run_with(&[]);
            assert_eq!((second.changes(), second.rows_read()), ((1, 0, 0), 1), "{delta}");
            project.succeeds(&["reset", "dst.c"]);
        });
    }
}

#[test]
fn a_watermark_may_be_an_audit_column() {
    between(Kind::Sqlite, Kind::Sqlite, |project, src, dst| {
        src.execute("create table t (id int primary key, n int, stamp int); insert into t values (1, 1, 1), (2, 2, 1)");
        project.copy("a", "dst.t", "src.t", "audit: [stamp], delta: {watermark: stamp}");
        project.run();
        src.execute("update t set stamp = 2, n = 2");
        assert_eq!(project.run(), (0, 1, 0));
        assert_eq!(dst.lines("select * from t"), ["1|2|2", "2|2|1"]);
    });
}

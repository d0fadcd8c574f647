//! Targets whose rows something else changes: another program, or their own foreign keys.

use super::loaded;
use crate::support::{Db, Kind, Project, between, on_each_kind, within};

#[test]
fn hash_repairs_an_edit_to_a_postgres_target() {
    let test = |project: &Project, src: &Db, dst: &Db| {
        loaded(project, src, "");
        dst.execute("update copy set name = 'edited' where id = 1");
        assert_eq!(project.run_with(&[]).says("something else has changed rows").changes(), (0, 1, 0));

        let slow = dst.connect_again();
        slow.execute("begin; savepoint inside; update copy set name = 'late' where id = 2");
        src.execute("update item set name = 'new' where id = 3");
        for changes in [(0, 1, 0), (0, 0, 0)] {
            assert_eq!(project.run_with(&[]).never_says("compared every row").changes(), changes);
        }
        slow.execute("commit");
        assert_eq!(project.run(), (0, 1, 0));
        project.run_with(&[]).never_says("compared every row");
    };
    between(Kind::Postgres, Kind::Postgres, test);
    within(Kind::Postgres, test);
}

fn rows_that_a_cascade_has_changed_are_put_right(kind: Kind) {
    between(Kind::Postgres, kind, |project, src, dst| {
        dst.execute(
            "create table parent (id int primary key); insert into parent values (1), (2), (3);
             create table copy (id int primary key, name varchar(20), version int,
                 foreign key (version) references parent (id) on delete set null)",
        );
        loaded(project, src, "delta: cdc");
        if kind == Kind::Sqlite {
            dst.execute("pragma foreign_keys = on");
        }
        dst.execute("delete from parent where id = 1; insert into parent values (1)");
        assert_eq!(project.run(), (0, 1, 0));
    });
}

fn a_cascade_takes_no_row_that_the_result_has(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute(
            "create table staff (id int primary key, boss int); insert into staff values (1, null), (2, 1), (3, null)",
        );
        dst.execute(
            "create table copy (id int primary key, boss int, foreign key (boss) references copy (id) on delete cascade)",
        );
        project.copy("copy", "dst.copy", "src.staff", "");
        project.run();
        src.execute("delete from staff where id = 1");
        project.fails(&["run"]).says("cascade").says("id = 2");
        assert_eq!(dst.count("copy"), 3);
        src.execute("update staff set boss = 3 where id = 2");
        assert_eq!(project.run(), (0, 1, 1));
    });
}

fn a_first_sync_does_not_gut_a_table_of_someone_elses(kind: Kind) {
    between(Kind::Sqlite, kind, |project, src, dst| {
        src.execute("create table t (id int primary key); insert into t values (1)");
        dst.execute("create table copy (id int primary key)");
        let fill = || dst.insert("copy", (2..=20).map(|id| id.to_string()));
        fill();
        project.copy("copy", "dst.copy", "src.t", "delta: compare");
        for _ in 0..2 {
            project.fails(&["run"]).says("never loaded").says("--allow-deletes");
        }
        assert_eq!(project.run_with(&["--allow-deletes"]).changes(), (1, 0, 19));
        fill();
        assert_eq!(project.run(), (0, 0, 19));
    });
}

on_each_kind!(
    rows_that_a_cascade_has_changed_are_put_right - duckdb,
    a_cascade_takes_no_row_that_the_result_has - duckdb,
    a_first_sync_does_not_gut_a_table_of_someone_elses
);

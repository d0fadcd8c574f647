//! Targets that others have made, with constraints and with columns that the database decides.

use rand::prelude::*;

use crate::support::{Db, Kind, Project, assert_same_rows, between, on_each_kind};

on_each_kind!(
    a_generated_column_is_checked_and_not_written - duckdb,
    unique_values_move_and_other_columns_stay,
    unique_values_move_between_rows_that_others_point_to - duckdb,
    a_table_refers_to_itself - duckdb,
    a_pattern_follows_the_targets_foreign_keys - duckdb,
);

/// Gives both databases the same tables, and copies `t`.
fn alike(kind: Kind, tables: &str, test: impl FnOnce(&Project, &Db, &Db)) {
    between(Kind::Postgres, kind, |project, src, dst| {
        src.execute(tables);
        dst.execute(tables);
        project.copy("copy", "dst.t", "src.t", "");
        test(project, src, dst);
    });
}

fn a_generated_column_is_checked_and_not_written(kind: Kind) {
    alike(
        kind,
        "create table t (id int primary key, n int, twice int generated always as (n * 2) stored)",
        |project, src, dst| {
            src.execute("insert into t (id, n) values (1, 1), (2, null)");
            project.run();
            src.execute("update t set n = 5 where id = 1");
            assert_eq!(project.run(), (0, 1, 0));
            for mode in ["sync", "replace"] {
                project.query("copy", "dst.t", "select id, n, n * 3 as twice from src.t", &format!("mode: {mode}"));
                project.fails(&["run"]).says("column twice").says("does not give it 15");
            }
            assert_same_rows(dst.all("t"), src.all("t"));
        },
    );
}

#[test]
fn an_identity_outside_the_key_follows_its_source() {
    let table = "create table t (code text primary key, serial int generated always as identity, n int)";
    alike(Kind::Postgres, table, |project, src, dst| {
        src.execute("insert into t (code, n) values ('p', 1), ('q', 2)");
        project.run();
        src.execute("update t set n = 9 where code = 'q'; update t set serial = default where code = 'p'");
        assert_eq!(project.run(), (0, 2, 0));
        assert_same_rows(dst.all("t"), src.all("t"));
        dst.execute("create table child (code text references t on delete cascade)");
        src.execute("update t set serial = default where code = 'p'");
        project.fails(&["run"]).says("column serial");
    });
}

#[test]
fn mysql_stamps_no_loaded_column_and_fills_no_null() {
    between(Kind::Postgres, Kind::Mysql, |project, src, dst| {
        src.execute(
            "create table t (id int primary key, at timestamptz, n int); insert into t values (1, '2020-01-01', 1)",
        );
        dst.execute(
            "create table t (id int, at timestamp not null default now() on update now(), n int, hidden int default 7 invisible,
             valid_from datetime(6), valid_to datetime(6), is_current boolean)",
        );
        project.copy("copy", "dst.t", "src.t", "mode: history");
        project.run();
        src.execute("update t set n = 2");
        project.run();
        assert_eq!(dst.lines("select at, n, hidden from t"), ["2020-01-01 00:00:00|1|7", "2020-01-01 00:00:00|2|7"]);
        src.execute("update t set at = null");
        project.fails(&["run"]).says("column at, where id = 1");
    });
}

#[test]
fn hidden_keys_and_versions_of_mysql_are_left_alone() {
    between(Kind::Sqlite, Kind::Mysql, |project, src, dst| {
        src.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)");
        let versioning = if dst.is_mariadb() { "with system versioning" } else { "" };
        dst.execute(&format!(
            "create table t (my_row_id bigint auto_increment invisible primary key, id int, n int) {versioning}"
        ));
        project.copy("copy", "dst.t", "src.t", "");
        project.run();
        src.execute("update t set n = 5 where id = 2; delete from t where id = 1");
        assert_eq!(project.run(), (0, 1, 1));
        assert_eq!(dst.lines("select my_row_id, id, n from t"), ["2|2|5"]);
    });
}

#[test]
fn a_conflict_clause_drops_no_row() {
    for (action, change) in
        itertools::iproduct!(["replace", "ignore", "rollback"], ["insert into t values (3, 1)", "update t set n = 1"])
    {
        between(Kind::Sqlite, Kind::Sqlite, |project, src, dst| {
            src.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)");
            dst.execute(&format!("create table t (id int primary key, n int unique on conflict {action})"));
            project.copy("copy", "dst.t", "src.t", "");
            project.run();
            src.execute(change);
            project.fails(&["run"]).says("UNIQUE");
            assert_eq!(dst.lines("select * from t"), ["1|1", "2|2"]);
        });
    }
}

/// Deals the seats and numbers out anew among the keys, some of which come and go.
fn shuffle(src: &Db, random: &mut StdRng) {
    let mut dealt = [(); 3].map(|()| Vec::from_iter(1..=9));
    dealt.iter_mut().for_each(|values| values.shuffle(random));
    let [ids, seats, numbers] = dealt;
    src.execute("delete from t");
    src.insert(
        "t",
        (0..7).map(|row| format!("{}, 's{}', {}, {}", ids[row], seats[row], numbers[row] % 2, numbers[row] / 2)),
    );
}

const SEATS: &str = "create table t (id int primary key, seat varchar(4) not null unique, wing int not null, n int not null, unique (wing, n))";

fn unique_values_move_and_other_columns_stay(kind: Kind) {
    alike(kind, SEATS, |project, src, dst| {
        dst.execute("alter table t add note int");
        src.execute("insert into t values (1, 'a', 1, 1), (2, 'b', 1, 2), (3, 'c', 1, 3)");
        project.run();
        dst.execute("update t set note = id");
        project.run();
        src.execute("delete from t where id < 3; insert into t values (1, 'b', 1, 1), (2, 'a', 1, 2)");
        assert_eq!(project.run(), (0, 2, 0));
        assert_eq!(dst.lines("select id, seat, note from t"), ["1|b|1", "2|a|2", "3|c|3"]);
        src.execute("update t set seat = 'z' where id = 1");
        assert_eq!(
            [project.run(), project.run_with(&[]).never_says("compared every row").changes()],
            [(0, 1, 0), (0, 0, 0)]
        );
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..4 {
            shuffle(src, &mut random);
            project.run();
            assert_same_rows(dst.rows("select id, seat, wing, n from t"), src.all("t"));
        }
    });
}

fn unique_values_move_between_rows_that_others_point_to(kind: Kind) {
    alike(kind, SEATS, |project, src, dst| {
        dst.execute("create table child (id int, foreign key (id) references t (id) on delete cascade)");
        src.execute("insert into t values (1, 'a', 1, 1), (2, 'b', 1, 2), (3, 'c', 1, 3)");
        project.run();
        dst.execute("insert into child values (1), (2)");
        src.execute("delete from t; insert into t values (1, 'b', 1, 1), (2, 'a', 1, 2), (4, 'c', 1, 3)");
        assert_eq!(project.run(), (1, 2, 1));
        assert_eq!(dst.count("child"), 2);
        let mut random = StdRng::seed_from_u64(2);
        for _ in 0..4 {
            shuffle(src, &mut random);
            project.run();
            assert_same_rows(dst.all("t"), src.all("t"));
        }
    });
}

fn a_table_refers_to_itself(kind: Kind) {
    for link in ["int", "int not null"] {
        between(Kind::Sqlite, kind, |project, src, dst| {
            src.execute("create table t (id int primary key, boss int); insert into t values (1, 2), (2, 3), (3, 9), (9, 9), (4, 5), (5, 4)");
            dst.execute(&format!("create table t (id int primary key, boss {link}, foreign key (boss) references t (id) on delete restrict)"));
            project.copy("copy", "dst.t", "src.t", "");
            assert_eq!(project.run(), (6, 0, 0));
            src.execute("insert into t values (7, 8), (8, 3), (10, 7)");
            assert_eq!(project.run(), (3, 0, 0));
            src.execute("delete from t where id in (3, 7, 8, 10); update t set boss = 9 where id = 2");
            assert_eq!(project.run(), (0, 1, 4));
            src.execute("insert into t values (20, 21)");
            project.fails(&["run"]).says("21");
            assert_eq!(dst.lines("select * from t"), ["1|2", "2|9", "4|5", "5|4", "9|9"]);
        });
    }
}

fn a_pattern_follows_the_targets_foreign_keys(kind: Kind) {
    let tables = "create table zone (id int primary key); create table apart (id int primary key);
        create table depot (id int primary key, zone int, foreign key (zone) references zone (id));
        create table bin (depot int, foreign key (depot) references depot (id))";
    alike(kind, tables, |project, src, dst| {
        src.execute("insert into zone values (1), (2); insert into depot values (1, 1), (2, 2); insert into bin values (1), (2)");
        project.copy("copy", "dst.*", "src.*", "");
        project.run_with(&[]);
        src.execute("delete from bin where depot = 2; delete from depot where id = 2; delete from zone where id = 2");
        project.run_with(&[]);
        ["zone", "depot", "bin"].iter().for_each(|table| assert_same_rows(dst.all(table), src.all(table)));
        src.execute("insert into zone values (3); insert into apart values (1); delete from bin");
        project.fails(&["run"]).says("allow_empty");
        assert_eq!([dst.count("zone"), dst.count("apart")], [1, 1]);
    });
}

#[test]
fn two_tables_point_to_each_other() {
    for (kind, option) in [(Kind::Postgres, "deferrable"), (Kind::Mysql, "")] {
        between(Kind::Sqlite, kind, |project, src, dst| {
            let tables = "create table shop (id int primary key, boss int not null); create table staff (id int primary key, shop int not null)";
            src.execute(&format!("{tables}; insert into shop values (1, 2); insert into staff values (2, 1)"));
            dst.execute(&format!(
                "{tables}; alter table shop add foreign key (boss) references staff (id) {option};
                 alter table staff add foreign key (shop) references shop (id) {option}"
            ));
            project.copy("all", "dst.*", "src.*", "");
            project.run_with(&[]);
            assert_eq!([dst.count("shop"), dst.count("staff")], [1, 1]);
        });
    }
}

#[test]
fn names_that_differ_only_by_case_are_two_columns_where_they_can_be() {
    for kind in [Kind::Postgres, Kind::Sqlite] {
        between(Kind::Postgres, kind, |project, src, dst| {
            src.execute(r#"create table t (id int primary key, "MM" int); insert into t values (1, 3)"#);
            project.copy("copy", "dst.t", "src.t", "");
            project.run();
            src.execute("alter table t add mm int default 2");
            if kind == Kind::Sqlite {
                project.refuses(&["run"]).says("two columns named `MM`");
                return;
            }
            assert_eq!(project.run(), (0, 1, 0));
            assert_eq!(dst.value(r#"select "MM", mm from t"#), "3|2");
        });
    }
}

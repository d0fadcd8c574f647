//! Tables and databases that are not set up in the plainest way.

use itertools::Itertools;

use crate::support::{Db, Kind, Project, assert_mirrored, assert_same_rows, create_parts, on_each_kind};

on_each_kind!(
    names_may_hold_anything,
    a_wide_table_is_loaded,
    a_long_text_key_is_kept_whole,
    most_rows_may_change_at_once
);

fn copying(src: &Db, dst: &Db) -> Project {
    let project = Project::with(&[("src", src), ("dst", dst)]);
    project.copy("copy", "dst.mirror", "src.part", "");
    project
}

/// Loads `part`, changes it with `update`, and loads it again.
#[track_caller]
fn assert_follows(src: &Db, dst: &Db, update: &str, changes: (u64, u64, u64)) {
    let project = copying(src, dst);
    project.run();
    assert_mirrored(src, dst);
    src.execute(update);
    assert_eq!([project.run(), project.run()], [changes, (0, 0, 0)]);
    assert_mirrored(src, dst);
}

fn names_may_hold_anything(kind: Kind) {
    let src = Db::new(kind);
    let dst = Db::new(kind);
    let table = r#""Größe's ""x"" `y`.z""#;
    let columns = [r#""a""b""#, r#""c`d""#, r#""e\f""#, r#""{0} ? $1 %s""#, r#""old_row""#, r#""from""#, r#""1""#];
    src.execute(&format!("create table {table} ({} int, primary key ({}))", columns.join(" int, "), columns[0]));
    src.insert(table, (1..4).map(|id| format!("{id}, 2, 3, 4, 5, 6, 7")));
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", &format!("dst.{table}"), &format!("src.{table}"), "");
    project.run();
    src.execute(&format!("update {table} set {} = 0 where {} = 1", columns[3], columns[0]));
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(dst.columns(table), src.columns(table));
    assert_same_rows(dst.all(table), src.all(table));
}

fn a_wide_table_is_loaded(kind: Kind) {
    let src = Db::postgres();
    let dst = Db::new(kind);
    let columns = (0..150).map(|n| format!("text_{n} varchar(255) default 'text {n}', number_{n} int default {n}"));
    src.execute(&format!("create table part (id int primary key, {})", columns.format(", ")));
    src.execute("insert into part (id) values (1), (2), (3)");
    assert_follows(&src, &dst, "update part set number_59 = 0 where id = 1", (0, 1, 0));

    let back = Db::postgres();
    let project = Project::empty();
    project.configure(&[("dst", &dst.url), ("back", &back.url)], "");
    project.copy("copy", "back.mirror", "dst.mirror", "");
    assert_eq!([project.run(), project.run()], [(3, 0, 0), (0, 0, 0)]);
}

fn a_long_text_key_is_kept_whole(kind: Kind) {
    let src = Db::postgres();
    let dst = Db::new(kind);
    src.execute(
        "create table part (path text, id uuid, raw bytea, n int, primary key (path, id, raw));
         insert into part select repeat('é', 200) || n, md5('')::uuid, '\\x00', n from generate_series(1, 3) as n",
    );
    assert_follows(&src, &dst, "update part set n = 0 where n = 1; delete from part where n = 2", (0, 1, 1));
}

fn most_rows_may_change_at_once(kind: Kind) {
    let src = Db::new(kind);
    let dst = Db::sqlite();
    create_parts(&src, 12_000);
    assert_follows(&src, &dst, "update part set stock = 0 where id % 4 <> 0", (0, 9000, 0));
}

#[test]
fn postgres_settings_do_not_change_values() {
    let src = Db::postgres();
    let dst = Db::postgres();
    src.execute(
        r"create table part (id int primary key, f float8[], days date[], spans interval[], raw bytea[], s text);
          insert into part values (1, '{0.30000000000000004}', '{2026-02-01}', '{-1 day +2 hours}', '{\\x00}', 'a\b')",
    );
    let settings = [
        ["datestyle = 'SQL, DMY'", "datestyle = 'SQL, MDY'"],
        ["intervalstyle = sql_standard", "intervalstyle = iso_8601"],
        ["extra_float_digits = -3", "standard_conforming_strings = off"],
        ["standard_conforming_strings = off", "array_nulls = off"],
        ["bytea_output = escape", "default_transaction_isolation = serializable"],
        ["client_encoding = latin1", "client_encoding = sql_ascii"],
    ];
    for (db, setting) in settings.into_iter().flat_map(|pair| [&src, &dst].into_iter().zip(pair)) {
        db.execute(&format!("alter database {} set {setting}", db.name));
    }
    let project = copying(&src, &dst);
    project.query("copy", "dst.mirror", r"select * from src.part where s = 'a\b'", "");
    project.run();
    src.execute("update part set f = '{0.3, NULL}'");
    assert_eq!(project.run(), (0, 1, 0));
    assert_mirrored(&src, &dst);
}

#[test]
fn partitioned_tables_are_sources_and_targets() {
    let src = Db::postgres();
    let dst = Db::postgres();
    for (db, table) in [(&src, "part"), (&dst, "mirror")] {
        db.execute(&format!(
            "create table {table} (id int primary key, n int) partition by range (id);
             create table low partition of {table} for values from (0) to (10);
             create table high partition of {table} default"
        ));
    }
    src.execute("insert into part values (1, 1), (2, 2), (11, 3)");
    assert_follows(&src, &dst, "update part set id = 12 where id = 2; update part set n = 0 where id = 11", (1, 1, 1));
    let project = copying(&src, &dst);
    project.copy("copy", "dst.mirror", "src.part", "mode: replace");
    project.run();
    assert_mirrored(&src, &dst);
}

#[test]
fn a_column_that_numbers_itself_takes_the_sources_numbers() {
    for (dst, numbered) in [
        (Db::postgres(), "int generated always as identity primary key"),
        (Db::mysql(), "int auto_increment primary key"),
        (Db::sqlite(), "integer primary key autoincrement"),
    ] {
        let src = Db::sqlite();
        src.execute(
            "create table part (id integer primary key, n int); insert into part values (0, 0), (5, 5), (6, 6)",
        );
        dst.execute(&format!("create table mirror (id {numbered}, n int)"));
        assert_follows(
            &src,
            &dst,
            "update part set id = 9 where id = 5; update part set n = 1 where id = 0",
            (1, 1, 1),
        );
    }
}

#[test]
fn strict_sqlite_tables_are_sources_and_targets() {
    let src = Db::sqlite();
    let dst = Db::sqlite();
    for (db, table) in [(&src, "part"), (&dst, "mirror")] {
        db.execute(&format!(
            "pragma journal_mode = wal;
             create table {table} (code text collate nocase primary key, n int, r real) strict, without rowid"
        ));
    }
    src.execute("insert into part values ('a', 1, 1), ('b', 2, 0.5), ('c', 3, null)");
    assert_follows(&src, &dst, "update part set code = 'A' where n = 1; update part set r = 2 where n = 2", (1, 1, 1));
}

#[test]
fn a_sqlite_value_of_another_type_than_its_column_is_named() {
    for (declared, value) in [("int", "'many'"), ("int", "1.5"), ("date", "'yesterday'"), ("varchar(2)", "'abc'")] {
        let src = Db::sqlite();
        let dst = Db::postgres();
        src.execute(&format!("create table part (id integer primary key, odd {declared})"));
        src.execute(&format!("insert into part values (1, {value})"));
        copying(&src, &dst).fails(&["run"]).says("odd").says(value.trim_matches('\''));
    }
}

#[test]
fn a_missing_or_foreign_sqlite_file_is_named_and_left_alone() {
    let project = Project::empty();
    project.configure(&[("src", "sqlite:shop.db"), ("dst", "sqlite:dwh.db")], "");
    project.copy("copy", "dst.mirror", "src.part", "");
    assert_ne!(project.call(&["run"]).says("shop.db").status, 0);
    assert!(!project.path("shop.db").exists());
    project.write("shop.db", "id,name\n".repeat(100));
    project.fails(&["run"]).says("shop.db").says("not a database");
}

#[test]
fn a_mysql_time_beyond_one_day_arrives_or_is_named() {
    for time in ["-01:00:00", "838:59:59"] {
        let src = Db::mysql();
        let dst = Db::postgres();
        src.execute(&format!(
            "create table part (id int primary key, took time); insert into part values (1, '{time}')"
        ));
        copying(&src, &dst).fails(&["run"]).says("took").says(time);
    }
}

#[test]
fn a_name_that_the_target_would_cut_short_is_refused() {
    let src = Db::sqlite();
    let dst = Db::postgres();
    let long = "n".repeat(70);
    src.execute(&format!("create table part (id integer primary key, {long} int); insert into part values (1, 2)"));
    assert_ne!(copying(&src, &dst).call(&["run"]).says(&long).status, 0);
}

//! MySQL's own kinds of values arrive exactly, or the run fails and names the column.

use crate::support::{Db, Kind, Project, assert_mirrored, on_each_kind, servers};

on_each_kind!(unsigned_integers_keep_their_range, zero_dates_fail_unless_they_are_null, nul_bytes_arrive_or_are_named);

fn copying(src: &Db, dst: &Db) -> Project {
    let project = Project::with(&[("src", src), ("dst", dst)]);
    project.copy("copy", "dst.mirror", "src.part", "");
    project
}

fn unsigned_integers_keep_their_range(kind: Kind) {
    let src = Db::mysql();
    let dst = Db::new(kind);
    src.execute(
        "create table part (id bigint unsigned primary key, a tinyint unsigned, b smallint unsigned,
            c mediumint unsigned, d int unsigned, flag tinyint(1));
         insert into part values (18446744073709551615, 255, 65535, 16777215, 4294967295, 7),
            (18446744073709551614, 0, 0, 0, 0, -1), (1, 1, 1, 1, 1, 1)",
    );
    let project = copying(&src, &dst);
    assert_eq!(project.run(), (3, 0, 0));
    src.execute("update part set flag = 8 where flag = 7");
    assert_eq!(project.run(), (0, 1, 0));
    assert_mirrored(&src, &dst);
}

fn zero_dates_fail_unless_they_are_null(kind: Kind) {
    let src = Db::mysql();
    let dst = Db::new(kind);
    src.execute("create table part (id int primary key, made date, sold datetime, seen timestamp null)");
    for (column, zero) in
        [("made", "0000-00-00"), ("made", "2026-05-00"), ("sold", "0000-00-00"), ("seen", "0000-00-00")]
    {
        src.execute("delete from part; insert into part (id) values (1)");
        let project = copying(&src, &dst);
        project.run();
        src.execute(&format!("update part set {column} = '{zero}'"));
        project.fails(&["run"]).says(column).says("zero_dates");

        project.configure(&[("src", &format!("{{url: '{}', zero_dates: null}}", src.url)), ("dst", &dst.url)], "");
        project.run();
        assert_eq!(dst.lines("select * from mirror"), ["1|NULL|NULL|NULL"]);
    }
}

#[test]
fn zero_dates_are_null_in_conditions_too() {
    let db = Db::mysql();
    let project = Project::empty();
    db.execute("create table part (id int, made date); insert into part values (1, '0000-00-00'), (2, '1999-01-01')");
    project.configure(&[("db", &format!("{{url: '{}', zero_dates: null}}", db.url))], "");
    let sql = "select id, made, made is null as unknown, made < date '2000-01-01' as early from db.part";
    project.query("copy", "db.dated", sql, "key: [id], pushdown: full");
    project.run();
    assert_eq!(db.lines("select * from dated"), ["1|NULL|1|NULL", "2|1999-01-01|0|1"]);
}

fn nul_bytes_arrive_or_are_named(kind: Kind) {
    let src = Db::mysql();
    let dst = Db::new(kind);
    src.execute("create table part (id int primary key, remark text); insert into part values (1, 'a')");
    let project = copying(&src, &dst);
    project.run();
    for ending in ["b", "c"] {
        src.execute(&format!("update part set remark = concat('a', char(0 using utf8mb4), '{ending}')"));
        if kind == Kind::Postgres {
            project.fails(&["run"]).says("remark").says("NUL");
            assert_eq!(dst.value("select remark from mirror"), "a");
        } else {
            assert_eq!(project.run(), (0, 1, 0));
            assert_mirrored(&src, &dst);
        }
    }
}

fn every_type_arrives_in(dst: &Db) {
    let src = Db::mysql();
    src.execute(
        r#"create table part (id int primary key, d decimal(65,30), f float, r double, e enum('x', 'Y'), s set('p', 'q'),
            y year, b bit(9), fixed binary(3), lob longblob, c char(3), latin varchar(5) character set latin1,
            body longtext, j json, day date, clock time(6), at datetime(6), zoned timestamp(3) null);
        insert into part (id) values (1);
        insert into part values (2, -99999999999999999999999999999999999.999999999999999999999999999999, 0.25, 1e-300,
            'Y', 'p,q', 2155, b'100000001', x'00ff', x'5c4e090a00', 'é', 'größe', concat('\N\', char(9, 10, 13 using utf8mb4), '''🦀'),
            '{"a": [1, "é"]}', '0001-01-01', '23:59:59.999999', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999');
        insert into part (id, lob, body, s) values (3, '', repeat('long ', 300000), '')"#,
    );
    let project = copying(&src, dst);
    assert_eq!([project.run(), project.run()], [(3, 0, 0), (0, 0, 0)]);
    src.execute("update part set id = 4 - id + 3; update part set id = id - 3");
    assert_eq!(project.run(), (0, 2, 0));
    for column in src.columns("part") {
        let column = if column == "b" { "b + 0".into() } else { column };
        let values = |db: &Db, table| db.lines(&format!("select id, {column} from {table}"));
        let actual = values(dst, "mirror");
        let expected = values(&src, "part");
        assert!(actual == expected, "{column}: {:.200} is not {:.200}", actual.join(" "), expected.join(" "));
    }
}

#[test]
fn every_type_arrives_in_mysql() {
    every_type_arrives_in(&Db::mysql());
}

#[test]
fn every_type_arrives_without_local_infile() {
    let dst = Db::mysql_at(&servers::bare_mysql());
    assert_eq!(dst.value("select @@local_infile"), "0");
    every_type_arrives_in(&dst);
}

#[test]
fn every_type_arrives_in_postgres() {
    every_type_arrives_in(&Db::postgres());
}

#[test]
fn every_type_arrives_in_sqlite() {
    every_type_arrives_in(&Db::sqlite());
}

#[test]
fn a_float_keeps_all_its_digits() {
    let src = Db::mysql();
    let dst = Db::postgres();
    src.execute("create table part (id int primary key, f float); insert into part values (1, 16777214)");
    let project = copying(&src, &dst);
    project.run();
    src.execute("update part set f = 16777215");
    assert_eq!(project.run(), (0, 1, 0));
    assert_eq!(dst.value("select f::float8 from mirror"), "16777215");
}

#[test]
fn what_a_column_would_change_fails_by_name() {
    for address in [servers::mysql(), servers::bare_mysql()] {
        let src = Db::postgres();
        let dst = Db::mysql_at(&address);
        for (value, declared) in [
            ("repeat('é', 200)", "tinytext"),
            ("'🦀'", "varchar(9) character set latin1"),
            ("'z'", "enum('x', 'y')"),
            ("'X'", "enum('x', 'y')"),
            ("'2'", "enum('x', 'y')"),
            ("'y,x'", "set('x', 'y')"),
            ("'forty'", "int"),
            ("-1", "int unsigned"),
            ("128", "tinyint"),
            ("70", "year"),
            ("'ab'::bytea", "binary(3)"),
            ("1.255::float8", "double(5,2)"),
            ("timestamptz '1960-01-01 00:00Z'", "timestamp null"),
            ("null::int", "int not null"),
        ] {
            src.execute(&format!("drop table if exists part; create table part as select 1 as id, {value} as tight"));
            dst.execute(&format!(
                "drop table if exists mirror; create table mirror (id int primary key, tight {declared})"
            ));
            let project = copying(&src, &dst);
            project.copy("copy", "dst.mirror", "src.part", "key: [id]");
            println!("{value} into {declared}");
            project.fails(&["run"]).says("tight");
            assert_eq!(dst.count("mirror"), 0);
        }
    }
}

#[test]
fn keys_that_the_users_table_cannot_tell_apart_fail() {
    let src = Db::postgres();
    let dst = Db::mysql();
    src.execute("create table part (code varchar(5) primary key, n int); insert into part values ('ab', 1)");
    dst.execute("create table mirror (code varchar(5) primary key, n int)");
    let project = copying(&src, &dst);
    project.run();
    src.execute("insert into part values ('AB', 2)");
    project.fails(&["run"]).says("AB");
    assert_eq!(dst.lines("select * from mirror"), ["ab|1"]);

    src.execute("delete from part where code = 'ab'");
    assert_eq!(project.run(), (1, 0, 1));
    assert_mirrored(&src, &dst);
}

#[test]
fn a_key_that_changes_only_its_case_is_followed() {
    let src = Db::mysql();
    let dst = Db::postgres();
    src.execute("create table part (code varchar(5) primary key); insert into part values ('ab'), ('cd'), ('ef')");
    let project = copying(&src, &dst);
    project.run();
    src.execute("update part set code = 'ÁB' where code = 'ab'");
    assert_eq!(project.run(), (1, 0, 1));
    assert_mirrored(&src, &dst);
}

#[test]
fn a_table_that_cannot_roll_back_is_refused_as_a_target() {
    let db = Db::mysql();
    db.execute("create table part (id int primary key); create table mirror (id int primary key) engine = MyISAM");
    assert_ne!(copying(&db, &db).call(&["run"]).says("mirror").status, 0);
}

#[test]
fn what_a_column_would_change_fails_within_one_database_too() {
    for (from, value, into) in [("text", "'X'", "enum('x', 'y')"), ("int", "70", "year"), ("blob", "'ab'", "binary(3)")]
    {
        let db = Db::mysql();
        db.execute(&format!(
            "create table part (id int primary key, tight {from}); insert into part values (1, {value});
             create table mirror (id int primary key, tight {into})"
        ));
        copying(&db, &db).fails(&["run"]).says("tight");
    }
}

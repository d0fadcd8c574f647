//! Each column crosses the cluster exactly, or is refused by name. The ordinary route is the reference.

use crate::support::{Db, Kind, Project};
use crate::{ON_CLUSTER, project, reachable};

const POSTGRES: &str = r#"
    create type mood as enum ('sad', 'glad');
    create table "Odd" (id int primary key, "Open" numeric, wide numeric(60,25), span interval, list int[], address inet,
        bits bit(3), document json, mood mood, code char(4), flag boolean, tiny real, big double precision, data bytea,
        day date, clock time, seen timestamp, zoned timestamptz, tag uuid, note text, small smallint);
    insert into "Odd" values
      (1, 0.12345678901234567890123456, 12345678901234567890123456789012345.0000000000000000000000001, '1 mon -2 days 00:00:00.000001',
       '{1,NULL}', '10.0.0.1/8', '101', '{"b": 1.10,  "a": [1]}', 'glad', ' a', true, 0.1, 1.7976931348623157e308, '\x00ff',
       '1582-10-10', '23:59:59.999999', '1986-01-01 00:07:00.000001', '2026-03-08 02:30:00.5+00',
       'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', e'it''s ? \\ 😀 \n ', -32768),
      (2, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null)"#;

const MARIADB: &str = r#"
    create table "Odd" (id int primary key, huge bigint unsigned, flag tinyint(1), wide decimal(65,30), padded decimal(6,2) zerofill,
        bits bit(9), born year, document json, size enum('s', 'L'), code char(4) character set latin1, tiny float, big double,
        data blob, fixed binary(3), day date, clock time(6), seen datetime(6), zoned timestamp(6) null, round datetime, note text);
    insert into "Odd" values
      (1, 18446744073709551615, 7, 12345678901234567890123456789012345.000000000000000000000000000001, 1.5, 257, 1999,
       '{"b": 1.10,  "a": [1]}', 'L', 'é', 0.1234567, 0.30000000000000004, x'00ff', 'a', '1582-10-10', '23:59:59.999999',
       '1986-01-01 00:07:00.000001', '2026-03-08 02:30:00.5', '2020-10-10 10:10:00', 'it''s ? \ 😀 '),
      (2, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null)"#;

fn assert_carried(project: &Project, dst: &Db) {
    project.copy("direct", "dst.direct", "src.\"Odd\"", "");
    project.copy("relayed", "dst.relayed", "src.\"Odd\"", "pushdown: full");
    project.run_with(&["direct"]);
    let relay = || project.run_with(&["relayed", "--engine", "cluster", "--no-pushdown"]).changes();
    assert_eq!([relay().0, relay().1], [dst.count("direct"), 0]);
    let as_text = |table: &str| match dst.kind {
        Kind::Postgres => dst.rows(&format!("select cast(t as text) from {table} t order by id")),
        _ => dst.rows(&format!("select * from {table} order by id")),
    };
    assert_eq!(as_text("relayed"), as_text("direct"));
}

fn between(source: Kind, target: Kind) -> (Db, Db, Project) {
    let src = reachable(source);
    let dst = reachable(target);
    src.execute(if source == Kind::Postgres { POSTGRES } else { MARIADB });
    let project = project(&[("src", &src), ("dst", &dst)]);
    (src, dst, project)
}

#[test]
fn what_trino_hides_of_postgres_arrives() {
    let (src, dst, project) = between(Kind::Postgres, Kind::Postgres);
    src.execute(
        "insert into \"Odd\" (id, \"Open\", tiny, big, day, clock, seen, zoned) values
           (3, 'NaN', 'NaN', '-Infinity', 'infinity', '24:00:00', '-infinity', '0044-03-15 10:00:00+00 BC'),
           (4, 1.500, '-0', 5e-324, '0044-03-15 BC', '00:00:00', '12345-01-01', 'infinity')",
    );
    assert_carried(&project, &dst);
}

#[test]
fn what_trino_alters_of_mariadb_arrives() {
    for target in [Kind::Postgres, Kind::Mysql] {
        let (_src, dst, project) = between(Kind::Mysql, target);
        assert_carried(&project, &dst);
    }
}

#[test]
fn what_mariadb_cannot_hold_is_refused_by_name() {
    let (src, dst, project) = between(Kind::Postgres, Kind::Mysql);
    assert_carried(&project, &dst);
    project.remove("flows/direct.yaml");
    for (column, value) in [("\"Open\"", "1e-31"), ("day", "'infinity'"), ("big", "'NaN'")] {
        src.execute(&format!(
            "delete from \"Odd\" where id = 3; insert into \"Odd\" (id, {column}) values (3, {value})"
        ));
        project.fails(&ON_CLUSTER).says(&format!("column {}: ", column.trim_matches('"')));
    }
    assert_eq!(dst.count("relayed"), 2);
}

#[test]
fn a_zero_date_is_refused_by_name() {
    let (src, _dst, project) = between(Kind::Mysql, Kind::Postgres);
    project.copy("copy", "dst.copy", "src.\"Odd\"", "");
    for column in ["day", "zoned"] {
        src.execute(&format!(
            "delete from \"Odd\" where id = 3; set statement sql_mode = '' for insert into \"Odd\" (id, {column}) values (3, '0000-00-00')"
        ));
        project.fails(&ON_CLUSTER).says(&format!("column {column}: 0000-00-00"));
    }
}

#[test]
fn what_trino_would_round_to_compute_on_is_refused_by_name() {
    let (src, dst, project) = between(Kind::Postgres, Kind::Postgres);
    project.query("sum", "dst.total", "select sum(\"Open\") as total from src.\"Odd\"", "mode: replace");
    let flags = [&ON_CLUSTER[..], &["--no-pushdown"]].concat();
    project.fails(&flags).says("column Open: 0.12345678901234567890123456 does not fit");
    src.execute("update \"Odd\" set \"Open\" = 0.123456789012345678");
    project.succeeds(&flags);
    assert_eq!(dst.value("select total from total"), "0.246913578024691356");
}

//! Every PostgreSQL type arrives exactly: in another PostgreSQL, and by way of other stores.

use itertools::Itertools;

use crate::support::{Db, Project, assert_same_rows, literal};

/// A type, with values at its edges.
type Samples = (&'static str, &'static [&'static str]);

/// Those that every store can hold.
const COMMON: &[Samples] = &[
    ("boolean", &["true", "false"]),
    ("smallint", &["-32768", "32767"]),
    ("integer", &["-2147483648", "2147483647"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807"]),
    ("numeric(12,4)", &["-99999999.9999", "0.0001", "0", "10000"]),
    ("numeric(60,25)", &["12345678901234567890123456789012345.1234567890123456789012345", "-1"]),
    ("real", &["0.1", "3.4028235e38", "1.1754944e-38", "16777215"]),
    ("double precision", &["0.1", "1.7976931348623157e308", "5e-324", "-2"]),
    ("text", &["", " ", "a\tb\r\nc", "\"quoted\", 'too';", r"\N", "NULL", "007", "日本語 🦀"]),
    ("varchar(3)", &["äöü", "1 ", "1e3"]),
    ("char(5)", &["ab", "", " x"]),
    ("bytea", &["", r"\x00ff0a5c09"]),
    ("date", &["0001-01-01", "1582-10-10", "9999-12-31"]),
    ("time", &["00:00", "23:59:59.999999"]),
    ("timestamp", &["0001-01-01 00:00", "2026-03-08 02:30:00.000001", "9999-12-31 23:59:59.999999"]),
    ("timestamp(0)", &["1969-12-31 23:59:59"]),
    ("timestamptz", &["2026-11-01 01:30-02:30", "2026-11-01 01:30-03:30", "1800-01-01 00:00:00.5Z"]),
    ("interval", &["1 year -2 days 03:00:00.000004", "-100:00", "1 mon", "30 days", "0"]),
    ("uuid", &["00000000-0000-0000-0000-000000000000", "f47ac10b-58cc-4372-a567-0e02b2c3d479"]),
    ("json", &[r#"{"b":  1, "b": 2.50}"#, "null", "1.0"]),
    ("jsonb", &[r#"{"k": [1.10, "é\n"]}"#, "null", r#""""#]),
    ("integer[]", &["{}", "{1,NULL}", "{{1,2},{3,4}}", "[0:1]={5,6}"]),
    ("text[]", &[r#"{"",NULL,"NULL","a,\"b"}"#]),
    ("timestamptz[]", &[r#"{"2026-07-01 12:00+02"}"#]),
    ("mood", &["it's fine", "glad"]),
    ("mood[]", &["{sad,glad}"]),
    ("percentage", &["99.5"]),
    ("inet", &["192.0.2.1", "2001:db8::/32"]),
    ("cidr", &["192.0.2.0/24"]),
    ("macaddr", &["08:00:2b:01:02:03"]),
    ("bit(3)", &["010"]),
    ("varbit", &["", "1"]),
    ("money", &["-12.34"]),
    ("timetz", &["12:00+05:45"]),
    ("int4range", &["[1,5)", "empty"]),
    ("point", &["(0.1,-2)"]),
    ("tsvector", &["'fat':2 'rat':3"]),
    ("xml", &["<a b='1'> c </a>"]),
    ("oid", &["4294967295"]),
];

/// Those that a store may refuse by name.
const EXTREME: &[Samples] = &[
    ("numeric", &["1e200", "0.000000000000000000000000000000000000000001", "1.500"]),
    ("numeric", &["NaN", "Infinity", "-Infinity"]),
    ("numeric(5,2)", &["NaN"]),
    ("double precision", &["NaN"]),
    ("double precision", &["-0"]),
    ("real", &["Infinity", "-Infinity"]),
    ("date", &["infinity", "-infinity"]),
    ("date", &["0044-03-15 BC", "10000-01-01"]),
    ("time", &["24:00"]),
    ("timestamp", &["infinity", "-infinity"]),
    ("timestamptz", &["4000-01-01 00:00Z BC", "200000-01-01 00:00Z"]),
];

const OWN_TYPES: &str = "create type mood as enum ('sad', 'it''s fine', 'glad');
    create domain percentage as numeric(4,1) check (value <= 100)";

fn create(db: &Db, table: &str, samples: &[Samples]) {
    let columns = samples.iter().enumerate().map(|(n, (ty, _))| format!("value_{n} {ty}")).join(", ");
    db.execute(&format!("create table {table} (id int primary key, {columns})"));
}

/// `shift` moves each value to another row. The last row is all NULL, unless it is shifted.
fn fill(db: &Db, table: &str, samples: &[Samples], shift: usize) {
    let rows = 1 + samples.iter().map(|(_, values)| values.len()).max().unwrap();
    let cell =
        |values: &[&str], row: usize| values.get((row + shift) % rows).map_or("null".into(), |text| literal(text));
    db.execute(&format!("delete from {table}"));
    db.insert(table, (0..rows).map(|row| format!("{row}, {}", samples.iter().map(|(_, v)| cell(v, row)).join(", "))));
}

/// Compares column by column, as PostgreSQL spells the values.
#[track_caller]
fn assert_exact(src: &Db, source: &str, dst: &Db, target: &str) {
    for column in src.columns(source) {
        let spelled = |db: &Db, table| db.rows(&format!("select id, '{column}', {column}::text from {table}"));
        assert_same_rows(spelled(dst, target), spelled(src, source));
    }
}

fn types(db: &Db, table: &str) -> Vec<String> {
    db.lines(&format!(
        "select attname, format_type(atttypid, atttypmod) from pg_attribute
         where attrelid = '{table}'::regclass and attnum > 0"
    ))
}

fn stays_exact(src: &Db, dst: &Db, options: &str, flags: &[&str]) {
    let samples = [COMMON, EXTREME].concat();
    src.execute(OWN_TYPES);
    create(src, "sample", &samples);
    let project = Project::with(&[("src", src), ("dst", dst)]);
    project.query("copy", "dst.mirror", "select * from src.sample where id >= 0", options);
    for shift in [0, 1] {
        fill(src, "sample", &samples, shift);
        project.run_with(flags);
        assert_exact(src, "sample", dst, "mirror");
        assert_eq!(project.run_with(flags).changes(), (0, 0, 0));
    }
    let expected = types(src, "sample").iter().map(|ty| ty.replace("percentage", "numeric(4,1)")).collect_vec();
    assert_eq!(types(dst, "mirror"), expected);
}

#[test]
fn between_databases_by_hash() {
    stays_exact(&Db::postgres(), &Db::postgres(), "", &[]);
}

/// A load computes checksums from the rows' bytes, and through a view the next run has the server compute them all.
#[test]
fn checksums_of_passing_rows_are_the_servers() {
    let src = Db::postgres();
    let dst = Db::postgres();
    let spelled_by_downflow = COMMON.iter().take_while(|(ty, _)| *ty != "json").chain(EXTREME).copied().collect_vec();
    create(&src, "sample", &spelled_by_downflow);
    fill(&src, "sample", &spelled_by_downflow, 0);
    src.execute(
        "select setseed(0.5);
         create table drawn as select id, left(repeat(md5(id::text) || 'ß', 3), id % 90) as word,
            (random() * 2 ^ (id % 63) * (id % 3 - 1))::bigint as whole,
            ((random() - 0.5) * 10 ^ (id % 30 - 12))::numeric(40,16) as exact,
            random() * 10 ^ (id % 40 - 20) as inexact, (random() * 10 ^ (id % 20 - 8))::real as rough,
            2 ^ (id - 500) as power, (2 ^ (id % 250 - 125))::real as rough_power, (id % 10) * 10 ^ (id / 10) as round,
            floor(random() * 2 ^ 53) / 2 ^ (id % 9) as tie, (floor(random() * 2 ^ 24) / 2 ^ (id % 9))::real as rough_tie,
            date '2000-01-01' + (id - 500) * 999 as day
         from generate_series(1, 1000) id;
         create view edges as table sample; create view spread as table drawn",
    );
    for view in ["edges", "spread"] {
        let project = Project::with(&[("src", &src), ("dst", &dst)]);
        project.copy("copy", &format!("dst.{view}"), &format!("src.{view}"), "key: [id]");
        assert_eq!(project.run_with(&[]).rows_read(), src.count(view));
        assert_eq!(project.run_with(&[]).rows_read(), 0, "{view}");
    }
}

/// The server hashes text in its own encoding, where the bytes of `Ã©` are those of `é` in UTF-8.
#[test]
fn checksums_in_another_encoding_tell_texts_apart() {
    let src = Db::postgres_with("encoding 'LATIN1' locale 'C'");
    let dst = Db::postgres();
    src.execute("create table word as select 1 as id, 'é' as word; create view shown as table word");
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.mirror", "src.shown", "key: [id]");
    project.run();
    src.execute("update word set word = 'Ã©'");
    assert_eq!(project.run(), (0, 1, 0));
}

#[test]
fn between_databases_by_comparing() {
    stays_exact(&Db::postgres(), &Db::postgres(), "delta: compare", &[]);
}

#[test]
fn through_the_local_engine() {
    stays_exact(&Db::postgres(), &Db::postgres(), "", &["--no-pushdown"]);
}

#[test]
fn within_one_database() {
    let db = Db::postgres();
    stays_exact(&db, &db, "", &[]);
}

fn survives_a_trip_through(url: &str, table: &str) {
    let db = Db::postgres();
    let project = Project::empty();
    db.execute(OWN_TYPES);
    project.configure(&[("db", &db.url), ("away", url)], "");
    let set_out = |name: &str, samples: &[Samples]| {
        for table in [name, &format!("{name}_back")] {
            create(&db, table, samples);
        }
        fill(&db, name, samples, 0);
        let away = format!("away.\"{}\"", table.replace("NAME", name));
        project.copy(&format!("{name}_out"), &away, &format!("db.{name}"), "mode: replace");
        project.copy(&format!("{name}_back"), &format!("db.{name}_back"), &away, "key: [id]");
        project.call(&["run", &format!("{name}_out"), &format!("{name}_back")])
    };
    set_out("common", COMMON).exited(0);
    assert_exact(&db, "common", &db, "common_back");
    for (n, samples) in EXTREME.iter().enumerate() {
        let name = format!("extreme_{n}");
        let outcome = set_out(&name, &[*samples]);
        if outcome.status == 0 {
            assert_eq!(
                db.count(&format!("{name} a join {name}_back b using (id) where a is distinct from b")),
                0,
                "{samples:?}"
            );
        } else {
            outcome.exited(1).says("value_0");
        }
    }
}

#[test]
fn through_sqlite_and_back() {
    survives_a_trip_through("sqlite:away.db", "NAME");
}

#[test]
fn through_mysql_and_back() {
    survives_a_trip_through(&Db::mysql().url, "NAME");
}

#[test]
fn through_csv_and_back() {
    survives_a_trip_through("file:away", "NAME.csv");
}

#[test]
fn through_parquet_and_back() {
    survives_a_trip_through("file:away", "NAME.parquet");
}

#[test]
fn an_enum_gets_its_new_labels_in_order() {
    let src = Db::postgres();
    let dst = Db::postgres();
    src.execute(OWN_TYPES);
    src.execute("create table day (id int primary key, felt mood); insert into day values (1, 'glad')");
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.day", "src.day", "");
    project.run();
    src.execute("alter type mood add value 'calm' before 'glad'");
    src.execute("insert into day values (2, 'calm')");
    assert_eq!(project.run(), (1, 0, 0));
    assert_eq!(dst.value("select string_agg(felt::text, ' ' order by felt) from day"), "calm glad");
}

#[test]
fn a_type_that_the_target_lacks_becomes_text() {
    let src = Db::postgres();
    let dst = Db::postgres();
    src.execute(
        "create type size as (width int, unit text); create table box (id int primary key, outer_size size);
         insert into box values (1, (3, 'c m'))",
    );
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    project.copy("copy", "dst.box", "src.box", "");
    assert_eq!([project.run(), project.run()], [(1, 0, 0), (0, 0, 0)]);
    assert_eq!(dst.value("select outer_size, pg_typeof(outer_size) from box"), r#"(3,"c m")|text"#);
}

#[test]
fn a_database_in_another_encoding_is_read_and_written() {
    let latin = Db::postgres_with("ENCODING 'LATIN1' LOCALE 'C'");
    let unicode = Db::postgres();
    latin.execute("create table word (word text primary key); insert into word values ('größe')");
    let project = Project::with(&[("latin", &latin), ("unicode", &unicode)]);
    project.copy("out", "unicode.word", "latin.word", "");
    project.copy("back", "latin.again", "unicode.word", "");
    project.run_with(&[]);
    assert_eq!([unicode.value("select * from word"), latin.value("select * from again")], ["größe"; 2]);
    unicode.execute("insert into word values ('日本')");
    project.fails(&["run", "back"]);
    assert_eq!(latin.count("again"), 1);
}

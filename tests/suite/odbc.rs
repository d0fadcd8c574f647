//! PostgreSQL as a database that downflow knows only through ODBC.

use crate::any_database;
use crate::meaning::places;
use crate::support::{Db, Kind, Project, assert_same_rows, servers};

fn url(db: &Db) -> String {
    let server = servers::reference_postgres().replace(':', ";Port=");
    format!("odbc:Driver={{PostgreSQL Unicode}};Server={server};Database={};Uid=postgres;UseDeclareFetch=1", db.name)
}

/// `options` are those of the datastore `src`.
fn project(src: &Db, dst: &Db, options: &str) -> Project {
    let project = Project::empty();
    project.configure(&[("src", &format!("{{url: '{}', {options}}}", url(src))), ("dst", &dst.url)], "");
    project
}

fn hashing(db: &Db) -> String {
    format!("{{url: '{}', hash: md5}}", url(db))
}

#[test]
fn queries_mean_the_same() {
    any_database::assert_same_meaning("", &hashing(&Db::recent_postgres()));
}

#[test]
fn every_mode_and_delta_loads_what_it_does_in_postgres() {
    // Surrogate keys are handed out in the collation's order.
    let db = Db::reference();
    any_database::assert_same_loads(&hashing(&db), &db.url);
    assert!(db.tables().iter().all(|table| !table.contains("_downflow_rows")), "{:?}", db.tables());
}

#[test]
fn a_collation_hides_no_change() {
    let src = Db::recent_postgres();
    let dst = Db::recent_postgres();
    let project = Project::empty();
    src.execute("create table t (code text primary key, name text); insert into t values ('a', 'x'), ('b', 'y')");
    dst.execute(
        "create collation loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
         create table t (code text collate loose primary key, name text collate loose); insert into t values ('A', 'x'), ('b', 'Y')",
    );
    project.copy("t", "dst.t", "src.t", "");
    project.configure(&[("src", &src.url), ("dst", &url(&dst))], "");
    project.refuses(&["run"]).says("column code").says("give its datastore a `hash` function");
    project.configure(&[("src", &src.url), ("dst", &hashing(&dst))], "");
    assert_eq!(project.run(), (1, 1, 1));
    assert_same_rows(dst.all("t"), src.all("t"));
}

#[test]
fn a_failure_or_a_kill_leaves_the_rows_and_no_table() {
    let src = Db::recent_postgres();
    let dst = Db::recent_postgres();
    let project = Project::empty();
    src.execute("create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)");
    project.configure(&[("src", &src.url), ("dst", &url(&dst))], "");
    project.copy("t", "dst.t", "src.t", "");
    project.run();
    let rows = dst.all("t");
    let tables = dst.tables();
    dst.execute("alter table t add check (n < 9)");
    src.execute("delete from t where id = 1; insert into t values (3, 9)");
    project.fails(&["run"]).says("check constraint");
    assert_eq!((dst.all("t"), dst.tables()), (rows.clone(), tables.clone()));
    src.execute("update t set n = 3 where id = 3");
    project.kill_at("written", &["run"]);
    assert_eq!(dst.all("t"), rows);
    assert_eq!((project.run(), dst.tables()), ((1, 0, 1), tables));
}

#[test]
fn values_arrive_exactly() {
    let src = Db::recent_postgres();
    let dst = Db::recent_postgres();
    src.execute(
        r#"create table "Odd" (id int primary key, "Wide" bigint, price numeric(9,2), open numeric, tiny real, big double precision,
             flag boolean, code char(4), name varchar, note text, data bytea, day date, clock time, seen timestamp, zoned timestamptz,
             tag uuid, document jsonb, list int[], span interval);
           insert into "Odd" values (1, -9223372036854775808, 1.5, 0.12345678901234567890123456789012, 0.1, 0.30000000000000004, true, 'é',
             repeat('😀', 300), repeat(e'it''s\n\\ ', 5000), '\x00ff', '1582-10-10', '23:59:59.999999', '1969-12-31 23:59:59.000001',
             '2026-03-08 02:30:00.5+00', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": 1.10}', '{1,NULL}', '1 mon 00:00:00.5');
           insert into "Odd" (id, tiny, big, name, data) values (2, 'NaN', '-Infinity', '', '');
           insert into "Odd" (id) values (3)"#,
    );
    let project = project(&src, &dst, "");
    project.copy("odd", "dst.odd", "src.\"Odd\"", "");
    assert_eq!([project.run(), project.run()], [(3, 0, 0), (0, 0, 0)]);
    project.copy("odd", "src.back", "dst.odd", "mode: replace");
    src.execute("create table back (like \"Odd\")");
    project.fails(&["run"]).says("column open: 0.12345678901234567890123456789012 does not fit");
    src.execute("alter table back alter open type numeric(40,32)");
    project.run();
    let whole = |db: &Db, table: &str| db.rows(&format!("select cast(t as text) from {table} t"));
    assert_same_rows(whole(&dst, "odd"), whole(&src, "\"Odd\""));
    assert_same_rows(whole(&src, "back"), whole(&src, "\"Odd\""));
}

fn parts(src: &Db) {
    src.execute(
        r"create table parts (plant text, id int, price numeric(9,2), note text, changed timestamp, primary key (plant, id));
          insert into parts select (array['a', 'A', 'é ', 'it''s \ /*?*/''?'])[n % 4 + 1], n, n * 1.5, null, '2026-01-01'
          from generate_series(1, 3000) n",
    );
}

#[test]
fn a_hash_function_gives_the_hash_delta() {
    let hashes = [
        "md5",
        "own_hash",
        "'sha256(CAST(CAST(ROW({}) AS text) AS bytea))'",
        "'hashtextextended(CAST(ROW({}) AS text), 0)'",
    ];
    for (hash, kind) in hashes.into_iter().zip(Kind::ALL.into_iter().cycle()) {
        let src = Db::recent_postgres();
        let dst = Db::new(kind);
        parts(&src);
        src.execute("create function own_hash(text) returns text language sql as 'select md5(reverse($1))'");
        let project = project(&src, &dst, &format!("hash: {hash}"));
        project.copy("parts", "dst.parts", "src.parts", "");
        assert_eq!(project.run(), (3000, 0, 0));
        // More keys than one statement lists, and changes that a careless checksum would miss.
        src.execute(
            "update parts set note = '' where id <= 600; delete from parts where id = 1000;
             update parts set changed = changed + interval '1 microsecond' where id = 2000",
        );
        let second = project.run_with(&[]);
        assert_eq!((second.changes(), second.rows_read()), ((0, 601, 1), 601), "{hash}");
        assert_same_rows(dst.all("parts"), src.all("parts"));
    }
}

#[test]
fn without_one_every_row_is_compared() {
    let src = Db::recent_postgres();
    let dst = Db::sqlite();
    parts(&src);
    let project = project(&src, &dst, "");
    project.copy("parts", "dst.parts", "src.parts", "");
    assert_eq!(project.plan(&[])["delta"], "compare, since its datastore names no `hash` function");
    project.run();
    src.execute("update parts set note = 'x' where id = 7");
    assert_eq!(project.run(), (0, 1, 0));
}

#[test]
fn a_watermark_and_a_log_table_name_the_keys() {
    for options in ["mode: upsert, delta: {watermark: changed}", "delta: {log_table: src.log, sequence: number}"] {
        let src = Db::recent_postgres();
        let dst = Db::recent_postgres();
        parts(&src);
        src.execute(
            "create table log (number int, plant text, id int); update parts set changed = '2026-01-02' where id = 1",
        );
        let project = project(&src, &dst, "");
        project.copy("parts", "dst.parts", "src.parts", options);
        project.run();
        src.execute(
            "update parts set price = 0, changed = '2026-01-03' where id = 4; insert into log values (1, 'a', 4)",
        );
        let second = project.run_with(&[]);
        assert!(second.changes() == (0, 1, 0) && second.rows_read() <= 2, "{options}: {second}");
    }
}

#[test]
fn only_what_every_database_computes_alike_is_pushed_down() {
    let src = places::filled(Db::recent_postgres());
    let dst = Db::sqlite();
    let project = project(&src, &dst, "");
    let totals = "select i.n, count(*) as tags, sum(t.cost) as cost, max(t.day) as last from src.item i join src.tag t on t.item_id = i.id
        where i.day >= date '2019-12-31' and i.price <> 0.1 group by i.n";
    project.query("q", "dst.totals", totals, "mode: replace, pushdown: source");
    project.run();
    assert_eq!(dst.lines("select * from totals"), ["-5|1|-2.5|NULL", "2|1|NULL|2020-02-29", "5|2|2.6|2020-02-29"]);
    project.query("q", "dst.named", "select id from src.item where name = 'a'", "mode: replace, pushdown: source");
    project
        .refuses(&["run"])
        .says("cannot know what a database behind ODBC makes of comparing values of type varchar(30)");
    project.flow("q", "{steps: {own: {native: src, sql: \"select id from item where name ~ 'a'\"}}, targets: [{table: dst.own, mode: replace}]}");
    assert_eq!(project.run(), (2, 0, 0));
}

#[test]
fn mistakes_are_named_and_passwords_are_not() {
    let src = places::filled(Db::recent_postgres());
    let dst = Db::sqlite();
    let project = project(&src, &dst, "");
    project.copy("copy", "dst.copy", "src.items", "");
    project.refuses(&["run"]).says("did you mean `item`");
    project.refuses(&["capture", "src.item", "--log-table", "src.log"]).says("cannot write triggers");
    project.configure(&[("src", "odbc:Driver={None};Pwd=s3cret"), ("dst", &dst.url)], "");
    project.fails(&["run"]).says("datastore `src`").says("None").never_says("s3cret");
    project.configure(&[("src", &format!("{{url: '{}', hash: 'md5(x)'}}", url(&src))), ("dst", &dst.url)], "");
    project.refuses(&["run"]).says("a function's name");
}

//! Staging and key filters change where a query over two databases runs, and never its answer.

use crate::support::{Db, Kind, Project, assert_same_rows, on_each_kind};

on_each_kind!(staged_beside_the_big_table, filtered_by_the_small_tables_keys);

const QUERIES: &[&str] = &[
    "select b.id, s.n from {big} b join {small} s on s.code = b.code",
    "select b.id, s.n from {big} b join {small} s on cast(s.fixed as text) = b.code",
    "select b.id, s.n from {big} b join {small} s on s.amount = b.amount",
    "select b.id, s.n from {big} b join {small} s on s.amount = b.id",
    "select b.id, s.n from {big} b join {small} s on s.ratio = b.amount",
    "select b.id, s.n from {big} b join {small} s on s.seen = b.born",
    "select b.id, s.n from {big} b join {small} s on s.n = b.id and upper(s.code) = upper(b.code)",
    "select b.id, s.n from {big} b join {small} s on s.code is not distinct from b.code",
    "select b.id, s.n from {small} s left join {big} b on b.code = s.code and b.id < 9",
    "select b.id, s.n from {big} b right join {small} s on b.id = s.huge",
    "select count(*) as n, count(s.n) as found from {big} b left join {small} s on s.code = b.code",
    "select count(*) as n from {big} b full join {small} s on s.amount = b.amount",
    "select id from {big} where code in (select code from {small})",
    "select count(*) as n from {big} where code not in (select code from {small})",
    "select n from {small} s where not exists (select 1 from {big} b where b.code = s.code)",
    "select n, (select max(id) from {big} b where b.amount = s.amount) as last from {small} s",
    "select code from {small} except select code from {big}",
    "select b.id, s.n from {big} b join {small} s on s.n = b.id where s.n < 0",
    "select s.* from {big} b join {small} s on s.n = b.id",
];

fn create_big(db: &Db) {
    db.execute("create table big (id int primary key, code varchar(9), amount decimal(9,2), born date)");
    let codes = ["'a'", "'A'", "'a '", "'é'", "''", "null", r"'\'"];
    let code = |id: usize| codes.get(id).map_or(format!("'c{id}'"), ToString::to_string);
    db.insert("big", (0..12_000).map(|id| format!("{id}, {}, {id}.50, '{:04}-01-01'", code(id), 1000 + id % 8000)));
    db.execute(if db.kind == Kind::Mysql { "analyze table big" } else { "analyze" });
}

fn create_small(db: &Db) {
    db.execute(
        r#"create table small (n int, code text, fixed char(3), amount numeric, ratio float8, huge bigint, seen timestamp,
            zoned timestamptz, ok boolean, tag uuid, raw bytea, doc jsonb, span interval);
        insert into small values
            (0, 'a', 'a', 1.500, 2.5, 5000000000, '1001-01-01', now(), true, gen_random_uuid(), '\x00', '{"a": 1}', '1 day'),
            (1, 'a ', 'é', 1.499, 0.1, 7, '1002-01-01 00:00:01', null, false, null, '', '[]', '1 month'),
            (3, 'e', '', 3, null, null, null, null, null, null, null, null, null),
            (6, '\', null, 1e20, 1e30, -1, '9999-12-31', null, null, null, null, null, null),
            (null, null, null, null, null, null, null, null, null, null, null, null, null);
        analyze small"#,
    );
}

fn answers_as_one_database_would(kind: Kind, read_only: bool) {
    let big = Db::new(kind);
    let reference = Db::reference();
    let project = Project::empty();
    create_big(&big);
    create_big(&reference);
    create_small(&reference);
    let big_datastore = format!("{{url: '{}', read_only: {read_only}}}", big.url);
    project.configure(&[("far", &big_datastore), ("near", &reference.url)], "");
    let with_tables = |sql: &str, big, small| sql.replace("{big}", big).replace("{small}", small);
    for (n, sql) in QUERIES.iter().enumerate() {
        let sql = with_tables(sql, "far.big", "near.small");
        project.query(&format!("query_{n}"), &format!("near.answer_{n}"), &sql, "mode: replace");
    }
    project.succeeds(&["run"]);
    for (n, sql) in QUERIES.iter().enumerate() {
        println!("{sql}");
        assert_same_rows(reference.all(&format!("answer_{n}")), reference.rows(&with_tables(sql, "big", "small")));
    }
}

fn staged_beside_the_big_table(kind: Kind) {
    answers_as_one_database_would(kind, false);
}

fn filtered_by_the_small_tables_keys(kind: Kind) {
    answers_as_one_database_would(kind, true);
}

//! What each kind of SQL makes a column depend on.

use serde_json::json;

use super::{traced, two_tables};
use crate::support::{Kind, Project, on_each_kind};

on_each_kind!(plain_sql_native_sql_and_views_agree, a_databases_own_syntax_is_traced - duckdb);

/// Queries that every database takes, with the lineage of their column `x`.
const EVERYWHERE: &[(&str, &str)] = &[
    ("select a + d as x from t join u using (id) where b > 0", "t.a u.d | t.b t.id u.id"),
    ("select id as x from t natural left join u", "t.id | u.id"),
    ("select s.* from (select case when a = 1 then b end as x, c from t) s", "t.a t.b |"),
    ("select sum(a) as x from t group by b having max(c) > 1", "t.a | t.b t.c"),
    ("select count(*) as x from t", "|"),
    ("select a + (select min(d) from u where e = b) as x from t", "t.a u.d | t.b u.e"),
    ("select a as x from t where exists (select d from u where e = b)", "t.a | t.b u.e"),
    ("select a as x from t where b in (select d from u)", "t.a | t.b u.d"),
    ("with p as (select * from t) select c as x from p union all select d from u where e > 0", "t.c u.d | u.e"),
    ("select a as x from t except select d from u", "t.a | u.d"),
    ("select distinct a as x, b from t", "t.a | t.b"),
    ("select a as x from t order by b", "t.a |"),
    ("select a as x from t order by b limit 3", "t.a | t.b"),
    ("select sum(a) over (partition by b order by c) as x from t", "t.a | t.b t.c"),
    ("select one.a + other.b as x from t one join t other on one.c = other.id", "t.a t.b | t.c t.id"),
    (
        "with recursive r (x, y, z, n) as (select a, b, c, 1 from t union all select y, z, x, n + 1 from r where n < 3)
         select x from r",
        "t.a t.b t.c |",
    ),
];

fn flow(project: &Project, name: &str, step: serde_json::Value) {
    let flow = json!({"datastore": "db", "steps": {"result": step}, "targets": [{"table": name, "mode": "replace"}]});
    project.flow(name, &flow.to_string());
}

#[track_caller]
fn assert_traced(project: &Project, cases: &[(&str, &str)], prefixes: &[&str]) {
    let found = traced(&project.succeeds(&["lineage", "--json"]).json());
    let mut wrong = Vec::new();
    for (prefix, (number, (sql, expected))) in itertools::iproduct!(prefixes, cases.iter().enumerate()) {
        let found = &found[&format!("{prefix}{number}.x")];
        wrong.extend((found != expected).then(|| format!("{prefix}: {sql}: `{found}`, not `{expected}`")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn plain_sql_native_sql_and_views_agree(kind: Kind) {
    let (project, db) = two_tables(kind);
    for (number, (sql, _)) in EVERYWHERE.iter().enumerate() {
        db.execute(&format!("create view v{number} as {sql}"));
        flow(&project, &format!("plain{number}"), json!(sql));
        flow(&project, &format!("native{number}"), json!({"native": "db", "sql": sql}));
        flow(&project, &format!("view{number}"), json!(format!("select x from v{number}")));
    }
    assert_traced(&project, EVERYWHERE, &["plain", "native", "view"]);
}

fn a_databases_own_syntax_is_traced(kind: Kind) {
    let (project, db) = two_tables(kind);
    let cases: &[(&str, &str)] = match kind {
        Kind::Postgres => {
            db.execute("create function rate(n int) returns int language sql stable as 'select max(d) from u'");
            db.execute(
                "create table w (id int, tags int[]); create materialized view m as select a from t where b > 0",
            );
            &[
                ("select md5(concat_ws('^', a, b))::text as x from public.t", "t.a t.b |"),
                ("select row_to_json(u)::text as x from u", "u.d u.e u.id |"),
                ("select distinct on (b) a as x from t order by b, c", "t.a | t.b t.c"),
                ("select n as x from t, lateral generate_series(a, b) as g(n)", "t.a t.b |"),
                ("select x from w cross join unnest(w.tags) as x", "w.tags |"),
                ("select w.tags[id] as x from w", "w.id w.tags |"),
                ("select string_agg(a::text, ',' order by b) as x from t", "t.a | t.b"),
                (
                    "select rank() over late as x from t window early as (partition by a), late as (early order by b)",
                    "| t.a t.b",
                ),
                ("select make_interval(days => a)::text || current_user as x from t", "t.a |"),
                ("select a as x from m", "t.a | t.b"),
                ("select rate(a) as x from t", "t.a | ?"),
                ("select relpages as x from pg_class", "| ?"),
            ]
        }
        Kind::Mysql => {
            db.execute("create function rate(n int) returns int reads sql data return (select max(d) from u)");
            &[
                ("select `T`.`A` div b as x from `t` as `T`", "t.a t.b |"),
                ("select group_concat(a order by b separator '|') as x from t", "t.a | t.b"),
                ("select timestampdiff(day, from_unixtime(a), now()) as x from t", "t.a |"),
                ("select if(a, b, 0) as x, sum(c) as total from t group by 1 having total > 1", "t.a t.b | t.c"),
                ("select rate(a) as x from t", "t.a | ?"),
            ]
        }
        Kind::Duckdb => unreachable!("DuckDB has no examples here"),
        Kind::Sqlite => &[
            ("select printf('%d', [A]) || \"B\" as x from \"T\"", "t.a t.b |"),
            ("select j.value as x from t, json_each(t.a) j", "t.a |"),
            ("with r (x) as (select a from t union select d from u join r on x = e) select x from r", "t.a u.d | u.e"),
            ("select name as x from sqlite_schema", "| ?"),
        ],
    };
    for (number, (sql, _)) in cases.iter().enumerate() {
        flow(&project, &format!("native{number}"), json!({"native": "db", "sql": sql}));
    }
    assert_traced(&project, cases, &["native"]);
}

#[test]
fn functions_and_variables_are_traced() {
    let (project, db) = two_tables(Kind::Postgres);
    db.execute("create function twice(n int) returns int language sql immutable as 'select 2 * n'");
    db.execute("create function rate(n int) returns int language sql stable as 'select max(d) from u'");
    db.execute("insert into u values (1, 1, 1)");
    project.declare(
        "
        functions:
          net: {args: [gross, unused], sql: gross / 2}
        variables:
          top: {sql: select max(d) from db.u where e > 0}",
    );
    let cases = [
        ("select row_hash(a, b) as x from t", "t.a t.b |"),
        ("select net(a, b) as x from t", "t.a |"),
        ("select db.twice(a) as x from t", "t.a |"),
        ("select db.rate(a) as x from t", "t.a | ?"),
        ("select a + $top as x from t", "t.a u.d | u.e"),
        ("select a as x from t where b > $top", "t.a | t.b u.d u.e"),
        ("select a as x from t limit $top", "t.a | ?"),
        ("select percentile_cont(0.5) within group (order by a) as x from t", "t.a |"),
    ];
    cases.iter().enumerate().for_each(|(number, (sql, _))| flow(&project, &format!("plain{number}"), json!(sql)));
    assert_traced(&project, &cases, &["plain"]);
}

#[test]
fn a_view_whose_query_is_hidden_is_unknown() {
    let (project, db) = two_tables(Kind::Mysql);
    db.execute("create view v as select a from t");
    project.configure(&[("src", &db.reader_url()), ("db", &db.url)], "");
    project.query("q", "db.q", "select a as x from src.v", "mode: replace");
    project.succeeds(&["lineage", "db.q.x"]).says("src.v.a").says("unknown: the query of the view");
}

#[test]
fn the_columns_of_modes_are_listed() {
    let (project, db) = two_tables(Kind::Sqlite);
    db.execute("create table log (id int, a int, op text, seq int, day date)");
    project.query("past", "db.past", "select id, day from db.log", "mode: history, key: [id], effective: day");
    project.query(
        "now",
        "db.now",
        "select id, op, seq from db.log",
        "mode: apply, key: [id], operation: op, sequence: seq",
    );
    let found = traced(&project.succeeds(&["lineage", "--json"]).json());
    assert_eq!(
        [&found["past.valid_from"], &found["past.is_current"], &found["now.id"]],
        ["log.day |", "|", "log.id | log.op log.seq"]
    );
    assert!(!found.contains_key("now.op"));
}

#[test]
fn transforms_patterns_and_positions_are_traced() {
    let (project, _db) = two_tables(Kind::Postgres);
    project.flow("copy", "targets: [{table: db.raw.*, from: db.*, except: [out_*]}]");
    project.flow(
        "shape",
        "
        steps:
          good: {from: db.raw.t, validate: {rules: {positive: b > 0}, failed: bad}}
          found: {from: good, lookup: {table: db.u, match: e = c, order_by: lookup.id, columns: [d]}}
          long: {from: db.t, unpivot: {label_column: label, values: {amount: [a, b]}}}
        targets:
          - {table: db.out_found, from: found, mode: replace}
          - {table: db.out_bad, from: bad, mode: replace}
          - {table: db.out_long, from: long, mode: replace}",
    );
    let found = traced(&project.succeeds(&["lineage", "--json"]).json());
    let sources = |column: &str| found[column].split(" |").next().unwrap();
    let columns = ["raw.u.d", "out_found.d", "out_bad._failed_rules", "out_long.amount"];
    assert_eq!(columns.map(sources), ["u.d", "u.d", "raw.t.b", "t.a t.b"], "{found:#?}");
    project.succeeds(&["lineage", "db.t.a", "--impact"]).says("db.out_found.a");
    project.succeeds(&["docs", "--out", project.path("site").to_str().unwrap()]);
    assert!(!project.read("site/flow/shape.html").contains("no target loads"));

    let (project, _db) = two_tables(Kind::Sqlite);
    project.query("q", "db.u", "select id, b, a from db.t", "by_position: true");
    assert_eq!(traced(&project.succeeds(&["lineage", "--json"]).json())["u.e"], "t.a |");
}

//! Changes that are followed through joins, groups and subqueries end as a full reload does.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::seeds;
use crate::support::{Db, Kind, Project, assert_same_rows, between, within};

const ROUNDS: usize = 8;
/// No query gives this key, so its row stays in a target until every row is compared.
const STRAY: i32 = 9999;

/// Each query gives `a` and `b`, which are its key, and `v`.
const SHAPES: [(&str, &str); 21] = [
    (
        "chain",
        "select l.sale as a, l.n as b, r.size + l.qty as v from src.line l join src.sale s on s.id = l.sale join src.client c on c.id = s.client join src.region r on r.id = c.region",
    ),
    (
        "padded",
        "select s.id as a, 0 as b, coalesce(r.size, -1) as v from src.sale s left join src.client c on c.id = s.client left join src.region r on r.id = c.region",
    ),
    (
        "commas",
        "select s.id as a, 0 as b, c.tier as v from src.client c, src.sale s where c.id = s.client and c.tier > 0",
    ),
    (
        "unmatched",
        "select c.id as a, 0 as b, c.tier as v from src.client c left join src.sale s on s.client = c.id where s.id is null",
    ),
    ("pairs", "select c.id as a, s.id as b, c.tier + s.qty as v from src.client c join src.sale s on s.client = c.id"),
    (
        "siblings",
        "select x.id as a, y.id as b, x.qty - y.qty as v from src.sale x join src.sale y on y.client = x.client and y.qty > x.qty",
    ),
    (
        "summed",
        "select c.id as a, 0 as b, sum(s.qty) as v from src.sale s join src.client c on c.id = s.client group by c.id having count(*) > 1",
    ),
    (
        "grouped",
        "select client as a, qty as b, count(*) as v from src.sale where client is not null group by client, qty",
    ),
    (
        "star",
        "select c.tier as a, s.qty as b, sum(l.qty) as v from src.line l join src.sale s on s.id = l.sale join src.client c on c.id = s.client group by c.tier, s.qty",
    ),
    (
        "defaulted",
        "select coalesce(c.tier, -1) as a, s.qty as b, count(*) as v from src.sale s left join src.client c on c.id = s.client and c.region > 0 group by 1, 2",
    ),
    (
        "totals",
        "select c.id as a, 0 as b, t.total as v from src.client c left join (select client, sum(qty) as total from src.sale group by client) t on t.client = c.id",
    ),
    (
        "largest",
        "select s.id as a, 0 as b, s.qty as v from src.sale s join (select client, max(qty) as most from src.sale group by client) m on m.client = s.client and m.most = s.qty",
    ),
    (
        "latest",
        "select client as a, 0 as b, id as v from (select *, row_number() over (partition by client order by qty, id) as n from src.sale) x where n = 1 and client is not null",
    ),
    (
        "absent",
        "select id as a, 0 as b, tier as v from src.client c where not exists (select 1 from src.sale s where s.client = c.id and s.qty > 1)",
    ),
    (
        "listed",
        "select id as a, 0 as b, size as v from src.region where id in (select c.region from src.client c join src.sale s on s.client = c.id where s.qty = 2)",
    ),
    ("counted", "select id as a, 0 as b, (select count(*) from src.line l where l.sale = s.id) as v from src.sale s"),
    ("united", "select id as a, 1 as b, qty as v from src.sale union all select id, 2, tier from src.client"),
    (
        "stepwise",
        "select l.sale as a, l.n as b, r.size as v from (select * from src.line where qty = 0 union all select * from src.line where qty > 0) l join src.sale s on s.id = l.sale left join src.client c on c.id = s.client left join src.region r on r.id = c.region",
    ),
    (
        "through_totals",
        "select c.id as a, 0 as b, r.size as v from src.client c left join (select client, max(qty) as most from src.sale group by client) t on t.client = c.id left join src.region r on r.id = coalesce(t.most, 0)",
    ),
    (
        "excepted",
        "select id as a, 0 as b, 0 as v from src.client except select client, 0, 0 from src.sale where client is not null",
    ),
    (
        "distinct_pairs",
        "select distinct s.client as a, l.qty as b, 0 as v from src.line l join src.sale s on s.id = l.sale where s.client is not null",
    ),
];

/// Each column with the number of values that it takes.
type Columns = &'static [(&'static str, u32)];

/// Each table with its key and its other columns.
const TABLES: [(&str, Columns, Columns); 4] = [
    ("region", &[("id", 4)], &[("size", 9)]),
    ("client", &[("id", 8)], &[("region", 5), ("tier", 3)]),
    ("sale", &[("id", 16)], &[("client", 9), ("qty", 4)]),
    ("line", &[("sale", 17), ("n", 2)], &[("qty", 3)]),
];

/// Puts, deletes, updates or moves one row.
fn change(src: &Db, random: &mut StdRng, action: u32) {
    let (table, key, others) = TABLES.choose(random).unwrap();
    let mut pick = |columns: &[(&str, u32)]| {
        let value = |(name, limit): &(&str, u32)| match *name == "client" && random.random_bool(0.1) {
            true => (name.to_string(), "NULL".to_owned()),
            false => (name.to_string(), random.random_range(0..*limit).to_string()),
        };
        columns.iter().map(value).collect_vec()
    };
    let [old, new, values] = [pick(key), pick(key), pick(others)];
    let equal =
        |pairs: &[(String, String)], glue| pairs.iter().map(|(name, value)| format!("{name} = {value}")).join(glue);
    let delete = format!("DELETE FROM {table} WHERE {}", equal(&new, " AND "));
    src.execute(&match action {
        0 => format!(
            "{delete}; INSERT INTO {table} VALUES ({})",
            new.iter().chain(&values).map(|(_, value)| value).join(", ")
        ),
        1 => delete,
        2 => format!("{delete}; UPDATE {table} SET {} WHERE {}", equal(&new, ", "), equal(&old, " AND ")),
        _ => format!(
            "UPDATE {table} SET {} WHERE {}",
            equal(&values[action as usize % values.len()..][..1], ""),
            equal(&old, " AND ")
        ),
    });
}

fn follows_random_changes(project: &Project, src: &Db, dst: &Db, delta: &str) {
    let mut random = StdRng::seed_from_u64(seeds(src, dst, 1).start);
    for (table, key, others) in TABLES {
        let columns = key.iter().chain(others).map(|(name, _)| format!("{name} int")).join(", ");
        src.execute(&format!(
            "CREATE TABLE {table} ({columns}, PRIMARY KEY ({}))",
            key.iter().map(|(name, _)| name).join(", ")
        ));
        if delta == "hash" {
            // Row versions are followed only in tables that the planner takes to be large.
            src.execute(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off)"));
            src.execute(&format!("UPDATE pg_class SET reltuples = 10000 WHERE oid = '{table}'::regclass"));
        }
    }
    (0..120).for_each(|_| change(src, &mut random, 0));
    let steps: serde_json::Map<_, _> = SHAPES.iter().map(|(name, sql)| (name.to_string(), json!(sql))).collect();
    let target = |(name, _)| json!({"table": format!("dst.{name}"), "from": name, "key": ["a", "b"], "delta": delta, "allow_empty": true});
    project.flow("all", &json!({"steps": steps, "targets": SHAPES.map(target)}).to_string());
    project.run_with(&[]);
    for target in project.succeeds(&["explain", "--json"]).targets() {
        assert!(target["delta"].as_str().unwrap().contains("following"), "{}: {}", target["table"], target["delta"]);
    }
    // Only `hash` counts the target, and MySQL reads its last minute again, with the tables' creation.
    let has_strays = delta == "cdc" && src.kind == Kind::Postgres;
    for (name, _) in SHAPES.iter().filter(|_| has_strays) {
        dst.execute(&format!("INSERT INTO {name} VALUES ({STRAY}, 0, 0)"));
    }
    for round in 0..ROUNDS {
        for _ in 0..[1, 2, 5, 15][round % 4] {
            let action = random.random_range(0..6);
            change(src, &mut random, action);
        }
        project.run_with(&["--allow-deletes"]);
        for (name, sql) in SHAPES {
            println!("round {round}: {name}");
            let loaded = dst.rows(&format!("SELECT a, b, v FROM {name} WHERE a <> {STRAY}"));
            assert_same_rows(loaded, src.rows(&sql.replace("src.", "")));
            assert_eq!(dst.count(&format!("{name} WHERE a = {STRAY}")), u64::from(has_strays));
        }
    }
}

#[test]
fn by_the_log_of_postgres() {
    between(Kind::Postgres, Kind::Mysql, |project, src, dst| follows_random_changes(project, src, dst, "cdc"));
}

#[test]
fn by_the_log_within_postgres() {
    within(Kind::Postgres, |project, src, dst| follows_random_changes(project, src, dst, "cdc"));
}

#[test]
fn by_the_log_of_mysql() {
    between(Kind::Mysql, Kind::Sqlite, |project, src, dst| follows_random_changes(project, src, dst, "cdc"));
}

#[test]
fn by_row_versions() {
    between(Kind::Postgres, Kind::Sqlite, |project, src, dst| follows_random_changes(project, src, dst, "hash"));
}

#[test]
fn by_row_versions_within_postgres() {
    within(Kind::Postgres, |project, src, dst| follows_random_changes(project, src, dst, "hash"));
}

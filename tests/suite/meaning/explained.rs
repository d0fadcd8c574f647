//! The SQL that each database gets, kept as snapshots so that a change to it is seen.

use itertools::Itertools;

use super::places::filled;
use crate::support::{Db, Kind, Project, Row, on_each_kind};

const QUERIES: [&str; 4] = [
    "select i.id, decode(i.n > 0, 'up', i.n < 0, null, 'flat') as trend, t.label
     from item i left join tag t on t.label = i.name and t.day = i.day where i.name like 'a%' and i.id in (1, 2)",
    "select name, sum(price) as total, rank() over (order by sum(price) desc) as place
     from item where day >= date '2020-01-01' - interval '1 year' group by rollup (name)",
    "select id, (select max(cost) from tag where tag.item_id = item.id) as most from item order by name limit 3",
    "select i.id, t.id as tag from item i full join tag t on t.cost = i.price",
];

on_each_kind!(statements_stay_as_reviewed);

fn statements_stay_as_reviewed(kind: Kind) {
    let db = filled(Db::new(kind));
    let project = Project::with(&[("db", &db)]);
    let mut statements = QUERIES.iter().map(|sql| {
        let sql = serde_json::Value::from(*sql);
        project
            .flow("q", &format!("datastore: db\nsteps: {{result: {sql}}}\ntargets: [{{table: db.q, mode: replace}}]"));
        let plan = project.plan(&[]);
        assert_eq!(plan["pushdown"], "full");
        let statements =
            plan["statements"].as_array().unwrap().iter().map(|statement| statement["sql"].as_str().unwrap());
        statements.filter(|sql| sql.contains("SELECT")).join(";\n")
    });
    let text = statements.join(";\n\n").replace(&db.name, "main").replace("utf8mb4_0900_bin", "utf8mb4_nopad_bin");
    assert!(!text.contains(" \n"), "a line ends in a blank:\n{text}");
    insta::assert_snapshot!(format!("{kind:?}").to_lowercase(), text);
}

/// How the database itself would run the SELECT that it is sent.
fn own_plan(db: &Db, sql: &str) -> Vec<Row> {
    let project = Project::empty();
    let target = Db::sqlite();
    project.configure(&[("db", &db.url), ("dst", &target.url)], "");
    project.query("q", "dst.q", sql, "mode: replace");
    let plan = project.plan(&[]);
    let read = plan["statements"].as_array().unwrap().iter().find(|statement| statement["datastore"] == "db");
    db.rows(&format!("EXPLAIN FORMAT=TRADITIONAL {}", read.unwrap()["sql"].as_str().unwrap()))
}

#[test]
fn guards_leave_mysql_its_indexes() {
    let db = Db::mysql();
    db.execute(
        "create table big (id int unsigned primary key, name varchar(20), day date, note text, key (name), key (day));
         create table few (name varchar(20) collate utf8mb4_unicode_ci); insert into few values ('n1'), ('N2')",
    );
    db.insert("big", (0..3000).map(|id| format!("{id}, 'n{id}', date '2000-01-01' + interval {id} day, 'x'")));
    db.rows("analyze table big, few");
    for sql in [
        "select * from db.big where name = 'n7'",
        "select * from db.big where name in ('n7', 'n8')",
        "select * from db.big where name like 'n17%'",
        "select * from db.big where id between 5 and 9",
        "select * from db.big where id < 2.5",
        "select * from db.big where day < date '2000-01-01' + interval '3 days'",
        "select big.* from db.few join db.big on big.name = few.name",
        "select big.* from db.few join db.big on big.name = lower(few.name)",
        "select * from db.few where exists (select 1 from db.big where big.name = few.name)",
    ] {
        let plan = own_plan(&db, sql);
        let has = |row: &Row, word: &str| row.iter().flatten().any(|cell| cell == word);
        let searches = |row: &Row| ["ref", "range"].iter().any(|way| has(row, way));
        assert!(plan.iter().any(|row| has(row, "big") && searches(row)), "{sql} reads all of the table: {plan:?}");
    }
}

#[test]
fn joins_without_a_plain_key_store_one() {
    for kind in [Kind::Mysql, Kind::Sqlite] {
        let db = filled(Db::new(kind));
        let project = Project::with(&[("db", &db)]);
        let stores_key = |condition: &str| {
            project.query(
                "q",
                "db.q",
                &format!("select i.name from db.item i, db.tag t where {condition}"),
                "mode: replace",
            );
            project.plan(&[])["statements"].to_string().contains("join_key")
        };
        assert!(stores_key("i.id + 1 = t.id * 2") && !stores_key("i.id = t.id * 2 and i.day = t.day"));
        assert_eq!(stores_key("i.day = t.day"), kind == Kind::Sqlite);
        assert_eq!(stores_key("i.price = t.cost"), kind == Kind::Sqlite);
    }
}

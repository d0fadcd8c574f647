//! The site's graphs: a table's neighbours, their layout, and a column's impact.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::json;

use super::{document, two_tables};
use crate::support::Kind;
use crate::support::browser::{Browser, key};

/// How many pairs of cards overlap, and how many edges run through a card.
const COLLISIONS: &str = "(() => {
    const origin = document.querySelector('.canvas svg').getBoundingClientRect();
    const boxes = all('.card').map((card) => card.getBoundingClientRect());
    const overlap = (one, other) => one.left < other.right && other.left < one.right && one.top < other.bottom && other.top < one.bottom;
    const isCovered = ({ x, y }) => boxes.some((box) => overlap(box,
        { left: origin.x + x + 1, right: origin.x + x - 1, top: origin.y + y + 1, bottom: origin.y + y - 1 }));
    const points = (path) => Array.from({ length: 20 }, (_, at) => path.getPointAtLength(path.getTotalLength() * at / 20));
    return [boxes.filter((one, at) => boxes.slice(0, at).some((other) => overlap(one, other))).length,
            all('.canvas path').filter((path) => points(path).some(isCovered)).length];
})()";

#[test]
fn a_large_graph_is_narrowed_to_a_tables_neighbours() {
    let (project, _db) = two_tables(Kind::Sqlite);
    // There are 60 chains of five flows. Each joins the source again, so that edges skip lanes.
    for number in 0..300 {
        let previous = if number < 60 { "db.u".into() } else { format!("db.n{}", number - 60) };
        let sql = format!("select t.id, t.a from db.t join {previous} as p on p.id = t.id");
        project.query(&format!("f{number}"), &format!("db.n{number}"), &sql, "key: [id]");
    }
    document(&project);
    let browser = Browser::start();
    browser.open(&project.path("site/index.html"));
    assert_eq!(browser.eval("all('.card').length"), 302);
    assert_eq!(browser.eval(COLLISIONS), json!([0, 0]));

    browser.click("#narrow", "");
    browser.press("f127");
    browser.shows(".card .name", &["db.t", "db.n67", "db.n127", "db.n187"]);
    browser.shows("#reads a", &["db.t", "db.n67"]);
    browser.shows("#feeds a", &["db.n187"]);
    browser.shows("#flow-list td:first-child a", &["f67", "f127", "f187"]);
    browser.press(&[key::TAB, key::TAB, key::TAB, key::RIGHT].concat());
    browser.shows(":focus", &["db.n187"]);

    let further = ["db.t", "db.n7", "db.n67", "db.n127", "db.n187", "db.n247"];
    browser.click("#steps button", "One step further");
    browser.shows(".card .name", &further);
    browser.click("#feeds a", "db.n187");
    browser.shows(".card .name", &["db.t", "db.n127", "db.n187", "db.n247"]);
    browser.back();
    browser.shows(".card .name", &further);
    assert_eq!(browser.eval("document.querySelector('#narrow').value"), "f127");
    browser.reload();
    browser.shows(".card .name", &further);
    browser.click("#steps button", "All the way");
    browser.shows("#reads a", &["db.t", "db.u", "db.n7", "db.n67"]);
    browser.assert_no_complaints();
}

#[test]
fn edges_of_a_circle_run_behind_no_card() {
    let (project, db) = two_tables(Kind::Sqlite);
    db.execute(
        "create table x (id int primary key); create table y (id int primary key); create table z (id int primary key)",
    );
    for (table, source) in [("x", "z"), ("y", "x"), ("z", "y")] {
        project.copy(table, &format!("db.{table}"), &format!("db.{source}"), "");
    }
    project.declare("jobs: {round: {in_order: [x, y, z]}}");
    document(&project);
    let browser = Browser::start();
    browser.open(&project.path("site/index.html"));
    assert_eq!(browser.eval("all('.canvas path').length"), 3);
    assert_eq!(browser.eval(COLLISIONS), json!([0, 0]));
}

#[test]
fn a_columns_impact_is_what_the_command_gives() {
    let (project, db) = two_tables(Kind::Sqlite);
    db.execute("create view v as select id, a + 1 as raised, b from t where c > 0");
    for (name, sql) in [
        ("viewed", "select id, raised, b from db.v"),
        ("filtered", "select id, b from db.viewed where raised is not null"),
        ("counted", "select 1 as id, count(*) as n from db.filtered"),
        ("doubled", "select id, n * 2 as twice from db.counted"),
        ("ranked", "select id, sum(b) over (partition by raised) as running from db.viewed"),
        ("copied", "select id, running from db.ranked"),
        ("apart", "select id, d from db.u"),
    ] {
        project.query(name, &format!("db.{name}"), sql, "key: [id]");
    }
    document(&project);
    let browser = Browser::start();
    browser.open(&project.path("site/table/db.t.html"));
    let mut compared = BTreeSet::new();
    for column in ["id", "a", "b", "c"] {
        let tree = project.succeeds(&["lineage", &format!("db.t.{column}"), "--impact"]).stdout;
        let names = tree.lines().skip(1).map(|line| line.split_once("── ").unwrap().1.split("  (").next().unwrap());
        let (rows, columns): (Vec<_>, Vec<_>) = names.unique().partition(|name| name.starts_with("the rows of "));
        let tables = rows.iter().map(|name| name.trim_start_matches("the rows of ")).collect_vec();
        browser.click("#columns button", column);
        browser.shows("#affected-columns a", &columns);
        browser.shows("#affected-rows a", &tables);
        let drawn =
            [columns.iter().map(|name| name.rsplit('.').next().unwrap()).collect(), vec!["which rows"; tables.len()]];
        browser.shows(".row.after", &drawn.concat());
        browser.shows("#gaps", &[]);
        compared.extend(rows.iter().chain(&columns).map(ToString::to_string));
    }
    assert!(compared.contains("the rows of db.doubled") && compared.contains("db.copied.running"), "{compared:?}");

    project.query("apart", "db.apart", "select nothing from db.u", "");
    let gap = "db.apart: flow `apart` cannot be planned";
    project.refuses(&["lineage", "db.t.c", "--impact"]).says(gap);
    project.refuses(&["docs", "--out", project.path("site").to_str().unwrap()]);
    browser.reload();
    browser.shows("#gaps li", &[gap]);
    browser.assert_no_complaints();
}

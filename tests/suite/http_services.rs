//! What Trino's protocol and OpenLineage's clients ask for when a service is busy. A real one cannot be made to be.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use rand::prelude::*;
use serde_json::json;

use crate::support::{Db, Project, http};

/// Answers as a Trino whose one table is `lake.s.t`, with one column of doubles.
fn trino(sql: &str, values: &[f64]) -> (&'static str, String) {
    let columns = json!([{"name": "x", "type": "double"}]);
    let page = match sql {
        _ if sql.contains("information_schema") => {
            json!({"data": [[if sql.contains("schemata") { "s" } else { "t" }]]})
        }
        _ if sql.is_empty() || sql.starts_with("SHOW") => json!({}),
        _ if sql.ends_with("LIMIT 0") => json!({"columns": columns}),
        _ => json!({"columns": columns, "data": values.iter().map(|value| [value]).collect::<Vec<_>>()}),
    };
    ("200 OK", page.to_string())
}

fn copying(address: &str, dst: &Db) -> Project {
    let project = Project::empty();
    project.configure(&[("lake", &format!("trino://{address}/lake/s")), ("dst", &dst.url)], "");
    project.copy("copy", "dst.t", "lake.t", "mode: replace");
    project
}

#[test]
fn trino_is_asked_again_when_it_says_and_its_doubles_arrive_exactly() {
    let mut random = StdRng::seed_from_u64(1);
    let values: Vec<f64> = (0..1000).map(|_| random.random::<f64>() * 1000.0).collect();
    let sent = values.clone();
    let mut setbacks = vec!["200 OK", "503 Busy", "429 Busy\r\nRetry-After: 2"];
    let mut first = None;
    let address = http::serve(move |sql| {
        let is_early = first.is_some_and(|first: Instant| first.elapsed() < Duration::from_secs(2));
        first.get_or_insert_with(Instant::now);
        let setback = if is_early { Some("400 Too early") } else { setbacks.pop() };
        setback.map_or_else(|| trino(sql, &sent), |status| (status, String::new()))
    });
    let dst = Db::sqlite();
    copying(&address, &dst).run();
    let loaded = dst.rows("select x from t order by rowid").into_iter().flatten().flatten();
    assert_eq!(loaded.map(|value| value.parse().unwrap()).collect::<Vec<f64>>(), values);
}

#[test]
fn trinos_refusal_keeps_its_reason() {
    let address = http::serve(|_| ("403 Forbidden", "Authentication over\nHTTP is not enabled".into()));
    copying(&address, &Db::sqlite()).fails(&["run"]).says("403 Forbidden: Authentication over HTTP is not enabled");
}

#[test]
fn an_event_is_sent_again_to_a_busy_collector() {
    let (taken, events) = mpsc::channel();
    let mut statuses = vec!["201 Created", "503 Busy", "201 Created", "500 Broken"];
    let address = http::serve(move |event| {
        let status = statuses.pop().unwrap();
        if status.starts_with('2') {
            taken.send(serde_json::from_str::<serde_json::Value>(event).unwrap()["eventType"].clone()).unwrap();
        }
        (status, String::new())
    });
    let db = Db::sqlite();
    let project = Project::with(&[("db", &db)]);
    project.query("one", "db.one", "select 1 as id", "key: [id]");
    project.set_env("OPENLINEAGE_URL", &format!("http://{address}"));
    project.succeeds(&["run"]).never_says("warning");
    assert_eq!(events.try_iter().collect::<Vec<_>>(), ["START", "COMPLETE"]);
}

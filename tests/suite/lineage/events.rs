//! OpenLineage's events, to a file and to a collector on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

use itertools::Itertools;
use serde_json::{Value, json};

use super::two_tables;
use crate::support::{Db, Kind, Project};

fn one_flow(kind: Kind) -> (Project, Db) {
    let (project, db) = two_tables(kind);
    db.execute("insert into t values (1, 2, 3, 4)");
    project.query("q", "db.q", "select id, a + b as total from db.t where c > 0", "");
    (project, db)
}

fn events(project: &Project) -> Vec<Value> {
    project.read("events.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Every event and facet must say who made it, and by which schema.
fn assert_well_formed(event: &Value) {
    chrono::DateTime::parse_from_rfc3339(event["eventTime"].as_str().unwrap()).unwrap();
    uuid::Uuid::parse_str(event["run"]["runId"].as_str().unwrap()).unwrap();
    let datasets = ["inputs", "outputs"].into_iter().flat_map(|side| event[side].as_array().unwrap());
    let owners = datasets.chain([&event["job"], &event["run"]]);
    let facets = owners.flat_map(|owner| ["facets", "outputFacets"].map(|part| owner[part].as_object())).flatten();
    let links = facets.flat_map(|facets| facets.values()).flat_map(|facet| [&facet["_producer"], &facet["_schemaURL"]]);
    links
        .chain([&event["producer"], &event["schemaURL"]])
        .for_each(|link| _ = url::Url::parse(link.as_str().unwrap()).unwrap());
}

/// Answers this many requests with `status`, and gives the head and the body of each.
fn collector(requests: usize, status: &'static str) -> (String, JoinHandle<Vec<(String, Value)>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = move |_| {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).join("\n");
        let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let body = serde_json::from_reader((&mut stream).take(length.unwrap())).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
        (head, body)
    };
    (address, std::thread::spawn(move || (0..requests).map(answer).collect()))
}

#[test]
fn a_run_adds_its_events_to_a_file() {
    let (project, db) = one_flow(Kind::Postgres);
    project.configure(&[("db", &db.url_as("postgres:hunter2"))], "");
    project.run_with(&["--openlineage", project.path("events.jsonl").to_str().unwrap()]);
    let [start, end] = &events(&project)[..] else { panic!("expected two events") };
    [start, end].into_iter().for_each(assert_well_formed);
    assert_eq!([&start["eventType"], &end["eventType"], &end["job"]["name"]], ["START", "COMPLETE", "q"]);
    assert_eq!(start["run"]["runId"], end["run"]["runId"]);
    let (server, database) = db.url.rsplit_once('@').unwrap().1.split_once('/').unwrap();
    let input = |field: &str, kind: &str, subtype: &str| {
        json!({"namespace": format!("postgres://{server}"), "name": format!("{database}.public.t"), "field": field,
               "transformations": [{"type": kind, "subtype": subtype}]})
    };
    let output = &end["outputs"][0];
    let lineage = &end["outputs"][0]["facets"]["columnLineage"];
    assert_eq!(lineage["fields"]["id"]["inputFields"], json!([input("id", "DIRECT", "IDENTITY")]));
    assert_eq!(
        lineage["fields"]["total"]["inputFields"],
        json!(["a", "b"].map(|field| input(field, "DIRECT", "TRANSFORMATION")))
    );
    assert_eq!(lineage["dataset"], json!([input("c", "INDIRECT", "FILTER")]));
    assert_eq!(end["inputs"][0]["name"], format!("{database}.public.t"));
    assert_eq!(output["outputFacets"]["outputStatistics"]["rowCount"], 1);
    assert!(!project.read("events.jsonl").contains("hunter2"));
}

#[test]
fn a_failure_is_an_event_and_a_skipped_flow_has_none() {
    let (project, _db) = one_flow(Kind::Sqlite);
    project.write(".env", "OPENLINEAGE_FILE=events.jsonl");
    project.query("q", "db.q", "select id, a / (b - 3) as share from db.t", "");
    project.copy("later", "db.later", "db.q", "");
    project.fails(&["run"]);
    let events = events(&project);
    events.iter().for_each(assert_well_formed);
    assert_eq!(events.iter().map(|event| &event["eventType"]).collect_vec(), ["START", "FAIL"]);
    assert!(events[1]["run"]["facets"]["errorMessage"]["message"].as_str().unwrap().contains("column share: a value"));
}

#[test]
fn a_collector_gets_the_events() {
    let (project, _db) = one_flow(Kind::Sqlite);
    let (address, requests) = collector(2, "201 Created");
    project.set_env("OPENLINEAGE_URL", &format!("http://{address}/"));
    project.set_env("OPENLINEAGE_API_KEY", "sesame");
    project.set_env("OPENLINEAGE_NAMESPACE", "sales");
    project.run_with(&[]).never_says("warning");
    for ((head, event), kind) in requests.join().unwrap().iter().zip(["START", "COMPLETE"]) {
        assert!(head.starts_with("POST /api/v1/lineage ") && head.contains("Bearer sesame"), "{head}");
        assert_eq!([&event["eventType"], &event["job"]["namespace"]], [kind, "sales"]);
    }
}

#[test]
fn no_collector_fails_a_load() {
    let (project, db) = one_flow(Kind::Sqlite);
    let (refusing, _requests) = collector(2, "500 Internal Server Error");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for address in [closed.to_string(), refusing, silent.local_addr().unwrap().to_string(), "no host".into()] {
        project.set_env("OPENLINEAGE_URL", &format!("http://me:hunter2@{address}"));
        db.execute("update t set a = a + 1");
        let outcome = project.run_with(&[]);
        outcome.says("did not get 2 of 2 events").never_says("hunter2");
        assert_ne!(outcome.changes(), (0, 0, 0));
    }
    project.set_env("OPENLINEAGE_URL", "");
    project.run_with(&["--openlineage", project.path("flows").to_str().unwrap()]).says("cannot be written");
}

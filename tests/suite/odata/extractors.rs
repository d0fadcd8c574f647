//! SAP's extractors, whose full read stays as it was at the start.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Db, Project};

const METADATA: &str = r#"<Edmx Version="1.0"><Schema Namespace="Z"><EntityType Name="F">
  <Key><PropertyRef Name="Doc"/><PropertyRef Name="Net"/><PropertyRef Name="ODQ_CHANGEMODE"/></Key>
  <Property Name="Doc" Type="Edm.String"/><Property Name="Net" Type="Edm.Int32"/><Property Name="ROCANCEL" Type="Edm.String"/>
  <Property Name="ODQ_CHANGEMODE" Type="Edm.String"/><Property Name="ODQ_ENTITYCNTR" Type="Edm.Decimal"/>
  </EntityType><EntitySet Name="Facts" EntityType="Z.F"/></Schema></Edmx>"#;
const FLOW: &str = "select doc, net from sap.facts";
const BY_KEY: &str = "delta: cdc, key: [doc]";

#[derive(Default)]
struct Queue {
    start: Vec<Value>,
    images: Vec<Value>,
    gives_no_links: bool,
    has_expired: bool,
    full_reads: usize,
}

impl Queue {
    fn answer(&mut self, request: &str) -> (u16, String) {
        let token = format!("D{}", self.images.len());
        let request = request.replace("%27", "'");
        let rows = match request.split_once("'D").and_then(|(_, rest)| rest.split_once('\'')) {
            _ if request.contains("$metadata") => return (200, METADATA.into()),
            Some(_) if self.has_expired => return (410, String::new()),
            Some((since, _)) => json!(self.images[since.parse().unwrap()..]),
            None if request.contains("DeltaLinksOfFacts") => json!([
                {"DeltaToken": token, "CreatedAt": "/Date(2000)/"}, {"DeltaToken": "Z", "CreatedAt": "/Date(900)/"}
            ]),
            None => {
                self.full_reads += 1;
                json!(self.start)
            }
        };
        let link = (!self.gives_no_links).then(|| format!("/srv/Facts?!deltatoken='{token}'"));
        (200, json!({"d": {"results": rows, "__delta": link}}).to_string())
    }
}

fn image(doc: &str, net: i32, mode: &str, counter: i32, cancel: &str) -> Value {
    json!({"Doc": doc, "Net": net, "ODQ_CHANGEMODE": mode, "ODQ_ENTITYCNTR": counter.to_string(), "ROCANCEL": cancel})
}

fn start(sql: &str) -> (Project, Arc<Mutex<Queue>>, Db) {
    let start = ["a", "b", "c"].map(|doc| image(doc, 10, "", 0, "")).into();
    let queue = Arc::new(Mutex::new(Queue { start, ..Queue::default() }));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("odata+http://{}/srv", listener.local_addr().unwrap());
    let served = queue.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = served.lock().unwrap().answer(&head[0]);
            _ = write!(
                &stream,
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    let dst = Db::postgres();
    let project = Project::empty();
    project.configure(&[("sap", &url), ("dst", &dst.url)], "");
    project.query("facts", "dst.facts", sql, BY_KEY);
    (project, queue, dst)
}

#[test]
fn the_last_image_of_each_key_is_loaded() {
    for (filter, gives_no_links) in [("net > 0", false), ("abs(net) = net", true)] {
        let (project, queue, dst) = start(&format!("{FLOW} where {filter}"));
        queue.lock().unwrap().gives_no_links = gives_no_links;
        assert_eq!(project.run(), (3, 0, 0));
        queue.lock().unwrap().images.extend([
            image("a", 11, "U", 1, ""),
            image("a", 12, "U", 1, ""),
            image("a", -11, "U", -1, "X"),
            image("b", 10, "D", -1, ""),
            image("b", 20, "C", 1, ""),
            image("d", 1, "C", 1, ""),
            image("d", 1, "D", -1, ""),
            image("e", 5, "C", 1, ""),
            image("c", -1, "U", 1, ""),
        ]);
        assert_eq!(project.run(), (1, 2, 1));
        assert_eq!(project.run_with(&[]).rows_read(), 0);
        assert_eq!(dst.lines("select * from facts"), ["a|12", "b|20", "e|5"]);
        assert_eq!(queue.lock().unwrap().full_reads, 1);
    }
}

#[test]
fn a_large_delta_is_applied_to_a_table_that_started_empty() {
    let (project, queue, dst) = start(FLOW);
    queue.lock().unwrap().start.clear();
    assert_eq!(project.run(), (0, 0, 0));
    queue.lock().unwrap().images.extend((0..60_000).map(|doc| image(&doc.to_string(), 2, "C", 1, "")));
    assert_eq!(project.run(), (60_000, 0, 0));
    assert_eq!(dst.value(r#"select sum("Net") from facts"#), "120000");
}

#[test]
fn modes_that_keep_the_past_get_each_delta() {
    for (mode, emptying, query, wanted) in [
        ("history", "select 1", r#"select "Doc", "Net" from facts where is_current"#, ["a|11", "c|10"]),
        ("changes", "delete from facts", r#"select "Doc", _op from facts"#, ["a|U", "b|D"]),
    ] {
        let (project, queue, dst) = start(FLOW);
        project.query("facts", "dst.facts", FLOW, &format!("{BY_KEY}, mode: {mode}"));
        project.run();
        dst.execute(emptying);
        queue.lock().unwrap().images.extend([image("a", 11, "U", 1, ""), image("b", 10, "D", -1, "")]);
        project.run();
        assert_eq!(dst.lines(query), wanted);
    }
}

#[test]
fn each_target_gets_its_own_rows() {
    let (project, queue, dst) = start(FLOW);
    project.flow("facts", &format!("targets:\n- {{table: dst.facts, from: sap.facts, {BY_KEY}}}\n- {{table: dst.stale, from: sap.facts, key: [doc]}}"));
    project.run_with(&[]);
    queue.lock().unwrap().images.push(image("a", 11, "U", 1, ""));
    project.run_with(&[]);
    let sums = ["facts", "stale"].map(|table| dst.value(&format!(r#"select sum("Net") from {table}"#)));
    assert_eq!(sums, ["31", "30"]);
}

#[test]
fn a_full_read_is_refused_until_reset() {
    let (project, queue, dst) = start(FLOW);
    project.run();
    queue.lock().unwrap().images.push(image("a", 11, "U", 1, ""));
    project.run();
    project.refuses(&["run", "--full"]).says("reset");
    for (sql, options) in
        [("select doc, net, 1 as more from sap.facts", BY_KEY), (FLOW, "key: [doc]"), (FLOW, "mode: replace")]
    {
        project.query("facts", "dst.facts", sql, options);
        project.refuses(&["run"]).says("reset");
    }
    project.query("facts", "dst.facts", "select doc, max(net) as net from sap.facts group by doc", BY_KEY);
    project.refuses(&["run"]).says("row by row");
    project.query("facts", "dst.facts", FLOW, BY_KEY);
    queue.lock().unwrap().has_expired = true;
    project.fails(&["run"]).says("reset");
    assert_eq!(dst.lines("select * from facts"), ["a|11", "b|10", "c|10"]);
    project.succeeds(&["reset", "dst.facts"]);
    assert_eq!(project.run(), (0, 1, 0));
}

#[test]
fn what_cannot_be_applied_by_key_is_refused_by_name() {
    let (project, queue, dst) = start("select * from sap.facts");
    for options in ["delta: cdc", "delta: cdc, key: [doc, odq_changemode]"] {
        project.query("facts", "dst.facts", "select * from sap.facts", options);
        project.refuses(&["run"]).says("key");
    }
    project.query("facts", "dst.facts", FLOW, BY_KEY);
    queue.lock().unwrap().start.push(image("a", 1, "", 0, ""));
    project.fails(&["run"]).says("several rows");
    queue.lock().unwrap().start.pop();
    project.run();
    for (bad, said) in [
        (image("a", 1, "U", 0, ""), "additive"),
        (image("a", 1, "U", 1, "A"), "additive"),
        (image("a", -10, "U", -1, "R"), "reversal"),
        (image("a", 1, "Z", 1, ""), "ODQ_CHANGEMODE `Z`"),
        (image("a", -10, "U", -1, "X"), "without an after image"),
    ] {
        queue.lock().unwrap().images = vec![image("b", 7, "U", 1, ""), bad];
        project.fails(&["run"]).says(said);
    }
    assert_eq!(dst.lines("select * from facts"), ["a|10", "b|10", "c|10"]);
}

//! `explain` prints what the server gets from a run, in that order, and the statements stay as they were reviewed.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use regex::Regex;

use crate::support::{Db, Project, servers};

const KEYED_MODES: [&str; 5] = [
    "mode: sync",
    "mode: upsert",
    "mode: history, surrogate_key: number",
    "mode: changes",
    "mode: apply, operation: op",
];
const DELTAS: [&str; 5] =
    ["hash", "compare", "{watermark: version}", "{log_table: src.item_log, sequence: _seq}", "cdc"];
const OTHERS: [&str; 3] = ["mode: replace", "mode: append", "mode: append, delta: {watermark: version}"];

/// Relays connections to PostgreSQL, and keeps the statements that are sent to be run.
struct Recorder {
    url: String,
    statements: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    fn before(db: &Db) -> Recorder {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            db.url.replace(&servers::postgres(), &listener.local_addr().unwrap().to_string()) + "?sslmode=disable";
        let statements = Arc::<Mutex<Vec<String>>>::default();
        let recorded = statements.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(servers::postgres()).unwrap();
                [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                let mut answers = server.try_clone().unwrap();
                let mut to_client = client.try_clone().unwrap();
                let recorded = recorded.clone();
                std::thread::spawn(move || std::io::copy(&mut answers, &mut to_client));
                std::thread::spawn(move || {
                    _ = record(&client, &server, &recorded);
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        Recorder { url, statements }
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.statements.lock().unwrap())
    }
}

/// Each message but the first starts with a letter. A statement that is only prepared is one whose types are asked for.
fn record(mut client: &TcpStream, mut server: &TcpStream, recorded: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut letter = vec![];
    loop {
        let mut length = [0; 4];
        client.read_exact(&mut letter)?;
        client.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        client.read_exact(&mut body)?;
        let text =
            |index: usize| String::from_utf8_lossy(body.split(|byte| *byte == 0).nth(index).unwrap()).into_owned();
        match letter[..] {
            [b'Q'] => recorded.lock().unwrap().push(text(0)),
            [b'P'] if text(1).starts_with("COPY") => recorded.lock().unwrap().push(text(1)),
            _ => {}
        }
        server.write_all(&[&letter[..], &length, &body].concat())?;
        letter = vec![0];
    }
}

/// Without what differs from one run to the next: scratch tables' numbers, times, keys, marks and hashes of definitions.
fn normalised(sql: &str) -> String {
    let varying = [
        (r"(?s)^COPY \((.*)\) TO STDOUT.*", "$1"),
        (r"(_downflow_[a-z]+)_\w+", "$1"),
        (r"'20\d\d-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?'", "NOW"),
        (r"'\{[^}]*\}'", "KEYS"),
        (r"version >= .*? OR ", "version >= MARK OR "),
        (r"\b\d{15,}\b", "NUMBER"),
        (r"test_\d+_\d+", "test"),
    ];
    varying.iter().fold(sql.into(), |sql, (pattern, name)| Regex::new(pattern).unwrap().replace_all(&sql, *name).into())
}

/// What `explain` leaves out: settings, locks, transactions, bulk loads, the catalog, the state, and counts of rows.
fn is_bookkeeping(sql: &str) -> bool {
    let pattern = r"^(SET|BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE|DISCARD|COPY|SELECT count\(\*\)|SELECT pg_)|\(SELECT 1 FROM \S+ (WHERE is_current = TRUE )?LIMIT 1\)|pg_class|pg_settings|to_regclass|pg_logical_slot|PUBLICATION|_downflow_(state|runs|digests)";
    Regex::new(pattern).unwrap().is_match(sql)
}

/// Each mode with each delta, as a target's options.
fn targets() -> Vec<String> {
    let keyed = KEYED_MODES.iter().cartesian_product(DELTAS).map(|(mode, delta)| format!("{mode}, delta: {delta}"));
    keyed.chain(OTHERS.map(String::from)).collect()
}

fn create_source(project: &Project, src: &Db) {
    src.execute(
        "create table item (id int primary key, name varchar(9), version int); insert into item values (1, 'a', 1)",
    );
    project.succeeds(&["capture", "src.item", "--log-table", "src.item_log", "--install"]);
    src.execute("insert into item values (2, 'b', 2)");
}

/// The lookback keeps other tests' open transactions from holding the mark back.
fn write_flow(project: &Project, table: &str, options: &str) {
    let operation = if options.contains("apply") { ", cast('U' as varchar(1)) as op" } else { "" };
    let options = options.replace("watermark: version", "watermark: version, lookback: 0");
    project.query("copy", &format!("dst.{table}"), &format!("select *{operation} from src.item"), &options);
}

fn explained(project: &Project, arguments: &[&str]) -> Vec<(String, String)> {
    let plan = project.plan(arguments);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let statements = plan["statements"].as_array().unwrap().iter();
    statements.map(|statement| (text(&statement["datastore"]), normalised(&text(&statement["sql"])))).collect()
}

fn explain_prints_what_the_servers_get(src: &Db, dst: &Db) {
    let recorders = [Recorder::before(src), Recorder::before(dst)];
    let project = Project::empty();
    let is_one_database = src.url == dst.url;
    project.configure(&[("src", &recorders[0].url), ("dst", &recorders[usize::from(!is_one_database)].url)], "");
    create_source(&project, src);
    for (number, options) in targets().iter().enumerate() {
        write_flow(&project, &format!("copy_{number}"), options);
        for run in ["first", "later"] {
            let printed = explained(&project, &[]);
            recorders.iter().for_each(|recorder| drop(recorder.take()));
            project.run();
            for (datastore, recorder) in ["src", "dst"].iter().zip(&recorders).take(if is_one_database { 1 } else { 2 })
            {
                let printed = printed.iter().filter(|(to, _)| is_one_database || to == datastore).map(|(_, sql)| sql);
                let received =
                    recorder.take().iter().map(|sql| normalised(sql)).filter(|sql| !is_bookkeeping(sql)).join(";\n");
                let printed = printed.cloned().collect_vec().join(";\n");
                assert!(
                    printed == received,
                    "the {run} run of {options} in {datastore}:\n{printed}\n-- received:\n{received}"
                );
            }
            src.execute("update item set version = version + 2 where id = 2");
        }
        project.succeeds(&["reset", &format!("dst.copy_{number}")]);
    }
}

#[test]
fn explain_prints_what_two_databases_get() {
    explain_prints_what_the_servers_get(&Db::postgres(), &Db::postgres());
}

#[test]
fn explain_prints_what_one_database_gets() {
    let db = Db::postgres();
    explain_prints_what_the_servers_get(&db, &db);
}

#[test]
fn keys_are_picked_before_the_rows_get_the_targets_types() {
    let db = Db::mysql();
    let project = Project::with(&[("src", &db), ("dst", &db)]);
    create_source(&project, &db);
    db.execute("create table copy (id varchar(9) primary key, name varchar(9), version int)");
    write_flow(&project, "copy", "mode: upsert, delta: {watermark: version}");
    project.run();
    let staging = explained(&project, &[]).into_iter().map(|(_, sql)| sql).filter(|sql| sql.starts_with("INSERT"));
    let staging = staging.filter(|sql| sql.contains("`item`")).join("\n");
    assert!(staging.contains("WHERE `item`.`id` IN"), "{staging}");
}

/// The modes' statements for HANA, Oracle and SQL Server are with the vendors' tests.
#[test]
fn each_modes_and_deltas_statements_stay_as_reviewed() {
    const DIALECTS: [&str; 3] = ["postgres", "mariadb", "sqlite"];
    let src = Db::postgres();
    let dst = Db::postgres();
    let project = Project::with(&[("src", &src), ("dst", &dst)]);
    create_source(&project, &src);
    let mut scripts = DIALECTS.map(|_| Vec::new());
    let is_distinct = |options: &&String| {
        options.starts_with("mode: sync") || options.ends_with("hash") || OTHERS.contains(&options.as_str())
    };
    for (number, options) in targets().iter().filter(is_distinct).enumerate() {
        write_flow(&project, &format!("copy_{number}"), options);
        project.run();
        for (script, dialect) in
            scripts.iter_mut().zip(DIALECTS).filter(|(_, dialect)| *dialect != "sqlite" || !options.ends_with("cdc"))
        {
            let statements = explained(&project, &["--dialect", dialect]).into_iter().map(|(_, sql)| sql).join(";\n");
            script.push(format!("-- {options}\n{statements};"));
        }
    }
    for (script, dialect) in scripts.iter().zip(DIALECTS) {
        insta::assert_snapshot!(dialect, script.join("\n\n"));
    }
}

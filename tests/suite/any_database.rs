//! The tests that any database can take, since they reach it only through downflow. They leave their tables in its
//! default schema.

use itertools::Itertools;
use serde_json::json;

use crate::meaning::cases;
use crate::meaning::places::{fault, reports};
use crate::support::{Db, Project, assert_same_rows, unique_name};
use crate::vendors::{DIALECTS, reference};

/// On each of `DOWNFLOW_TEST_HANA_URL`, `DOWNFLOW_TEST_ORACLE_URL` and `DOWNFLOW_TEST_MSSQL_URL` that is set, and
/// otherwise on a stand-in.
fn on_each_server(stand_in: fn() -> Db, test: fn(&str, &str)) {
    let url = |dialect: &str| std::env::var(format!("DOWNFLOW_TEST_{}_URL", dialect.to_uppercase())).ok();
    let servers = DIALECTS.into_iter().filter_map(|dialect| Some((dialect, url(dialect)?))).collect_vec();
    if servers.is_empty() {
        test("", &stand_in().url);
    }
    servers.iter().for_each(|(dialect, url)| test(dialect, &json!(url).to_string()));
}

#[test]
fn the_queries_mean_the_same() {
    on_each_server(Db::postgres, assert_same_meaning);
}

#[test]
fn every_mode_and_delta_loads_what_it_does_in_postgres() {
    on_each_server(Db::mysql, |_, url| assert_same_loads(url, url));
}

pub fn assert_same_meaning(dialect: &str, url: &str) {
    let expected = reference(dialect);
    let answers = Db::postgres();
    let project = Project::empty();
    let cases = cases::written();
    project.configure(&[("src", &expected.url), ("db", url), ("dst", &answers.url)], "");
    for table in expected.tables() {
        project.copy(&format!("copy_{table}"), &format!("db.{table}"), &format!("src.{table}"), "mode: replace");
    }
    project.run_with(&[]);
    for (number, case) in cases.iter().enumerate() {
        let target = json!({"table": format!("dst.answer_{number}"), "mode": "replace"});
        project
            .flow(&case.name, &format!("datastore: db\nsteps: {}\ntargets: [{target}]", json!({"result": case.sql})));
    }
    let names = cases.iter().map(|case| case.name.as_str());
    let runs = reports(&project, &["run", "--json"].into_iter().chain(names).collect_vec());
    let mut faults = cases.iter().enumerate().filter_map(|(number, case)| {
        let answer = match &runs[&case.name] {
            run if run["status"] == "ok" => Ok(answers.all(&format!("answer_{number}"))),
            run => Err(run["error"].to_string()),
        };
        fault(case, answer, &expected).map(|fault| format!("{}: {fault}", case.name))
    });
    assert_eq!(faults.join("\n"), "", "on {dialect}");
}

/// Each load's options, and the columns by which its table is compared.
const LOADS: [(&str, &str); 8] = [
    ("mode: sync", "*"),
    ("mode: upsert", "*"),
    ("mode: replace", "*"),
    ("mode: append", "*"),
    ("mode: history, surrogate_key: version", "id, code, price, version, valid_to is null as is_open"),
    ("mode: changes", "id, code, price, _op"),
    ("mode: apply, key: [id, code], operation: op", "id, code, price"),
    ("delta: {watermark: seen}", "*"),
];

const CHANGES: [&str; 4] = [
    "select 1",
    "update part set price = -price, seen = seen + interval '1 day' where id = 1; delete from part where id = 2;
     insert into part values (4, 'é😀', 0.01, 'it''s', '2021-01-01 00:00:00.000001', 'I')",
    "update part set note = null, code = lower(code), seen = seen + interval '1 year' where id = 3;
     update part set op = 'D' where id = 4",
    "select 1",
];

/// Copies `part` into the database, loads it there in every mode, and copies each table out again.
fn loads([url, capturing]: [&str; 2], prefix: &str, src: &Db, dst: &Db) -> Project {
    let project = Project::empty();
    let reach = |url| project.configure(&[("src", &src.url), ("db", url), ("dst", &dst.url)], "");
    reach(url);
    project.copy("in", &format!("db.{prefix}_part"), "src.part", "");
    project.run();
    reach(capturing);
    project.succeeds(&[
        "capture",
        &format!("db.{prefix}_part"),
        "--log-table",
        &format!("db.{prefix}_log"),
        "--install",
    ]);
    reach(url);
    let logged = format!("delta: {{log_table: db.{prefix}_log, sequence: _seq}}");
    project.copy("hashed", "dst.hashed", &format!("db.{prefix}_part"), "");
    project.copy("logged", "dst.logged", &format!("db.{prefix}_part"), &logged);
    for (number, (options, columns)) in LOADS.iter().enumerate() {
        let table = format!("db.{prefix}_{number}");
        project.copy(&format!("load_{number}"), &table, &format!("db.{prefix}_part"), options);
        project.query(
            &format!("out_{number}"),
            &format!("dst.out_{number}"),
            &format!("select {columns} from {table}"),
            "mode: replace",
        );
    }
    project
}

/// `capturing` reaches the same database, and installs its triggers.
pub fn assert_same_loads(url: &str, capturing: &str) {
    let src = Db::postgres();
    let known = Db::postgres();
    let expected = Db::postgres();
    let found = Db::postgres();
    src.execute(
            "create table part (id int, code varchar(4), price numeric(9,2), note varchar(9), seen timestamp, op varchar(1),
               primary key (id, code));
             insert into part values (1, 'a', 2.50, 'x ', '2020-01-01', 'I'), (1, 'A', null, null, '2020-01-02', 'I'),
               (2, 'b', 0, 'y', '2020-01-03', 'I'), (3, 'C', 1, 'z', '2020-01-04 12:00:00.5', 'U')",
        );
    let prefix = unique_name("live");
    let projects = [
        loads([&known.url; 2].map(String::as_str), &prefix, &src, &expected),
        loads([url, capturing], &prefix, &src, &found),
    ];
    for change in CHANGES {
        src.execute(change);
        let [wanted, counted] = projects.each_ref().map(|project| {
            project.run_with(&["in"]);
            let runs = reports(project, &["run", "--json"]).into_iter().map(|(name, run)| {
                assert_eq!(run["status"], "ok", "{run}");
                (name, ["inserted", "updated", "deleted"].map(|count| run["targets"][0][count].as_u64()))
            });
            runs.sorted().collect_vec()
        });
        assert_eq!(counted, wanted);
        expected.user_tables().iter().for_each(|table| assert_same_rows(found.all(table), expected.all(table)));
        ["hashed", "logged"].iter().for_each(|table| assert_same_rows(found.all(table), src.all("part")));
    }
}

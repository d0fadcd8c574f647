//! sqlglot reads each query of `tests/queries` as HANA, Oracle or SQL Server would get it, and translates it for PostgreSQL,
//! where it must give the reference's answer. `tests/sqlglot/README.md` says what that proves.

use std::io::Write;
use std::process::{Command, Stdio};

use itertools::Itertools;
use serde_json::{Value, json};

use super::reference;
use crate::meaning::cases::{self, Case, Expected};
use crate::meaning::places::{fault, reports};
use crate::support::{Db, Project, Row};

fn path(file: &str) -> String {
    format!("{}/tests/sqlglot/{file}", env!("CARGO_MANIFEST_DIR"))
}

fn translate(dialect: &str, queries: &[&str]) -> Vec<Value> {
    let python = std::env::var("DOWNFLOW_TEST_PYTHON").expect("DOWNFLOW_TEST_SQLGLOT is not set: use scripts/test");
    let mut command = Command::new(python);
    command.args([&path("translate.py"), dialect]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn().unwrap();
    process.stdin.take().unwrap().write_all(json!(queries).to_string().as_bytes()).unwrap();
    serde_json::from_slice(&process.wait_with_output().unwrap().stdout).unwrap()
}

/// Oracle's dates have a time of day, and the translation's empty text is `chr(1)`.
fn plain(rows: Vec<Row>) -> Vec<Row> {
    let cell = |text: String| if text == "\u{1}" { String::new() } else { text.trim_end_matches(" 00:00:00").into() };
    rows.into_iter().map(|row| row.into_iter().map(|text| text.map(cell)).collect()).collect()
}

fn assert_agreement(dialect: &str, least_compared: usize) {
    let expected = reference(dialect);
    let twin = reference(dialect);
    // HANA is made to fail where it would count a character beyond the BMP twice.
    for db in [&expected, &twin].into_iter().filter(|_| dialect == "hana") {
        db.execute("update item set name = replace(name, '😀', '€')");
    }
    let elsewhere = Db::sqlite();
    twin.execute(&std::fs::read_to_string(path(&format!("{dialect}.sql"))).unwrap());
    let project = Project::with(&[("db", &expected), ("dst", &elsewhere)]);
    let cases = cases::written();
    for case in &cases {
        let target = json!({"table": format!("dst.{:.60}", case.name), "mode": "replace"});
        project
            .flow(&case.name, &format!("datastore: db\nsteps: {}\ntargets: [{target}]", json!({"result": case.sql})));
    }
    let plans = reports(&project, &["explain", "--json", "--dialect", dialect]);
    let pushed = |case: &Case| {
        let plan = plans[&case.name]["targets"].get(0).unwrap_or_else(|| panic!("{}", plans[&case.name]));
        let read = plan["statements"].as_array()?.iter().find(|statement| statement["datastore"] == "db")?;
        read["sql"].as_str().filter(|_| plan["pushdown"] == "source")
    };
    let (pushed, queries): (Vec<_>, Vec<_>) = cases.iter().filter_map(|case| Some((case, pushed(case)?))).unzip();

    let mut faults = Vec::new();
    let answers = translate(dialect, &queries);
    for ((case, query), translated) in pushed.iter().zip(queries).zip_eq(answers) {
        let Some(sql) = translated["sql"].as_str() else {
            faults.push(format!("{}: {translated}\n{query}", case.name));
            continue;
        };
        let rows = match &case.expected {
            Expected::Rows(rows) if dialect == "hana" && format!("{rows:?}").contains('😀') => continue,
            Expected::Rows(rows) => Expected::Rows(plain(rows.clone())),
            Expected::SameAs(sql) => Expected::Rows(plain(expected.rows(sql))),
            // Oracle's tables have no empty text, on which some queries are meant to fail.
            Expected::Failure => {
                expected.try_rows(&case.sql).map_or(Expected::Failure, |rows| Expected::Rows(plain(rows)))
            }
        };
        let answer = twin.try_rows(sql).map(plain);
        let is_mistranslated = answer.as_ref().is_err_and(|error| error.contains("does not exist"));
        let rows = if is_mistranslated { Expected::Rows(vec![]) } else { rows };
        let found = fault(&Case { expected: rows, ..Case::new(&case.name, case.sql.clone()) }, answer, &expected);
        faults.extend(found.map(|found| format!("{}: {found}\n{query:.1500}\n{sql:.1500}", case.name)));
    }
    assert!(faults.is_empty(), "{} of {} differ:\n{}", faults.len(), pushed.len(), faults.join("\n\n"));
    println!("{} of {} queries are pushed whole, and agree", pushed.len(), cases.len());
    assert!(pushed.len() >= least_compared || cases.len() < cases::all_written().len());
}

#[test]
fn hana() {
    assert_agreement("hana", 240);
}

#[test]
fn oracle() {
    assert_agreement("oracle", 245);
}

#[test]
fn mssql() {
    assert_agreement("mssql", 245);
}

//! Runs many queries in one place, as the flows of one project, and compares each answer with the reference's.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::cases::{Case, Expected};
use crate::support::{Db, Kind, Project, Row};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Within(Kind),
    /// PostgreSQL's tables, under `--no-pushdown`.
    Local,
    /// `tag` is in SQLite, and the other tables are in PostgreSQL.
    Split,
}

pub fn filled(db: Db) -> Db {
    let tables = include_str!("../../queries/tables.sql");
    let tables = tables.replace(" timestamp", &format!(" {}", db.kind.timestamp()));
    db.execute(&tables.replace(" bytea", &format!(" {}", db.kind.bytes())));
    if db.kind == Kind::Sqlite {
        db.execute("update raw set data = cast(data as blob)");
    }
    db
}

fn flow(place: Place, case: &Case, table: &str) -> String {
    let mut target = json!({"table": table, "from": "result", "mode": "replace"});
    if let (Place::Within(kind), Some(declined)) = (place, &case.declined)
        && !declined.contains(&kind)
    {
        target["pushdown"] = "full".into();
    }
    let steps = match place {
        Place::Split => format!("{{tag: select * from other.tag, result: {}}}", Value::from(&*case.sql)),
        _ => json!({"result": case.sql}).to_string(),
    };
    format!("datastore: db\nsteps: {steps}\ntargets: [{target}]\n")
}

/// Each flow's report, by the flow's name.
pub fn reports(project: &Project, arguments: &[&str]) -> HashMap<String, Value> {
    let output = project.command(arguments).output().unwrap();
    let document: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{arguments:?} printed no report: {}", String::from_utf8_lossy(&output.stderr)));
    let flows = document["flows"].as_array().unwrap().iter();
    flows.map(|flow| (flow["name"].as_str().unwrap().to_owned(), flow.clone())).collect()
}

pub fn assert_agreement(place: Place, cases: &[Case]) {
    let kind = if let Place::Within(kind) = place { kind } else { Kind::Postgres };
    let reference = filled(Db::reference());
    // DuckDB takes `char` and `varchar` for `text`.
    if kind == Kind::Duckdb {
        reference.execute("alter table item alter code type text, alter name type text");
    }
    let db = filled(Db::new(kind));
    let other = filled(Db::sqlite());
    let project = Project::with(&[("db", &db), ("other", &other)]);
    let cases = cases.iter().filter(|case| place != Place::Split || case.sql.contains("tag")).collect_vec();
    for (number, case) in cases.iter().enumerate() {
        let yaml = flow(place, case, &format!("db.answer_{number}"));
        project.write(&format!("flows/{}.yaml", case.name), yaml);
    }
    let flags = if place == Place::Local { &["run", "--json", "--no-pushdown"][..] } else { &["run", "--json"] };
    let runs = reports(&project, flags);
    assert_eq!(runs.len(), cases.len());

    let mut faults = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let answer = match &runs[&case.name] {
            run if run["status"] == "ok" => Ok(db.all(&format!("answer_{number}"))),
            run => Err(run["error"].to_string()),
        };
        faults.extend(
            fault(case, answer, &reference).map(|fault| format!("{}: {fault}\n  {:.2000}", case.name, case.sql)),
        );
    }
    let declines = |case: &&&Case| place == Place::Within(kind) && case.declined.iter().flatten().contains(&kind);
    let declined = cases.iter().filter(declines).map(|case| case.name.as_str()).collect_vec();
    if !declined.is_empty() {
        let plans = reports(&project, &[&["explain", "--json"], &declined[..]].concat());
        let pushed = declined.iter().filter(|name| plans[**name]["targets"][0]["pushdown"] == "full");
        faults.extend(pushed.map(|name| format!("{name}: it is marked as declined, but is pushed down")));
    }
    assert!(faults.is_empty(), "{} of {} differ in {place:?}:\n{}", faults.len(), cases.len(), faults.join("\n"));
}

pub fn fault(case: &Case, answer: Result<Vec<Row>, String>, reference: &Db) -> Option<String> {
    let expected = match &case.expected {
        Expected::Rows(rows) => Ok(rows.clone()),
        Expected::SameAs(sql) => reference.try_rows(sql),
        Expected::Failure => reference.try_rows(&case.sql),
    };
    let should_fail = matches!(case.expected, Expected::Failure);
    let is_not_the_datas = |error: &str| {
        ["internal", "pushdown", "SQL syntax", "syntax error", "engine failed"].iter().any(|word| error.contains(word))
    };
    match (expected, answer) {
        (Ok(_), _) if should_fail => Some("the reference does not fail".into()),
        (Err(error), _) if !should_fail => Some(format!("the reference fails: {error}")),
        (Err(_), Ok(rows)) => Some(format!("it should fail, but gave {:?}", rows.first())),
        (Err(_), Err(error)) => is_not_the_datas(&error).then_some(error),
        (Ok(_), Err(error)) => Some(format!("{error:.600}")),
        (Ok(expected), Ok(rows)) => difference(rows, expected),
    }
}

/// Quotients and floats may differ in their last digits.
fn rounded(cell: String) -> String {
    match cell.parse::<f64>() {
        Ok(number) if cell.contains('.') && cell.len() > 13 => {
            let places: f64 = format!("{number:.13}").parse().unwrap();
            (format!("{places:.11e}").parse::<f64>().unwrap() + 0.0).to_string()
        }
        _ if cell == "-0" => "0".into(),
        _ => cell,
    }
}

fn difference(actual: Vec<Row>, expected: Vec<Row>) -> Option<String> {
    let [actual, expected] = [actual, expected].map(|rows| {
        rows.into_iter().map(|row| row.into_iter().map(|cell| cell.map(rounded)).collect_vec()).sorted().collect_vec()
    });
    if actual.len() != expected.len() || actual.iter().zip(&expected).any(|(found, row)| found.len() != row.len()) {
        let only = |rows: &[Row], others: &[Row]| rows.iter().find(|row| !others.contains(row)).cloned();
        let extra = only(&actual, &expected);
        let missing = only(&expected, &actual);
        return Some(format!("{} rows, not {}; extra {extra:?}, missing {missing:?}", actual.len(), expected.len()));
    }
    let cells = actual.iter().zip(&expected).flat_map(|(found, row)| (0..row.len()).map(move |at| (at, found, row)));
    let wrong = cells.filter(|(at, found, row)| found[*at] != row[*at]).unique_by(|(at, ..)| *at);
    let shown = wrong.map(|(at, found, row)| {
        format!("column {} is {:?}, not {:?}, in the row of {:?}", at + 1, found[at], row[at], row[0])
    });
    Some(shown.collect_vec().join("; ")).filter(|text| !text.is_empty())
}

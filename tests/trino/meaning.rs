//! The queries of `tests/queries`, computed by Trino over tables in PostgreSQL and MariaDB.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cases::{self, Case};
use crate::places::{fault, filled, reports};
use crate::support::{Db, Kind, Project};
use crate::{ON_CLUSTER, project, reachable};

fn project_of(cases: &[Case], db: &Db, other: &Db) -> Project {
    let project = project(&[("db", db), ("other", other)]);
    for (number, case) in cases.iter().enumerate() {
        let steps = format!("{{tag: select * from other.tag, result: {}}}", Value::from(&*case.sql));
        let target = json!({"table": format!("db.answer_{number}"), "from": "result", "mode": "replace"});
        project.write(
            &format!("flows/{}.yaml", case.name),
            format!("datastore: db\nsteps: {steps}\ntargets: [{target}]\n"),
        );
    }
    project
}

fn assert_agreement(cases: &[Case], flags: &[&str]) {
    let reference = filled(Db::reference());
    let db = filled(reachable(Kind::Postgres));
    let other = filled(Db::mysql());
    let runs = reports(&project_of(cases, &db, &other), &[&ON_CLUSTER, &["--jobs", "3"][..], flags].concat());
    let fault_of = |(number, case): (usize, &Case)| {
        let answer = match &runs[&case.name] {
            run if run["status"] == "ok" => Ok(db.all(&format!("answer_{number}"))),
            // Trino names a line where it refuses the statement itself.
            run => Err(run["error"].to_string().replace(": line ", ": syntax error in line ")),
        };
        fault(case, answer, &reference).map(|fault| format!("{}: {fault}\n  {:.600}", case.name, case.sql))
    };
    let faults = cases.iter().enumerate().filter_map(fault_of).collect_vec();
    assert!(faults.is_empty(), "{} of {} differ:\n{}", faults.len(), cases.len(), faults.join("\n"));
}

#[test]
fn trino_computes_every_step() {
    assert_agreement(&cases::written(), &["--no-pushdown"]);
}

#[test]
fn each_database_computes_its_part() {
    let joins_both =
        |case: &Case| case.sql.contains("tag") && (case.name.starts_with("joins") || case.name.starts_with("sets"));
    assert_agreement(&cases::written().into_iter().filter(joins_both).collect_vec(), &[]);
}

/// Downflow computes these itself, so they would agree whatever Trino's dialect did.
#[test]
fn what_trino_declines() {
    let db = filled(reachable(Kind::Postgres));
    let other = filled(Db::mysql());
    let project = project_of(&cases::all_written(), &db, &other);
    let plans = reports(&project, &["explain", "--json", "--engine", "cluster", "--no-pushdown"]);
    let declined = plans.iter().filter(|(_, plan)| plan["targets"][0]["pushdown"] != "full").map(|(name, plan)| {
        let reason = plan["targets"][0]["local"][0]["reason"].as_str().unwrap_or_else(|| panic!("{plan}"));
        format!("{name}: {}", reason.trim_start_matches("`cluster` cannot compute it: "))
    });
    insta::assert_snapshot!(declined.sorted().join("\n"));
}

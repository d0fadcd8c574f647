//! Proves a server: that it answers, computes as downflow's engine does, and keeps what is loaded.
//!
//! The checks are the same for every database. They compute on made-up rows only, so a report holds none of the user's.

mod functions;
mod loads;
mod server;
mod trial;

use itertools::Itertools;

use crate::error::{Cause, Error, Result};
use crate::project::Project;
use crate::project::datastores::Datastores;
use crate::value::{Column, Owned, Type, decimal, text};

pub use loads::checks as load_checks;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Failed,
    Skipped,
}

#[derive(Debug, serde::Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: String,
}

enum Finding {
    Passed(String),
    /// The check does not apply, for this reason.
    Skipped(String),
}

impl Check {
    /// A right that the user lacks says nothing against the server.
    fn of(name: impl Into<String>, finding: Result<Finding>) -> Check {
        let message = |error: &Error| error.problems().iter().map(|problem| &problem.message).join("; ");
        let (status, detail) = match finding {
            Ok(Finding::Passed(detail)) => (Status::Ok, detail),
            Ok(Finding::Skipped(reason)) => (Status::Skipped, reason),
            Err(error) if error.is_caused_by(Cause::MissingRight) => (Status::Skipped, message(&error)),
            Err(error) => (Status::Failed, message(&error)),
        };
        Check { name: name.into(), status, detail }
    }
}

/// Runs the checks on one of the project's datastores. With `writes`, those that need scratch tables follow.
pub fn examine(project: &Project, name: &str, writes: bool) -> Result<Vec<Check>> {
    let unknown = || Error::project(format!("unknown datastore `{name}`")).suggest(name, project.datastores.keys());
    let datastore = project.datastores.get(name).ok_or_else(unknown)?.as_ref().map_err(Clone::clone)?;
    let datastores = Datastores::new(project);
    let opened = match datastores.get(name) {
        Err(error) if !error.is_mistake() => return Ok(vec![Check::of("connection", Err(error))]),
        opened => opened?,
    };
    let database = opened.database()?;
    if writes {
        opened.check_writable("try loads there")?;
    }
    let mut checks = server::checks(&opened, database);
    checks.extend(functions::checks(database, &datastores));
    if writes {
        checks.extend(loads::checks(datastore)?);
    }
    Ok(checks)
}

/// Spells rows so that equal results have equal lines. Floats and quotients are compared to 12 digits.
fn lines(rows: &[Vec<Owned>], columns: &[Column]) -> Vec<String> {
    let cell = |(value, column): (&Owned, &Column)| {
        let shown = text::show(value, &column.ty);
        match (&column.ty, shown.parse::<f64>()) {
            (Type::Real | Type::Double | Type::Decimal { scale: None, .. }, Ok(number)) => {
                format!("{:.11e}", number + 0.0)
            }
            (Type::Decimal { .. }, _) => decimal::with_places(&shown, 0).into_owned(),
            _ => shown,
        }
    };
    rows.iter().map(|row| row.iter().zip(columns).map(cell).join(", ")).sorted().collect()
}

fn compare(found: &[String], expected: &[String]) -> Result<()> {
    match found.iter().zip(expected).find(|(found, expected)| found != expected) {
        _ if found.len() != expected.len() => Err(Error::run(format!("{} rows, not {}", found.len(), expected.len()))),
        Some((found, expected)) => Err(Error::run(format!("a row is ({found}), not ({expected})"))),
        None => Ok(()),
    }
}

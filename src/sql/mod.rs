//! Plans to SQL text, without touching a database.
//!
//! A dialect writes each operator with the contract's meaning, or declines and says why.

pub mod dialect;
mod emulate;
mod expr;
mod fragment;
pub mod merge;
#[cfg(test)]
mod reference;
mod repeats;
mod select;
pub mod statement;
mod window;
mod writer;

pub use dialect::Dialect;
pub use fragment::Sql;
pub use writer::row_test;

use crate::error::Error;
use crate::plan::Plan;
use crate::value::Column;
use writer::{QueryWriter, RowDestination};

/// Why a dialect cannot run something.
#[derive(Clone, Debug)]
pub struct Declined {
    pub reason: String,
    pub hint: String,
}

pub type Rendered<T = Sql> = Result<T, Declined>;

impl Declined {
    pub fn new(reason: impl Into<String>) -> Declined {
        let hint = "rewrite that part, or put the database's own SQL for it in a `native:` step".into();
        Declined { reason: reason.into(), hint }
    }

    pub fn hint(self, hint: impl Into<String>) -> Declined {
        Declined { hint: hint.into(), ..self }
    }
}

impl From<Declined> for Error {
    fn from(declined: Declined) -> Error {
        Error::project(declined.reason).hint(declined.hint)
    }
}

impl From<Error> for Declined {
    fn from(error: Error) -> Declined {
        let first = &error.problems()[0];
        let declined = Declined::new(&first.message);
        Declined { hint: first.hint.clone().unwrap_or(declined.hint), ..declined }
    }
}

/// Writes a SELECT whose rows downflow reads.
pub fn query(dialect: &dyn Dialect, plan: &Plan) -> Rendered<String> {
    write(dialect, plan, RowDestination::Read).map(|parts| fragment::finish(parts.concat()))
}

/// Writes a SELECT whose rows go into these columns of the same database. Returns any WITH clause and the SELECT,
/// whose line breaks still await `finish`.
fn query_into(dialect: &dyn Dialect, plan: &Plan, columns: &[Column]) -> Rendered<[String; 2]> {
    write(dialect, plan, RowDestination::Into(columns))
}

/// Returns any WITH clause, and the SELECT.
fn write(dialect: &dyn Dialect, plan: &Plan, output: RowDestination) -> Rendered<[String; 2]> {
    repeats::check(plan, dialect)?;
    let mut emulated = emulate::operators(dialect.rewritten(plan.clone())?, dialect)?;
    repeats::bound(&mut emulated, dialect)?;
    let mut writer = QueryWriter::new(dialect, &emulated);
    match writer.statement(&emulated, output) {
        Err(_) if writer.needs_decorrelation => {
            let mut joined = emulate::operators(emulate::without_subqueries(plan.clone())?, dialect)?;
            repeats::bound(&mut joined, dialect)?;
            QueryWriter::new(dialect, &joined).statement(&joined, output)
        }
        parts => parts,
    }
}

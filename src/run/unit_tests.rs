//! Runs a flow's unit tests, which read and write no table.

use itertools::Itertools;

use super::data_tests::{TestOutcome, Tester};
use super::runner::Runner;
use crate::compile::{BoundUnitTest, Planner};
use crate::error::{Error, Result};
use crate::project::Flow;
use crate::report::{TestResult, TestStatus};
use crate::value::{Column, Owned, order, text};

const ROWS_SHOWN: usize = 5;
/// A unit test's rows are compared in memory, and a series could give any number.
const MOST_ROWS: u64 = 100_000;

/// Spells a row so that two are the same just if their values are equal.
fn identity(row: &[Owned], columns: &[Column]) -> Result<Vec<Option<String>>> {
    let spell = |(value, column): (&Owned, &Column)| {
        let ty = column.ty.unbounded();
        let canonical = order::canonical(value, &ty)?;
        (!value.is_null()).then(|| text::format(&canonical, &ty).map(Into::into)).transpose()
    };
    row.iter().zip(columns).map(spell).collect()
}

/// Returns the rows that are expected and not found, and then those that are found and not expected.
fn differences(test: &BoundUnitTest, tester: Tester) -> Result<[Vec<String>; 2]> {
    let columns = test.found.columns();
    let with_identity = |row: Vec<Owned>| Ok((identity(&row, &columns)?, text::show_key(&columns, &row)));
    let found = tester.rows(test.found.clone().limit(MOST_ROWS))?;
    let mut extra: Vec<_> = found.into_iter().map(with_identity).collect::<Result<_>>()?;
    let mut missing = Vec::new();
    for row in &test.expected {
        let (wanted, shown) = with_identity(row.clone())?;
        match extra.iter().position(|(found, _)| *found == wanted) {
            Some(position) => _ = extra.remove(position),
            None => missing.push(shown),
        }
    }
    Ok([missing, extra.into_iter().map(|(_, shown)| shown).collect()])
}

/// A query that fails on the given rows fails its test.
fn run_one(test: &BoundUnitTest, tester: Tester) -> TestOutcome {
    let (rows, complaint) = match differences(test, tester) {
        Err(error) => (test.expected.len(), Some(error.context(format!("unit test `{}`", test.name)))),
        Ok([missing, extra]) => {
            let rows = missing.len().max(extra.len());
            let labelled = [("expected", &missing), ("but found", &extra)].map(|(label, rows)| {
                let shown = rows.iter().take(ROWS_SHOWN).map(|row| format!("{label:9} {row}")).collect_vec();
                if shown.is_empty() { vec![format!("{label:9} no other row")] } else { shown }
            });
            let noun = if rows == 1 { "row" } else { "rows" };
            let error = Error::run(format!("unit test `{}` fails for {rows} {noun}", test.name));
            (rows, (rows > 0).then(|| error.without_values().with_rows(&labelled.concat())))
        }
    };
    let status = if complaint.is_some() { TestStatus::Failed } else { TestStatus::Ok };
    let result = TestResult { name: test.name.clone(), status, rows: rows as u64 };
    TestOutcome { result, complaint: complaint.map(|error| error.at(&test.span)) }
}

pub fn run<'a>(planner: &'a Planner<'a>, flow: &'a Flow) -> Result<Vec<TestOutcome>> {
    let tester = Tester { datastores: planner.datastores, options: planner.options };
    Ok(planner.unit_tests(flow)?.iter().map(|test| run_one(test, tester)).collect())
}

/// Runs the unit tests before a load, which they do not stop. If they cannot be bound, the load or `check` says why.
pub(super) fn as_warnings(runner: &Runner, flow: &Flow) -> Vec<TestResult> {
    if flow.unit_tests.is_empty() {
        return vec![];
    }
    let variables = runner.variables.unevaluated();
    let planner = Planner::new(runner.datastores, &variables, runner.options, false);
    let as_warning = |TestOutcome { result, complaint }| match complaint {
        Some(complaint) => {
            runner.observer.warn(&complaint);
            TestResult { status: TestStatus::Warned, ..result }
        }
        None => result,
    };
    run(&planner, flow).unwrap_or_default().into_iter().map(as_warning).collect()
}

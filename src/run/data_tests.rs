//! Runs a target's tests: within its load, or on the table as it is.

use itertools::Itertools;

use crate::activity;
use crate::compile::{BoundTest, FlowPlan, Planner, TargetPlan};
use crate::delta::Keys;
use crate::error::{Error, Result};
use crate::place::{self, Executor, Placement, Statement};
use crate::plan::{Expr, Field, Plan, rules};
use crate::project::datastores::Datastores;
use crate::project::{Flow, TargetConfig};
use crate::report::{TestResult, TestStatus};
use crate::value::{Owned, Type, fit, text};

const ROWS_SHOWN: usize = 5;
const COLUMNS_SHOWN: usize = 12;

#[derive(Clone)]
pub struct TestOutcome {
    pub result: TestResult,
    /// The message, with a few of the rows, unless the test has passed.
    pub complaint: Option<Error>,
}

impl TestOutcome {
    /// Returns the complaints of the tests that have this status.
    pub fn complaints(outcomes: &[TestOutcome], status: TestStatus) -> impl Iterator<Item = Error> {
        outcomes
            .iter()
            .filter(move |outcome| outcome.result.status == status)
            .filter_map(|outcome| outcome.complaint.clone())
    }
}

/// The rows that break a test.
#[derive(Default)]
struct Findings {
    count: u64,
    shown: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Tester<'a> {
    pub datastores: &'a Datastores<'a>,
    pub options: crate::options::Options,
}

impl Tester<'_> {
    fn place(self, query: Plan) -> Result<Placement> {
        place::for_reading(query, self.datastores, self.options.pushes_down)
    }

    /// The result must be small.
    pub fn rows(self, query: Plan) -> Result<Vec<Vec<Owned>>> {
        let placement = self.place(query)?;
        let executor = Executor::without_progress(self.datastores, self.options.memory_limit);
        executor.prepare(&placement)?;
        executor.collect(&placement.root)
    }

    fn counting(offending: Plan) -> Plan {
        rules::simplify(offending)
            .unordered()
            .aggregate(vec![], vec![(Field::new("row_count", Type::BigInt), Expr::count_rows())])
    }

    /// Counts the rows where they are, and fetches a few only if there are any.
    fn search(self, offending: Plan, findings: &mut Findings) -> Result<()> {
        let count = self.rows(Self::counting(offending.clone()))?.concat().first().map_or(Ok(0), Owned::int)?;
        findings.count += count.unsigned_abs();
        let room = ROWS_SHOWN - findings.shown.len();
        if count > 0 && room > 0 {
            let fields = offending.fields.iter().take(COLUMNS_SHOWN).cloned().collect_vec();
            let sample = rules::simplify(offending.select(&fields)).first(room as u64);
            let columns = sample.columns();
            findings.shown.extend(self.rows(sample)?.iter().take(room).map(|row| text::show_key(&columns, row)));
        }
        Ok(())
    }

    /// Searches only the rows that have one of the `changed` keys.
    fn search_changed(
        self,
        test: &BoundTest,
        plan: &TargetPlan,
        changed: &mut Keys,
        findings: &mut Findings,
    ) -> Result<()> {
        let Some(of_rows) = &test.of_single_rows else {
            return Err(Error::internal("a test of many rows was given keys"));
        };
        let given = plan.result_key();
        let stored = plan.key_columns();
        let most = plan.opened.database()?.dialect().most_keys();
        // No row has a key that the table's types cannot hold.
        let as_stored = |key: Vec<Owned>| {
            itertools::izip!(&key, &given, &stored)
                .map(|(value, from, to)| fit::convert(value, &from.ty, to).ok())
                .collect()
        };
        changed.for_each_chunk(&given, &mut |chunk| {
            let keys: Vec<Vec<Owned>> = chunk.into_iter().filter_map(as_stored).collect();
            keys.chunks(most).try_for_each(|keys| self.search(of_rows.among(&stored, keys.to_vec()), findings))
        })
    }

    fn judge(
        self,
        test: &BoundTest,
        table: &TargetConfig,
        search: impl FnOnce(&mut Findings) -> Result<()>,
    ) -> Result<TestOutcome> {
        let table = &table.table.value;
        let mut findings = Findings::default();
        let searched = activity::phase(format!("{table}: test {}", test.name), || search(&mut findings));
        searched.map_err(|error| error.context(format!("test `{}`", test.name)).in_table(table).at(&test.span))?;
        let status = match findings.count {
            0 => TestStatus::Ok,
            _ if test.only_warns => TestStatus::Warned,
            _ => TestStatus::Failed,
        };
        let complaint = (status != TestStatus::Ok).then(|| {
            let rows = if findings.count == 1 { "row" } else { "rows" };
            let error = Error::run(format!("test `{}` fails for {} {rows}", test.name, findings.count));
            error.without_values().with_rows(&findings.shown).in_table(table).at(&test.span)
        });
        Ok(TestOutcome { result: TestResult { name: test.name.clone(), status, rows: findings.count }, complaint })
    }

    /// Runs a test whose query is `offending`.
    pub fn run(self, test: &BoundTest, table: &TargetConfig, offending: Plan) -> Result<TestOutcome> {
        self.judge(test, table, |findings| self.search(offending, findings))
    }

    /// Runs a target's tests before its commit. If the load has read only the `changed` keys, a test that all the other
    /// rows have passed is spared those.
    pub fn in_load(
        self,
        flow: &FlowPlan,
        plan: &TargetPlan,
        mut changed: Option<&mut Keys>,
    ) -> Result<Vec<TestOutcome>> {
        let run = |test: &BoundTest| match changed.as_deref_mut().filter(|_| has_passed(test, plan)) {
            Some(keys) => self.judge(test, plan.target, |findings| self.search_changed(test, plan, keys, findings)),
            None => self.run(test, plan.target, flow.readable_before_commit(test.offending.clone())?),
        };
        plan.tests.iter().map(run).collect()
    }

    /// Returns the statements that `in_load` would send if no row broke a test.
    pub fn statements(self, flow: &FlowPlan, plan: &TargetPlan) -> Result<Vec<Statement>> {
        let executor = Executor::without_progress(self.datastores, 0);
        let mut statements = Vec::new();
        for test in &plan.tests {
            let placement = self.place(Self::counting(flow.readable_before_commit(test.offending.clone())?));
            let placement = placement.map_err(|error| error.at(&test.span))?;
            let scope = if has_passed(test, plan) { ", among those of the changed keys" } else { "" };
            let note = format!("counts the rows that break the test `{}`{scope}", test.name);
            for mut statement in executor.statements_to_prepare(&placement)? {
                statement.note = format!("for the test `{}`, {}", test.name, statement.note);
                statements.push(statement);
            }
            statements.extend(executor.statements_to_read(&placement.root, &note)?);
        }
        Ok(statements)
    }
}

/// Whether every row had passed this very test when the last load committed, and the others can be found by their keys.
fn has_passed(test: &BoundTest, plan: &TargetPlan) -> bool {
    let state = plan.layout.state.as_ref().filter(|_| plan.opened.store.database().is_some());
    let saved = test.of_single_rows.as_ref().zip(state);
    saved.is_some_and(|(of_rows, state)| state.passed_tests.contains(&of_rows.fingerprint))
}

/// Tests a target as it is. Returns `None` if it does not exist yet.
pub fn test_as_it_is<'a>(
    planner: &'a Planner<'a>,
    flow: &Flow,
    target: &TargetConfig,
) -> Result<Option<Vec<TestOutcome>>> {
    let datastores = planner.datastores;
    let path = &target.table.value;
    planner.name_file(path)?;
    let Some(table) = datastores.describe(&path.datastore, &datastores.resolve(path)?)? else { return Ok(None) };
    let tester = Tester { datastores, options: planner.options };
    let tests = planner.tests_of(flow, target, &table)?;
    tests.iter().map(|test| tester.run(test, target, test.offending.clone())).collect::<Result<_>>().map(Some)
}

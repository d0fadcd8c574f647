//! `downflow test`.

use std::process::ExitCode;

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::selection::FlowNames;
use super::{Context, output, summary};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::{Status, TestResult, TestStatus};
use crate::run::{self, TestOutcome, unit_tests};

#[derive(Serialize)]
struct TestedTarget {
    table: String,
    tests: Vec<TestResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_tested: Option<&'static str>,
}

#[derive(Serialize)]
struct TestedFlow<'a> {
    name: &'a str,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    unit_tests: Vec<TestResult>,
    targets: Vec<TestedTarget>,
}

/// `ahead` takes a table that no flow has loaded yet as it will be, which is all that a unit test needs of it.
fn test_flow<'a>(flow: &'a Flow, planner: &'a Planner<'a>, ahead: &'a Planner<'a>) -> TestedFlow<'a> {
    let mut errors = flow.mistakes.clone();
    let mut outcomes = Vec::new();
    let mut keep = |more: Vec<TestOutcome>| {
        let results = more.iter().map(|outcome| outcome.result.clone()).collect_vec();
        outcomes.extend(more);
        results
    };
    let is_sound = flow.mistakes.is_empty();
    let of_units = if is_sound { unit_tests::run(ahead, flow) } else { Ok(vec![]) };
    if of_units.as_ref().is_ok_and(Vec::is_empty) && is_sound && !flow.unit_tests.is_empty() {
        let why = ahead.why_idle(flow).unwrap_or_default();
        output::report("warning", &Error::run(format!("the unit tests of `{}` were not run, since {why}", flow.name)));
    }
    let unit_tests = keep(of_units.map_err(|error| errors.push(error)).unwrap_or_default());
    let configured = if is_sound && flow.tests().next().is_some() { planner.targets(flow) } else { Ok(vec![]) };
    let mut targets = Vec::new();
    for target in configured.map_err(|error| errors.push(error)).unwrap_or_default() {
        let mut tested = TestedTarget { table: target.table.value.to_string(), tests: vec![], not_tested: None };
        match if target.tests.is_empty() { Ok(Some(vec![])) } else { run::test_as_it_is(planner, flow, target) } {
            Ok(Some(more)) => tested.tests = keep(more),
            Ok(None) => tested.not_tested = Some("it has not been loaded yet"),
            Err(error) => errors.push(error),
        }
        if let Some(why) = tested.not_tested {
            output::report("warning", &Error::run(format!("{} was not tested, since {why}", tested.table)));
        }
        targets.push(tested);
    }
    TestOutcome::complaints(&outcomes, TestStatus::Warned).for_each(|warning| output::report("warning", &warning));
    let error = Error::all(errors.into_iter().chain(TestOutcome::complaints(&outcomes, TestStatus::Failed))).err();
    let status = if error.is_some() { Status::Failed } else { Status::Ok };
    TestedFlow { name: &flow.name, status, error, unit_tests, targets }
}

/// Lists each result with its flow and what it is of.
fn results<'f>(flow: &'f TestedFlow) -> impl Iterator<Item = (&'f str, &'f str, &'f TestResult)> {
    let of_targets =
        flow.targets.iter().flat_map(|target| target.tests.iter().map(|test| (target.table.as_str(), test)));
    let all = flow.unit_tests.iter().map(|test| ("unit test", test)).chain(of_targets);
    all.map(|(subject, test)| (flow.name, subject, test))
}

pub fn test(context: &Context, names: &FlowNames) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let planner = Planner::new(&datastores, &context.variables, context.options, false);
    let variables = context.variables.unevaluated();
    let ahead = Planner::new(&datastores, &variables, context.options, true);
    let flows = names.flows(&datastores)?.into_iter().map(|flow| test_flow(flow, &planner, &ahead)).collect_vec();
    let status = output::report_errors(&Error::all(flows.iter().filter_map(|flow| flow.error.clone())).err());
    let results = flows.iter().flat_map(results).collect_vec();
    if context.json {
        output::json(&json!({"flows": flows}));
    } else if !results.is_empty() {
        let row = |(flow, subject, test): &(&str, &str, &TestResult)| {
            [*flow, *subject, &test.name, &test.status.to_string(), &test.rows.to_string()]
                .map(output::printable)
                .to_vec()
        };
        let header = ["flow", "of", "test", "status", "rows"].map(String::from).to_vec();
        let rows = [header].into_iter().chain(results.iter().map(row)).collect_vec();
        output::print(output::table(&rows, &|column| column == 4));
    }
    match summary::tests(&results.iter().map(|(.., test)| (*test).clone()).collect_vec()) {
        none if none.is_empty() => output::note("No test was run. A target has `tests:`, and a flow `unit_tests:`."),
        counts => output::note(format!("{counts}.")),
    }
    Ok(status)
}

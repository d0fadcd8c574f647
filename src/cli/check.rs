//! `downflow check`.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::{Context, output};
use crate::compile::{Planner, schedule};
use crate::error::{Error, Result};
use crate::project::datastores::Datastores;
use crate::run::{self, Explanation};

pub struct Planned {
    pub name: String,
    pub targets: Result<Vec<Explanation>>,
    pub warnings: Vec<Error>,
}

/// Plans the named flows in order, each as if those before it had run. Also returns all their errors as one.
pub fn plan(context: &Context, names: &[String]) -> Result<(Vec<Planned>, Option<Error>)> {
    let datastores = Datastores::new(&context.project);
    plan_with(&Planner::new(&datastores, &context.variables, context.options, true), names)
}

pub fn plan_with<'a>(planner: &'a Planner<'a>, names: &[String]) -> Result<(Vec<Planned>, Option<Error>)> {
    let project = planner.datastores.project;
    let datastores = planner.datastores;
    let flows = project.select(names)?;
    let plan = |scheduled: schedule::Scheduled<'_>| {
        let plan = planner.plan(&project.flows[&scheduled.flow.name]);
        let targets = Error::all(scheduled.mistakes.into_iter().chain(plan.clone().err()))
            .and(plan.clone())
            .and_then(|plan| run::explain(&plan, datastores, planner.options));
        let lacking =
            plan.iter().flat_map(|plan| run::rights::warnings(plan, datastores).unwrap_or_else(|error| vec![error]));
        let warnings = plan.iter().flat_map(|plan| plan.warnings.clone()).chain(lacking).collect();
        Planned { name: scheduled.flow.name.clone(), targets, warnings }
    };
    let planned = schedule::order(datastores, &flows).into_iter().map(plan).collect_vec();
    let general = project.mistakes.iter().filter(|_| names.is_empty());
    let errors =
        Error::all(general.chain(planned.iter().filter_map(|flow| flow.targets.as_ref().err())).cloned()).err();
    Ok((planned, errors))
}

pub fn check(context: &Context, names: &[String]) -> Result<ExitCode> {
    let (flows, errors) = plan(context, names)?;
    let warnings = Error::all(flows.iter().flat_map(|flow| flow.warnings.clone())).err();
    warnings.iter().for_each(|warning| output::report("warning", warning));
    errors.iter().for_each(|error| output::report("error", error));
    let [errors_found, warnings_found] =
        [&errors, &warnings].map(|found| found.as_ref().map_or(&[][..], Error::problems));
    if context.json {
        let status = |flow: &Planned| if flow.targets.is_ok() { "ok" } else { "failed" };
        let flows = flows.iter().map(|flow| json!({"name": flow.name, "status": status(flow)})).collect_vec();
        output::json(&json!({"flows": flows, "errors": errors_found, "warnings": warnings_found}));
    }
    let counts = [(flows.len(), "flow"), (errors_found.len(), "error"), (warnings_found.len(), "warning")]
        .map(|(count, thing)| output::counted(count, thing));
    eprintln!("Checked {}: {}, {}.", counts[0], counts[1], counts[2]);
    Ok(output::exit_code(&errors))
}

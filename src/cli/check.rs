//! `downflow check`.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::{Context, output};
use crate::compile::{Planner, schedule};
use crate::error::{Error, Result};
use crate::project::datastores::Datastores;
use crate::run::{self, FlowExplanation};

pub struct Planned {
    pub name: String,
    pub explanation: Result<FlowExplanation>,
    pub warnings: Vec<Error>,
}

/// Plans the named flows in order, each as if those before it had run. Also returns all their errors as one.
pub fn plan(context: &Context, names: &[String]) -> Result<(Vec<Planned>, Option<Error>)> {
    let datastores = Datastores::new(&context.project);
    let variables = context.variables.with_stand_ins();
    plan_with(&Planner::new(&datastores, &variables, context.options, true), names)
}

pub fn plan_with<'a>(planner: &'a Planner<'a>, names: &[String]) -> Result<(Vec<Planned>, Option<Error>)> {
    let project = planner.datastores.project;
    let datastores = planner.datastores;
    let flows = project.select(names)?;
    let plan = |scheduled: schedule::Scheduled<'_>| {
        let plan = planner.plan(&project.flows[&scheduled.flow.name]);
        let explanation = Error::all(scheduled.mistakes.into_iter().chain(plan.clone().err()))
            .and(plan.clone())
            .and_then(|plan| run::explain(scheduled.flow, &plan, planner));
        let lacking =
            plan.iter().flat_map(|plan| run::rights::warnings(plan, datastores).unwrap_or_else(|error| vec![error]));
        let warnings =
            plan.iter().flat_map(|plan| [&plan.warnings[..], &plan.hazards].concat()).chain(lacking).collect();
        Planned { name: scheduled.flow.name.clone(), explanation, warnings }
    };
    let planned = schedule::order(datastores, &flows).into_iter().map(plan).collect_vec();
    let general = project.mistakes.iter().filter(|_| names.is_empty());
    let errors =
        Error::all(general.chain(planned.iter().filter_map(|flow| flow.explanation.as_ref().err())).cloned()).err();
    Ok((planned, errors))
}

pub fn check(context: &Context, names: &[String]) -> Result<ExitCode> {
    let (flows, errors) = plan(context, names)?;
    let general = context.project.warnings.iter().filter(|_| names.is_empty());
    let warnings = Error::all(general.chain(flows.iter().flat_map(|flow| &flow.warnings)).cloned()).err();
    warnings.iter().for_each(|warning| output::report("warning", warning));
    errors.iter().for_each(|error| output::report("error", error));
    let alterations = |flow: &Planned| {
        let targets = flow.explanation.iter().flat_map(|explanation| &explanation.targets);
        targets
            .flat_map(|target| target.alterations.iter().map(|what| format!("{}: {what}", target.table)))
            .collect_vec()
    };
    flows.iter().flat_map(alterations).for_each(|alteration| eprintln!("note: {}", output::printable(&alteration)));
    let [errors_found, warnings_found] =
        [&errors, &warnings].map(|found| found.as_ref().map_or(&[][..], Error::problems));
    if context.json {
        let status = |flow: &Planned| if flow.explanation.is_ok() { "ok" } else { "failed" };
        let all_alterations = flows.iter().flat_map(alterations).collect_vec();
        let flows = flows.iter().map(|flow| json!({"name": flow.name, "status": status(flow)})).collect_vec();
        output::json(
            &json!({"flows": flows, "errors": errors_found, "warnings": warnings_found, "alterations": all_alterations}),
        );
    }
    let counts = [(flows.len(), "flow"), (errors_found.len(), "error"), (warnings_found.len(), "warning")]
        .map(|(count, thing)| output::counted(count, thing));
    eprintln!("Checked {}: {}, {}.", counts[0], counts[1], counts[2]);
    Ok(output::exit_code(&errors))
}

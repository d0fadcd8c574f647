//! `downflow check`.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::selection::FlowNames;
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
pub fn plan(context: &Context, names: &FlowNames) -> Result<(Vec<Planned>, Option<Error>)> {
    let datastores = Datastores::new(&context.project);
    let variables = context.variables.with_stand_ins();
    plan_with(&Planner::new(&datastores, &variables, context.options, true), names)
}

pub fn plan_with<'a>(planner: &'a Planner<'a>, names: &FlowNames) -> Result<(Vec<Planned>, Option<Error>)> {
    let project = planner.datastores.project;
    let datastores = planner.datastores;
    let flows = names.flows(datastores)?;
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
    let general = project.mistakes.iter().filter(|_| names.is_everything());
    let errors =
        Error::all(general.chain(planned.iter().filter_map(|flow| flow.explanation.as_ref().err())).cloned()).err();
    Ok((planned, errors))
}

/// Like `plan`, with the mistakes in the flows' unit tests. With `is_offline`, no flow gets a plan.
fn examine(context: &Context, names: &FlowNames, is_offline: bool) -> Result<(Vec<Planned>, Option<Error>)> {
    let project = &context.project;
    let datastores = Datastores::new(project);
    let variables = context.variables.with_stand_ins();
    let planner = Planner::new(&datastores, &variables, context.options, !is_offline);
    let unplanned = |scheduled: schedule::Scheduled| {
        let flow = &project.flows[&scheduled.flow.name];
        let mistakes = Error::all(scheduled.mistakes.into_iter().chain(planner.mistakes_offline(flow)));
        Planned {
            name: flow.name.clone(),
            explanation: mistakes.map(|()| FlowExplanation::default()),
            warnings: vec![],
        }
    };
    let mut flows = match is_offline {
        true => schedule::order(&datastores, &names.flows(&datastores)?).into_iter().map(unplanned).collect(),
        false => plan_with(&planner, names)?.0,
    };
    for planned in flows.iter_mut().filter(|planned| !is_offline && planned.explanation.is_ok()) {
        if let Err(mistake) = planner.unit_tests(&project.flows[&planned.name]) {
            planned.explanation = Err(mistake);
        }
    }
    let general = project.mistakes.iter().filter(|_| names.is_everything());
    let errors = Error::all(general.chain(flows.iter().filter_map(|flow| flow.explanation.as_ref().err())).cloned());
    Ok((flows, errors.err()))
}

pub fn check(context: &Context, names: &FlowNames, is_offline: bool) -> Result<ExitCode> {
    let (flows, errors) = examine(context, names, is_offline)?;
    let unset =
        context.project.notify.iter().filter(|_| !is_offline).filter_map(|notify| notify.webhook.as_ref().err());
    let general = context.project.warnings.iter().chain(unset).filter(|_| names.is_everything());
    let warnings = Error::all(general.chain(flows.iter().flat_map(|flow| &flow.warnings)).cloned()).err();
    warnings.iter().for_each(|warning| output::report("warning", warning));
    errors.iter().for_each(|error| output::report("error", error));
    let alterations = |flow: &Planned| {
        let targets = flow.explanation.iter().flat_map(|explanation| &explanation.targets);
        targets
            .flat_map(|target| target.alterations.iter().map(|what| format!("{}: {what}", target.table)))
            .collect_vec()
    };
    flows
        .iter()
        .flat_map(alterations)
        .for_each(|alteration| output::note(format!("note: {}", output::printable(&alteration))));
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
    let how = if is_offline { " offline, without their tables and columns" } else { "" };
    output::note(format!("Checked {}{how}: {}, {}.", counts[0], counts[1], counts[2]));
    Ok(output::exit_code(&errors))
}

//! `downflow docs`.

use std::path::Path;
use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::{Context, check, output};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::lineage::GraphBuilder;
use crate::project::datastores::Datastores;
use crate::site::{self, Site};

pub fn docs(context: &Context, folder: &Path, out: &Path) -> Result<ExitCode> {
    let project = &context.project;
    let datastores = Datastores::new(&context.project);
    let mut variables = context.variables.unevaluated();
    variables.withholds_values = true;
    let planner = Planner::new(&datastores, &variables, context.options, true);
    let (planned, errors) = check::plan_with(&planner, &Default::default())?;
    let graph = GraphBuilder::of(&planner, &project.select(&[])?).described();
    let flows = planned.into_iter().sorted_by(|one, other| one.name.cmp(&other.name)).map(|planned| {
        let flow = &project.flows[&planned.name];
        let targets = planned.explanation.map(|explanation| explanation.targets).map_err(|error| error.public());
        let warnings = planned.warnings.iter().map(Error::public).collect();
        site::SiteFlow { flow, plan: planner.plan(flow).ok(), targets, warnings }
    });
    let title = folder.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into();
    let site = Site::new(title, &graph, flows.collect(), &datastores);
    site.warnings.iter().for_each(|warning| output::report("warning", warning));
    let index = site.write(out)?;
    errors.iter().for_each(|error| output::report("error", error));
    if context.json {
        let errors = errors.as_ref().map_or(&[][..], Error::problems);
        let index = index.to_string_lossy();
        output::json(
            &json!({"index": index, "flows": project.flows.len(), "tables": graph.tables.len(), "errors": errors}),
        );
    }
    let [flows, tables] = [(project.flows.len(), "flow"), (graph.tables.len(), "table")]
        .map(|(count, thing)| output::counted(count, thing));
    output::note(format!("Wrote the pages of {flows} and {tables}. Open {}", index.display()));
    Ok(output::exit_code(&errors))
}

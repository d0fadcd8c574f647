//! The flows that a command is for, and `downflow list`.

use std::process::ExitCode;

use clap::Args;
use itertools::Itertools;
use serde_json::json;

use super::{Context, Planning, output};
use crate::compile::{Selector, schedule};
use crate::error::Result;
use crate::project::Flow;
use crate::project::datastores::Datastores;

#[derive(Args, Default)]
pub struct FlowNames {
    /// A flow, a job, `tag:TAG`, `FOLDER/` or `changed:REVISION`; `+NAME` adds all that it needs, and `NAME+` all that depend on it. By default, every flow
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Leave out the flows that this NAME stands for
    #[arg(long, value_name = "NAME")]
    exclude: Vec<String>,
}

impl FlowNames {
    /// Whether the command is for the whole project, and so also for the mistakes that belong to no flow.
    pub fn is_everything(&self) -> bool {
        self.names.is_empty() && self.exclude.is_empty()
    }

    pub fn flows<'a>(&self, datastores: &'a Datastores<'a>) -> Result<Vec<&'a Flow>> {
        Selector::new(datastores).flows(&self.names, &self.exclude)
    }
}

#[derive(Args)]
pub struct FlowSelection {
    #[command(flatten)]
    pub names: FlowNames,
    #[command(flatten)]
    pub planning: Planning,
}

pub fn list(context: &Context, names: &FlowNames) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let chosen = names.flows(&datastores)?;
    // A flow's needs are listed even where those are not chosen.
    let mut order = schedule::order(&datastores, &context.project.flows.values().collect_vec());
    order.retain(|scheduled| chosen.iter().any(|flow| flow.name == scheduled.flow.name));
    let lists = |scheduled: &schedule::Scheduled| -> [Vec<String>; 3] {
        let targets = scheduled.flow.writes.iter().map(|written| written.value.to_string()).collect();
        [scheduled.after.keys().map(ToString::to_string).collect(), scheduled.flow.tags.clone(), targets]
    };
    if context.json {
        let entry = |scheduled: &schedule::Scheduled| {
            let [needs, tags, targets] = lists(scheduled);
            json!({"name": scheduled.flow.name, "needs": needs, "tags": tags, "targets": targets})
        };
        output::json(&json!({"flows": order.iter().map(entry).collect_vec()}));
    } else {
        let row = |scheduled: &schedule::Scheduled| {
            let cells = [scheduled.flow.name.clone()].into_iter().chain(lists(scheduled).map(|list| list.join(", ")));
            cells.map(|cell| output::printable(&cell)).collect()
        };
        let header = ["flow", "needs", "tags", "targets"].map(String::from).to_vec();
        output::print(output::table(&[header].into_iter().chain(order.iter().map(row)).collect_vec(), &|_| false));
    }
    let mistakes = order.iter().flat_map(|scheduled| scheduled.mistakes.iter().chain(&scheduled.flow.mistakes));
    Ok(output::report_errors(&crate::error::Error::all(mistakes.cloned()).err()))
}

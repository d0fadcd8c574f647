//! `downflow explain`. All but the statements is written as SQL comments, so that any part can be pasted.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::{Context, check, output};
use crate::error::Result;
use crate::run::Explanation;

fn comment(text: &str) -> String {
    format!("-- {}", output::printable(text))
}

fn show(flow: &str, target: &Explanation) -> String {
    let key = if target.key.is_empty() { String::new() } else { format!(", by key ({})", target.key.join(", ")) };
    let mut lines = vec![
        format!("Flow {flow} loads {} in mode {}{key}", target.table, target.mode),
        format!("Delta: {}", target.delta),
        format!("Push-down: {} ({})", target.pushdown, target.pushdown.meaning()),
    ];
    for left in &target.local {
        lines.push(format!("  {} in step {}: {}", left.operation, left.step, left.reason));
        lines.push(format!("    hint: {}", left.hint));
    }
    let statements = target.statements.iter().map(|statement| {
        let note = if statement.note.is_empty() { String::new() } else { format!(": {}", statement.note) };
        format!("{}\n{};", comment(&format!("In {}{note}", statement.datastore)), statement.sql)
    });
    [lines.iter().map(|line| comment(line)).join("\n")].into_iter().chain(statements).join("\n\n")
}

pub fn explain(context: &Context, names: &[String]) -> Result<ExitCode> {
    let (flows, errors) = check::plan(context, names)?;
    if context.json {
        let flow = |flow: &check::Planned| match &flow.targets {
            Ok(targets) => json!({"name": flow.name, "targets": targets}),
            Err(error) => json!({"name": flow.name, "targets": [], "error": error}),
        };
        output::json(&json!({"flows": flows.iter().map(flow).collect_vec()}));
    } else {
        let mut targets =
            flows.iter().flat_map(|flow| flow.targets.iter().flatten().map(|target| show(&flow.name, target)));
        output::print(targets.join("\n\n\n"));
    }
    Ok(output::report_errors(&errors))
}

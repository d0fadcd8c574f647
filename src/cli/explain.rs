//! `downflow explain`. All but the statements is written as SQL comments, so that any part can be pasted.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::selection::FlowNames;
use super::{Context, check, output};
use crate::error::Result;
use crate::place::Statement;
use crate::run::{Explanation, FlowExplanation};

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
    lines.extend(target.settings.iter().map(|(key, value)| format!("With {key}: {value}")));
    for left in &target.local {
        lines.push(format!("  {} in step {}: {}", left.operation, left.step, left.reason));
        lines.push(format!("    hint: {}", left.hint));
    }
    for index in &target.indexes {
        lines.push(format!(
            "Text is compared by its bytes. For a range of it, {} needs: {};",
            index.datastore, index.sql
        ));
    }
    let statements = target.statements.iter().map(show_statement);
    [lines.iter().map(|line| comment(line)).join("\n")].into_iter().chain(statements).join("\n\n")
}

fn show_statement(statement: &Statement) -> String {
    let note = if statement.note.is_empty() { String::new() } else { format!(": {}", statement.note) };
    // A hook's text may end in a semicolon, or in a comment that would swallow one.
    let sql = statement.sql.trim_end().trim_end_matches(';');
    let end = if sql.lines().last().is_some_and(|line| line.contains("--")) { "\n;" } else { ";" };
    format!("{}\n{sql}{end}", comment(&format!("In {}{note}", statement.datastore)))
}

fn show_flow(name: &str, flow: &FlowExplanation) -> String {
    let hook = |statement| format!("{}\n{}", comment(&format!("Flow {name}")), show_statement(statement));
    let targets = flow.targets.iter().map(|target| show(name, target));
    flow.before.iter().map(hook).chain(targets).chain(flow.after.iter().map(hook)).join("\n\n\n")
}

pub fn explain(context: &Context, names: &FlowNames) -> Result<ExitCode> {
    let (flows, errors) = check::plan(context, names)?;
    if context.json {
        let flow = |flow: &check::Planned| match &flow.explanation {
            Ok(explanation) => {
                let mut shown = json!({"name": flow.name});
                shown
                    .as_object_mut()
                    .into_iter()
                    .for_each(|fields| fields.extend(json!(explanation).as_object().cloned().unwrap_or_default()));
                shown
            }
            Err(error) => json!({"name": flow.name, "targets": [], "error": error}),
        };
        output::json(&json!({"flows": flows.iter().map(flow).collect_vec()}));
    } else {
        let mut shown = flows.iter().filter_map(|flow| Some(show_flow(&flow.name, flow.explanation.as_ref().ok()?)));
        output::print(shown.join("\n\n\n"));
    }
    Ok(output::report_errors(&errors))
}

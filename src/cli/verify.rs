//! `downflow verify`.

use std::process::ExitCode;

use serde_json::json;

use super::selection::FlowNames;
use super::{Context, output};
use crate::compile::Planner;
use crate::delta::difference::Difference;
use crate::error::Result;
use crate::place::Executor;
use crate::project::datastores::Datastores;

fn is_same(difference: &Difference) -> bool {
    difference.missing.count + difference.extra.count + difference.different.count == 0
}

fn show(table: &str, difference: &Difference) -> String {
    if is_same(difference) {
        return format!("{table} equals its result: {}", output::counted(difference.rows as usize, "row"));
    }
    let Difference { missing, extra, different, .. } = difference;
    let kinds = [(missing, "missing"), (extra, "not in the result"), (different, "different")];
    let lines = kinds.into_iter().filter(|(found, _)| found.count > 0).map(|(found, kind)| {
        let more = (!found.keys.is_empty() && found.count > found.keys.len() as u64).then(|| "...".to_owned());
        let keys: String =
            found.keys.iter().chain(&more).map(|key| format!("\n    {}", output::printable(key))).collect();
        format!("\n  {} {kind}{keys}", output::counted(found.count as usize, "row"))
    });
    format!("{table} DIFFERS from its result:{}", lines.collect::<String>())
}

pub fn verify(context: &Context, names: &FlowNames) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let planner = Planner::new(&datastores, &context.variables, context.options, false);
    let mut flows = Vec::new();
    let mut errors = Vec::new();
    let mut differs = false;
    for flow in names.flows(&datastores)? {
        let plan = planner.plan(flow).map_err(|error| errors.push(error)).ok();
        let mut targets = Vec::new();
        let planned = plan.iter().flat_map(|plan| &plan.targets);
        let mut not_compared = Vec::new();
        for target in planned {
            let table = target.target.table.value.to_string();
            if let Some(reason) = crate::run::why_not_verified(target, &planner) {
                output::note(format!("{} was not compared: {reason}", output::printable(&table)));
                not_compared.push(json!({"table": table, "reason": reason}));
                continue;
            }
            let executor = Executor::without_progress(&datastores, context.options.memory_limit);
            match crate::run::verify(target, &planner, &executor) {
                Ok(difference) => {
                    differs |= !is_same(&difference);
                    if !context.json {
                        output::print(show(&table, &difference));
                    }
                    targets.push(json!({"table": table, "same": is_same(&difference), "rows": difference.rows, "missing": difference.missing, "extra": difference.extra, "different": difference.different}));
                }
                Err(error) => {
                    targets.push(json!({"table": table, "same": false, "error": error}));
                    errors.push(error.at(&target.target.table.span));
                }
            }
        }
        flows.push(json!({"name": flow.name, "targets": targets, "not_compared": not_compared}));
    }
    if context.json {
        output::json(&json!({"flows": flows, "errors": errors}));
    }
    errors.iter().for_each(|error| output::report("error", error));
    if differs {
        output::note("hint: `downflow run --full` makes a table equal its result again");
    }
    Ok(if differs && errors.is_empty() { ExitCode::FAILURE } else { output::exit_code(&errors) })
}

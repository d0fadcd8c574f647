//! `downflow status`, `reset`, `erase`, `capture` and `prune`.

use std::process::ExitCode;

use bytesize::ByteSize;
use indicatif::HumanCount;
use itertools::Itertools;
use serde_json::json;

use super::selection::FlowNames;
use super::{Context, output, summary};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::plan::bind::path_of;
use crate::plan::catalog::Path;
use crate::plan::parse::dotted_name;
use crate::project::datastores::Datastores;
use crate::report::Status;
use crate::run::upkeep::{self, TargetStatus};
use crate::value::time;

fn table_path(context: &Context, text: &str) -> Result<Path> {
    let parts = dotted_name(text)
        .ok_or_else(|| Error::project(format!("`{text}` is not the name of a table")).hint("write DATASTORE.TABLE"))?;
    path_of(&parts, &context.project.datastores.keys().cloned().collect_vec(), None)
}

fn show(target: &TargetStatus) -> String {
    let facts = [
        Some(target.flow.as_ref().map_or("no flow loads it".into(), |flow| format!("flow {flow}"))),
        target.mode.as_ref().map(|mode| format!("mode {mode}")),
        (!target.position.is_empty()).then(|| format!("at {}", target.position)),
        target.slot.as_ref().map(|slot| format!("slot {slot}")),
    ];
    let header = ["", "started (UTC)", "seconds", "inserted", "updated", "deleted", ""].map(String::from).to_vec();
    let runs = target.runs.iter().map(|run| {
        let started = time::format_timestamp(run.started / time::SECOND * time::SECOND, "").unwrap_or_default();
        let counts =
            [run.counts.inserted, run.counts.updated, run.counts.deleted].map(|count| HumanCount(count).to_string());
        let failure = run.error.as_ref().map(|error| {
            let label = if run.status == Status::Failed { "FAILED: " } else { "" };
            format!("{label}{}", error.lines().next().unwrap_or(""))
        });
        let details = &run.details;
        let variables = details.variables.iter().map(|(name, value)| format!("--var {name}={value}")).join(" ");
        let commit = details.commit.iter().map(|commit| format!("commit {commit:.10}")).join("");
        let remarks = [failure.unwrap_or(run.position.clone()), summary::tests(&details.tests), variables, commit];
        let remark = output::printable(&remarks.iter().filter(|remark| !remark.is_empty()).join("; "));
        [String::new(), started, format!("{:.1}", run.seconds)].into_iter().chain(counts).chain([remark]).collect()
    });
    let title = output::printable(&format!("{}: {}", target.table, facts.into_iter().flatten().join(", ")));
    let table = output::table(&[header].into_iter().chain(runs).collect_vec(), &|column| (2..6).contains(&column));
    format!("{title}\n{table}")
}

pub fn status(context: &Context, names: &FlowNames, runs: u32) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let flows = (!names.is_everything()).then(|| names.flows(&datastores)).transpose()?;
    let status = upkeep::status(&datastores, flows.as_deref(), runs as usize);
    let slots = status.slots.iter().map(|slot| {
        let target = slot.target.as_deref().unwrap_or("no target of this project");
        let held = ByteSize(slot.held_bytes);
        format!("Slot {} in {}, for {target}, holds back {held} of log.", slot.name, slot.datastore)
    });
    match status.targets.iter().map(show).chain(slots).join("\n\n") {
        _ if context.json => output::json(&status),
        nothing if nothing.is_empty() => output::note("Nothing has been loaded yet."),
        text => output::print(text),
    }
    Ok(output::report_errors(&status.errors))
}

pub fn reset(context: &Context, table: &str) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let dropped = upkeep::reset(&datastores, &datastores.in_environment(&table_path(context, table)?)?)?;
    if context.json {
        output::json(&json!({"table": table, "dropped": dropped}));
    }
    match dropped.is_empty() {
        true => output::note(format!("{table} has no state.")),
        false => output::note(format!("Dropped {}. Its rows stay.", dropped.join(" and "))),
    }
    Ok(ExitCode::SUCCESS)
}

pub fn erase(context: &Context, table: &str, condition: &str) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    let planner = Planner::new(&datastores, &context.variables, context.options, false);
    let deleted = upkeep::erase(&planner, &datastores.in_environment(&table_path(context, table)?)?, condition)?;
    if context.json {
        output::json(&json!({"table": table, "deleted": deleted}));
    }
    let rows = output::counted(deleted as usize, "row");
    output::note(format!("Erased {rows} from {table}. A later run loads any of them that the source still has."));
    Ok(ExitCode::SUCCESS)
}

pub fn capture(context: &Context, table: &str, log: &str, install: bool) -> Result<ExitCode> {
    let datastores = Datastores::new(&context.project);
    if install {
        context.project.check_may_write_anywhere("capture --install")?;
    }
    let statements = upkeep::capture(&datastores, &table_path(context, table)?, &table_path(context, log)?, install)?;
    if context.json {
        output::json(&json!({"statements": statements, "installed": install}));
    } else if !install {
        output::print(statements.iter().map(|sql| format!("{sql};")).join("\n\n"));
    }
    let state = if install { "Installed." } else { "Nothing was run; --install runs this." };
    output::note(format!("{state} A target follows the log with `delta: {{log_table: {log}, sequence: _seq}}`."));
    Ok(ExitCode::SUCCESS)
}

pub fn prune(context: &Context, log: &str) -> Result<ExitCode> {
    context.project.check_may_write_anywhere("prune")?;
    let (deleted, readers) = upkeep::prune(&Datastores::new(&context.project), &table_path(context, log)?)?;
    if context.json {
        output::json(&json!({"table": log, "deleted": deleted, "readers": readers}));
    }
    let rows = output::counted(deleted as usize, "row");
    output::note(format!("Deleted {rows} from {log}, all loaded by {}.", readers.join(" and ")));
    Ok(ExitCode::SUCCESS)
}

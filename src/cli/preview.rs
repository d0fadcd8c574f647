//! `downflow preview`.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::{Context, output};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::place::Executor;
use crate::project::datastores::Datastores;
use crate::value::{Column, Value, batch, text};

const WIDEST_CELL: usize = 60;

/// Decimals stay text, since JSON's readers would round them.
fn as_json(value: &Value, column: &Column) -> Result<serde_json::Value> {
    Ok(match value {
        Value::Null => json!(null),
        Value::Bool(value) => json!(value),
        Value::Int(value) if column.ty.is_integer() => json!(value),
        Value::Float(number) if number.is_finite() => json!(text::format(value, &column.ty)?.parse::<f64>().ok()),
        _ => json!(text::format(value, &column.ty)?),
    })
}

fn as_cell(value: &Value, column: &Column) -> Result<String> {
    let cell = if value.is_null() { "NULL".into() } else { output::printable(&text::format(value, &column.ty)?) };
    let is_too_wide = cell.chars().count() > WIDEST_CELL;
    Ok(if is_too_wide { cell.chars().take(WIDEST_CELL - 3).chain("...".chars()).collect() } else { cell })
}

fn each_cell<T>(
    rows: &[Vec<Value>],
    columns: &[Column],
    show: fn(&Value, &Column) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    rows.iter().map(|row| row.iter().zip(columns).map(|(value, column)| show(value, column)).collect()).collect()
}

pub fn preview(
    context: &Context,
    name: &str,
    step: Option<&str>,
    condition: Option<&str>,
    limit: u64,
) -> Result<ExitCode> {
    let flows = &context.project.flows;
    let unknown = || Error::project(format!("no flow is named `{name}`")).suggest(name, flows.keys());
    let flow = flows.get(name).ok_or_else(unknown)?;
    let datastores = Datastores::new(&context.project);
    let planner = Planner::new(&datastores, &context.variables, context.options, false);
    let placement = planner.preview(flow, step, condition, limit)?;
    let executor = Executor::without_progress(&datastores, context.options.memory_limit);
    let columns = placement.root.plan.columns();
    let mut rows = Vec::new();
    executor.prepare(&placement)?;
    let mut has_enough = false;
    let read = executor.read(&placement.root, &mut |more| {
        rows.extend(batch::rows(&more)?);
        has_enough = rows.len() as u64 > limit;
        if has_enough { Err(Error::run("enough rows were read")) } else { Ok(()) }
    });
    read.or_else(|error| if has_enough { Ok(()) } else { Err(error) })?;
    rows.truncate(limit as usize);
    if context.json {
        let described =
            columns.iter().map(|column| json!({"name": column.name, "type": column.ty.to_string()})).collect_vec();
        output::json(&json!({"columns": described, "rows": each_cell(&rows, &columns, as_json)?}));
    } else {
        let header = columns.iter().map(|column| output::printable(&column.name)).collect();
        let cells = [vec![header], each_cell(&rows, &columns, as_cell)?].concat();
        output::print(output::table(&cells, &|position| columns[position].ty.is_number()));
        output::note(format!("({})", output::counted(rows.len(), "row")));
    }
    Ok(ExitCode::SUCCESS)
}

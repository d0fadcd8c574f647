//! A flow's `before:` and `after:` statements.

use sqlparser::ast::Statement;
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;

use super::runner::Runner;
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::project::{Flow, Hook};
use crate::store::interrupt;

/// Runs the `before:` hooks. A mistake in the flow stops it first, unless the hooks could be what puts it right.
pub fn before(runner: &Runner, flow: &Flow) -> Result<()> {
    if flow.before.is_empty() {
        return Ok(());
    }
    let variables = runner.variables.unevaluated();
    let planner = Planner::new(runner.datastores, &variables, runner.options, false);
    if let Err(error) = planner.plan(flow) {
        let may_be_mended = planner.missed_table.get() || !flow.before.iter().all(only_changes_rows);
        if !may_be_mended || !flow.mistakes.is_empty() {
            return Err(error);
        }
    }
    run(runner, &flow.before, "before")
}

pub fn after(runner: &Runner, flow: &Flow) -> Result<()> {
    run(runner, &flow.after, "after")
}

/// Whether the hook is known to leave tables, columns and functions as they are.
fn only_changes_rows(hook: &Hook) -> bool {
    use Statement::{Delete, Insert, Merge, Truncate, Update};
    let is_about_rows =
        |statement: &Statement| matches!(statement, Insert(_) | Update(_) | Delete(_) | Merge(_) | Truncate(_));
    Parser::parse_sql(&GenericDialect, &hook.sql.text).is_ok_and(|statements| statements.iter().all(is_about_rows))
}

fn run(runner: &Runner, hooks: &[Hook], when: &str) -> Result<()> {
    let datastores = runner.datastores;
    let run = |hook: &Hook| {
        interrupt::stop_if_interrupted();
        let sql = Planner::new(datastores, runner.variables, runner.options, false).hook_sql(hook)?;
        let opened = datastores.get(&hook.datastore)?;
        opened.check_writable(&format!("run `{when}:` there"))?;
        opened.database()?.use_schema(opened.schema.as_deref())?;
        opened.database()?.run_script(&sql).map_err(|error| error.context(format!("`{when}:`")))
    };
    let outcome =
        hooks.iter().try_for_each(|hook| run(hook).map_err(|error| hook.sql.span.iter().fold(error, Error::at)));
    if !hooks.is_empty() {
        datastores.release_all();
    }
    outcome
}

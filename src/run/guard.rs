//! Stops a load that would gut a table, as it would if its source were half loaded.

use std::collections::BTreeSet;

use crate::compile::TargetPlan;
use crate::error::{Error, Result};
use crate::plan::catalog::TableKind;
use crate::project::TargetConfig;
use crate::project::datastores::Datastores;
use crate::state::State;
use crate::store::definitions::Definitions;

/// Fewer deletes than this are never suspect by default.
const FEW_DELETES: u64 = 1000;
/// The limit is lower for a table that downflow has never loaded, since the target's name may be a slip.
const FEW_FIRST_DELETES: u64 = 10;

/// What a load takes away. The counts are asked for only when they could matter.
pub struct Loss<'a> {
    pub rows: u64,
    pub leaves_nothing: &'a dyn Fn() -> Result<bool>,
    pub rows_before: &'a dyn Fn() -> Result<u64>,
}

pub fn check_loss(target: &TargetConfig, may_shrink: bool, loss: &Loss) -> Result<()> {
    if loss.rows == 0 {
        return Ok(());
    }
    let refusal = |what: String, setting: &str| {
        Error::run(format!("the run would {what}, so nothing was changed"))
            .without_values()
            .hint(format!("check the source; if it is right, run once with --allow-deletes, or {setting}"))
    };
    if !may_shrink && (loss.leaves_nothing)()? {
        return Err(refusal(format!("remove all {} rows", loss.rows), "set `allow_empty: true` on the target"));
    }
    let is_too_much = match target.max_deletes {
        Some(limit) => limit.is_exceeded(loss.rows, loss.rows_before)?,
        None => !may_shrink && loss.rows > FEW_DELETES && loss.rows * 2 > (loss.rows_before)()?,
    };
    if is_too_much {
        let setting = match target.max_deletes {
            Some(_) => "raise the target's `max_deletes`",
            None => "set `max_deletes` or `allow_empty: true` on the target",
        };
        return Err(refusal(format!("remove {} of {} rows", loss.rows, (loss.rows_before)()?), setting));
    }
    Ok(())
}

/// Fails if the first `sync` of a table would delete most of what someone else has put there.
pub fn check_takeover(target: &TargetConfig, loss: &Loss, was_ever_loaded: &dyn Fn() -> Result<bool>) -> Result<()> {
    let Loss { rows: deleted, rows_before, .. } = *loss;
    let has_own_limit = target.allow_empty || target.max_deletes.is_some();
    if has_own_limit || deleted <= FEW_FIRST_DELETES || deleted * 2 <= rows_before()? || was_ever_loaded()? {
        return Ok(());
    }
    Err(Error::run(format!(
        "downflow has never loaded this table, and the run would remove {deleted} of its {} rows, so nothing was changed",
        rows_before()?
    ))
    .without_values()
    .hint("check the target's name; if it is right, run once with --allow-deletes"))
}

/// Names what may hide rows of the target's sources from the users that read them.
pub fn row_security(plan: &TargetPlan, datastores: &Datastores) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    // A cluster's placement holds only SQL that stands for the sources.
    let tables = if plan.placement.relay.is_some() { plan.result.tables() } else { plan.placement.tables() };
    for table in tables {
        names.extend(table.row_security.iter().cloned());
        if let TableKind::Native(_) = table.kind {
            let opened = datastores.get(&table.datastore)?;
            names
                .extend(Definitions::of_table(opened.connection()?, table)?.iter().flat_map(Definitions::row_security));
        }
    }
    Ok(names)
}

/// Fails if rows would be removed that may only have been hidden since the last load.
pub fn check_hidden(loss: &Loss, now: &BTreeSet<String>, state: Option<&State>) -> Result<()> {
    let is_new = |name: &&String| state.is_none_or(|state| !state.row_security.contains(*name));
    match now.iter().find(is_new).filter(|_| loss.rows > 0) {
        Some(table) => Err(Error::run(format!(
            "row security has begun to apply to {table}, and the run would remove {} rows, so nothing was changed",
            loss.rows
        ))
        .without_values()
        .hint(
            "give the source's user a policy that shows all rows; if these are to go, run once with --allow-deletes",
        )),
        None => Ok(()),
    }
}

//! The four ways in which rows can reach a table, and when each is safe.

use super::table::LoadedTable;
use crate::compile::layout;
use crate::error::Result;
use crate::mode::{KeyInOtherScope, OldRows};
use crate::plan::facts;
use crate::project::Delta;
use crate::sql::dialect::Feature;
use crate::sql::statement;
use crate::target::interface::{LoadRequest, Selection};

/// With fewer rows than this, filling a table in parallel saves too little to be worth creating it anew.
const MANY_ROWS: u64 = 250_000;

#[derive(Clone, Copy, PartialEq)]
pub enum LoadStrategy {
    /// The rows go into a scratch table, and the mode's changes are made from there. This is always right.
    Staged,
    /// The rows go straight into the table, which has none to compare them with.
    Direct,
    /// One statement creates the table with its rows, in place of any that is there.
    Recreate,
    /// Every row is deleted and inserted again, since all have changed. `updated` of them count as updates.
    Rewrite { updated: u64 },
}

/// Which of the quicker strategies are open to a table, whatever its delta finds.
pub struct Shortcuts {
    may_skip_staging: bool,
    pub recreates: bool,
}

impl Shortcuts {
    /// Finds the shortcuts for a table. `is_also_read` is set if the flow may read one of its own targets.
    pub fn of(target: &LoadedTable, is_also_read: bool) -> Result<Shortcuts> {
        let plan = target.plan;
        let creates_in_parallel = target.is_in_place && target.dialect().has(Feature::ParallelCreate);
        // A small result is computed in parallel only on its way into a scratch table.
        let is_faster_staged = creates_in_parallel && facts::is_summary(&plan.placement.root.plan);
        let may_skip_staging = plan.shape.copies_rows && !is_also_read && !must_be_staged(target) && !is_faster_staged;
        Ok(Shortcuts { may_skip_staging, recreates: creates_in_parallel && may_skip_staging && may_recreate(target)? })
    }

    pub fn choose(&self, target: &LoadedTable, request: &LoadRequest) -> Result<LoadStrategy> {
        Ok(match request.selection {
            _ if !self.may_skip_staging => LoadStrategy::Staged,
            _ if self.recreates => LoadStrategy::Recreate,
            _ if request.is_empty || !compares_rows(target) => LoadStrategy::Direct,
            Selection::AllUpdated(updated) if may_rewrite(target)? => LoadStrategy::Rewrite { updated },
            _ => LoadStrategy::Staged,
        })
    }

    pub fn may_stage(&self, target: &LoadedTable) -> bool {
        !self.may_skip_staging || compares_rows(target)
    }

    /// Whether the key is added after the rows, which is the faster way for a new table.
    pub fn adds_key_later(&self, target: &LoadedTable) -> bool {
        (target.plan.layout.existing.is_none() || self.recreates)
            && !target.table().key.is_empty()
            && self.may_skip_staging
            && target.dialect().has(Feature::LateKey)
    }
}

fn compares_rows(target: &LoadedTable) -> bool {
    matches!(target.plan.shape.old_rows, OldRows::Compared | OldRows::MatchedByKey)
}

/// Whether the rows must be checked, or the table would refuse them in bulk.
fn must_be_staged(target: &LoadedTable) -> bool {
    let table = target.table();
    let has_checks =
        [&target.at_risk, &target.unwritten(), &target.filled_if_null()].iter().any(|columns| !columns.is_empty());
    let refuses_bulk =
        target.may_point_ahead() && target.dialect().suspend_foreign_keys().is_some() || !table.row_security.is_empty();
    let plan = target.plan;
    let may_meet_other_rows = plan.managed.member.is_some()
        || plan.resent().is_some()
        || matches!(plan.key_in_other_scope, KeyInOtherScope::HasMoved | KeyInOtherScope::IsRefused);
    // Where DDL commits, a table that was filled in bulk cannot always be checked before the commit.
    let awaits_unique_index = plan.attachments.indexes.iter().any(|index| index.is_unique)
        && !target.dialect().has(Feature::TransactionalDdl);
    // A table that was filled with a hint cannot be read before the commit.
    let awaits_tests = !plan.tests.is_empty() && !target.dialect().grammar().load_hint.is_empty();
    has_checks
        || awaits_tests
        || refuses_bulk
        || may_meet_other_rows
        || awaits_unique_index
        || !is_key_safe(target)
        || !table.cascading.is_empty()
}

/// Whether the sources rule out a repeated or NULL key, or else the table's own key would refuse it.
fn is_key_safe(target: &LoadedTable) -> bool {
    let plan = target.plan;
    let has_same_key = target.table().key_columns().eq(&plan.key_columns()) && plan.layout.key_change.is_none();
    plan.key.is_empty() || plan.key_is_sure || has_same_key && target.dialect().has(Feature::LateKey)
}

/// Whether the result is large, and the table is new or would lose nothing but the rows that are to go anyway.
fn may_recreate(target: &LoadedTable) -> Result<bool> {
    let plan = target.plan;
    let layout = &plan.layout;
    let is_large = facts::estimated_rows(&plan.placement.root.plan).is_some_and(|rows| rows >= MANY_ROWS);
    if !is_large || layout.table.columns != plan.columns() || !plan.columns().iter().all(statement::can_create_filled) {
        return Ok(false);
    }
    let Some(table) = &layout.existing else { return Ok(layout.replaced_view.is_none()) };
    Ok(plan.shape.old_rows == OldRows::Cleared
        && !plan.managed.is_partial()
        && !layout.changes_table()
        && table.columns.iter().all(|column| layout::is_ours(column, table, layout.state.as_ref()))
        && target.database.recreate().map_or(Ok(false), |recreate| recreate.is_safe_to_recreate(table))?)
}

/// Whether deleting every row and inserting the result comes to the same as updating each.
fn may_rewrite(target: &LoadedTable) -> Result<bool> {
    let table = target.table();
    let is_plain = table.columns.len() == target.plan.loaded && table.referenced_by.is_empty();
    let config = target.plan.target;
    // The delta may count a change of a watermark that `audit` names, which is no update.
    let counts_updates = config.audit.is_empty() || !matches!(config.delta, Delta::Watermark { .. });
    let is_whole_table = config.mode.owns_table() && !target.plan.managed.is_partial();
    Ok(is_whole_table && counts_updates && is_plain && !target.database.may_have_triggers(&table.name)?)
}

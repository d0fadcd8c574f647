//! The edits that a Delta table cannot follow, since its columns keep their types and it has no key of its own.

use itertools::Itertools;

use super::keys;
use super::stored::StoredTable;
use super::types::family;
use super::unsettled::has_unsettled_type;
use crate::compile::layout::{self, Layout};
use crate::error::{Error, Result};

pub fn check(layout: &Layout, stored: &StoredTable) -> Result<()> {
    if stored.has_other_writers() {
        return Ok(());
    }
    check_types(layout, stored)?;
    check_key(layout, stored)
}

/// Within a family of types, each value arrives exactly or fails the load. Between two, its meaning could change.
fn check_types(layout: &Layout, stored: &StoredTable) -> Result<()> {
    let wanted = stored.wanted;
    for (position, (old, new)) in layout.columns.iter().zip(&layout.fresh).enumerate().take(wanted.loaded) {
        let is_ours = layout::is_ours(old, &stored.table, layout.state.as_ref());
        if is_ours
            && family(&old.ty) != family(&new.ty)
            && !has_unsettled_type(wanted.result, position, wanted.datastores)
        {
            let table = &wanted.target.table.value;
            let change = format!("column `{}` of {table} cannot change from {} to {}", old.name, old.ty, new.ty);
            return Err(Error::project(format!("{change}: downflow cannot retype a column of a Delta table"))
                .hint("cast the column back in the flow, give it a new name, or load a new table"));
        }
    }
    Ok(())
}

/// The rows that outlive the result must fit a new key, or one changed row would overwrite several.
fn check_key(layout: &Layout, stored: &StoredTable) -> Result<()> {
    let target = stored.wanted.target;
    let key = layout.names(stored.wanted.key);
    let is_same = layout.state.as_ref().is_some_and(|state| state.key.iter().sorted().eq(key.iter().sorted()));
    if is_same || !target.needs_key() || target.mode.keeps_the_past() || !stored.outlives_result() {
        return Ok(());
    }
    let Some(why) = stored.why_no_key(stored.scan(&stored.real, &key))? else { return Ok(()) };
    Err(Error::run(format!("{}: it has {why}", keys::refusal(stored, &key)))
        .hint("correct or delete those rows, or load a new table"))
}

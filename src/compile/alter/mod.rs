//! What a load must change in a table that is already there, and what it refuses to. Nothing here writes.

mod fixed;
mod keys;
mod past;
mod renaming;
mod stored;
mod types;
mod unsettled;

pub use keys::{KeyChange, owns_key};
pub use past::check_mode;
pub use renaming::{Renaming, find_renamed};
pub use types::{Retyping, StoredValues, family};
pub use unsettled::has_unsettled_type;

use super::layout::Layout;
use crate::error::Result;
use stored::StoredTable;
pub use stored::Wanted;

/// Makes the layout's types and keys follow the flow. Fails if the stored rows do not allow that.
pub fn follow(layout: &mut Layout, wanted: &Wanted) -> Result<()> {
    let Some(stored) = StoredTable::of(layout, wanted)? else { return Ok(()) };
    past::check_columns(layout, &stored)?;
    past::check_key(layout, &stored)?;
    let Some(database) = wanted.opened.store.database() else { return fixed::check(layout, &stored) };
    layout.key_change = keys::change(layout, &stored)?;
    types::follow(layout, &stored, database)?;
    keys::check_possible(layout, &stored, database)
}

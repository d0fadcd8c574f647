//! The one list of modes.

use super::change::Change;
use super::load::Load;
use super::shape::Shape;
use super::{append, apply, history, sync};
use crate::error::Result;
use crate::project::Mode;

/// Returns the shape of the table for a result with this key, whose first `loaded` columns are loaded.
pub fn shape(mode: Mode, key: &[usize], loaded: usize, surrogate_key: Option<String>) -> Shape {
    match mode {
        Mode::Sync | Mode::Upsert => sync::shape(key),
        Mode::Replace => append::shape_to_replace(key),
        Mode::Append => append::shape(key),
        Mode::History => history::shape(key, loaded, surrogate_key),
        Mode::Changes => super::changes::shape(key, loaded),
        Mode::Apply => apply::shape(key, loaded),
    }
}

/// Returns the changes of one load, in the order in which they must be made.
pub fn changes(mode: Mode, load: &Load) -> Result<Vec<Change>> {
    Ok(match mode {
        Mode::Sync | Mode::Upsert if load.is_new_table => vec![append::all_rows(load)],
        Mode::Sync => sync::sync(load),
        Mode::Upsert => sync::upsert(load),
        Mode::Replace => append::replace(load),
        Mode::Append => append::append(load),
        Mode::History => history::changes(load)?,
        Mode::Changes => super::changes::changes(load),
        Mode::Apply => apply::changes(load),
    })
}

//! The one list of modes.

use super::change::Change;
use super::load::Load;
use super::marks::ValidityColumns;
use super::shape::Shape;
use super::{append, apply, history, sync};
use crate::error::Result;
use crate::project::Mode;

/// What a target says of the columns that its mode adds.
#[derive(Default)]
pub struct OwnColumns {
    pub surrogate_key: Option<String>,
    pub validity: ValidityColumns,
}

/// Returns the shape of the table for a result with this key, whose first `loaded` columns are loaded.
pub fn shape(mode: Mode, key: &[usize], loaded: usize, own: OwnColumns) -> Shape {
    let shape = match mode {
        Mode::Sync | Mode::Upsert => sync::shape(key),
        Mode::Replace | Mode::View => append::shape_to_replace(key),
        Mode::Append => append::shape(key),
        Mode::History => history::shape(key, loaded, own.validity),
        Mode::Changes => super::changes::shape(key, loaded),
        Mode::Apply => apply::shape(key, loaded),
    };
    own.surrogate_key.into_iter().fold(shape, |shape, name| shape.with_surrogate_key(name, loaded))
}

/// Returns the changes of one load, in the order in which they must be made.
pub fn changes(mode: Mode, load: &Load) -> Result<Vec<Change>> {
    Ok(match mode {
        Mode::Sync | Mode::Upsert if load.is_new_table && load.surrogate_key.is_none() => vec![append::all_rows(load)],
        Mode::Sync => sync::sync(load),
        Mode::Upsert => sync::upsert(load),
        Mode::Replace => append::replace(load),
        Mode::Append => append::append(load),
        Mode::History => history::changes(load)?,
        Mode::Changes => super::changes::changes(load),
        Mode::Apply => apply::changes(load),
        Mode::View => vec![],
    })
}

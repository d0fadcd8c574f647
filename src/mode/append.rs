//! `append` and `replace`: rows are only added, after the table is cleared for `replace`.

use super::change::{self, Action, Change, Condition, Effect, Pairing};
use super::load::{KeyInOtherScope, Load};
use super::shape::{OldRows, Shape};

/// Returns the shape for `append`, whose target has a key only if its delta is a watermark.
pub fn shape(key: &[usize]) -> Shape {
    let old_rows = if key.is_empty() { OldRows::Ignored } else { OldRows::MatchedByKey };
    Shape { primary_key: key.to_vec(), old_rows, copies_rows: true, ..Shape::default() }
}

pub fn shape_to_replace(key: &[usize]) -> Shape {
    Shape { old_rows: OldRows::Cleared, ..shape(key) }
}

pub fn all_rows(load: &Load) -> Change {
    change::insert(&load.columns, Pairing::New, &[])
}

pub fn replace(load: &Load) -> Vec<Change> {
    let moved = (load.key_in_other_scope == KeyInOtherScope::HasMoved)
        .then(|| Change::new(Action::Delete { when: vec![Condition::HasNew(vec![])] }, Effect::Deletes));
    [Change::new(Action::Clear, Effect::Deletes)].into_iter().chain(moved).chain([all_rows(load)]).collect()
}

fn delete_resent(load: &Load) -> Vec<Change> {
    // A database limits the depth of a condition.
    const FILES_AT_ONCE: usize = 200;
    let Some((column, files)) = &load.resent else { return vec![] };
    let delete =
        |files: &[String]| Action::Delete { when: vec![Condition::OldIsOneOf(column.clone(), files.to_vec())] };
    files.chunks(FILES_AT_ONCE).map(|files| Change::new(delete(files), Effect::Deletes)).collect()
}

/// Inserts the rows whose key is new. The rows that are there already only have any new column filled.
pub fn append(load: &Load) -> Vec<Change> {
    if load.key.is_empty() {
        return delete_resent(load).into_iter().chain([all_rows(load)]).collect();
    }
    let mut unfilled = load.compared();
    unfilled.retain(|position| load.unfilled.contains(position));
    let unfilled = load.at(&unfilled);
    let fill = (!unfilled.is_empty()).then(|| change::update_changed(&unfilled, &unfilled, &[]));
    fill.into_iter().chain([change::insert(&load.columns, Pairing::Unmatched, &[])]).collect()
}

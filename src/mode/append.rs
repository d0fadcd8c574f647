//! `append` and `replace`: rows are only added, after the table is cleared for `replace`.

use itertools::Itertools;

use super::change::{self, Action, Change, Effect, Pairing};
use super::load::Load;
use super::shape::{OldRows, Shape};

/// An `append` target has a key only with a watermark.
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
    vec![Change::new(Action::Clear, Effect::Deletes), all_rows(load)]
}

/// In the rows that are there already, only a new column is filled.
pub fn append(load: &Load) -> Vec<Change> {
    if load.key.is_empty() {
        return vec![all_rows(load)];
    }
    let unfilled =
        load.at(&load.compared().into_iter().filter(|position| load.unfilled.contains(position)).collect_vec());
    let fill = (!unfilled.is_empty()).then(|| change::update_changed(&unfilled, &unfilled, &[]));
    fill.into_iter().chain([change::insert(&load.columns, Pairing::Unmatched, &[])]).collect()
}

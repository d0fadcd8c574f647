//! `sync` and `upsert`: only rows that differ are written.

use super::change::{self, Action, Change, Condition, Effect, Pairing};
use super::load::Load;
use super::shape::Shape;

pub fn shape(key: &[usize]) -> Shape {
    Shape { primary_key: key.to_vec(), copies_rows: true, ..Shape::default() }
}

pub fn sync(load: &Load) -> Vec<Change> {
    let repeated =
        (load.is_whole && load.may_repeat_keys).then(|| Change::new(Action::DeleteRepeated, Effect::Deletes));
    repeated.into_iter().chain(merge(load, Some(Condition::IsGone), &[])).collect()
}

pub fn upsert(load: &Load) -> Vec<Change> {
    merge(load, None, &[])
}

/// Deletes the old rows that meet `deleted`, and writes the new rows that meet `written`.
pub fn merge(load: &Load, deleted: Option<Condition>, written: &[Condition]) -> Vec<Change> {
    let delete = deleted.map(|deleted| Change {
        is_late: load.is_referenced,
        ..Change::new(Action::Delete { when: vec![deleted] }, Effect::Deletes)
    });
    let update = load.update(&load.compared(), written);
    let insert = Some(change::insert(&load.columns, Pairing::Unmatched, written));
    // Updating first frees unique values for other rows, and inserting first gives foreign keys something to point to.
    let in_order = if load.is_referenced { [delete, insert, update] } else { [delete, update, insert] };
    in_order.into_iter().flatten().chain(load.fill_load_times(written)).collect()
}

//! `sync` and `upsert`: only rows that differ are written.

use super::change::{self, Action, Change, Condition, Derivation, Effect, Pairing};
use super::load::{KeyInOtherScope, Load};
use super::shape::Shape;
use crate::plan::Field;
use crate::value::Column;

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
    let is_matched_in_scope = load.key_in_other_scope == KeyInOtherScope::IsAnotherRow;
    let matched = Vec::from_iter(is_matched_in_scope.then_some(Condition::OldIsInScope));
    let updated = [written, &matched].concat();
    let update = load.update(&load.compared(), &updated);
    let is_new = [written, &[Condition::LacksOld(matched)]].concat();
    let insert = match &load.surrogate_key {
        Some(number) => {
            let columns = [&load.columns[..], std::slice::from_ref(number)].concat();
            change::insert(&columns, Pairing::New, &[]).with_derived_rows()
        }
        None if is_matched_in_scope => change::insert(&load.columns, Pairing::New, &is_new),
        None => change::insert(&load.columns, Pairing::Unmatched, written),
    };
    // Updating first frees unique values for other rows, and inserting first gives foreign keys something to point to.
    let in_order = if load.is_referenced { [delete, Some(insert), update] } else { [delete, update, Some(insert)] };
    // The numbers are drawn before any row is deleted, so that no new row gets the number of one that goes.
    let number_new = load.surrogate_key.as_ref().map(|number| number_new_rows(load, number, is_new));
    let number_old = load.surrogate_key.clone().filter(|_| load.may_lack_numbers).map(Action::Number);
    let number_old = number_old.map(|action| Change::new(action, Effect::Nothing));
    let changes = [number_new].into_iter().chain(in_order).chain([number_old]);
    changes.flatten().chain(load.fill_load_times(&updated)).collect()
}

fn number_new_rows(load: &Load, number: &Column, when: Vec<Condition>) -> Change {
    let inputs = change::from_new(&load.columns).into_iter().map(|(column, term)| (Field::of(column), term));
    let inputs: Vec<_> = inputs.collect();
    let values = inputs.iter().map(|(field, _)| field.expr()).collect();
    Change::new(Action::Derive(Derivation { when, inputs, values, numbered: Some(number.clone()) }), Effect::Nothing)
}

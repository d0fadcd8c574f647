//! `changes`: one row is added for each changed key.
//!
//! The current rows are kept in a table of downflow's own, so that users may delete the changes that they have read.

use super::change::{Action, Change, Condition, Effect, Pairing, Receiver, Term};
use super::load::Load;
use super::shape::{CurrentRows, Shape};
use super::sync;
use crate::value::{Column, Type};

pub fn shape(key: &[usize], loaded: usize) -> Shape {
    Shape {
        own_columns: vec![Column::new("_op", Type::Text(Some(1))), Column::new("_run", Type::BigInt)],
        primary_key: [key, &[loaded + 1]].concat(),
        current_rows: CurrentRows::Apart,
        ..Shape::default()
    }
}

pub fn changes(load: &Load) -> Vec<Change> {
    let operation = &load.own_columns[0];
    let run = &load.own_columns[1];
    let restore = Action::RestoreFromLog { order: run.clone(), operation: operation.clone(), deleted: "D" };
    let restore = load.has_no_current_rows.then(|| Change::new(restore, Effect::Nothing));
    let log = |letter: &'static str, rows: Pairing, when: Vec<Condition>, effect: Effect| {
        let value = |(position, column): (usize, &Column)| match rows {
            Pairing::Old if load.key.contains(&position) => (column.clone(), Term::Old(column.clone())),
            Pairing::Old => (column.clone(), Term::Null),
            _ => (column.clone(), Term::New(column.clone())),
        };
        let own = [(operation.clone(), Term::Text(letter)), (run.clone(), Term::Integer(load.moment))];
        let values = load.columns.iter().enumerate().map(value).chain(own).collect();
        Change::new(Action::Insert { into: Receiver::Log, rows, values, when }, effect)
    };
    let logged = [
        log("I", Pairing::Unmatched, vec![], Effect::Inserts),
        log("U", Pairing::Matched, vec![Condition::Differs(load.at(&load.compared()))], Effect::Updates),
        log("D", Pairing::Old, vec![Condition::IsGone], Effect::Deletes),
    ];
    let followed = sync::merge(load, Some(Condition::IsGone), &[]);
    let uncounted = followed.into_iter().map(|change| Change { effect: Effect::Nothing, ..change });
    restore.into_iter().chain(logged).chain(uncounted).collect()
}

//! `history`: every version of a row is kept, valid while `valid_from <= t < valid_to`.

use itertools::Itertools;

use super::change::{self, Action, Change, Condition, Derivation, Effect, NewRows, Pairing, Term};
use super::load::Load;
use super::shape::{CurrentRows, Shape};
use crate::error::Result;
use crate::plan::{Expr, Field, Op};
use crate::value::{Column, Type, time};

/// A key's first version starts on 1900-01-01.
const BEGINNING: i64 = -25_567 * time::DAY;
const IS_CURRENT: &str = "is_current";

pub fn shape(key: &[usize], loaded: usize, surrogate_key: Option<String>) -> Shape {
    let mut own_columns = vec![
        Column::new("valid_from", Type::Timestamp),
        Column::new("valid_to", Type::Timestamp),
        Column::new(IS_CURRENT, Type::Bool),
    ];
    let version = [key, &[loaded]].concat();
    let current_rows = CurrentRows::Flagged(IS_CURRENT);
    let Some(name) = surrogate_key else {
        return Shape { own_columns, primary_key: version, current_rows, ..Shape::default() };
    };
    own_columns.push(Column::new(name, Type::BigInt));
    Shape { own_columns, primary_key: vec![loaded + 3], unique: version, current_rows, ..Shape::default() }
}

pub fn changes(load: &Load) -> Result<Vec<Change>> {
    let valid_from = &load.own_columns[0];
    let valid_to = &load.own_columns[1];
    let is_current = &load.own_columns[2];
    let starts_version = |position: &usize| {
        !load.unfilled.contains(position) && load.track.as_ref().is_none_or(|track| track.contains(position))
    };
    let (tracked, overwritten): (Vec<_>, Vec<_>) = load.compared().into_iter().partition(starts_version);
    let current = Condition::OldIsTrue(is_current.clone());
    let version_stays = [current.clone(), Condition::Same(load.at(&tracked))];
    let ending_at = |end: Term| vec![(valid_to.clone(), end), (is_current.clone(), Term::Bool(false))];

    let mut changes = Vec::from_iter(load.update(&overwritten, &version_stays));
    changes.extend(load.fill_load_times(&version_stays));
    let versions = new_versions(load, Condition::LacksOld(version_stays.into()))?;
    changes.push(Change::new(Action::Derive(versions), Effect::Nothing));
    let close = Action::UpdateOld {
        set: ending_at(Term::NotBeforeOld(load.moment, valid_from.clone())),
        when: vec![current.clone(), Condition::IsGone],
    };
    changes.push(Change::new(close, Effect::Deletes));
    let supersede = Action::Update { set: ending_at(Term::New(valid_from.clone())), when: vec![current] };
    let insert = change::insert(&[&load.columns[..], &load.own_columns].concat(), Pairing::New, &[]);
    let with_versions = |change| Change { new_rows: NewRows::Derived, ..change };
    changes.extend([Change::new(supersede, Effect::Supersedes), insert].map(with_versions));
    Ok(changes)
}

/// Makes a version from each new row that needs one, and from the latest bounds of its key.
fn new_versions(load: &Load, needs_version: Condition) -> Result<Derivation> {
    let bounds = load.own_columns[..2].iter().map(|bound| (bound.clone(), Term::HighestOld(bound.clone())));
    let inputs = change::from_new(&load.columns).into_iter().chain(bounds);
    let inputs = inputs.map(|(column, term)| (Field::of(column), term)).collect_vec();
    let as_time = |position: usize| inputs[position].0.expr().cast(Type::Timestamp);
    let moment = |micros: i64| Expr::literal(micros, Type::Timestamp);
    let last_from = as_time(load.columns.len());
    let last_to = as_time(load.columns.len() + 1);
    let wanted = load.effective.map_or(moment(load.moment), |position| as_time(position).or_else(moment(load.moment)));
    // Versions never overlap, and none is empty, whatever the effective dates are.
    let microsecond = Expr::literal("00:00:00.000001".to_owned(), Type::Interval);
    let just_after = Expr::call("add", vec![last_from.clone(), microsecond])?;
    let start = Expr::case(
        [(last_from.missing(), moment(BEGINNING))],
        Expr::new(Op::Greatest, vec![wanted, just_after, last_to], Type::Timestamp),
    );
    let loaded = inputs[..load.columns.len()].iter().map(|(field, _)| field.expr());
    let values = loaded.chain([start, Expr::null(Type::Timestamp), Expr::bool(true)]).collect();
    Ok(Derivation { when: vec![needs_version], inputs, values, numbered: load.own_columns.get(3).cloned() })
}

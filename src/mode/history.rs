//! `history`: every version of a row is kept, valid while `valid_from <= t < valid_to`.

use itertools::Itertools;

use super::change::{self, Action, Change, Condition, Derivation, Effect, NewRows, Pairing, Receiver, Term};
use super::load::Load;
use super::shape::{CurrentRows, Shape};
use crate::error::Result;
use crate::plan::{Comparison, Expr, Field, Op};
use crate::value::interval::Interval;
use crate::value::{Column, Type, time};

/// A key's first version starts on 1900-01-01.
const BEGINNING: i64 = -25_567 * time::DAY;
/// Other programs end a current version in a year such as 9000. Any time from 2999 on is taken for such an open end.
pub const FAR_FUTURE: i64 = 375_835 * time::DAY;
pub const VALID_FROM: &str = "valid_from";
pub const IS_CURRENT: &str = "is_current";

pub fn shape(key: &[usize], loaded: usize, surrogate_key: Option<String>) -> Shape {
    let mut own_columns = vec![
        Column::new(VALID_FROM, Type::Timestamp),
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

/// The columns that say when a version is valid.
struct Validity<'a> {
    from: &'a Column,
    to: &'a Column,
    is_current: &'a Column,
}

fn old(column: &Column) -> Term {
    Term::Old(column.clone())
}

fn new(column: &Column) -> Term {
    Term::New(column.clone())
}

impl Validity<'_> {
    fn is_current(&self) -> Condition {
        Condition::OldIsTrue(self.is_current.clone())
    }

    fn ends(&self, comparison: Comparison, time: Term) -> Condition {
        Condition::Compares(self.to.clone(), old(self.to), comparison, time)
    }

    /// Picks the closed versions that are valid at some time after `time`.
    fn reaches_past(&self, time: Term) -> Vec<Condition> {
        vec![self.ends(Comparison::Greater, time), self.ends(Comparison::Greater, old(self.from))]
    }

    /// A version that would only have started after `time` stays, and is valid at no time.
    fn ending_at(&self, time: Term) -> Vec<(Column, Term)> {
        let end = Term::Greater([old(self.from), time].into());
        vec![(self.to.clone(), end), (self.is_current.clone(), Term::Bool(false))]
    }

    /// Returns the least time by which two starts can differ, in microseconds.
    fn tick(&self) -> i64 {
        match self.from.ty {
            Type::Date => time::DAY,
            _ if self.from.is(|native| native.second_digits.is_some()) => time::SECOND,
            _ => 1,
        }
    }
}

pub fn changes(load: &Load) -> Result<Vec<Change>> {
    let validity = Validity { from: &load.own_columns[0], to: &load.own_columns[1], is_current: &load.own_columns[2] };
    let starts_version = |position: &usize| {
        !load.unfilled.contains(position) && load.track.as_ref().is_none_or(|track| track.contains(position))
    };
    let (tracked, overwritten): (Vec<_>, Vec<_>) = load.compared().into_iter().partition(starts_version);
    let mut version_stays = vec![validity.is_current(), Condition::Same(load.at(&tracked))];
    // An effective date that is corrected backwards changes the past, even where no other change of it counts.
    if let Some(position) = load.effective.filter(|position| overwritten.contains(position)) {
        let date = &load.columns[position];
        let is_not_earlier = Condition::Compares(date.clone(), new(date), Comparison::GreaterOrEqual, old(date));
        let ways = [is_not_earlier, Condition::OldIsNull(date.clone()), Condition::NewIsNull(date.clone())];
        version_stays.push(Condition::Any(ways.map(|way| vec![way]).into()));
    }

    let mut changes = Vec::from_iter(load.update(&overwritten, &version_stays));
    changes.extend(load.fill_load_times(&version_stays));
    let versions = new_versions(load, &validity, Condition::LacksOld(version_stays))?;
    changes.push(Change::new(Action::Derive(versions), Effect::Nothing));
    if !load.is_new_table {
        changes.extend(close_gone_keys(load, &validity));
        changes.extend(make_room(load, &validity).into_iter().map(with_versions));
    }
    let mut values = change::from_new(&[&load.columns[..], &load.own_columns].concat());
    values[load.columns.len() + 1].1 = load.open_end.map_or(Term::Null, Term::Time);
    let insert = Action::Insert { into: Receiver::Current, rows: Pairing::New, values, when: vec![] };
    changes.push(with_versions(Change::new(insert, Effect::Inserts)));
    Ok(changes)
}

fn with_versions(change: Change) -> Change {
    Change { new_rows: NewRows::Derived, ..change }
}

fn close_gone_keys(load: &Load, validity: &Validity) -> [Change; 2] {
    let now = Term::Time(load.moment);
    let close = |mut when: Vec<Condition>, effect| {
        when.push(Condition::IsGone);
        Change::new(Action::UpdateOld { set: validity.ending_at(now.clone()), when }, effect)
    };
    [close(vec![validity.is_current()], Effect::Deletes), close(validity.reaches_past(now.clone()), Effect::Nothing)]
}

/// Ends the old versions of a key where its new one starts.
fn make_room(load: &Load, validity: &Validity) -> Vec<Change> {
    let start = new(validity.from);
    let update = |set, when, effect| Change::new(Action::Update { set, when }, effect);
    let may_start_together = load.has_unique_starts && (load.effective.is_some() || validity.tick() > 1);
    let step_aside = may_start_together.then(|| {
        let is_in_the_way =
            Condition::Compares(validity.from.clone(), old(validity.from), Comparison::Equal, start.clone());
        let unused_time = [validity.from, validity.to].map(|bound| (bound.clone(), new(validity.to)));
        update(unused_time.into(), vec![is_in_the_way], Effect::Nothing)
    });
    let supersede = update(validity.ending_at(start.clone()), vec![validity.is_current()], Effect::Supersedes);
    let cut_short = update(validity.ending_at(start.clone()), validity.reaches_past(start), Effect::Nothing);
    step_aside.into_iter().chain([supersede, cut_short]).collect()
}

/// Makes a version from each new row that needs one. Its `valid_to` is a time at which none of its key's versions starts.
fn new_versions(load: &Load, validity: &Validity, needs_version: Condition) -> Result<Derivation> {
    let highest = |name: &str, bound: &Column, when| (bound.renamed(name), Term::HighestOld(bound.clone(), when));
    let has_ended = vec![
        validity.ends(Comparison::Greater, old(validity.from)),
        validity.ends(Comparison::Less, Term::Time(FAR_FUTURE)),
    ];
    let bounds = [
        highest("_last_start", validity.from, vec![]),
        highest("_current_start", validity.from, vec![validity.is_current()]),
        highest("_last_end", validity.to, has_ended),
    ];
    let inputs = change::from_new(&load.columns).into_iter().chain(bounds);
    let inputs = inputs.map(|(column, term)| (Field::of(column), term)).collect_vec();
    let as_time = |position: usize| inputs[position].0.expr().cast(Type::Timestamp);
    let moment = |micros: i64| Expr::literal(micros, Type::Timestamp);
    let latest = |times: Vec<Expr>| Expr::new(Op::Greatest, times, Type::Timestamp);
    let later_by = |time: Expr, micros: i64| {
        Expr::call(
            "add",
            vec![time, Expr::literal(Interval { micros, ..Interval::default() }.to_string(), Type::Interval)],
        )
    };
    let [last_start, current_start, last_end] = [0, 1, 2].map(|bound| as_time(load.columns.len() + bound));
    let wanted = match load.effective {
        Some(position) => latest(vec![as_time(position).or_else(moment(load.moment)), moment(BEGINNING)]),
        // A start that is less than a day ahead comes from another clock or zone, and not from an effective date.
        None => {
            let is_recent = current_start.clone().compare(Comparison::Less, moment(load.moment + time::DAY));
            Expr::case(
                [(is_recent, latest(vec![moment(load.moment), later_by(current_start.clone(), 1)?]))],
                moment(load.moment),
            )
        }
    };
    // A key that comes back does not undo the versions that it had before it was deleted.
    let comes_back = (current_start.missing(), latest(vec![wanted.clone(), last_end]));
    let start = Expr::case([(last_start.clone().missing(), moment(BEGINNING)), comes_back], wanted);
    let loaded = inputs[..load.columns.len()].iter().map(|(field, _)| field.expr());
    let values = loaded.chain([start, later_by(last_start, validity.tick())?, Expr::bool(true)]).collect();
    Ok(Derivation { when: vec![needs_version], inputs, values, numbered: load.own_columns.get(3).cloned() })
}

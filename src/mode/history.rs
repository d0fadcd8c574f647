//! `history`: every version of a row is kept, valid while `valid_from <= t < valid_to`.

use itertools::Itertools;

use super::change::{self, Action, Change, Condition, Derivation, Effect, Pairing, Receiver, Term};
use super::load::Load;
use super::marks::{BEGINNING, CurrentMark, Marks, ValidityColumns};
use super::shape::{CurrentRows, Shape};
use crate::error::Result;
use crate::plan::{Comparison, Expr, Field, Op};
use crate::value::interval::Interval;
use crate::value::{Column, Type, time};

pub fn shape(key: &[usize], loaded: usize, validity: ValidityColumns) -> Shape {
    let bounds = [validity.from, validity.to].map(|name| Column::new(name, Type::Timestamp));
    Shape {
        own_columns: bounds.into_iter().chain(validity.flag).collect(),
        primary_key: [key, &[loaded]].concat(),
        current_rows: CurrentRows::Marked,
        ..Shape::default()
    }
}

/// The columns that say when a version is valid.
struct Validity<'a> {
    from: &'a Column,
    to: &'a Column,
    flag: Option<&'a Column>,
    marks: &'a Marks,
}

fn old(column: &Column) -> Term {
    Term::Old(column.clone())
}

fn new(column: &Column) -> Term {
    Term::New(column.clone())
}

impl Validity<'_> {
    fn is_current(&self) -> Condition {
        match (self.flag, &self.marks.current) {
            (Some(flag), CurrentMark::TrueFlag) => Condition::OldIsTrue(flag.clone()),
            (Some(flag), _) => Condition::Compares(flag.clone(), old(flag), Comparison::Equal, self.flag_for(true)),
            (None, _) => Condition::Any(vec![
                vec![Condition::OldIsNull(self.to.clone())],
                vec![self.ends(Comparison::GreaterOrEqual, Term::Time(self.marks.far_future()))],
            ]),
        }
    }

    fn flag_for(&self, is_current: bool) -> Term {
        match &self.marks.current {
            CurrentMark::Flags(flags) => Term::Constant(flags[usize::from(!is_current)].clone()),
            _ => Term::Bool(is_current),
        }
    }

    fn open_end(&self) -> Term {
        self.marks.open_end.map_or(Term::Null, Term::Time)
    }

    /// Gives the current versions the open end that the flow now asks for.
    fn renew_open_end(&self) -> Option<Change> {
        let has_former = match self.marks.former_open_end? {
            Some(former) => self.ends(Comparison::Equal, Term::Time(former)),
            None => Condition::OldIsNull(self.to.clone()),
        };
        let when = self.flag.map(|_| self.is_current()).into_iter().chain([has_former]).collect();
        Some(Change::new(Action::UpdateOld { set: vec![(self.to.clone(), self.open_end())], when }, Effect::Nothing))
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
        let flag = self.flag.map(|flag| (flag.clone(), self.flag_for(false)));
        [(self.to.clone(), end)].into_iter().chain(flag).collect()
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
    let own = &load.own_columns;
    let flag = own.get(2).filter(|_| load.marks.current != CurrentMark::OpenEnd);
    let validity = Validity { from: &own[0], to: &own[1], flag, marks: &load.marks };
    let starts_version = |position: &usize| {
        let is_tracked = load.track.as_ref().is_none_or(|track| track.contains(position));
        is_tracked && !load.unfilled.contains(position) && !load.overwritten.contains(position)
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

    let mut changes = Vec::from_iter(validity.renew_open_end());
    changes.extend(load.update(&overwritten, &version_stays));
    changes.extend(load.fill_load_times(&version_stays));
    let versions = new_versions(load, &validity, Condition::LacksOld(version_stays))?;
    changes.push(Change::new(Action::Derive(versions), Effect::Nothing));
    if !load.is_new_table {
        changes.extend(overwrite_past(load));
        changes.extend(close_gone_keys(load, &validity));
        changes.extend(make_room(load, &validity).into_iter().map(Change::with_derived_rows));
    }
    let mut values = change::from_new(&[&load.columns[..], &load.own_columns].concat());
    values[load.columns.len() + 1].1 = validity.open_end();
    let insert = Action::Insert { into: Receiver::Current, rows: Pairing::New, values, when: vec![] };
    changes.push(Change::new(insert, Effect::Inserts).with_derived_rows());
    Ok(changes)
}

/// Writes the columns of `overwrite` into all the other versions of a key, which has been counted already.
fn overwrite_past(load: &Load) -> Option<Change> {
    let columns = load.at(&load.overwritten);
    (!columns.is_empty()).then(|| Change { effect: Effect::Nothing, ..change::update_changed(&columns, &columns, &[]) })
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
    let is_in_the_way =
        Condition::Compares(validity.from.clone(), old(validity.from), Comparison::Equal, start.clone());
    let [unused_start, unused_end] = [validity.from, validity.to].map(|bound| (bound.clone(), new(validity.to)));
    // Without a flag, a current version must keep its open end until it is superseded.
    let current_steps_aside = validity.flag.is_none().then(|| {
        update(vec![unused_start.clone()], vec![is_in_the_way.clone(), validity.is_current()], Effect::Nothing)
    });
    let any_steps_aside = update(vec![unused_start, unused_end], vec![is_in_the_way], Effect::Nothing);
    let step_aside = current_steps_aside.into_iter().chain([any_steps_aside]).filter(|_| may_start_together);
    let supersede = update(validity.ending_at(start.clone()), vec![validity.is_current()], Effect::Supersedes);
    let cut_short = update(validity.ending_at(start.clone()), validity.reaches_past(start), Effect::Nothing);
    step_aside.chain([supersede, cut_short]).collect()
}

/// Makes a version from each new row that needs one. Its `valid_to` is a time at which none of its key's versions starts.
fn new_versions(load: &Load, validity: &Validity, needs_version: Condition) -> Result<Derivation> {
    let highest = |name: &str, bound: &Column, when| (bound.renamed(name), Term::HighestOld(bound.clone(), when));
    let has_ended = vec![
        validity.ends(Comparison::Greater, old(validity.from)),
        validity.ends(Comparison::Less, Term::Time(load.marks.far_future())),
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
    let flag = validity.flag.map(|flag| match &load.marks.current {
        CurrentMark::Flags([current, _]) => Expr::literal(current.clone(), flag.ty.unbounded()),
        _ => Expr::bool(true),
    });
    let values = loaded.chain([start, later_by(last_start, validity.tick())?]).chain(flag).collect();
    Ok(Derivation { when: vec![needs_version], inputs, values, numbered: load.surrogate_key.clone() })
}

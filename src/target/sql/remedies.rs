//! Clears the way for a statement that a constraint refuses only because rows are written one after another.
//!
//! The table as the load leaves it meets every constraint, or the load fails. But on the way there, a unique value may
//! move to another row, or a row may come before the one that it points to.

use itertools::Itertools;

use super::action::{Remedy, SqlAction};
use super::lower::Lowering;
use super::table::with_types_of;
use crate::error::{Cause, Result};
use crate::mode::{Action, Change, Condition, Effect, NewRows, Pairing, Term};
use crate::place::Fragment;
use crate::plan::catalog::Table;
use crate::plan::{Expr, Field};
use crate::sql::merge::{InsertedRows, Merge};
use crate::sql::statement;
use crate::store::constraints::ForeignKey;
use crate::value::{Column, Type};

pub struct Remedies<'a> {
    lowering: &'a Lowering<'a>,
    /// The rows that the mode updates meet these conditions.
    updated: Option<&'a [Condition]>,
    /// The rows that are deleted only after all others are written meet these.
    deleted_late: Option<&'a [Condition]>,
}

impl<'a> Remedies<'a> {
    pub fn new(lowering: &'a Lowering, changes: &'a [Change]) -> Self {
        let updated = changes.iter().find_map(|change| match &change.action {
            Action::Update { when, .. } if change.effect == Effect::Updates => Some(&when[..]),
            _ => None,
        });
        let deleted_late = changes.iter().find_map(|change| match &change.action {
            Action::Delete { when } if change.is_late => Some(&when[..]),
            _ => None,
        });
        Remedies { lowering, updated, deleted_late }
    }

    fn table(&self) -> &'a Table {
        self.lowering.target.table()
    }

    fn merge(&self) -> Merge<'a> {
        self.lowering.merge(NewRows::Read)
    }

    fn is_referenced(&self) -> bool {
        !self.table().referenced_by.is_empty()
    }

    /// Returns the loaded columns outside the key that pass `test`.
    fn loaded(&self, test: impl Fn(&Column) -> bool) -> Vec<Column> {
        let columns = self.lowering.target.plan.columns().iter();
        columns.filter(|column| !self.lowering.key.contains(column) && test(column)).cloned().collect()
    }

    /// Returns the actions for one change, with what they need of help.
    pub fn around(&self, change: &Change, actions: Vec<SqlAction>) -> Result<Vec<SqlAction>> {
        let mut helped = Vec::new();
        let remedies = match &change.action {
            Action::Update { .. } if change.effect == Effect::Updates => {
                let fixed = self.loaded(|column| self.lowering.target.is_fixed(column));
                helped.extend(if self.is_referenced() { vec![] } else { self.reinsert(fixed)? });
                vec![self.free_unique_values()?]
            }
            // Elsewhere, the inserts come after the deletes and updates that free a value.
            Action::Insert { .. } if self.is_referenced() => {
                vec![self.free_unique_values()?, self.suspend_foreign_keys()]
            }
            Action::Delete { when } => vec![self.delete_children_first(when)?],
            _ => vec![],
        };
        let mut remedies = remedies.into_iter().flatten().filter(|remedy| !remedy.before.is_empty()).collect_vec();
        // Without a second try, the way is cleared beforehand. That cannot be done to rows that others point to.
        if !self.lowering.target.dialect().grammar().survives_failed_statements {
            helped.extend(remedies.drain(..).filter(|_| !self.is_referenced()).flat_map(|remedy| remedy.before));
        }
        helped.extend(actions.into_iter().map(|action| match action {
            SqlAction::Execute { sql, effect, .. } if !remedies.is_empty() => {
                SqlAction::Attempt { sql, effect, remedies: std::mem::take(&mut remedies) }
            }
            other => other,
        }));
        Ok(helped)
    }

    fn suspend_foreign_keys(&self) -> Option<Remedy> {
        let target = self.lowering.target;
        let suspension = target.dialect().suspend_foreign_keys().filter(|_| target.may_point_ahead())?;
        let after = suspension.end.into_iter().map(|sql| SqlAction::execute(sql.into())).collect();
        Some(Remedy { cause: Cause::ForeignKey, before: vec![SqlAction::SuspendForeignKeys(suspension.start)], after })
    }

    /// Takes the links off the rows that are to go. Where a link cannot be NULL, the rows are deleted from the leaves up.
    fn delete_children_first(&self, when: &[Condition]) -> Result<Option<Remedy>> {
        let target = self.lowering.target;
        let checks_each_row = target.dialect().suspend_foreign_keys().is_some();
        if !checks_each_row || target.keeps_current_rows_apart() {
            return Ok(None);
        }
        let table = self.table();
        let merge = self.merge();
        let conditions = self.lowering.conditions(&merge, when)?;
        let column = |name: &String| table.column_for(name).map(|position| &table.columns[position]);
        let links = |key: &'a ForeignKey| {
            key.columns.iter().filter_map(column).zip(key.parent_columns.iter().filter_map(column))
        };
        let may_unlink = |link: &Column| !target.constraints.not_null.contains(&link.name);
        let mut before = Vec::new();
        let mut is_leaf = Vec::new();
        for key in target.constraints.foreign_keys.iter().filter(|key| key.parent == table.name) {
            match links(key).find(|(link, _)| may_unlink(link)) {
                Some((link, _)) => {
                    let set = [(link.clone(), Term::Null)];
                    before.push(SqlAction::execute(
                        merge.update_old(&self.lowering.assignments(&merge, &set)?, &conditions),
                    ));
                }
                None => is_leaf.push(merge.is_leaf(&links(key).collect_vec())),
            }
        }
        if !is_leaf.is_empty() {
            before.push(SqlAction::Repeat {
                sql: merge.delete(&[conditions, is_leaf].concat()),
                effect: Effect::Deletes,
            });
        }
        Ok(Some(Remedy { cause: Cause::ForeignKey, before, after: vec![] }))
    }

    fn free_unique_values(&self) -> Result<Option<Remedy>> {
        let target = self.lowering.target;
        let is_in_index = |index: &[String], column: &Column| index.is_empty() || index.contains(&column.name);
        let indexes = target.constraints.unique.iter().filter(|_| target.mirrors_rows());
        // An index that has the whole key can hold no value twice.
        let indexes = indexes.filter(|index| !self.lowering.key.iter().all(|part| index.contains(&part.name)));
        let movable = indexes.map(|index| self.loaded(|column| is_in_index(index, column))).collect_vec();
        let before = match self.is_referenced() {
            true => movable.into_iter().map(|columns| self.park(columns)).flatten_ok().try_collect()?,
            false => self.reinsert(movable.into_iter().flatten().unique_by(|column| column.name.clone()).collect())?,
        };
        Ok(Some(Remedy { cause: Cause::UniqueIndex, before, after: vec![] }))
    }

    /// Creates a scratch table for some of the table's columns, which must include its key.
    fn scratch(&self, purpose: &str, columns: &[Column]) -> (Table, SqlAction) {
        let target = self.lowering.target;
        let key = self.lowering.key.iter().filter_map(|part| columns.iter().position(|column| column == part));
        let declared = columns.iter().map(|column| target.dialect().declare(column, 0));
        let table = target.scratch(purpose, declared.collect(), key.collect());
        let sql = statement::create(target.dialect(), &table, false);
        (table.clone(), SqlAction::CreateTable { table, sql })
    }

    fn updated_in(&self, columns: Vec<Column>) -> Option<Vec<Condition>> {
        self.updated.filter(|_| !columns.is_empty()).map(|when| [when, &[Condition::Differs(columns)]].concat())
    }

    /// Updates the rows in which one of `changed` differs by deleting them all and inserting them again. The columns that
    /// are not loaded keep their values. No foreign key may point to the table.
    fn reinsert(&self, changed: Vec<Column>) -> Result<Vec<SqlAction>> {
        let Some(when) = self.updated_in(changed) else { return Ok(vec![]) };
        let loaded = self.lowering.target.plan.columns();
        let is_written = |column: &&Column| !column.is(|native| native.generated);
        let held =
            self.table().columns.iter().filter(|column| is_written(column) || self.lowering.key.contains(column));
        let held = held.cloned().collect_vec();
        let (rows, create) = self.scratch("moved", &held);
        let term = |column: &Column| {
            if loaded.contains(column) { Term::New(column.clone()) } else { Term::Old(column.clone()) }
        };
        let values = rows.columns.iter().cloned().zip(held.iter().map(term)).collect_vec();
        let fill = self.lowering.insert(&self.merge(), &rows, Pairing::Matched, &values, &when)?;
        let moved = Merge { rows: &rows, ..self.merge() };
        let insert = moved.insert(&held.iter().filter(is_written).cloned().collect_vec(), InsertedRows::New, &[]);
        Ok(vec![
            create,
            SqlAction::execute(fill),
            SqlAction::execute(moved.delete(&[moved.is_among(&rows, &[])])),
            SqlAction::Execute { sql: insert, effect: Effect::Updates, note: "" },
        ])
    }

    /// Returns a value for the column that no other row has, from the row's `number`.
    fn stand_in(&self, column: &Column, number: Expr) -> Result<Option<Expr>> {
        let target = self.lowering.target;
        let plus = |one: Expr, other: Expr| Expr::call("add", vec![one, other]);
        let highest = |table: &Table| Expr::call("abs", vec![Lowering::highest(table, column)?]);
        Ok(match &column.ty {
            _ if column.is(|native| native.generated) || target.is_fixed(column) => None,
            _ if !target.constraints.not_null.contains(&column.name) => Some(Expr::null(column.ty.unbounded())),
            ty if ty.is_text() => Some(Expr::concat([Expr::text("~"), number.cast(Type::TEXT)])),
            ty if ty.is_number() => Some(plus(plus(highest(self.table())?, highest(self.lowering.rows)?)?, number)?),
            _ => None,
        })
    }

    /// Gives the rows that are about to change in one of an index's `columns`, or to go, a value that is in nobody's way.
    fn park(&self, columns: Vec<Column>) -> Result<Vec<SqlAction>> {
        let target = self.lowering.target;
        let key = &self.lowering.key;
        let number = Field::new("number", Type::BigInt);
        let stand_ins =
            columns.iter().map(|column| Ok(self.stand_in(column, number.expr())?.map(|value| (column, value))));
        let stand_ins: Vec<_> = stand_ins.flatten_ok().collect::<Result<_>>()?;
        let Some((column, value)) = stand_ins.into_iter().min_by_key(|(_, value)| value.constant().is_none()) else {
            return Ok(vec![]);
        };
        let (keys, create) = self.scratch("held", key);
        let old_key = keys.columns.iter().cloned().zip(key.iter().cloned().map(Term::Old)).collect_vec();
        let changing = self.updated_in(columns.clone()).map(|when| (Pairing::Matched, when));
        let mut actions = vec![create];
        for (rows, when) in changing.into_iter().chain(self.deleted_late.map(|when| (Pairing::Old, when.to_vec()))) {
            actions.push(SqlAction::execute(self.lowering.insert(&self.merge(), &keys, rows, &old_key, &when)?));
        }
        let (parked, _) = self.scratch("parked", &[key, std::slice::from_ref(column)].concat());
        let numbered = keys.scan().window(vec![(number, Expr::row_number(vec![], vec![]))]);
        let values = numbered.fields[..key.len()].iter().map(Field::expr).chain([value]).collect_vec();
        let rows = numbered.project(values.into_iter().map(|value| (Field::new("value", value.ty.clone()), value)));
        let rows = Fragment::in_datastore(&target.plan.opened.name, with_types_of(rows, &parked.columns));
        let merge = Merge { rows: &parked, ..self.merge() };
        let set = self.lowering.settable(&[(column.clone(), Term::New(column.clone()))]);
        let update = merge.update(&self.lowering.assignments(&merge, &set)?, &[]);
        actions.extend([SqlAction::Restage { rows, into: parked.clone() }, SqlAction::execute(update)]);
        Ok(actions)
    }
}

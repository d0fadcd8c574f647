//! A target's rows before and after a load, as queries. Tests of files and views read these, and so does a dry run.

use itertools::Itertools;

use super::alter::StoredValues;
use super::{FlowPlan, TargetPlan};
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind};
use crate::plan::rules::replace_tables::{self, column_as};
use crate::plan::{Comparison, Expr, Field, JoinKind, Op, Plan, SetOperator};
use crate::project::Mode;
use crate::value::{Column, Type};

/// Gives the rows these columns, by name.
fn arranged(rows: Plan, columns: &[Column]) -> Plan {
    let item = |column: &Column| {
        let value = column_as(&rows, &column.name, &column.ty);
        (Field::new(&column.name, value.ty.clone()), value)
    };
    let items = columns.iter().map(item).collect_vec();
    rows.project(items)
}

fn union(one: Plan, other: Plan) -> Plan {
    let fields =
        one.fields.iter().map(|field| Field::new(&field.column.name, field.column.ty.unbounded())).collect_vec();
    let unbounded = |rows: Plan| {
        let values = rows.fields.iter().map(|field| field.expr().cast(field.column.ty.unbounded())).collect_vec();
        rows.project(fields.iter().map(Field::renewed).zip(values))
    };
    Plan::set(SetOperator::Union, true, vec![unbounded(one), unbounded(other)], fields.clone())
}

/// Returns the `rows` whose key none of `others` has.
fn without_keys_of(rows: Plan, others: Plan, key: &[Column]) -> Plan {
    let part = |side: &Plan, column: &Column| column_as(side, &column.name, &column.ty).cast(column.ty.unbounded());
    let pairs = key.iter().map(|column| part(&rows, column).compare(Comparison::Equal, part(&others, column)));
    let is_same_key = Expr::and(pairs.collect_vec());
    let is_alone = key.iter().take(1).map(|column| part(&others, column).missing()).collect_vec();
    let fields = rows.fields.clone();
    rows.join(JoinKind::Left, others, is_same_key).filter(is_alone).select(&fields)
}

impl TargetPlan<'_> {
    /// Whether the load leaves rows in a table, where they can be read before the commit.
    pub fn fills_a_table(&self) -> bool {
        self.opened.holds_tables() && self.view.is_none()
    }

    /// Returns the rows of `stored`, which is the target or holds its current rows, with the columns that the load
    /// will give the target.
    pub fn as_altered(&self, stored: &Table) -> Plan {
        let layout = &self.layout;
        let mut stored = stored.clone();
        let is_untyped = stored.kind == TableKind::Untyped;
        for column in stored.columns.iter_mut().filter(|_| is_untyped) {
            let planned = layout.table.column_for(&column.name).map(|position| &layout.table.columns[position]);
            column.ty = planned.map_or(column.ty.clone(), |planned| planned.ty.unbounded());
        }
        let scan = Plan::scan(stored.into(), self.result.origin.clone());
        let renamed = |field: &Field| {
            let mut pairs = layout.renaming.iter().flat_map(|renaming| &renaming.columns);
            let name = pairs.find(|(old, _)| *old == field.column.name).map_or(&field.column.name, |(_, new)| new);
            let mut cleared =
                layout.retyped.iter().filter(|change| matches!(change.values, StoredValues::AreCleared { .. }));
            let is_kept = !cleared.any(|change| change.new.name == *name);
            is_kept.then(|| (Field::of(field.column.renamed(name)), field.expr()))
        };
        let items = scan.fields.iter().filter_map(renamed).collect_vec();
        arranged(scan.project(items), &layout.table.columns)
    }

    /// Returns the rows that the target has now, unless it does not exist.
    pub fn stored_rows(&self) -> Option<Plan> {
        let renamed = self.layout.renaming.as_ref().map(|renaming| &renaming.stored);
        renamed.or(self.layout.existing.as_ref()).map(|table| self.as_altered(table))
    }

    /// Returns `result` with the names and types of the target's columns, and then any that only steer the mode.
    pub fn as_loaded(&self, result: Plan) -> Plan {
        let steering = result.columns()[self.loaded..].to_vec();
        let columns = [self.columns(), &steering].concat();
        let named = result.fields.iter().zip(&columns).map(|(field, to)| Field::of(field.column.renamed(&to.name)));
        let named = named.collect_vec();
        arranged(result.known_as(&named), &columns)
    }

    /// Returns the condition for those of the `loaded` rows that delete their key, under `apply`.
    pub fn is_deletion(&self, loaded: &Plan) -> Option<Expr> {
        Some(loaded.fields[self.shape.operation?].expr().compare(Comparison::Same, Expr::text("D")))
    }

    /// Returns the condition for those of the `stored` rows whose file has been sent again, if any has.
    pub fn is_resent(&self, stored: &Plan) -> Option<Expr> {
        let (column, files) = self.resent()?;
        let file = column_as(stored, &column.name, &Type::TEXT).cast(Type::TEXT);
        Some(Expr::new(Op::InList, [file].into_iter().chain(files.iter().map(Expr::text)).collect(), Type::Bool))
    }

    /// Returns the target's rows as a load of `result` would leave them. For a table with values or rows that only
    /// the load itself decides on, such as versions or surrogate keys, it returns `None`. A file in mode
    /// `changes` stands for its current rows here, since its reader may have taken any of the changes away.
    pub fn rows_afterwards(&self, result: Plan) -> Option<Plan> {
        let columns = &self.layout.table.columns;
        let keeps_load_times = self.target.needs_key() && !self.load_times.is_empty() && self.layout.existing.is_some();
        if self.fills_a_table() && (columns.len() > self.loaded || self.managed.is_partial() || keeps_load_times) {
            return None;
        }
        let result = self.as_loaded(result).share("result");
        let loaded = Plan::read(&result);
        let is_written = self.is_deletion(&loaded).map(Expr::negated);
        let written = arranged(loaded.filter(is_written), columns);
        let key = self.key_columns();
        Some(match (self.target.mode, self.stored_rows()) {
            (Mode::Sync | Mode::Replace | Mode::View | Mode::Changes, _) | (_, None) => written,
            (Mode::Append, Some(stored)) if key.is_empty() => {
                let is_kept = self.is_resent(&stored).map(|is_resent| is_resent.or_else(Expr::bool(false)).negated());
                union(stored.filter(is_kept), written)
            }
            (Mode::Append, Some(stored)) => union(stored, without_keys_of(written, self.stored_rows()?, &key)),
            (_, Some(stored)) => union(without_keys_of(stored, Plan::read(&result), &key), written),
        })
    }
}

impl FlowPlan<'_> {
    /// Has a test read the flow's files and views as they will be, since those cannot be read before the commit.
    pub fn readable_before_commit(&self, test: Plan) -> Result<Plan> {
        replace_tables::apply(test, |table| {
            let target = self.targets.iter().find(|target| !target.fills_a_table() && target.layout.table == *table);
            Ok(target.and_then(|target| target.rows_afterwards(target.result.clone())))
        })
    }
}

//! Which of a table's rows a load is about. Those outside its `scope`, and the unknown member, are left alone.

use std::collections::HashMap;

use super::layout::Layout;
use super::member::UnknownMember;
use super::scope::BoundScope;
use crate::error::{Error, Result};
use crate::mode::marks::{CurrentMark, Marks};
use crate::plan::catalog::Table;
use crate::plan::{Expr, Field, Plan};
use crate::sql::merge::OLD;
use crate::sql::statement::{self, RowsOf};
use crate::sql::{self, Dialect, Sql};

/// The conditions on a table's rows. The SQL reads the table under the alias of old rows.
#[derive(Default)]
pub struct ManagedRows {
    /// The layout's columns, which the expressions read.
    fields: Vec<Field>,
    in_scope: Option<Expr>,
    /// A current row of the load meets all of these.
    conditions: Vec<Expr>,
    pub member: Option<UnknownMember>,
    pub is_member: Option<Sql>,
    /// Picks the rows that a load may change. `None` stands for all.
    pub is_managed: Option<Sql>,
    /// Picks the current ones among those, unless the plain flag of a `history` table says it all.
    is_current: Option<Sql>,
    plain_flag: Option<usize>,
    /// This text changes whenever other rows may be the load's.
    pub fingerprint: String,
}

impl ManagedRows {
    pub fn new(
        dialect: &dyn Dialect,
        layout: &Layout,
        loaded: usize,
        scope: Option<&BoundScope>,
        member: Option<UnknownMember>,
        marks: Option<&Marks>,
    ) -> Result<ManagedRows> {
        let fields: Vec<Field> = layout.columns.iter().cloned().map(Field::of).collect();
        let write = |condition: &Expr| {
            sql::row_test(dialect, OLD, &fields, condition).map_err(|declined| {
                let error = Error::project(format!("the target cannot test its rows for this: {}", declined.reason));
                scope
                    .iter()
                    .fold(error.hint("compute it as a column of the result"), |error, scope| error.at(&scope.span))
            })
        };
        let write_all = |conditions: &[Expr]| write(&Expr::and(conditions.iter().cloned()));
        let in_scope = scope.map(|scope| scope.on_table(&fields, layout)).transpose()?;
        let is_member = member.as_ref().map(|member| member.is_it(&fields));
        let mut conditions: Vec<Expr> = in_scope.iter().cloned().chain(is_member.clone().map(Expr::negated)).collect();
        let is_managed = (!conditions.is_empty()).then(|| write_all(&conditions)).transpose()?;
        let has_plain_flag = is_managed.is_none() && marks.is_some_and(|marks| marks.current == CurrentMark::TrueFlag);
        conditions.extend(marks.map(|marks| marks.is_current(&fields[loaded..])));
        Ok(ManagedRows {
            is_current: (!conditions.is_empty() && !has_plain_flag).then(|| write_all(&conditions)).transpose()?,
            plain_flag: has_plain_flag.then_some(loaded + 2),
            is_member: is_member.as_ref().map(write).transpose()?,
            fingerprint: scope
                .map(BoundScope::fingerprint)
                .into_iter()
                .chain(member.iter().map(UnknownMember::fingerprint))
                .collect(),
            is_managed,
            conditions,
            in_scope,
            member,
            fields,
        })
    }

    /// Whether the table may have rows that the load must leave alone.
    pub fn is_partial(&self) -> bool {
        self.is_managed.is_some()
    }

    pub fn current_rows(&self, dialect: &dyn Dialect, table: &Table) -> RowsOf {
        match &self.is_current {
            Some(test) => statement::rows_where(dialect, table, test),
            None => statement::all_rows(dialect, table, self.plain_flag.map(|position| &self.fields[position].column)),
        }
    }

    /// Returns the load's current rows of `table`, which is the target as the catalog has it.
    pub fn current_of(&self, table: &Table, scan: Plan) -> Plan {
        let conditions: Vec<Expr> = self.conditions.iter().map(|test| self.restated(test, table, &scan)).collect();
        scan.filter(conditions)
    }

    /// Returns the rows of `table` that are outside the scope.
    pub fn outside_scope(&self, table: &Table) -> Plan {
        let scan = table.scan();
        let in_scope = self.in_scope.as_ref().map_or(Expr::bool(true), |test| self.restated(test, table, &scan));
        scan.filter([in_scope.or_else(Expr::bool(false)).negated()])
    }

    fn restated(&self, condition: &Expr, table: &Table, scan: &Plan) -> Expr {
        let meaning = |field: &Field| {
            let stored = table.column_for(&field.column.name).map(|position| scan.fields[position].expr());
            let ty = field.column.ty.unbounded();
            let as_planned = |stored: Expr| if stored.ty.unbounded() == ty { stored } else { stored.cast(ty.clone()) };
            (field.id, stored.map_or_else(|| Expr::null(ty.clone()), as_planned))
        };
        let meanings: HashMap<_, _> = self.fields.iter().map(meaning).collect();
        let mut restated = condition.clone();
        restated.substitute(&meanings);
        restated
    }
}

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

/// The conditions on a table's rows. The SQL, which only a database gets, reads them under the alias of old rows.
#[derive(Default)]
pub struct ManagedRows {
    /// The layout's columns, which the expressions read.
    fields: Vec<Field>,
    in_scope: Option<Expr>,
    /// A current row of the load meets all of these.
    conditions: Vec<Expr>,
    pub member: Option<UnknownMember>,
    pub is_member: Option<Sql>,
    /// A row that a load may change meets all of these.
    limits: Vec<Expr>,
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
        dialect: Option<&dyn Dialect>,
        layout: &Layout,
        loaded: usize,
        scope: Option<&BoundScope>,
        member: Option<UnknownMember>,
        marks: Option<&Marks>,
    ) -> Result<ManagedRows> {
        let fields: Vec<Field> = layout.columns.iter().cloned().map(Field::of).collect();
        let write = |condition: &Expr| {
            let written = dialect.map(|dialect| sql::row_test(dialect, OLD, &fields, condition));
            written.transpose().map_err(|declined| {
                let error = Error::project(format!("the target cannot test its rows for this: {}", declined.reason));
                scope
                    .iter()
                    .fold(error.hint("compute it as a column of the result"), |error, scope| error.at(&scope.span))
            })
        };
        let write_all = |conditions: &[Expr]| match conditions.is_empty() {
            true => Ok(None),
            false => write(&Expr::and(conditions.iter().cloned())),
        };
        let in_scope = scope.map(|scope| scope.on_table(&fields, layout)).transpose()?;
        let is_member = member.as_ref().map(|member| member.is_it(&fields));
        let limits: Vec<Expr> = in_scope.iter().cloned().chain(is_member.clone().map(Expr::negated)).collect();
        let has_plain_flag = limits.is_empty() && marks.is_some_and(|marks| marks.current == CurrentMark::TrueFlag);
        let conditions: Vec<Expr> =
            limits.iter().cloned().chain(marks.map(|marks| marks.is_current(&fields[loaded..]))).collect();
        Ok(ManagedRows {
            is_managed: write_all(&limits)?,
            is_current: if has_plain_flag { None } else { write_all(&conditions)? },
            plain_flag: has_plain_flag.then_some(loaded + 2),
            is_member: is_member.as_ref().map_or(Ok(None), write)?,
            fingerprint: scope
                .map(BoundScope::fingerprint)
                .into_iter()
                .chain(member.iter().map(UnknownMember::fingerprint))
                .collect(),
            limits,
            conditions,
            in_scope,
            member,
            fields,
        })
    }

    /// Whether the table may have rows that the load must leave alone.
    pub fn is_partial(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Whether the table may have rows that are not the load's current ones.
    pub fn picks_rows(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// Picks the rows that a load may change. `stored` are the fields of a scan of `table`.
    pub fn is_managed_in(&self, table: &Table, stored: &[Field]) -> Expr {
        Expr::and(self.limits.iter().map(|test| self.restated(test, table, stored)))
    }

    /// Like `is_managed_in`, for the unknown member.
    pub fn is_member_in(&self, table: &Table, stored: &[Field]) -> Expr {
        self.member
            .as_ref()
            .map_or(Expr::bool(false), |member| self.restated(&member.is_it(&self.fields), table, stored))
    }

    pub fn current_rows(&self, dialect: &dyn Dialect, table: &Table) -> RowsOf {
        match &self.is_current {
            Some(test) => statement::rows_where(dialect, table, test),
            None => statement::all_rows(dialect, table, self.plain_flag.map(|position| &self.fields[position].column)),
        }
    }

    /// Returns the load's current rows of `table`, which is the target as the catalog has it.
    pub fn current_of(&self, table: &Table, scan: Plan) -> Plan {
        let conditions: Vec<Expr> =
            self.conditions.iter().map(|test| self.restated(test, table, &scan.fields)).collect();
        scan.filter(conditions)
    }

    /// Returns the rows of `table` that are outside the scope.
    pub fn outside_scope(&self, table: &Table) -> Plan {
        self.outside_scope_in(table, table.scan())
    }

    pub fn outside_scope_in(&self, table: &Table, scan: Plan) -> Plan {
        let in_scope = self.in_scope.as_ref().map_or(Expr::bool(true), |test| self.restated(test, table, &scan.fields));
        scan.filter([in_scope.or_else(Expr::bool(false)).negated()])
    }

    fn restated(&self, condition: &Expr, table: &Table, stored: &[Field]) -> Expr {
        let meaning = |field: &Field| {
            let stored = table.column_for(&field.column.name).map(|position| stored[position].expr());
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

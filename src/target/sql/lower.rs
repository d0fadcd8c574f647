//! Writes a mode's changes as statements between the table and its staged rows.

use itertools::Itertools;

use super::action::SqlAction;
use super::table::{LoadedTable, with_types_of};
use crate::error::{Error, Result};
use crate::mode::{Action, Change, Condition, Derivation, NewRows, Pairing, Receiver, Term};
use crate::place::Fragment;
use crate::plan::catalog::Table;
use crate::plan::{Aggregate, Comparison, Direction, Expr, Field, Op, Plan, Subquery};
use crate::sql::merge::{InsertedRows, Merge, NEW, OLD};
use crate::sql::{Sql, statement};
use crate::value::{Column, Type, cast};

pub struct Lowering<'a> {
    pub(super) target: &'a LoadedTable<'a>,
    pub(super) key: Vec<Column>,
    pub(super) rows: &'a Table,
    /// The table of the keys that were read. Without that table, `rows` is the whole result.
    keys: Option<&'a Table>,
    derived: Option<Table>,
}

impl<'a> Lowering<'a> {
    pub fn new(target: &'a LoadedTable, rows: &'a Table, keys: Option<&'a Table>) -> Self {
        Lowering { target, key: target.plan.key_columns(), rows, keys, derived: None }
    }

    pub(super) fn merge(&self, new_rows: NewRows) -> Merge<'_> {
        let rows = self.derived.as_ref().filter(|_| new_rows == NewRows::Derived).unwrap_or(self.rows);
        Merge { dialect: self.target.dialect(), target: &self.target.current, rows, key: &self.key }
    }

    pub fn actions(&mut self, change: &Change) -> Result<Vec<SqlAction>> {
        let merge = self.merge(change.new_rows);
        let sql = match &change.action {
            Action::Clear => return Err(Error::internal("a table is cleared by the load's script")),
            Action::Insert { into, rows, values, when } => {
                let table = if *into == Receiver::Log { self.target.table() } else { &self.target.current };
                self.insert(&merge, table, *rows, values, when)?
            }
            Action::Update { set, .. } if self.settable(set).is_empty() => return Ok(vec![]),
            Action::Update { set, when } => {
                merge.update(&self.assignments(&merge, &self.settable(set))?, &self.conditions(&merge, when)?)
            }
            Action::UpdateOld { set, when } => {
                merge.update_old(&self.assignments(&merge, &self.settable(set))?, &self.conditions(&merge, when)?)
            }
            Action::Delete { when } => merge.delete(&self.conditions(&merge, when)?),
            Action::DeleteRepeated => merge.delete_repeated(self.target.plan.managed.is_managed.as_ref()),
            Action::Number(column) => return self.number_old_rows(column),
            Action::Derive(derivation) => return self.derive(derivation),
            Action::RestoreFromLog { order, operation, deleted } => self.restore(order, operation, deleted)?,
        };
        Ok(vec![SqlAction::Execute { sql, effect: change.effect, note: "" }])
    }

    /// Leaves out of an update the columns that the database decides. A loaded column that it would stamp keeps its value.
    pub(super) fn settable(&self, set: &[(Column, Term)]) -> Vec<(Column, Term)> {
        let target = self.target;
        let is_settable =
            |(column, _): &&(Column, Term)| !column.is(|native| native.generated) && !target.is_fixed(column);
        let is_kept = |column: &&Column| {
            target.constraints.stamped.contains(&column.name)
                && !target.keeps_current_rows_apart()
                && set.iter().all(|(other, _)| other.name != column.name)
        };
        let kept =
            target.plan.layout.columns.iter().filter(is_kept).map(|column| (column.clone(), Term::Old(column.clone())));
        set.iter().filter(is_settable).cloned().chain(kept).collect()
    }

    pub(super) fn insert(
        &self,
        merge: &Merge,
        table: &Table,
        rows: Pairing,
        values: &[(Column, Term)],
        when: &[Condition],
    ) -> Result<String> {
        let rows = match rows {
            Pairing::New => InsertedRows::New,
            Pairing::Old => InsertedRows::Old,
            Pairing::Matched => InsertedRows::Matched,
            Pairing::Unmatched => InsertedRows::Missing,
        };
        let assignments = self.assignments(merge, values)?.into_iter();
        let assignments = assignments.filter(|(column, _)| !column.is(|native| native.generated));
        let (columns, values): (Vec<_>, Vec<_>) = assignments.map(|(to, value)| (to.clone(), value)).unzip();
        Ok(merge.insert_values(table, &columns, &values, rows, &self.conditions(merge, when)?))
    }

    pub(super) fn assignments<'c>(
        &self,
        merge: &Merge,
        values: &'c [(Column, Term)],
    ) -> Result<Vec<(&'c Column, Sql)>> {
        values.iter().map(|(column, term)| Ok((column, self.term(merge, term, column)?))).collect()
    }

    /// Writes a term as SQL, for the column `to` that gets its value.
    fn term(&self, merge: &Merge, term: &Term, to: &Column) -> Result<Sql> {
        Ok(match term {
            Term::New(column) => merge.column(NEW, column),
            Term::Old(column) => merge.column(OLD, column),
            Term::Null => Sql::null(),
            Term::Text(text) => Sql::quoted(text),
            Term::Integer(number) => Sql::number(number),
            Term::Bool(value) => merge.dialect.grammar().boolean(*value),
            Term::Constant(value) => merge.dialect.literal(value, &to.ty.unbounded())?,
            Term::Time(micros) => {
                merge.dialect.literal(&cast::cast(&(*micros).into(), &Type::Timestamp, &to.ty)?, &to.ty)?
            }
            Term::HighestOld(column, when) => merge.highest_old(column, &self.conditions(merge, when)?),
            Term::Greater(terms) => {
                statement::greater_of(self.term(merge, &terms[0], to)?, self.term(merge, &terms[1], to)?)
            }
        })
    }

    pub(super) fn conditions(&self, merge: &Merge, conditions: &[Condition]) -> Result<Vec<Sql>> {
        conditions.iter().map(|condition| self.condition(merge, condition)).collect()
    }

    fn condition(&self, merge: &Merge, condition: &Condition) -> Result<Sql> {
        Ok(match condition {
            Condition::Same(columns) => merge.is_same(columns)?,
            Condition::Differs(columns) => merge.differs(columns)?,
            Condition::OldIsTrue(column) => merge.dialect.grammar().is_true(&merge.column(OLD, column)),
            Condition::OldIsNull(column) => merge.is_null(OLD, column),
            Condition::NewIsNull(column) => merge.is_null(NEW, column),
            Condition::Compares(column, left, comparison, right) => {
                merge.compared(self.term(merge, left, column)?, *comparison, self.term(merge, right, column)?, column)
            }
            Condition::Any(lists) => Sql::any(
                &lists
                    .iter()
                    .map(|list| self.conditions(merge, list).map(|all| Sql::all(&all)))
                    .collect::<Result<Vec<_>>>()?,
            ),
            Condition::NewIs(column, text) => merge.new_compared(column, Comparison::Equal, text),
            Condition::NewIsNot(column, text) => merge.new_compared(column, Comparison::NotEqual, text),
            Condition::OldIsInScope => {
                self.target.plan.managed.is_managed.clone().ok_or_else(|| Error::internal("there is no scope"))?
            }
            Condition::OldIsOneOf(column, texts) => {
                let is_same = |text: &String| -> Result<Sql> {
                    let text = self.term(merge, &Term::Constant(text.clone().into()), column)?;
                    Ok(merge.dialect.same_value(merge.column(OLD, column), text, column)?)
                };
                Sql::any(&texts.iter().map(is_same).collect::<Result<Vec<_>>>()?)
            }
            Condition::IsGone => {
                let is_managed = self.target.plan.managed.is_managed.clone();
                Sql::all(&is_managed.into_iter().chain([merge.is_gone(self.keys)]).collect_vec())
            }
            Condition::HasNew(conditions) => merge.is_among(merge.rows, &self.conditions(merge, conditions)?),
            Condition::LacksOld(conditions) => merge.lacks_old(&self.conditions(merge, conditions)?),
        })
    }

    /// Makes the derived rows. Their inputs get a table of their own, so that a plan can compute the values from it.
    fn derive(&mut self, derivation: &Derivation) -> Result<Vec<SqlAction>> {
        let plan = self.target.plan;
        let dialect = self.target.dialect();
        let (fields, terms): (Vec<_>, Vec<_>) = derivation.inputs.iter().cloned().unzip();
        let inputs = self.target.scratch("due", fields.iter().map(|field| field.column.clone()).collect(), vec![]);
        let values = inputs.columns.iter().cloned().zip(terms).collect_vec();
        let create = SqlAction::CreateTable { table: inputs.clone(), sql: statement::create(dialect, &inputs, false) };
        let fill = self.insert(&self.merge(NewRows::Read), &inputs, Pairing::New, &values, &derivation.when)?;
        let mut actions = vec![create, SqlAction::execute(fill)];
        let mut rows = Plan { fields, ..inputs.scan() };
        let mut values = derivation.values.clone();
        if let Some(column) = &derivation.numbered {
            let key = plan.key.iter().map(|position| rows.fields[*position].expr()).collect();
            let number;
            (rows, number) = self.numbered(rows, key, column)?;
            values.push(number);
        }
        let rows = rows.project(values.into_iter().map(|value| (Field::new("value", value.ty.clone()), value)));
        let derived = self.target.scratch("versions", plan.layout.columns.clone(), plan.key.clone());
        let rows = Fragment::in_datastore(&plan.opened.name, with_types_of(rows, &derived.columns));
        actions.push(SqlAction::Restage { rows, into: derived.clone() });
        actions.extend(dialect.after_filling(&derived).map(SqlAction::execute));
        self.derived = Some(derived);
        Ok(actions)
    }

    /// Returns the rows with a number for each, which follows the order of `key` and goes on from the column's highest.
    fn numbered(&self, rows: Plan, key: Vec<Expr>, column: &Column) -> Result<(Plan, Expr)> {
        let order = key.into_iter().filter(|part| !matches!(part.ty, Type::Other(_)));
        let numbering = Expr::row_number(vec![], order.map(|part| (part, Direction::default())).collect());
        let number = Field::new("number", Type::BigInt);
        let mut highest = Self::highest(self.target.table(), column)?;
        if let Some(least) = self.target.plan.numbers_given_out() {
            highest = Expr::new(Op::Greatest, vec![highest, Expr::bigint(least)], Type::BigInt);
        }
        let value = Expr::call("add", vec![highest, number.expr()])?;
        Ok((rows.window(vec![(number, numbering)]), value))
    }

    fn number_old_rows(&self, column: &Column) -> Result<Vec<SqlAction>> {
        let table = self.target.table().scan();
        let key: Vec<Expr> =
            self.key.iter().map(|part| Ok(self.field_for(&table, part)?.expr())).collect::<Result<_>>()?;
        let lacks_number = self.field_for(&table, column)?.expr().missing();
        let (rows, number) = self.numbered(table.filter([lacks_number]), key.clone(), column)?;
        let rows =
            rows.project(key.into_iter().chain([number]).map(|value| (Field::new("value", value.ty.clone()), value)));
        let columns = [&self.key[..], std::slice::from_ref(column)].concat();
        let numbers = self.target.scratch("numbers", columns, (0..self.key.len()).collect());
        let rows = Fragment::in_datastore(&self.target.plan.opened.name, with_types_of(rows, &numbers.columns));
        let merge = Merge { rows: &numbers, ..self.merge(NewRows::Read) };
        let set = self.settable(&[(column.clone(), Term::New(column.clone()))]);
        let update = merge.update(&self.assignments(&merge, &set)?, &[merge.is_null(OLD, column)]);
        let indexing = merge.dialect.after_filling(&numbers).into_iter().chain([update]).map(SqlAction::execute);
        Ok([SqlAction::Restage { rows, into: numbers }].into_iter().chain(indexing).collect())
    }

    /// Returns an expression for the column's highest number in a table, or for 0 if there is none.
    pub(super) fn highest(table: &Table, column: &Column) -> Result<Expr> {
        let position = table.column_for(&column.name).ok_or_else(|| Error::internal("a column is missing"))?;
        let table = table.scan();
        let used = table.fields[position].expr();
        let ty = used.ty.clone();
        let highest = (Field::new("highest", ty.clone()), Expr::aggregate(Aggregate::Max, vec![used], ty.clone()));
        let query = Box::new(table.aggregate(vec![], vec![highest]));
        Ok(Expr::new(Op::Subquery(Subquery::Scalar, query), vec![], ty).cast(Type::BigInt).or_else(Expr::bigint(0)))
    }

    /// Finds the column's field in `table`, which is a scan of the target.
    fn field_for(&self, table: &Plan, column: &Column) -> Result<Field> {
        let position = self.target.table().column_for(&column.name);
        position.map(|position| table.fields[position].clone()).ok_or_else(|| Error::internal("a column is missing"))
    }

    fn restore(&self, order: &Column, operation: &Column, deleted: &str) -> Result<String> {
        let current = &self.target.current;
        let log = self.target.table().scan();
        let loaded: Vec<Field> = current.columns.iter().map(|column| self.field_for(&log, column)).try_collect()?;
        let latest_first = (self.field_for(&log, order)?.expr(), Direction { descending: true, nulls_first: false });
        let key = current.key.iter().map(|position| loaded[*position].expr()).collect();
        let place = Field::new("place", Type::BigInt);
        let is_current = [
            place.expr().compare(Comparison::Equal, Expr::bigint(1)),
            self.field_for(&log, operation)?.expr().cast(Type::TEXT).compare(Comparison::NotEqual, Expr::text(deleted)),
        ];
        let rows =
            log.window(vec![(place, Expr::row_number(key, vec![latest_first]))]).filter(is_current).select(&loaded);
        Ok(statement::insert(self.target.dialect(), current, &current.columns, &rows)?)
    }
}

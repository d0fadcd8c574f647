//! SQL Server's default collation, under which letter case and trailing blanks do not count.
//!
//! Each function here leaves its input as it is, unless the flow was written for SQL Server.

use itertools::Itertools;

use super::select::Item;
use super::{Binder, WrittenFor, coerce};
use crate::error::Result;
use crate::plan::catalog::Name;
use crate::plan::{
    Aggregate, Comparison, Expr, Field, JoinKind, Node, Op, Plan, SetOperator, Subquery, WindowFunction,
};
use crate::value::Type;

/// This text sorts by its folded form, and still holds the value, after the lowest character.
const SORTABLE: &str = "replace(lower(rtrim(a)), chr(1), '') || chr(1) || a";
const VALUE_OF_SORTABLE: &str = "substr(a, strpos(a, chr(1)) + 1)";

impl Binder<'_> {
    fn ignores_case(&self) -> bool {
        self.followed_database() == Some(WrittenFor::Mssql)
    }

    pub(super) fn collates(&self, ty: &Type) -> bool {
        self.ignores_case() && ty.is_text()
    }

    /// Returns the form in which texts that the collation takes for equal are the same bytes.
    pub(super) fn folded(&mut self, value: Expr) -> Result<Expr> {
        if self.collates(&value.ty) { self.formula("lower(rtrim(a))".into(), vec![value]) } else { Ok(value) }
    }

    fn fold_all(&mut self, values: &mut [Expr]) -> Result<()> {
        for value in values {
            *value = self.folded(value.take())?;
        }
        Ok(())
    }

    /// Collates a comparison that has just been bound.
    pub(super) fn collated(&mut self, mut test: Expr) -> Result<Expr> {
        match &mut test.op {
            _ if !self.ignores_case() => {}
            Op::And | Op::Or | Op::Not => {
                test.args = test.args.into_iter().map(|part| self.collated(part)).try_collect()?
            }
            Op::Subquery(Subquery::Any(_), rows) => {
                let columns: Vec<_> = rows.fields.iter().map(|field| self.folded(field.expr())).try_collect()?;
                let items = columns.into_iter().map(|column| (Field::new("folded", column.ty.clone()), column));
                **rows = rows.take().project(items);
                self.fold_all(&mut test.args)?;
            }
            Op::Compare(_) | Op::InList => self.fold_all(&mut test.args)?,
            _ => {}
        }
        Ok(test)
    }

    /// Collates an aggregate or a window function that has just been bound.
    pub(super) fn collated_call(&mut self, mut call: Expr) -> Result<Expr> {
        let (function, keys) = match &call.op {
            _ if !self.ignores_case() => return Ok(call),
            Op::Aggregate { function: Aggregate::Count, distinct: true, .. } => (None, call.args.len()),
            Op::Aggregate { function, order, .. } => (Some(WindowFunction::Aggregate(*function)), order.len()),
            Op::Window(window) => (Some(window.function), window.partitions + window.order.len()),
            _ => return Ok(call),
        };
        let own = call.args.len() - keys;
        self.fold_all(&mut call.args[own..])?;
        let is_extreme = matches!(function, Some(WindowFunction::Aggregate(Aggregate::Min | Aggregate::Max)));
        if !is_extreme || !call.ty.is_text() {
            return Ok(call);
        }
        let ty = std::mem::replace(&mut call.ty, Type::TEXT);
        call.args[0] = self.formula(SORTABLE.into(), vec![call.args[0].take()])?;
        Ok(self.formula(VALUE_OF_SORTABLE.into(), vec![call])?.cast(ty))
    }

    /// Collates the keys of an aggregate. Of a group's spellings it keeps the lowest, where SQL Server keeps any.
    pub(super) fn regrouped(&mut self, mut plan: Plan) -> Result<Plan> {
        let Node::Aggregate { groups, calls, sets, .. } = &mut plan.node else { return Ok(plan) };
        if !groups.iter().any(|key| self.collates(&key.ty)) {
            return Ok(plan);
        }
        for call in calls.iter_mut().filter(|call| call.op == Op::Grouping) {
            self.fold_all(&mut call.args)?;
        }
        let shown = plan.fields.clone();
        plan.fields = shown.iter().map(Field::renewed).collect();
        let mut values = plan.fields.iter().map(Field::expr).collect_vec();
        for (position, key) in groups.iter_mut().enumerate().filter(|(_, key)| key.ty.is_text()) {
            let spelling = shown[position].renewed();
            calls.push(Expr::aggregate(Aggregate::Min, vec![key.clone()], key.ty.clone()));
            *key = self.folded(key.take())?;
            plan.fields[position] = Field::new("folded", key.ty.clone());
            // A grouping set that leaves the key out must show no spelling of it.
            let is_in_set = sets.as_ref().map(|_| plan.fields[position].expr().present());
            values[position] = is_in_set.into_iter().fold(spelling.expr(), Expr::only_if);
            plan.fields.push(spelling);
        }
        Ok(plan.project(shown.into_iter().zip(values)))
    }

    /// Returns the rows that differ under the collation, as `fields`.
    pub(super) fn distinct_rows(&mut self, rows: Plan, fields: Vec<Field>) -> Result<Plan> {
        let groups = fields.into_iter().zip(rows.columns_as_exprs()).collect();
        self.regrouped(rows.aggregate(groups, vec![]))
    }

    /// Selects `items` with DISTINCT.
    pub(super) fn distinct_items(&mut self, input: Plan, items: Vec<Item>) -> Result<Plan> {
        if !items.iter().any(|(field, _)| self.collates(&field.column.ty)) {
            return Ok(input.project(items).distinct());
        }
        let fields = items.iter().map(|(field, _)| field.clone()).collect();
        self.distinct_rows(input.project(items.into_iter().map(|(field, value)| (field.renewed(), value))), fields)
    }

    /// Combines queries whose columns have the types of `fields`, without ALL.
    pub(super) fn distinct_set(
        &mut self,
        operator: SetOperator,
        inputs: Vec<Plan>,
        fields: Vec<Field>,
    ) -> Result<Plan> {
        if !fields.iter().any(|field| self.collates(&field.column.ty)) {
            return Ok(Plan::set(operator, false, inputs, fields));
        }
        let rows = match (operator, <[Plan; 2]>::try_from(inputs)) {
            (SetOperator::Intersect | SetOperator::Except, Ok([left, right])) => {
                let pairs = left.columns_as_exprs().into_iter().zip(right.columns_as_exprs());
                let tests: Vec<_> =
                    pairs.map(|(own, other)| coerce::compare(own, Comparison::Same, other)).try_collect()?;
                let is_there = Expr::exists(right.filter([self.collated(Expr::and(tests))?]));
                left.filter([if operator == SetOperator::Except { is_there.negated() } else { is_there }])
            }
            (_, inputs) => {
                let inputs = inputs.map_or_else(|many| many, Vec::from);
                Plan::set(operator, true, inputs, fields.iter().map(Field::renewed).collect())
            }
        };
        self.distinct_rows(rows, fields)
    }

    /// Spells each key of `result` as `stored` has it, so that an upsert finds the row that MERGE would.
    pub fn with_stored_keys(&mut self, result: Plan, stored: Plan, key: &[&Name]) -> Result<Plan> {
        let find = |name: &Name, plan: &Plan| name.pick(&plan.fields, |field| &field.column.name).pop().cloned();
        let pairs: Option<Vec<_>> = key.iter().map(|name| find(name, &result).zip(find(name, &stored))).collect();
        let pairs = pairs.unwrap_or_default();
        let is_text = |(new, old): &&(Field, Field)| self.collates(&new.column.ty) && old.column.ty.is_text();
        let texts = pairs.iter().filter(is_text).collect_vec();
        if texts.is_empty() {
            return Ok(result);
        }
        let item = |field: &Field| match texts.iter().find(|(new, _)| new.id == field.id) {
            Some((new, old)) => {
                let spelling = coerce::as_text(old.expr())?.or_else(coerce::as_text(new.expr())?);
                Ok((Field::new(&new.column.name, spelling.ty.clone()), spelling))
            }
            None => Ok((field.clone(), field.expr())),
        };
        let items = result.fields.iter().map(item).collect::<Result<Vec<_>>>()?;
        let tests = pairs.iter().map(|(new, old)| coerce::compare(new.expr(), Comparison::Equal, old.expr()));
        let on = self.collated(Expr::and(tests.collect::<Result<Vec<_>>>()?))?;
        Ok(result.join(JoinKind::Left, stored, on).project(items))
    }
}

//! Rows to columns, and columns to rows.

use itertools::Itertools;

use super::{ColumnName, INPUT, carried, named, scope_of};
use crate::error::{Error, Result};
use crate::plan::bind::group::{self, Grouping};
use crate::plan::bind::{Binder, coerce};
use crate::plan::parse::SqlText;
use crate::plan::{Aggregate, Comparison, Expr, Field, JoinKind, Node, Op, Plan};
use crate::value::Type;

#[derive(Clone)]
pub struct Pivot {
    pub group_by: Vec<ColumnName>,
    pub label_column: ColumnName,
    /// Each label's name in the new columns, and its value in `label_column`.
    pub labels: Vec<(String, String)>,
    /// Each value's name in the new columns, and the aggregate that computes it.
    pub values: Vec<(String, SqlText)>,
}

#[derive(Clone)]
pub struct Unpivot {
    pub label_column: String,
    pub labels: Vec<String>,
    /// Each new column, and the column that gives its value under each label.
    pub values: Vec<(String, Vec<ColumnName>)>,
    pub keeps_nulls: bool,
}

/// Restricts each aggregate in `value` to the rows that meet `condition`.
fn restricted(mut value: Expr, condition: &Expr) -> Expr {
    value.walk_mut(&mut |part| {
        let Op::Aggregate { function, .. } = part.op else { return };
        if part.args.is_empty() {
            part.args.push(Expr::bigint(1));
        }
        let position = if let Aggregate::Ranked(_) = function { part.args.len() - 1 } else { 0 };
        part.args[position] = part.args[position].take().only_if(condition.clone());
    });
    value
}

impl Binder<'_> {
    pub(super) fn pivot(&mut self, pivot: &Pivot, input: Plan) -> Result<Plan> {
        let scope = scope_of(&[(INPUT, &input)]);
        let mut items = Vec::new();
        let mut grouping = Grouping::new();
        let mut values = Vec::new();
        for column in &pivot.group_by {
            let found = column.find(&scope)?;
            grouping.add(vec![vec![found.expr.clone()]])?;
            items.push((Field::of(found.column.clone()), found.expr.clone()));
        }
        for (name, sql) in &pivot.values {
            values.push(self.within(sql, |binder| {
                match binder.expr(&sql.expr()?, &scope)? {
                    value if value.any(&group::is_aggregate) => Ok((name, value)),
                    _ => Err(Error::project("several rows may have one label, so this must be an aggregate")
                        .hint(format!("write sum({0}) or max({0}), for example", sql.text))),
                }
            })?);
        }
        let labelled = &pivot.label_column.find(&scope)?.expr;
        for (label, written) in &pivot.labels {
            let constant = Expr::literal(written.clone(), Type::Unknown);
            let has_label = coerce::compare(labelled.clone(), Comparison::Equal, constant)
                .map_err(|error| error.at(&pivot.label_column.span))?;
            for (name, value) in &values {
                let name = if values.len() == 1 { label.clone() } else { format!("{label}_{name}") };
                items.push(named(&name, restricted(value.clone(), &has_label)));
            }
        }
        let mut exprs = items.iter_mut().map(|(_, expr)| expr).collect_vec();
        let groups = grouping.apply(input, &mut exprs)?;
        Ok(group::windows(groups, &mut exprs)?.project(items))
    }

    /// A cross join with the labels reads the input once, where a union would for each column.
    pub(super) fn unpivot(&mut self, unpivot: &Unpivot, input: Plan) -> Result<Plan> {
        let scope = scope_of(&[(INPUT, &input)]);
        let number = Field::new("position", Type::BigInt);
        let label = Field::new(&unpivot.label_column, Type::TEXT);
        let rows = (0..).zip(&unpivot.labels).map(|(number, label)| vec![Expr::bigint(number), Expr::text(label)]);
        let node = Node::Values { rows: rows.collect() };
        let fields = vec![number.clone(), label.clone()];
        let mut kept = input.fields.clone();
        let mut values = Vec::new();
        for (name, columns) in &unpivot.values {
            let columns: Vec<Expr> =
                columns.iter().map(|column| column.find(&scope).map(|found| found.expr.clone())).try_collect()?;
            kept.retain(|field| !columns.contains(&field.expr()));
            let (columns, ty) = coerce::unify(columns).map_err(|error| error.context(format!("`{name}`")))?;
            let picks = (0..).map(|position| number.expr().compare(Comparison::Equal, Expr::bigint(position)));
            values.push(named(name, Expr { ty: ty.clone(), ..Expr::case(picks.zip(columns), Expr::null(ty)) }));
        }
        let has_value = Expr::or(values.iter().map(|(field, _)| field.expr().present()));
        let labels = Plan { node, fields, origin: self.origin.clone() };
        let items = carried(kept.iter().chain([&label])).into_iter().chain(values);
        let rows = input.join(JoinKind::Inner, labels, Expr::bool(true)).project(items);
        Ok(rows.filter((!unpivot.keeps_nulls).then_some(has_value)))
    }
}

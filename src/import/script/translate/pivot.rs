//! Oracle's PIVOT, as a grouping with an aggregate for each value.

use std::ops::ControlFlow;

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{self, Expr, Ident, SelectItem, SetExpr, TableFactor, visit_expressions};

use super::Translator;
use crate::plan::parse::SqlText;

fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

/// Returns the names of a query's columns, if it spells out each of them.
pub fn column_names(body: &SetExpr) -> Option<Vec<Ident>> {
    let name = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.clone()),
        SelectItem::UnnamedExpr(expr) => column_name(expr).cloned(),
        _ => None,
    };
    match body {
        SetExpr::Select(select) => select.projection.iter().map(name).collect(),
        SetExpr::SetOperation { left, .. } => column_names(left),
        SetExpr::Query(query) => column_names(&query.body),
        _ => None,
    }
}

/// Returns the aggregate of only the rows in which `column` has `value`.
fn cell(aggregate: &ast::ExprWithAlias, column: &Expr, value: &ast::ExprWithAlias) -> Option<SelectItem> {
    let mut expr = aggregate.expr.clone();
    let Expr::Function(ast::Function { args: ast::FunctionArguments::List(list), .. }) = &mut expr else { return None };
    let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(argument))] = &mut list.args[..] else { return None };
    let condition = Expr::IsNotDistinctFrom(column.clone().into(), value.expr.clone().into());
    *argument = Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![ast::CaseWhen { condition, result: argument.clone() }],
        else_result: None,
    };
    let mut alias = value.alias.clone()?;
    if let Some(suffix) = &aggregate.alias {
        (alias.quote_style.is_none() && suffix.quote_style.is_none()).then_some(())?;
        alias.value = format!("{alias}_{suffix}");
    }
    Some(SelectItem::ExprWithAlias { expr, alias })
}

impl Translator {
    /// PIVOT groups by all the columns that it does not name, so its input must spell them out.
    pub(super) fn grouped(&self, pivot: &TableFactor) -> Option<TableFactor> {
        let TableFactor::Pivot { table, aggregate_functions, value_column, value_source, alias, .. } = pivot else {
            return None;
        };
        let (ast::PivotValueSource::List(values), [column]) = (value_source, &value_column[..]) else { return None };
        let mut keys = match &**table {
            _ if !self.is_oracle() => return None,
            TableFactor::Derived { subquery, .. } => column_names(&subquery.body)?,
            TableFactor::Table { name, .. } => self.cte_columns.get(&name.to_string().to_lowercase())?.clone(),
            _ => return None,
        };
        let mut leave_out = |expr: &Expr| {
            keys.retain(|key| column_name(expr).is_none_or(|used| !used.value.eq_ignore_ascii_case(&key.value)));
            ControlFlow::<()>::Continue(())
        };
        _ = visit_expressions(column, &mut leave_out);
        _ = visit_expressions(aggregate_functions, &mut leave_out);
        let keys = Vec::from_iter(keys.into_iter().map(Expr::Identifier));
        let cells =
            itertools::iproduct!(values, aggregate_functions).map(|(value, aggregate)| cell(aggregate, column, value));
        let mut subquery = SqlText { text: "select 1".into(), span: None }.query().ok()?;
        let SetExpr::Select(select) = &mut *subquery.body else { return None };
        select.projection =
            keys.iter().cloned().map(SelectItem::UnnamedExpr).map(Some).chain(cells).collect::<Option<_>>()?;
        select.from = vec![ast::TableWithJoins { relation: *table.clone(), joins: vec![] }];
        select.group_by = ast::GroupByExpr::Expressions(keys, vec![]);
        Some(TableFactor::Derived { lateral: false, subquery, alias: alias.clone(), sample: None })
    }
}

//! The clauses of a query: limits, set operations, tables, and Oracle's outer joins.

use std::ops::ControlFlow;

use itertools::Itertools;
use sqlparser::ast::{
    self, BinaryOperator as Op, Expr, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor,
    visit_expressions, visit_expressions_mut,
};

use super::super::dialect::is_among;
use super::Translator;
use super::functions::AGGREGATES;
use crate::plan::parse;

/// Returns the conditions that AND joins.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    match condition {
        Expr::BinaryOp { left, op: Op::And, right } => conjuncts(*left).into_iter().chain(conjuncts(*right)).collect(),
        Expr::Nested(inner) if !matches!(*inner, Expr::BinaryOp { op: Op::Or, .. }) => conjuncts(*inner),
        other => vec![other],
    }
}

fn all_of(conditions: Vec<Expr>) -> Option<Expr> {
    conditions.into_iter().reduce(|left, right| Expr::BinaryOp { left: left.into(), op: Op::And, right: right.into() })
}

fn limit(count: Expr) -> Option<ast::LimitClause> {
    Some(ast::LimitClause::LimitOffset { limit: Some(count), offset: None, limit_by: vec![] })
}

fn number(count: u64) -> Expr {
    Expr::value(ast::Value::Number(count.to_string(), false))
}

/// Returns how many rows a condition on ROWNUM lets through.
fn rows_allowed(condition: &Expr) -> Option<u64> {
    let Expr::BinaryOp { left, op, right } = condition else { return None };
    let bound: u64 = right.to_string().parse().ok().filter(|_| left.to_string().eq_ignore_ascii_case("rownum"))?;
    match op {
        Op::LtEq => Some(bound),
        Op::Lt => Some(bound.saturating_sub(1)),
        Op::Eq if bound == 1 => Some(1),
        _ => None,
    }
}

fn qualifier(column: &Expr) -> Option<String> {
    let Expr::CompoundIdentifier(parts) = column else { return None };
    parts.iter().rev().nth(1).map(|table| table.value.to_lowercase())
}

fn known_as(table: &TableFactor) -> Option<&ast::Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, .. } => name.0.last()?.as_ident(),
        _ => None,
    }
}

/// Returns the tables of a condition's columns that have `(+)`, and those of all its columns.
fn tables_in(condition: &Expr) -> (Vec<Option<String>>, Vec<String>) {
    let mut marked = Vec::new();
    let mut all = Vec::new();
    _ = visit_expressions(condition, |expr| {
        match expr {
            // The marks in a subquery are its own.
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => return ControlFlow::Break(()),
            Expr::OuterJoin(column) => marked.push(qualifier(column)),
            _ => all.extend(qualifier(expr)),
        }
        ControlFlow::Continue(())
    });
    (marked, all)
}

/// Returns the query with left joins in place of `(+)`, or `None` if it has no such mark or an unclear one.
fn with_left_joins(select: &ast::Select) -> Option<ast::Select> {
    let conditions = conjuncts(select.selection.clone()?);
    let (marked, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|each| !tables_in(each).0.is_empty());
    (!marked.is_empty() && select.from.iter().all(|table| table.joins.is_empty())).then_some(())?;
    let mut waiting = Vec::new();
    for table in &select.from {
        waiting.push((known_as(&table.relation)?.value.to_lowercase(), &table.relation, vec![], vec![]));
    }
    for mut condition in marked {
        let (marks, tables) = tables_in(&condition);
        let optional = marks.into_iter().all_equal_value().ok()??;
        let (_, _, needed, on) = waiting.iter_mut().find(|(name, ..)| *name == optional)?;
        _ = visit_expressions_mut(&mut condition, |expr| {
            if let Expr::OuterJoin(column) = expr {
                *expr = *column.clone();
            }
            ControlFlow::<()>::Continue(())
        });
        needed.extend(tables.into_iter().filter(|table| *table != optional));
        on.push(condition);
    }
    waiting.sort_by_key(|(.., on)| !on.is_empty());
    let (_, first, ..) = waiting.drain(..1).next().filter(|(.., on)| on.is_empty())?;
    let mut joined = ast::TableWithJoins { relation: first.clone(), joins: vec![] };
    while !waiting.is_empty() {
        let ready =
            waiting.iter().position(|(_, _, needed, _)| !waiting.iter().any(|(name, ..)| needed.contains(name)))?;
        let (_, table, needed, on) = waiting.remove(ready);
        // Oracle ignores the marks of a table that is joined to nothing.
        (on.is_empty() || !needed.is_empty()).then_some(())?;
        let left_join = all_of(on).map(|on| JoinOperator::Left(JoinConstraint::On(on)));
        let join_operator = left_join.unwrap_or(JoinOperator::CrossJoin(JoinConstraint::None));
        joined.joins.push(ast::Join { relation: table.clone(), global: false, join_operator });
    }
    // The tables may have changed their order, which `*` must not.
    let stars = select.from.iter().filter_map(|table| known_as(&table.relation)).map(|name| {
        let table = ast::SelectItemQualifiedWildcardKind::ObjectName(vec![name.clone()].into());
        SelectItem::QualifiedWildcard(table, Default::default())
    });
    let projection = if matches!(select.projection[..], [SelectItem::Wildcard(_)]) {
        stars.collect()
    } else {
        select.projection.clone()
    };
    Some(ast::Select { from: vec![joined], selection: all_of(plain), projection, ..select.clone() })
}

impl Translator {
    pub(super) fn query_clauses(&mut self, query: &mut ast::Query) {
        if let Some(with) = &mut query.with {
            with.recursive |= with.cte_tables.iter().any(|cte| parse::mentions(&cte.query, &cte.alias.name.value));
        }
        self.refuse_if(!query.locks.is_empty() || query.for_clause.is_some(), "a FOR clause");
        self.refuse_if(query.fetch.as_ref().is_some_and(|fetch| fetch.percent), "PERCENT");
        self.set_operations(&mut query.body);
        if query.limit_clause.is_none() && query.fetch.is_none() {
            self.rownum_as_limit(query);
            if let SetExpr::Select(select) = &mut *query.body
                && let Some(top) = select.top.take_if(|top| !top.percent && !top.with_ties)
            {
                query.limit_clause = match top.quantity {
                    Some(ast::TopQuantity::Constant(count)) => limit(number(count)),
                    Some(ast::TopQuantity::Expr(count)) => limit(count),
                    None => None,
                };
            }
        }
        self.has_sorted_query |= query.order_by.is_some();
    }

    fn set_operations(&mut self, body: &mut SetExpr) {
        let SetExpr::SetOperation { left, op, right, .. } = body else { return };
        if *op == ast::SetOperator::Minus {
            *op = ast::SetOperator::Except;
        }
        let binds_tighter = matches!(**right, SetExpr::SetOperation { .. });
        self.refuse_if(binds_tighter && !self.is_tsql(), "INTERSECT after another set operation");
        self.set_operations(left);
        self.set_operations(right);
    }

    /// ROWNUM counts rows before they are grouped or sorted, so it is a limit only where neither happens.
    fn rownum_as_limit(&self, query: &mut ast::Query) -> Option<()> {
        let SetExpr::Select(select) = &mut *query.body else { return None };
        let mut conditions = conjuncts(select.selection.clone().filter(|_| self.is_oracle())?);
        let (position, count) = conditions.iter().enumerate().find_map(|(at, each)| Some((at, rows_allowed(each)?)))?;
        conditions.remove(position);
        let combines_rows = visit_expressions(&select.projection, |expr| match expr {
            Expr::Function(call)
                if call.over.is_some() || is_among(&call.name.to_string().to_lowercase(), AGGREGATES) =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        let is_grouped = !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let may_be_sorted =
            self.has_sorted_query || query.with.is_some() || select.from.iter().join(" ").contains("ORDER BY");
        match &mut select.from[..] {
            [ast::TableWithJoins { relation: TableFactor::Derived { subquery, .. }, joins }]
                if joins.is_empty()
                    && conditions.is_empty()
                    && subquery.order_by.is_some()
                    && subquery.fetch.is_none()
                    && subquery.limit_clause.is_none() =>
            {
                subquery.fetch = Some(ast::Fetch { with_ties: false, percent: false, quantity: Some(number(count)) });
            }
            _ if may_be_sorted || is_grouped || combines_rows.is_break() => return None,
            _ if select.distinct.is_some() || query.order_by.is_some() => return None,
            _ => query.limit_clause = limit(number(count)),
        }
        select.selection = all_of(conditions);
        Some(())
    }

    pub(super) fn select_clauses(&mut self, select: &mut ast::Select) {
        select.optimizer_hints.clear();
        if let Some(joined) = with_left_joins(select) {
            *select = joined;
        }
        let one_row_tables = if self.is_oracle() { "dual sys.dual" } else { "dummy sys.dummy" };
        if !self.is_tsql()
            && matches!(&select.from[..], [only] if is_among(&only.to_string().to_lowercase(), one_row_tables))
        {
            select.from.clear();
        }
        self.refuse_if(select.top.is_some(), "this form of TOP");
        self.refuse_if(select.into.is_some(), "INTO");
        self.refuse_if(!select.connect_by.is_empty(), "CONNECT BY");
        let applies =
            |join: &ast::Join| matches!(join.join_operator, JoinOperator::CrossApply | JoinOperator::OuterApply);
        self.refuse_if(select.from.iter().flat_map(|table| &table.joins).any(applies), "APPLY");
        // A number is a constant there, and not the position of a column.
        let is_number = |key: &Expr| matches!(key, Expr::Value(_));
        let by_constant =
            matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.iter().any(is_number));
        self.refuse_if(by_constant, "GROUP BY a constant");
    }

    pub(super) fn table(&mut self, table: &mut TableFactor) {
        match table {
            TableFactor::Table { name, args: None, with_hints, version: None, sample: None, alias, .. } => {
                with_hints.retain(|hint| {
                    !is_among(&hint.to_string().to_lowercase(), "nolock readuncommitted tablock holdlock")
                });
                self.refuse_if(!with_hints.is_empty(), "a table hint");
                self.refuse_if(name.0.len() > 2, "a table of another database");
                self.refuse_if(self.is_oracle() && name.to_string().eq_ignore_ascii_case("dual"), "DUAL in a join");
                // The parser takes `partition (p)` for an alias with a column.
                self.refuse_if(
                    alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()),
                    "a partition or a sample",
                );
            }
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => {}
            TableFactor::Pivot { .. } => match self.grouped(table) {
                Some(grouped) => *table = grouped,
                None => self.refuse_if(true, "this form of PIVOT"),
            },
            TableFactor::Unpivot { .. } => self.refuse_if(true, "UNPIVOT"),
            _ => self.refuse_if(true, "a function or a sample in FROM"),
        }
    }
}

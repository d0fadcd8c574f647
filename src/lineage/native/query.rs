//! Traces whole queries: WITH, set operations and SELECT.

use itertools::Itertools;
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier};

use super::NativeReader;
use super::scope::{NativeRelation, NativeScope, Sources};
use crate::lineage::plan::combine;
use crate::lineage::{Role, Trace};
use crate::plan::{SetOperator, parse};

impl NativeReader<'_, '_> {
    pub(super) fn query(&mut self, query: &ast::Query, outer: &NativeScope) -> NativeRelation {
        let known = self.ctes.len();
        for (with, cte) in query.with.iter().flat_map(|with| with.cte_tables.iter().map(move |cte| (with, cte))) {
            self.cte(cte, with.recursive, outer);
        }
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(ast::OrderByKind::Expressions(keys)) => keys.iter().map(|key| &key.expr).collect(),
            _ => vec![],
        };
        // ORDER BY picks rows only together with LIMIT or FETCH.
        let is_limited = query.limit_clause.is_some() || query.fetch.is_some();
        let mut result = match &*query.body {
            SetExpr::Select(select) => self.select(select, &order, is_limited, outer),
            body => {
                let mut result = self.body(body, outer);
                let sorted_by =
                    self.keys(&order[..if is_limited { order.len() } else { 0 }], &result, Role::Sort, outer);
                result.rows.merge(&sorted_by);
                result
            }
        };
        result.rows.merge(&self.mentioned(&query.limit_clause, Role::Filter, outer));
        self.ctes.truncate(known);
        result
    }

    fn cte(&mut self, cte: &ast::Cte, is_recursive: bool, outer: &NativeScope) {
        let name = parse::name(&cte.alias.name).folded();
        // SQLite lets a CTE recurse without the word RECURSIVE.
        let may_recurse = is_recursive || self.stored(&[parse::name(&cte.alias.name)]).is_none();
        let is_set = matches!(*cte.query.body, SetExpr::SetOperation { .. });
        if !is_set || !parse::mentions(&cte.query, &name) || !may_recurse {
            let relation = self.query(&cte.query, outer).renamed(Some(&cte.alias));
            return self.ctes.push((name, relation));
        }
        // The anchor gives the columns' names. Then the query is traced again until a round adds nothing.
        let mut so_far = NativeRelation::open(Trace::default());
        let mut anchor = &*cte.query.body;
        while let SetExpr::SetOperation { left, .. } = anchor {
            anchor = left;
        }
        if cte.query.with.is_none() {
            so_far = self.body(anchor, outer).renamed(Some(&cte.alias));
        }
        self.ctes.push((name.clone(), so_far));
        loop {
            let round = (name.clone(), self.query(&cte.query, outer).renamed(Some(&cte.alias)));
            let before = self.ctes.pop();
            self.ctes.push(round);
            if before.as_ref() == self.ctes.last() {
                break;
            }
        }
    }

    fn body(&mut self, body: &SetExpr, outer: &NativeScope) -> NativeRelation {
        match body {
            SetExpr::Select(select) => self.select(select, &[], false, outer),
            SetExpr::Query(query) => self.query(query, outer),
            SetExpr::Values(values) => {
                let column = |position: usize| {
                    let cells = values.rows.iter().filter_map(|row| row.content.get(position));
                    let traces = cells.map(|cell| self.value(cell, outer)).collect_vec();
                    (format!("column{}", position + 1), Trace::all(&traces, Role::Copied))
                };
                let width = values.rows.first().map_or(0, |row| row.content.len());
                NativeRelation { columns: (0..width).map(column).collect(), ..NativeRelation::default() }
            }
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let operator = match op {
                    ast::SetOperator::Union => SetOperator::Union,
                    ast::SetOperator::Intersect => SetOperator::Intersect,
                    ast::SetOperator::Except | ast::SetOperator::Minus => SetOperator::Except,
                };
                let mut left = self.body(left, outer);
                let right = self.body(right, outer);
                let width = left.columns.len();
                let all = *set_quantifier == SetQuantifier::All;
                left.rows.merge(&right.rows);
                if left.others.is_some() {
                    let any = Trace::all(&[left.whole(Role::Computed), right.whole(Role::Computed)], Role::Copied);
                    return NativeRelation { rows: left.rows, ..NativeRelation::open(any) };
                }
                let traces = combine(operator, all, &[left.widened(width), right.widened(width)], &mut left.rows);
                left.columns.iter_mut().zip(traces).for_each(|((_, own), trace)| *own = trace);
                left
            }
            _ => NativeRelation::open(Trace::unknown("a part of the query is not a SELECT")),
        }
    }

    fn select(
        &mut self,
        select: &ast::Select,
        order: &[&ast::Expr],
        is_limited: bool,
        outer: &NativeScope,
    ) -> NativeRelation {
        let sources = self.from(&select.from, outer);
        let scope = NativeScope { windows: &select.named_window, ..NativeScope::within(outer, &sources) };
        let mut result = NativeRelation::default();
        select.projection.iter().for_each(|item| result.append(&self.item(item, &sources, &scope)));
        // MySQL and SQLite let conditions name a selected column, if no table has that name.
        let selected = Sources { all: result.clone(), named: vec![] };
        let around = NativeScope::within(outer, &selected);
        let later = NativeScope { outer: Some(&around), ..scope };
        let mut rows = sources.all.rows.clone();
        for condition in [&select.selection, &select.having, &select.qualify] {
            rows.merge(&self.mentioned(condition, Role::Filter, &later));
        }
        if let ast::GroupByExpr::Expressions(groups, _) = &select.group_by {
            for key in groups {
                let trace = numbered(key, &result).cloned().unwrap_or_else(|| self.value(key, &later));
                rows.add(&trace, Role::Group);
            }
        }
        match &select.distinct {
            Some(ast::Distinct::Distinct) => rows.merge(&result.whole(Role::Group)),
            Some(ast::Distinct::On(keys)) => {
                rows.merge(&self.keys(&keys.iter().collect_vec(), &result, Role::Group, &scope))
            }
            _ => {}
        }
        if is_limited || select.top.is_some() || matches!(select.distinct, Some(ast::Distinct::On(_))) {
            rows.merge(&self.keys(order, &result, Role::Sort, &scope));
        }
        NativeRelation { rows, ..result }
    }

    fn item(&mut self, item: &SelectItem, sources: &Sources, scope: &NativeScope) -> NativeRelation {
        let (expr, name) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, own_name(expr)),
            SelectItem::ExprWithAlias { expr, alias } => (expr, parse::name(alias).folded()),
            SelectItem::Wildcard(_) => return sources.all.clone(),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                let unknown = || NativeRelation::open(Trace::unknown(format!("the table of `{name}.*` is not found")));
                return scope.table(&parse::names(name)).cloned().unwrap_or_else(unknown);
            }
            other => return NativeRelation::open(self.mentioned(other, Role::Computed, scope)),
        };
        NativeRelation { columns: vec![(name, self.value(expr, scope))], ..NativeRelation::default() }
    }

    /// Traces keys as in ORDER BY, where each is a position, a selected column's name, or else an expression.
    fn keys(&mut self, keys: &[&ast::Expr], selected: &NativeRelation, role: Role, scope: &NativeScope) -> Trace {
        let names = Sources { all: selected.clone(), named: vec![] };
        let key = |key: &&ast::Expr| {
            numbered(key, selected).cloned().unwrap_or_else(|| self.value(key, &NativeScope::within(scope, &names)))
        };
        Trace::all(&keys.iter().map(key).collect_vec(), role)
    }
}

/// Returns the selected column that a key such as `ORDER BY 2` names by its position.
fn numbered<'r>(key: &ast::Expr, selected: &'r NativeRelation) -> Option<&'r Trace> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = key else { return None };
    selected.columns.get(digits.parse::<usize>().ok()?.checked_sub(1)?).map(|(_, trace)| trace)
}

/// Returns the name that PostgreSQL gives to a column without an alias.
fn own_name(expr: &ast::Expr) -> String {
    let last = match expr {
        ast::Expr::Identifier(ident) => Some(parse::name(ident)),
        ast::Expr::CompoundIdentifier(idents) => idents.last().map(parse::name),
        ast::Expr::Function(call) => parse::names(&call.name).pop(),
        ast::Expr::Nested(inner) | ast::Expr::Cast { expr: inner, .. } => return own_name(inner),
        _ => None,
    };
    last.map(|name| name.folded()).unwrap_or_default()
}

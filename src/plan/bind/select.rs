//! One SELECT, clause by clause.

use itertools::Itertools;
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use super::group::{self, Grouping};
use super::query::Tail;
use super::scope::{Scope, Visible};
use super::{Binder, WrittenExpression, aggregate, coerce, predicate::members, refuse, unsupported};
use crate::error::{Error, Result};
use crate::plan::{Comparison, Direction, Expr, Field, Plan, WindowFunction, parse};
use crate::value::{Column, Type};

pub type Item = (Field, Expr);

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, tail: &Tail, outer: &Scope) -> Result<Plan> {
        let has_oddities = !select.lateral_views.is_empty()
            || !select.cluster_by.is_empty()
            || !select.distribute_by.is_empty()
            || !select.sort_by.is_empty()
            || select.prewhere.is_some()
            || select.exclude.is_some();
        refuse(&[
            (select.top.is_some(), "TOP; write LIMIT"),
            (select.into.is_some(), "SELECT INTO"),
            (!select.connect_by.is_empty(), "CONNECT BY; write WITH RECURSIVE"),
            (has_oddities, "one of this query's clauses"),
        ])?;
        let source = self.from(&select.from, outer)?;
        let scope = Scope { windows: &select.named_window, ..Scope::within(outer, source.columns) };
        let mut items = self.items(&select.projection, &scope)?;
        let mut plan = source.plan;
        if let Some(written) = &select.selection {
            let condition = self.condition(written, &scope)?;
            plan = plan.filter([self.at(written, group::plain(condition, "WHERE"))?]).from(&self.origin);
        }
        let grouping = self.grouping(&select.group_by, &items, &scope)?;
        let mut having = select.having.as_ref().map(|having| self.condition(having, &scope)).transpose()?;
        let mut qualify = select.qualify.as_ref().map(|test| self.qualify(test, &items, &scope, outer)).transpose()?;
        let mut order = self.sort_keys(tail.order, &items, &scope)?;
        let mut distinct_on = match &select.distinct {
            Some(ast::Distinct::On(keys)) => keys.iter().map(|key| self.key(key, &items, &scope)).try_collect()?,
            _ => vec![],
        };
        let is_distinct = select.distinct == Some(ast::Distinct::Distinct);
        if is_distinct
            && order.iter().any(|(key, _)| items.iter().all(|(_, item)| coerce::settled(item.clone()) != *key))
        {
            return Err(Error::project("with DISTINCT, ORDER BY can only name what is selected"));
        }

        let has_having = having.is_some();
        let listed = items.iter_mut().map(|(_, expr)| expr).chain(order.iter_mut().map(|(key, _)| key));
        let mut later = listed.chain(&mut distinct_on).chain(&mut qualify).chain(&mut having).collect_vec();
        if grouping.is_some() || has_having || later.iter().any(|expr| expr.any(&group::is_aggregate)) {
            let grouped = grouping.unwrap_or_else(Grouping::new).apply(plan, &mut later);
            let grouped = self.at(&select.select_token.0, grouped)?.from(&self.origin);
            plan = self.regrouped(grouped)?;
        }
        if let Some(having) = later.pop_if(|_| has_having) {
            plan = plan.filter([group::plain(having.take(), "HAVING")?]);
        }
        plan = group::windows(plan, &mut later)?.from(&self.origin).filter(qualify);
        if !distinct_on.is_empty() {
            let number = Field::new("position", Type::BigInt);
            plan = plan.window(vec![(number.clone(), Expr::row_number(distinct_on, order.clone()))]);
            plan = plan.filter([number.expr().compare(Comparison::Equal, Expr::bigint(1))]);
        }
        items.iter_mut().for_each(|(field, expr)| field.column.ty = expr.ty.clone());
        self.finish(plan.from(&self.origin), items, order, is_distinct, tail)
    }

    /// Binds QUALIFY, which filters after the window functions. A name that FROM lacks may be a selected column's.
    fn qualify(&mut self, written: &ast::Expr, items: &[Item], scope: &Scope, outer: &Scope) -> Result<Expr> {
        let visible = |(field, expr): &Item| Visible { expr: expr.clone(), ..Visible::of(None, field) };
        let selected = Scope::within(outer, items.iter().map(visible).collect());
        self.condition(written, &Scope { outer: Some(&selected), ..scope.clone() })
    }

    fn items(&mut self, written: &[SelectItem], scope: &Scope) -> Result<Vec<Item>> {
        let mut items: Vec<(Column, Expr)> = Vec::new();
        let mut sources = Vec::new();
        for item in written {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(parse::name(alias).folded())),
                _ => {
                    items.extend(self.at(item, all_columns(item, scope))?);
                    continue;
                }
            };
            let bound = self.expr(expr, scope)?;
            let stored = column_name(expr).and_then(|parts| scope.find(&parts).ok()).map(|found| found.column.clone());
            let name = alias.or(stored.as_ref().map(|column| column.name.clone())).unwrap_or_else(|| {
                let name = format!("column_{}", items.len() + 1);
                let warning = Error::project(format!("this expression has no alias, so it is named `{name}`"))
                    .hint("add `as NAME`");
                self.unnamed.insert(name.clone(), self.text.blame(warning, expr.span()));
                name
            });
            sources.push((items.len(), expr));
            items.push((Column { name, ty: bound.ty.clone(), native: stored.and_then(|column| column.native) }, bound));
        }
        if items.is_empty() {
            return Err(Error::project("the query selects no columns"));
        }
        let items = items.into_iter().map(|(column, expr)| (Field::of(column), expr)).collect_vec();
        if let Some(expressions) = self.expressions.as_mut().filter(|_| self.text.span.is_some()) {
            expressions.extend(sources.into_iter().map(|(position, expr)| {
                let Field { id, column } = &items[position].0;
                let is_copy = column_name(expr).is_some();
                (*id, WrittenExpression { column: column.name.clone(), sql: expr.to_string(), is_copy })
            }));
        }
        let narrow = items
            .iter()
            .filter(|(_, expr)| expr.ty == Type::BigInt && self.is_narrow(expr))
            .map(|(field, _)| field.id)
            .collect_vec();
        self.loose_integers.extend(narrow);
        Ok(items)
    }

    /// A key of ORDER BY: a position, a selected column's name, or else an expression.
    fn key(&mut self, key: &ast::Expr, items: &[Item], scope: &Scope) -> Result<Expr> {
        let selected = match key {
            ast::Expr::Nested(inner) => return self.key(inner, items, scope),
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) => {
                let item = digits.parse::<usize>().ok().and_then(|position| items.get(position.checked_sub(1)?));
                vec![self.at(
                    key,
                    item.ok_or_else(|| Error::project(format!("there is no selected column number {digits}"))),
                )?]
            }
            ast::Expr::Identifier(ident) => parse::name(ident).pick(items, |(field, _)| &field.column.name),
            _ => vec![],
        };
        Ok(coerce::settled(match selected.iter().map(|(_, expr)| expr).dedup().at_most_one() {
            Ok(Some(expr)) => expr.clone(),
            Ok(None) => self.expr(key, scope)?,
            Err(_) => return self.at(key, Err(Error::project(format!("several selected columns are named `{key}`")))),
        }))
    }

    pub(super) fn sort_keys(
        &mut self,
        keys: &[ast::OrderByExpr],
        items: &[Item],
        scope: &Scope,
    ) -> Result<Vec<(Expr, Direction)>> {
        keys.iter().map(|key| Ok((self.key(&key.expr, items, scope)?, aggregate::direction(&key.options)?))).collect()
    }

    /// In GROUP BY, an input column's name comes before a selected one's.
    fn group_keys(&mut self, keys: &[ast::Expr], items: &[Item], scope: &Scope) -> Result<Vec<Expr>> {
        let bind = |key: &ast::Expr| {
            let key = if let ast::Expr::Nested(inner) = key { inner } else { key };
            let bound = match key {
                ast::Expr::Identifier(ident) if !matches!(scope.own(None, &parse::name(ident)), Ok(None)) => {
                    self.expr(key, scope)?
                }
                _ => self.key(key, items, scope)?,
            };
            self.at(key, group::plain(bound, "GROUP BY"))
        };
        keys.iter().map(bind).collect()
    }

    fn grouping(&mut self, written: &ast::GroupByExpr, items: &[Item], scope: &Scope) -> Result<Option<Grouping>> {
        let written = match written {
            ast::GroupByExpr::Expressions(written, modifiers) if modifiers.is_empty() => written,
            other => return Err(unsupported(other)),
        };
        let mut grouping = Grouping::new();
        for item in written {
            let mut lists = |lists: &[Vec<ast::Expr>]| {
                lists.iter().map(|keys| self.group_keys(keys, items, scope)).collect::<Result<Vec<_>>>()
            };
            grouping.add(match item {
                ast::Expr::GroupingSets(sets) => lists(sets)?,
                ast::Expr::Rollup(levels) => {
                    let levels = lists(levels)?;
                    (0..=levels.len()).rev().map(|depth| levels[..depth].concat()).collect()
                }
                ast::Expr::Cube(sides) if sides.len() > 12 => return Err(group::too_many_sets()),
                ast::Expr::Cube(sides) => lists(sides)?.into_iter().powerset().map(|chosen| chosen.concat()).collect(),
                plain => lists(&[members(plain).to_vec()])?,
            })?;
        }
        Ok((!written.is_empty()).then_some(grouping))
    }

    /// Adds the select list, DISTINCT, ORDER BY and LIMIT. Sort keys that are not selected are dropped at the end.
    pub(super) fn finish(
        &mut self,
        input: Plan,
        mut items: Vec<Item>,
        order: Vec<(Expr, Direction)>,
        distinct: bool,
        tail: &Tail,
    ) -> Result<Plan> {
        if !distinct && order.is_empty() && tail.limit.is_none() && tail.offset == 0 {
            return Ok(input.project(items));
        }
        items = items.into_iter().map(|(field, expr)| (field, coerce::settled(expr))).collect();
        items.iter_mut().for_each(|(field, expr)| field.column.ty = expr.ty.clone());
        let selected = items.iter().map(|(field, _)| field.clone()).collect_vec();
        let mut keys = Vec::new();
        for (key, direction) in order {
            let position = items.iter().position(|(_, item)| *item == key).unwrap_or(items.len());
            if position == items.len() {
                items.push((Field::new("sort_key", key.ty.clone()), key));
            }
            keys.push((self.folded(items[position].0.expr())?, direction));
        }
        let plan = if distinct { self.distinct_items(input, items)? } else { input.project(items) };
        if let (true, Some(limit @ 1..)) = (tail.with_ties, tail.limit) {
            let rank = Field::new("position", Type::BigInt);
            let last = limit.saturating_add(tail.offset);
            let call = Expr::over(WindowFunction::Named("rank"), vec![], vec![], keys.clone(), Type::BigInt);
            let is_kept =
                rank.expr().compare(Comparison::LessOrEqual, Expr::bigint(last.try_into().unwrap_or(i64::MAX)));
            return Ok(plan
                .window(vec![(rank, call)])
                .filter([is_kept])
                .sort(keys, None, tail.offset)
                .select(&selected));
        }
        let is_sorted = !keys.is_empty() || tail.limit.is_some() || tail.offset > 0;
        Ok(if is_sorted { plan.sort(keys, tail.limit, tail.offset) } else { plan }.select(&selected))
    }
}

fn column_name(expr: &ast::Expr) -> Option<Vec<crate::plan::catalog::Name>> {
    match expr {
        ast::Expr::Identifier(ident) => Some(vec![parse::name(ident)]),
        ast::Expr::CompoundIdentifier(idents) => Some(idents.iter().map(parse::name).collect()),
        ast::Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

fn all_columns(item: &SelectItem, scope: &Scope) -> Result<Vec<(Column, Expr)>> {
    let (table, options) = match item {
        SelectItem::Wildcard(options) => (None, options),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
            (parse::names(name).pop(), options)
        }
        other => return Err(unsupported(format!("`{other}`"))),
    };
    let others = ast::WildcardAdditionalOptions { opt_except: None, ..options.clone() };
    refuse(&[(!others.to_string().is_empty(), "options after `*` other than EXCEPT")])?;
    let all = scope.of_table(table.as_ref());
    if let Some(table) = table.filter(|_| all.is_empty()) {
        return Err(scope.unknown_table(&table));
    }
    let mut kept = all.clone();
    if let Some(except) = &options.opt_except {
        for name in [&except.first_element].into_iter().chain(&except.additional_elements).map(parse::name) {
            let left_out = name.pick(&all, |visible| &visible.column.name);
            if left_out.is_empty() {
                let error = Error::project(format!("`except` names `{name}`, which is no column of `*`"));
                return Err(error.suggest(&name.text, all.iter().map(|visible| &visible.column.name)));
            }
            kept.retain(|visible| !left_out.iter().any(|other| std::ptr::eq(**other, *visible)));
        }
    }
    Ok(kept.into_iter().map(|visible| (visible.column.clone(), visible.expr.clone())).collect())
}

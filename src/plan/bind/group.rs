//! GROUP BY, and moving aggregates and window functions out of expressions into operators of their own.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::coerce;
use crate::error::{Error, Result};
use crate::plan::{ColumnId, Expr, Field, Node, Op, Plan};

/// This is PostgreSQL's limit too.
const MOST_GROUPING_SETS: usize = 4096;

pub fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr.op, Op::Aggregate { .. } | Op::Grouping)
}

fn is_window(expr: &Expr) -> bool {
    matches!(expr.op, Op::Window(_))
}

/// Refuses aggregates and window functions, which `clause` cannot hold.
pub fn plain(expr: Expr, clause: &str) -> Result<Expr> {
    if expr.any(&|part| is_aggregate(part) || is_window(part)) {
        return Err(Error::project(format!("aggregates and window functions are not allowed in {clause}"))
            .hint("compute it in an earlier step or a subquery"));
    }
    Ok(expr)
}

pub struct Grouping {
    pub keys: Vec<Expr>,
    pub sets: Vec<Vec<usize>>,
}

impl Grouping {
    pub fn new() -> Grouping {
        Grouping { keys: vec![], sets: vec![vec![]] }
    }

    /// Adds one item of GROUP BY, given as the sets of keys that it offers.
    pub fn add(&mut self, choices: Vec<Vec<Expr>>) -> Result<()> {
        if self.sets.len() * choices.len() > MOST_GROUPING_SETS {
            return Err(too_many_sets());
        }
        let choices =
            choices.into_iter().map(|keys| keys.into_iter().map(|key| self.position(key)).collect_vec()).collect_vec();
        let combined = self.sets.iter().cartesian_product(&choices);
        self.sets = combined.map(|(set, choice)| set.iter().chain(choice).copied().unique().collect()).collect();
        Ok(())
    }

    fn position(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    /// Grouping by a table's primary key lets a query name its other columns.
    fn add_dependent_columns(&mut self, input: &Plan, used: &BTreeSet<ColumnId>) {
        let Node::Scan { table, .. } = &input.node else {
            if matches!(input.node, Node::Join { .. } | Node::Filter { .. }) {
                input.inputs().into_iter().for_each(|input| self.add_dependent_columns(input, used));
            }
            return;
        };
        let is_grouped =
            |at: &usize| self.sets.iter().all(|set| set.iter().any(|key| self.keys[*key] == input.fields[*at].expr()));
        if !table.key.is_empty() && table.key.iter().all(is_grouped) {
            for field in input.fields.iter().filter(|field| used.contains(&field.id)) {
                let position = self.position(field.expr());
                self.sets.iter_mut().filter(|set| !set.contains(&position)).for_each(|set| set.push(position));
            }
        }
    }

    /// Groups `input`, and restates `exprs` over the groups.
    pub fn apply(mut self, input: Plan, exprs: &mut [&mut Expr]) -> Result<Plan> {
        let mut loose = BTreeSet::new();
        exprs.iter().for_each(|expr| self.ungrouped(expr, &mut loose));
        self.add_dependent_columns(&input, &loose);
        let stored = |id| input.fields.iter().find(|field| Some(field.id) == id);
        if let Some(field) =
            loose.iter().filter_map(|id| stored(Some(*id))).find(|field| !self.keys.contains(&field.expr()))
        {
            return Err(Error::project(format!(
                "column `{}` must be in GROUP BY, or inside an aggregate",
                field.column.name
            )));
        }
        let field_for =
            |key: &Expr| stored(key.column()).map_or_else(|| Field::new("grouped", key.ty.clone()), Field::renewed);
        let groups = self.keys.iter().map(|key| (field_for(key), key.clone())).collect_vec();
        let mut calls = Vec::new();
        for expr in exprs {
            // A set that leaves out a constant key blanks it too, but only where it is a whole column.
            match groups.iter().find(|(_, key)| self.sets.len() > 1 && *key == coerce::settled(expr.clone())) {
                Some((field, _)) => **expr = field.expr(),
                None => restate(expr, &groups, &mut calls)?,
            }
        }
        // PostgreSQL would compute such an aggregate over the outer query's rows.
        if calls.iter().any(|(_, call)| !call.columns().is_empty() && call.columns().is_disjoint(&input.ids())) {
            return Err(Error::project("an aggregate in a subquery must read a column of that subquery")
                .hint("compute the outer query's aggregate in an earlier step"));
        }
        if groups.is_empty() && calls.is_empty() {
            calls.push((Field::new("count", crate::value::Type::BigInt), Expr::count_rows()));
        }
        let has_sets = self.sets.len() > 1 || calls.iter().any(|(_, call)| call.op == Op::Grouping);
        let mut plan = input.aggregate(groups, calls);
        if let (Node::Aggregate { sets, .. }, true) = (&mut plan.node, has_sets) {
            *sets = Some(self.sets);
        }
        Ok(plan)
    }

    fn ungrouped(&self, expr: &Expr, columns: &mut BTreeSet<ColumnId>) {
        if !is_aggregate(expr) && !self.keys.contains(expr) {
            columns.extend(expr.column());
            columns.extend(expr.subquery().into_iter().flat_map(Plan::outer_columns));
            expr.args.iter().for_each(|arg| self.ungrouped(arg, columns));
        }
    }
}

pub fn too_many_sets() -> Error {
    Error::project(format!("GROUP BY makes more than {MOST_GROUPING_SETS} grouping sets, which is the limit"))
}

/// Replaces `call` by the column that holds it, and adds it to `calls` if it is new.
fn hoist(call: &mut Expr, name: &str, calls: &mut Vec<(Field, Expr)>) {
    let known = calls.iter().find(|(_, known)| known == call).map(|(field, _)| field.expr());
    *call = known.unwrap_or_else(|| {
        let field = Field::new(name, call.ty.clone());
        calls.push((field.clone(), call.take()));
        field.expr()
    });
}

fn restate(expr: &mut Expr, groups: &[(Field, Expr)], calls: &mut Vec<(Field, Expr)>) -> Result<()> {
    if let Some((field, _)) = groups.iter().find(|(_, key)| key == expr && key.constant().is_none()) {
        *expr = field.expr();
    } else if is_aggregate(expr) {
        expr.args.iter().try_for_each(|arg| plain(arg.clone(), "an aggregate").map(drop))?;
        if expr.op == Op::Grouping && !expr.args.iter().all(|arg| groups.iter().any(|(_, key)| key == arg)) {
            return Err(Error::project("the arguments of `grouping` must be in GROUP BY"));
        }
        hoist(expr, "total", calls);
    } else {
        if let Op::Subquery(_, plan) = &mut expr.op {
            plan.substitute(
                &groups
                    .iter()
                    .filter_map(|(field, key)| Some((key.column()?, field.expr())))
                    .collect::<HashMap<_, _>>(),
            );
        }
        expr.args.iter_mut().try_for_each(|arg| restate(arg, groups, calls))?;
    }
    Ok(())
}

/// Computes the window functions in `exprs` over `input`, and restates `exprs` over them.
pub fn windows(input: Plan, exprs: &mut [&mut Expr]) -> Result<Plan> {
    if exprs.iter().any(|expr| expr.any(&|part| is_window(part) && part.args.iter().any(|arg| arg.any(&is_window)))) {
        return Err(
            Error::project("window functions cannot be nested").hint("compute the inner one in an earlier step")
        );
    }
    let mut calls = Vec::new();
    for expr in exprs {
        expr.walk_mut(&mut |part| {
            if is_window(part) {
                hoist(part, "windowed", &mut calls);
            }
        });
    }
    Ok(input.window(calls))
}

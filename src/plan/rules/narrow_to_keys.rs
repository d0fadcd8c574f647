//! Repeats a filter on keys below each grouping, window and union, where a database would not take it by itself.
//!
//! Only whole groups and partitions are left out there, and the filter on top would drop all their rows anyway.

use std::sync::Arc;

use itertools::Itertools;

use crate::plan::equalities::{self, may_fail, reads_only, restated, without_widening};
use crate::plan::{Expr, Field, JoinKind, Node, Op, Plan, facts};
use crate::value::{Owned, Type};

/// A larger expression is not computed a second time for a filter.
const LARGEST_COPY: usize = 60;

/// An expression, and the position in each key of the value that it must have.
type Part = (Expr, usize);

/// Returns whether anything was added. The caller must filter the plan by `columns` and `keys` afterwards.
pub fn apply(plan: &mut Plan, columns: &[Expr], keys: &[Vec<Owned>]) -> bool {
    let mut narrowing = Narrowing { keys, has_added: false };
    narrowing.visit(plan, columns.iter().cloned().zip(0..).collect());
    narrowing.has_added
}

/// Estimates the rows that the plan's windows run over, however few keys it is asked for at these positions.
pub fn rows_in_whole_windows(plan: &Plan, key: &[usize]) -> u64 {
    let mut narrowed = plan.clone();
    let columns = key.iter().map(|position| plan.fields[*position].expr()).collect_vec();
    apply(&mut narrowed, &columns, &[]);
    let is_narrowed =
        |input: &Plan| matches!(&input.node, Node::Filter { predicate: Expr { op: Op::InKeys(_), .. }, .. });
    let whole = narrowed
        .operators()
        .into_iter()
        .filter(|plan| matches!(&plan.node, Node::Window { input, .. } if !is_narrowed(input)));
    whole.map(|window| facts::estimated_rows(window).unwrap_or(u64::MAX)).max().unwrap_or(0)
}

struct Narrowing<'a> {
    keys: &'a [Vec<Owned>],
    has_added: bool,
}

fn is_copyable(expr: &Expr) -> bool {
    !expr.columns().is_empty()
        && expr.size() <= LARGEST_COPY
        && !expr.has_subquery()
        && !may_fail(expr)
        && !facts::is_volatile(expr)
}

/// Restates the parts that read only `fields`.
fn below(parts: &[Part], fields: &[Field], meanings: &[Expr]) -> Vec<Part> {
    let is_known = |expr: &Expr| expr.columns().iter().all(|id| fields.iter().any(|field| field.id == *id));
    let known = parts.iter().filter(|(expr, _)| is_known(expr));
    known.map(|(expr, at)| (restated(expr, fields, meanings), *at)).filter(|(expr, _)| is_copyable(expr)).collect()
}

fn own(parts: &[Part], side: &Plan) -> Vec<Part> {
    parts.iter().filter(|(expr, _)| reads_only(expr, side)).cloned().collect()
}

/// Returns what the parts that read `from` imply for the rows of `to` that `on` joins to them.
fn implied(parts: &[Part], on: &Expr, from: &Plan, to: &Plan) -> Vec<Part> {
    let pairs = equalities::between(on, from, to).into_iter().filter(|(_, other)| is_copyable(other));
    let is_same = |own: &Expr, part: &Expr| {
        without_widening(own) == without_widening(part) && (own.ty.is_text() || own.ty.holds(&part.ty))
    };
    let matches = pairs.cartesian_product(parts).filter(|((own, _), (part, _))| is_same(own, part));
    matches.map(|((_, other), (_, at))| (other, *at)).collect()
}

impl Narrowing<'_> {
    fn visit(&mut self, plan: &mut Plan, parts: Vec<Part>) {
        if parts.is_empty() {
            return;
        }
        match &mut plan.node {
            Node::Project { input, exprs } => self.visit(input, below(&parts, &plan.fields, exprs)),
            Node::Filter { input, .. } | Node::Sort { input, limit: None, offset: 0, .. } => self.visit(input, parts),
            Node::Aggregate { input, groups, sets: None, .. } => {
                self.filter(input, below(&parts, &plan.fields[..groups.len()], groups))
            }
            Node::Distinct { input } => self.filter(input, parts),
            Node::Window { input, calls } => {
                let fields = equalities::partition_columns(input, calls);
                let meanings = fields.iter().map(Field::expr).collect_vec();
                self.filter(input, below(&parts, &fields, &meanings));
            }
            Node::Set { inputs, .. } => {
                for input in inputs {
                    let parts = below(&parts, &plan.fields, &input.columns_as_exprs());
                    self.filter(input, parts);
                }
            }
            Node::Join { kind, left, right, on } if *kind != JoinKind::Full => {
                let mut of_left = own(&parts, left);
                let mut of_right = implied(&parts, on, left, right);
                if *kind == JoinKind::Inner {
                    of_left.extend(implied(&parts, on, right, left));
                    of_right.extend(own(&parts, right));
                }
                self.visit(left, of_left);
                self.visit(right, of_right);
            }
            _ => {}
        }
    }

    fn filter(&mut self, input: &mut Plan, parts: Vec<Part>) {
        let parts = parts.into_iter().unique_by(|(_, at)| *at).collect_vec();
        if parts.is_empty() {
            return;
        }
        self.visit(input, parts.clone());
        let picked = |key: &Vec<Owned>| parts.iter().map(|(_, at)| key[*at].clone()).collect_vec();
        let keys = self.keys.iter().map(picked).dedup().collect();
        let columns = parts.into_iter().map(|(expr, _)| expr).collect();
        *input = input.take().filter([Expr::new(Op::InKeys(Arc::new(keys)), columns, Type::Bool)]);
        self.has_added = true;
    }
}

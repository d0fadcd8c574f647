//! The key that a result has by its query, where it keeps no whole primary key: what it is grouped by, or what remains
//! of a source's key once constants have fixed the rest.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::facts::{self, KeptKey};
use super::rules::push_filters;
use super::{ColumnId, Comparison, Expr, JoinKind, Node, Op, Plan};

/// What is known of an operator's rows. Every number is the position of one of its columns.
#[derive(Clone, Default)]
struct Uniqueness {
    keys: Vec<KeptKey>,
    /// The columns that have the same value in every row.
    fixed: BTreeSet<usize>,
}

/// Lists the sets of columns that tell the rows apart, the most telling first.
pub fn implied(plan: &Plan) -> Vec<KeptKey> {
    let keys = Search::default().of(&with_filters_pushed(plan)).keys;
    keys.into_iter().filter(|key| !key.columns.is_empty()).collect()
}

/// Puts each condition below the joins that it can pass, since it may be what lets a join match only once.
fn with_filters_pushed(plan: &Plan) -> Plan {
    push_filters::apply(plan.clone(), &|_, _| true)
}

#[derive(Default)]
struct Search {
    steps: HashMap<ColumnId, Uniqueness>,
}

impl Search {
    fn of(&mut self, plan: &Plan) -> Uniqueness {
        match &plan.node {
            Node::Scan { .. } => Uniqueness { keys: facts::keys(plan), fixed: BTreeSet::new() },
            Node::Filter { input, predicate } => self.of(input).restricted(plan, predicate),
            Node::Window { input, .. } | Node::Sort { input, .. } | Node::Stage { input, .. } => self.of(input),
            Node::Project { input, exprs } => self.of(input).computed(input, exprs),
            Node::Distinct { input } => self.of(input).grouped(plan.fields.len()),
            Node::Aggregate { input, groups, sets: None, .. } => {
                self.of(input).computed(input, groups).grouped(groups.len())
            }
            Node::Shared { step, columns } => {
                if !self.steps.contains_key(&step.id) {
                    let found = self.of(&with_filters_pushed(&step.plan));
                    self.steps.insert(step.id, found);
                }
                let sources = columns.iter().map(|id| step.plan.position(*id)).collect_vec();
                self.steps[&step.id].moved(&sources)
            }
            Node::Join { kind: kind @ (JoinKind::Inner | JoinKind::Left), left, right, on } => {
                let of_left = self.of(left);
                let of_right = self.of(right);
                let in_join = |side: &Plan, known: &Uniqueness| {
                    known.moved(&plan.fields.iter().map(|field| side.position(field.id)).collect_vec())
                };
                let mut joined = in_join(left, &of_left);
                if !of_right.matches_once(right, on) {
                    joined.keys.clear();
                }
                if *kind == JoinKind::Left {
                    return joined;
                }
                let Uniqueness { keys, fixed } = in_join(right, &of_right);
                joined.fixed.extend(fixed);
                if of_left.matches_once(left, on) && right.outer_columns().is_empty() {
                    joined.keys.extend(keys);
                }
                joined.restricted(plan, on)
            }
            _ => Uniqueness::default(),
        }
    }
}

/// Lists the columns of `plan` that the condition equates with a value that passes `is_given`.
fn equated(plan: &Plan, condition: &Expr, is_given: impl Fn(&Expr) -> bool) -> Vec<usize> {
    let parts = condition.clone().conjuncts();
    let equalities = parts.iter().filter(|part| part.op == Op::Compare(Comparison::Equal));
    let sides = equalities.flat_map(|part| [(&part.args[0], &part.args[1]), (&part.args[1], &part.args[0])]);
    // Several numbers may equal one float.
    let exact = sides.filter(|(column, value)| !column.ty.is_float() && is_given(value));
    exact.filter_map(|(column, _)| plan.position(column.without_implicit_casts().column()?)).collect()
}

impl Uniqueness {
    fn is_fixed(&self, plan: &Plan, value: &Expr) -> bool {
        let is_fixed = |id: &ColumnId| plan.position(*id).is_some_and(|position| self.fixed.contains(&position));
        !value.has_subquery() && !facts::is_volatile(value) && value.columns().iter().all(is_fixed)
    }

    fn restricted(mut self, plan: &Plan, condition: &Expr) -> Uniqueness {
        let fixed = equated(plan, condition, |value| self.is_fixed(plan, value));
        self.fixed.extend(fixed);
        self
    }

    /// `sources` has the former position of each column that is carried. A key may lose the columns that are fixed.
    fn moved(&self, sources: &[Option<usize>]) -> Uniqueness {
        let place = |part: &usize| sources.iter().position(|source| *source == Some(*part));
        let survives =
            |key: &&KeptKey| key.columns.iter().all(|part| place(part).is_some() || self.fixed.contains(part));
        let moved = |key: &KeptKey| KeptKey { columns: key.columns.iter().filter_map(place).collect(), ..*key };
        let fixed = sources.iter().positions(|source| source.is_some_and(|source| self.fixed.contains(&source)));
        Uniqueness { keys: self.keys.iter().filter(survives).map(moved).unique().collect(), fixed: fixed.collect() }
    }

    fn computed(&self, input: &Plan, exprs: &[Expr]) -> Uniqueness {
        let sources = exprs.iter().map(|expr| input.position(expr.column()?)).collect_vec();
        Uniqueness {
            fixed: exprs.iter().positions(|expr| self.is_fixed(input, expr)).collect(),
            ..self.moved(&sources)
        }
    }

    /// A group's columns may be NULL, so they make no sure key.
    fn grouped(mut self, groups: usize) -> Uniqueness {
        self.keys.push(KeptKey { columns: (0..groups).collect(), is_sure: false });
        self
    }

    /// Whether a row from elsewhere meets `condition` with at most one row of `side`, which this describes.
    fn matches_once(&self, side: &Plan, condition: &Expr) -> bool {
        let own = side.ids();
        let given = equated(side, condition, |value| value.columns().is_disjoint(&own));
        let is_given = |part: &usize| given.contains(part) || self.fixed.contains(part);
        facts::matches_once(side, condition)
            || side.outer_columns().is_empty() && self.keys.iter().any(|key| key.columns.iter().all(is_given))
    }
}

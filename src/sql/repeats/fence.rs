//! Ends a run of merged subqueries before the database's copy of it grows too large.

use std::collections::HashMap;

use super::measure::{MOST_GROWTH, Size, Weights, measure};
use crate::plan::{ColumnId, Node, Plan, rules};
use crate::sql::Dialect;

/// An operator may have this many parts once merged, or else `MOST_GROWTH` times all that was merged into it.
const SMALL_OPERATOR: usize = 256;
/// MySQL joins 61 tables at most and SQLite 64, and a load adds a few.
const MOST_TABLES: usize = 56;

/// The operators that a database merges into one query.
#[derive(Clone, Copy)]
struct Merged {
    written_parts: usize,
    tables: usize,
}

impl Merged {
    const ONE_TABLE: Merged = Merged { written_parts: 0, tables: 1 };
}

pub struct Fencer<'a> {
    dialect: &'a dyn Dialect,
    weights: Weights,
    steps: HashMap<ColumnId, Merged>,
    is_trial: bool,
    is_needed: bool,
}

impl<'a> Fencer<'a> {
    /// Returns whether the plan needs a fence, or has values to hoist. It adds no fence.
    pub fn is_needed(plan: &mut Plan, dialect: &'a dyn Dialect) -> bool {
        Fencer::run(plan, dialect, true)
    }

    pub fn apply(plan: &mut Plan, dialect: &'a dyn Dialect) {
        Fencer::run(plan, dialect, false);
    }

    fn run(plan: &mut Plan, dialect: &'a dyn Dialect, is_trial: bool) -> bool {
        let mut fencer = Fencer { dialect, weights: Weights::new(), steps: HashMap::new(), is_trial, is_needed: false };
        let mut step_ids = rules::shared_steps(plan).into_keys();
        rules::for_each_step(plan, &mut |step| {
            let merged = fencer.visit(step);
            fencer.steps.extend(step_ids.next().map(|id| (id, merged)));
        });
        fencer.is_needed
    }

    fn visit(&mut self, plan: &mut Plan) -> Merged {
        if self.is_trial && self.is_needed {
            return Merged::ONE_TABLE;
        }
        let mut inputs: Vec<Merged> = plan.inputs_mut().into_iter().map(|input| self.visit(input)).collect();
        let mut sizes = self.sizes(plan);
        self.is_needed |= plan.exprs().into_iter().any(|expr| expr.has_let());
        // A column that is only passed on is not copied.
        let computed = plan.exprs().into_iter().zip(&sizes).filter(|(expr, _)| expr.column().is_none());
        let own = computed.fold(Size::default(), |sum, (_, size)| sum.plus(*size, 1));
        let written_parts =
            |inputs: &[Merged]| inputs.iter().map(|input| input.written_parts).fold(own.written, usize::saturating_add);
        let tables = |inputs: &[Merged]| inputs.iter().map(|input| input.tables).sum::<usize>();
        let is_join = matches!(plan.node, Node::Join { .. });
        let is_multiplied = own.merged > SMALL_OPERATOR.max(written_parts(&inputs).saturating_mul(MOST_GROWTH));
        let is_crowded = is_join && tables(&inputs) > MOST_TABLES;
        if is_multiplied || is_crowded {
            for (input, merged) in plan.inputs_mut().into_iter().zip(&mut inputs) {
                let is_computed = input.fields.iter().any(|field| self.weights.contains_key(&field.id));
                if is_multiplied && is_computed || is_crowded && merged.tables > MOST_TABLES / 2 {
                    self.fence(input);
                    *merged = Merged::ONE_TABLE;
                }
            }
            sizes = self.sizes(plan);
        }
        // A lateral subquery has the left side's expressions pasted in, with no input between them to fence.
        if let Node::Join { right, .. } = &mut plan.node
            && right.fields.iter().any(|field| self.weights.get(&field.id).is_some_and(|parts| *parts > SMALL_OPERATOR))
            && !right.outer_columns().is_empty()
        {
            self.fence(right);
        }
        for expr in plan.exprs_mut() {
            expr.walk_mut(&mut |part| {
                if let crate::plan::Op::Subquery(_, rows) = &mut part.op {
                    self.visit(rows);
                }
            });
        }
        self.weigh_columns(plan, &sizes);
        match &plan.node {
            Node::Shared { step, .. } => self.steps.get(&step.id).copied().unwrap_or(Merged::ONE_TABLE),
            Node::Sort { limit: Some(_), .. } => Merged::ONE_TABLE,
            Node::Filter { .. } | Node::Project { .. } | Node::Join { .. } | Node::Sort { .. } => {
                Merged { written_parts: written_parts(&inputs), tables: tables(&inputs) }
            }
            _ => Merged { written_parts: written_parts(&inputs), tables: 1 },
        }
    }

    fn sizes(&self, plan: &mut Plan) -> Vec<Size> {
        plan.exprs_mut().into_iter().map(|expr| measure(expr, &self.weights, self.dialect)).collect()
    }

    fn fence(&mut self, input: &mut Plan) {
        self.is_needed = true;
        input.fields.iter().for_each(|field| _ = self.weights.remove(&field.id));
        if !self.is_trial {
            *input = input.take().fenced();
        }
    }

    /// Databases move a filter through groups and unions too, and paste the expressions into it on the way.
    fn weigh_columns(&mut self, plan: &Plan, sizes: &[Size]) {
        let weight = |id: &ColumnId| self.weights.get(id).copied().unwrap_or(1);
        let weights: Vec<usize> = match &plan.node {
            Node::Project { .. } => sizes.iter().map(|size| size.merged).collect(),
            Node::Aggregate { groups, .. } => sizes[..groups.len()].iter().map(|size| size.merged).collect(),
            Node::Shared { columns, .. } => columns.iter().map(weight).collect(),
            Node::Set { inputs, .. } => (0..plan.fields.len())
                .map(|position| inputs.iter().map(|input| weight(&input.fields[position].id)).max().unwrap_or(1))
                .collect(),
            Node::Sort { limit: Some(_), .. } => vec![1; plan.fields.len()],
            _ => vec![],
        };
        for (field, weight) in plan.fields.iter().zip(weights) {
            if weight > 1 {
                self.weights.insert(field.id, weight);
            } else if !self.weights.is_empty() {
                self.weights.remove(&field.id);
            }
        }
    }
}

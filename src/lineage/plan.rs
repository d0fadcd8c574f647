//! Traces the columns of a bound plan.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::{ColumnRef, GraphBuilder, Role, TableId, Trace, native};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Aggregate, ColumnId, Expr, Node, Op, Plan, SetOperator, Subquery, WindowFunction};

/// Traces the plans of one flow. Column ids are unique only within a flow.
pub struct Tracer<'t, 'a> {
    pub builder: &'t mut GraphBuilder<'a>,
    columns: HashMap<ColumnId, Trace>,
    /// The inputs that pick the rows of each shared step.
    steps: HashMap<ColumnId, Trace>,
    /// The traces of each recursive query's columns, as of the latest round.
    rounds: HashMap<ColumnId, Vec<Trace>>,
    /// The tables behind each scan, by the scan's first column.
    scanned: HashMap<ColumnId, BTreeSet<TableId>>,
}

impl<'t, 'a> Tracer<'t, 'a> {
    pub fn new(builder: &'t mut GraphBuilder<'a>) -> Self {
        Tracer { builder, columns: [].into(), steps: [].into(), rounds: [].into(), scanned: [].into() }
    }

    /// Returns the traces of a plan's columns. The plan must have been traced.
    pub fn outputs(&self, plan: &Plan) -> Vec<Trace> {
        plan.fields.iter().map(|field| self.column(field.id)).collect()
    }

    /// Returns the tables that a traced operator reads itself. Only a scan has any.
    pub fn tables(&self, operator: &Plan) -> impl Iterator<Item = TableId> {
        let first = operator.fields.first().filter(|_| matches!(operator.node, Node::Scan { .. }));
        first.and_then(|first| self.scanned.get(&first.id)).into_iter().flatten().copied()
    }

    fn column(&self, id: ColumnId) -> Trace {
        self.columns.get(&id).cloned().unwrap_or_else(|| Trace::unknown("downflow lost track of a column"))
    }

    /// Traces the plan's columns, and returns the inputs that pick its rows.
    pub fn plan(&mut self, plan: &Plan) -> Trace {
        let mut rows = Trace::default();
        plan.inputs().into_iter().for_each(|input| rows.merge(&self.plan(input)));
        // `made` gets the traces of the plan's last columns. Any before them pass through from its input.
        let mut made = Vec::new();
        match &plan.node {
            Node::Scan { table, columns, .. } => {
                let scan = self.scan(table);
                made = columns.iter().map(|position| scan.columns[*position].clone()).collect();
                self.scanned.extend(plan.fields.first().map(|first| (first.id, scan.reads)));
                rows = scan.rows;
            }
            Node::Values { rows: listed } => {
                let column = |position| self.exprs(listed.iter().map(|row| &row[position]), Role::Copied);
                made = (0..plan.fields.len()).map(column).collect();
            }
            Node::Filter { predicate, .. } => rows.add(&self.expr(predicate), Role::Filter),
            Node::Join { on, .. } => rows.add(&self.expr(on), Role::Join),
            Node::Project { .. } | Node::Window { .. } | Node::Aggregate { .. } => {
                made = plan.exprs().into_iter().map(|expr| self.expr(expr)).collect();
                if let Node::Aggregate { groups, .. } = &plan.node {
                    rows.add(&Trace::all(&made[..groups.len()], Role::Copied), Role::Group);
                }
            }
            Node::Distinct { input } => rows.merge(&Trace::all(&self.outputs(input), Role::Group)),
            Node::Sort { limit: None, offset: 0, .. } | Node::Stage { .. } => {}
            Node::Sort { keys, .. } => rows.merge(&self.exprs(keys, Role::Sort)),
            Node::Set { operator, all, inputs } => {
                let sides = inputs.iter().map(|input| self.outputs(input)).collect_vec();
                made = combine(*operator, *all, &sides, &mut rows);
            }
            Node::Shared { step, columns } => {
                if !self.steps.contains_key(&step.id) {
                    let picked_by = self.plan(&step.plan);
                    self.steps.insert(step.id, picked_by);
                }
                rows = self.steps[&step.id].clone();
                made = columns.iter().map(|id| self.column(*id)).collect();
            }
            Node::WorkTable { id } => {
                made = self.rounds.get(id).cloned().unwrap_or(vec![Trace::default(); plan.fields.len()]);
            }
            // A column may take its value from another in the round before, so rounds are traced until none adds more.
            Node::Recursive { id, all, anchor, next, .. } => loop {
                made = combine(SetOperator::Union, *all, &[self.outputs(anchor), self.outputs(next)], &mut rows);
                if self.rounds.insert(*id, made.clone()).as_ref() == Some(&made) {
                    break;
                }
                rows.merge(&self.plan(next));
            },
        }
        self.columns.extend(plan.fields.iter().rev().map(|field| field.id).zip(made.into_iter().rev()));
        rows
    }

    fn scan(&mut self, table: &Table) -> native::Traced {
        if let TableKind::Native(sql) = &table.kind {
            return native::step(self.builder, table, sql);
        }
        let id = self.builder.table(table);
        let column = |column| Trace::of(ColumnRef { table: id, position: self.builder.column(id, column) });
        let columns = table.columns.iter().map(column).collect();
        native::Traced { columns, rows: Trace::default(), reads: [id].into() }
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>, role: Role) -> Trace {
        let mut trace = Trace::default();
        exprs.into_iter().for_each(|expr| trace.add(&self.expr(expr), role));
        trace
    }

    fn expr(&mut self, expr: &Expr) -> Trace {
        let args = &expr.args[..];
        let mut trace = Trace::default();
        match &expr.op {
            Op::Column(id) => return self.column(*id),
            Op::Cast { implicit: true } => return self.exprs(args, Role::Copied),
            Op::Aggregate { function: Aggregate::Ranked(_), .. } => return self.exprs(args, Role::Aggregated),
            Op::Aggregate { order, .. } => {
                let (own, keys) = args.split_at(args.len() - order.len());
                return Trace::all(&[self.exprs(own, Role::Aggregated), self.exprs(keys, Role::Sort)], Role::Copied);
            }
            Op::Window(window) => {
                let (own, partitions, order) = window.split(args);
                let is_aggregate = matches!(window.function, WindowFunction::Aggregate(_));
                trace = self.exprs(partitions.iter().chain(order), Role::Window);
                trace.merge(&self.exprs(own, if is_aggregate { Role::Aggregated } else { Role::Computed }));
                return trace;
            }
            Op::Subquery(kind, plan) => {
                trace = self.plan(plan);
                if *kind != Subquery::Exists {
                    trace.merge(&Trace::all(&self.outputs(plan), Role::Computed));
                }
            }
            Op::Routine(routine) if !routine.immutable => trace = native::unseen(&routine.name.name),
            _ => {}
        }
        trace.merge(&self.exprs(args, Role::Computed));
        trace
    }
}

/// Returns the traces of a set operation's columns, and adds the columns that it compares to `rows`.
pub fn combine(operator: SetOperator, all: bool, sides: &[Vec<Trace>], rows: &mut Trace) -> Vec<Trace> {
    match (operator, all) {
        (SetOperator::Union, true) => {}
        (SetOperator::Union, false) => rows.merge(&Trace::all(sides.iter().flatten(), Role::Group)),
        _ => rows.merge(&Trace::all(sides.iter().flatten(), Role::Filter)),
    }
    let givers = if operator == SetOperator::Except { &sides[..1] } else { sides };
    let column = |position| Trace::all(givers.iter().filter_map(|side| side.get(position)), Role::Copied);
    (0..sides[0].len()).map(column).collect()
}

//! Cuts a plan that no one datastore can run into the largest parts that each can.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Fragment, Host, LeftOver, MoveKind, Placer, hosts_of};
use crate::error::{Error, Result};
use crate::plan::rules::{self, decorrelate_subqueries as decorrelate, prune_columns, push_filters};
use crate::plan::{ColumnId, Comparison, Expr, Field, JoinKind, Node, Op, Plan, SetOperator, facts};
use crate::sql::Declined;

/// A table with fewer rows than this is simply read whole.
pub const WORTH_SPARING: u64 = 10_000;
const MOST_KEYS_SENT: u64 = 50_000;

fn operation(plan: &Plan) -> Option<&'static str> {
    Some(match &plan.node {
        Node::Project { exprs, .. } if exprs.iter().all(|expr| expr.column().is_some()) => return None,
        Node::Scan { .. } | Node::Shared { .. } | Node::WorkTable { .. } | Node::Stage { .. } => return None,
        Node::Values { .. } if plan.fields.is_empty() => return None,
        _ if plan.exprs().into_iter().any(Expr::has_subquery) => "subquery",
        Node::Values { .. } => "values",
        Node::Filter { .. } => "filter",
        Node::Project { .. } => "expression",
        Node::Join { .. } => "join",
        Node::Aggregate { .. } => "aggregate",
        Node::Window { .. } => "window",
        Node::Distinct { .. } => "distinct",
        Node::Sort { keys, .. } if keys.is_empty() => "limit",
        Node::Sort { .. } => "sort",
        Node::Set { operator: SetOperator::Union, .. } => "union",
        Node::Set { operator: SetOperator::Intersect, .. } => "intersect",
        Node::Set { operator: SetOperator::Except, .. } => "except",
        Node::Recursive { .. } => "recursion",
    })
}

impl Placer<'_> {
    /// Moves filters and joins so that as much as possible lies within one datastore.
    pub(super) fn arranged(&self, plan: Plan) -> Plan {
        self.arranged_but_for(plan, &BTreeSet::new())
    }

    /// Arranges the plan, but skips the shared steps in `done`, which have been arranged already.
    pub(super) fn arranged_but_for(&self, mut plan: Plan, done: &BTreeSet<ColumnId>) -> Plan {
        let mut step_ids = rules::shared_steps(&plan).into_keys();
        let accepts = |input: &Plan, condition: &Expr| {
            self.site(input).is_err() || self.site(&input.clone().filter([condition.clone()])).is_ok()
        };
        rules::for_each_step(&mut plan, &mut |step| {
            if step_ids.next().is_none_or(|id| !done.contains(&id)) && self.site(step).is_err() {
                *step = push_filters::apply(step.take(), &accepts);
                self.arrange_joins(step);
            }
        });
        prune_columns::apply(&mut plan);
        plan
    }

    pub(super) fn note(&mut self, plan: &Plan, operation: &'static str, why: Declined) {
        let is_inherited = self.rules.pushes_down
            && matches!(plan.inputs()[..], [only] if self.site(only).is_err_and(|below| below.reason == why.reason) && only.picked_columns().is_none());
        let reason = match is_inherited {
            true if hosts_of(plan).contains(&Host::Engine) => {
                "its input is computed in downflow, since a part of it is".into()
            }
            true => format!("its input is computed in downflow, since {}", why.reason),
            false => why.reason,
        };
        let note = LeftOver { step: plan.origin.step.to_string(), operation, reason, hint: why.hint };
        if !self.left_over.iter().any(|known| (&known.step, known.operation) == (&note.step, note.operation)) {
            self.left_over.insert(0, note);
        }
    }

    /// Returns a plan for the same rows that reads only the engine's tables. With `ordered`, it keeps their order.
    pub(super) fn split(&mut self, mut plan: Plan, ordered: bool) -> Result<Plan> {
        let why = match self.site(&plan) {
            _ if matches!(&plan.node, Node::Scan { table, .. } if Host::of(table) == Host::Engine) => return Ok(plan),
            // The engine reads its inputs in parallel, so it must sort them itself.
            Ok(_) if ordered && is_sorted(&plan) => Declined::new("the rows must stay in order"),
            Ok(datastore) if !hosts_of(&plan).is_empty() => {
                return Ok(self.hold(Fragment::in_datastore(datastore, plan), MoveKind::Copy));
            }
            Ok(_) => Declined::new("it reads no table").hint("nothing needs to be done"),
            Err(why) => why,
        };
        if let Node::Shared { .. } = plan.node {
            return self.shared(plan);
        }
        if let Some(operation) = operation(&plan)
            .filter(|_| !hosts_of(&plan).is_empty() || !self.rules.pushes_down || plan.inputs().is_empty() || ordered)
        {
            self.note(&plan, operation, why);
        }
        self.push_expressions(&mut plan);
        if !self.split_semi_joins(&mut plan)? && decorrelate::applies_to(&plan) {
            let origin = plan.origin.clone();
            let done = rules::shared_steps(&plan).into_keys().collect();
            let joined = decorrelate::apply(plan).map_err(|error| origin.span.iter().fold(error, Error::at))?;
            let joined = self.in_segments(joined)?;
            return self.split(self.arranged_but_for(joined, &done), ordered);
        }
        if let Some(called) = self.call_in_batches(&mut plan)? {
            return self.split(called, ordered);
        }
        self.send_keys(&mut plan)?;
        let keeps_order = ordered && matches!(plan.node, Node::Project { .. });
        let rereads = rereads_input(&plan);
        for input in plan.inputs_mut() {
            let fields = input.fields.clone();
            let would_multiply =
                rereads && input.operators().into_iter().any(rereads_input) && !facts::reads_round(input);
            let rows = if would_multiply { self.held(input.take())? } else { self.split(input.take(), keeps_order)? };
            *input = rows.select(&fields);
        }
        Ok(plan)
    }

    /// Has the engine compute and hold the rows of `plan` once, and returns the plan that reads them.
    pub(super) fn held(&mut self, plan: Plan) -> Result<Plan> {
        let plan = self.split(plan, false)?;
        let is_held = matches!(plan.node, Node::Scan { .. });
        Ok(if is_held { plan } else { self.hold(Fragment::in_engine(plan), MoveKind::Copy) })
    }

    fn shared(&mut self, reader: Plan) -> Result<Plan> {
        let Node::Shared { step, columns } = &reader.node else { return Ok(reader) };
        if step.plan.operators().iter().any(|plan| matches!(plan.node, Node::WorkTable { .. }))
            && !step.plan.operators().iter().any(|plan| matches!(plan.node, Node::Recursive { .. }))
        {
            let message =
                "a subquery over the rows of a recursive query can only run in a database that has all of its tables";
            return Err(Error::project(message).hint("rewrite it as a join"));
        }
        // Each rewrite prunes its own copy of a step, so an earlier copy may lack columns.
        let known =
            self.held.get(&step.id).filter(|held| columns.iter().all(|id| held.position(*id).is_some())).cloned();
        let held = match known {
            Some(held) => held,
            None => self.held(step.plan.clone()).inspect(|held| _ = self.held.insert(step.id, held.clone()))?,
        };
        let mut reader =
            Plan { node: Node::Shared { step: held.share(&step.name), columns: columns.clone() }, ..reader.clone() };
        rules::inline_steps::inline(&mut reader);
        Ok(reader)
    }

    /// Has the database compute what it can of a select list that it cannot compute whole.
    fn push_expressions(&self, plan: &mut Plan) {
        let Node::Project { input, exprs } = &mut plan.node else { return };
        if self.site(input).is_err() || exprs.iter().all(|expr| expr.column().is_some()) {
            return;
        }
        let mut pushed = Vec::new();
        let items = plan.fields.iter().zip(exprs.iter_mut());
        for (field, expr) in items.filter(|(_, expr)| expr.column().is_none() && expr.constant().is_none()) {
            let item = (field.renewed(), expr.clone());
            if self.site(&input.clone().project([item.clone()])).is_ok() {
                *expr = item.0.expr();
                pushed.push(item);
            }
        }
        if !pushed.is_empty() {
            let needed: BTreeSet<_> = exprs.iter().flat_map(Expr::columns).collect();
            let kept = input.fields.iter().filter(|field| needed.contains(&field.id));
            let kept = kept.map(|field| (field.clone(), field.expr())).collect_vec();
            **input = input.take().project(kept.into_iter().chain(pushed));
        }
    }

    /// Reads a join's small side first, so that its keys can filter the big one.
    fn send_keys(&mut self, plan: &mut Plan) -> Result<()> {
        let Node::Join { kind, left, right, on } = &mut plan.node else { return Ok(()) };
        let size = |side: &Plan| facts::estimated_rows(side).unwrap_or(0);
        let (small, big) = match *kind {
            JoinKind::Inner if size(left) > size(right) => (right, left),
            JoinKind::Inner | JoinKind::Left => (left, right),
            JoinKind::Full => return Ok(()),
        };
        let is_of = |expr: &Expr, side: &Plan| !expr.columns().is_empty() && expr.columns().is_subset(&side.ids());
        let equalities = on.clone().conjuncts().into_iter().filter(|part| part.op == Op::Compare(Comparison::Equal));
        let pairs = equalities.flat_map(|part| {
            [(part.args[0].clone(), part.args[1].clone()), (part.args[1].clone(), part.args[0].clone())]
        });
        let (keys, columns): (Vec<_>, Vec<_>) =
            pairs.filter(|(key, column)| is_of(key, small) && is_of(column, big)).unzip();
        let recurses = small.operators().iter().any(|plan| matches!(plan.node, Node::WorkTable { .. }));
        let is_lopsided = size(big) >= WORTH_SPARING && size(small) <= size(big);
        let is_worth_it = self.rules.pushes_down && !keys.is_empty() && !recurses && is_lopsided;
        let is_database = |name: &str| self.datastores.get(name).is_ok_and(|opened| opened.store.database().is_some());
        let Some(datastore) = self.site(big).ok().filter(|name| is_worth_it && is_database(name)) else {
            return Ok(());
        };
        let longest = self.datastores.get(&datastore)?.database()?.dialect().most_keys() as u64;
        let most = MOST_KEYS_SENT.min(size(big) / 4).min(longest);
        **small = self.held(small.take())?;
        let listed = keys.iter().map(|key| (Field::new("key", key.ty.clone()), key.clone()));
        let keys =
            small.clone().filter(keys.iter().cloned().map(Expr::present)).project(listed).distinct().limit(most + 1);
        **big = self.hold(Fragment::in_datastore(datastore, big.take()), MoveKind::Matching { keys, columns, most });
        Ok(())
    }
}

/// Whether the engine may compute the operator's input several times.
fn rereads_input(plan: &Plan) -> bool {
    matches!(plan.node, Node::Aggregate { sets: Some(_), .. })
}

fn is_sorted(plan: &Plan) -> bool {
    match &plan.node {
        Node::Sort { keys, limit: None, .. } => !keys.is_empty(),
        Node::Project { input, .. } => is_sorted(input),
        _ => false,
    }
}

//! Leaves EXISTS and IN to the engine as semi and anti joins, where no database could be spared work by their keys.

use super::{Fragment, MoveKind, Placer, hosts_of};
use crate::error::Result;
use crate::plan::rules::semi_joins::SemiJoin;
use crate::plan::{Expr, Node, Op, Plan, facts, rules};

fn calls_routine(expr: &Expr) -> bool {
    expr.any(&|part| matches!(part.op, Op::Routine(_)))
}

impl Placer<'_> {
    fn semi_join(&self, condition: &Expr) -> Option<SemiJoin> {
        let is_database = |name: &str| self.datastores.get(name).is_ok_and(|opened| opened.store.database().is_some());
        let reads_database = |rows: &Plan| hosts_of(rows).iter().any(|host| host.datastore().is_some_and(is_database));
        SemiJoin::of(condition).filter(|join| {
            let could_send_keys = self.rules.pushes_down && reads_database(&join.rows);
            join.has_key() && !could_send_keys && !facts::reads_round(&join.rows) && !join.on.iter().any(calls_routine)
        })
    }

    /// If a filter's subqueries are all such joins, this splits their rows and returns true. If only some are, it moves
    /// those into a filter of their own below, so that the others can be rewritten.
    pub(super) fn split_semi_joins(&mut self, plan: &mut Plan) -> Result<bool> {
        let Node::Filter { input, predicate } = &mut plan.node else { return Ok(false) };
        let conditions = if predicate.has_subquery() { predicate.clone().conjuncts() } else { vec![] };
        let joins: Vec<_> = conditions.iter().map(|condition| self.semi_join(condition)).collect();
        if joins.iter().all(Option::is_none) || calls_routine(predicate) {
            return Ok(false);
        }
        let is_other = |(condition, join): &(Expr, Option<SemiJoin>)| join.is_none() && condition.has_subquery();
        let (others, own): (Vec<_>, Vec<_>) = conditions.into_iter().zip(joins).partition(is_other);
        if !others.is_empty() {
            **input = input.take().filter(own.into_iter().map(|(condition, _)| condition)).from(&plan.origin);
            *predicate = Expr::and(others.into_iter().map(|(condition, _)| condition));
            return Ok(false);
        }
        let split = |(condition, join): (Expr, Option<SemiJoin>)| match join {
            Some(join) => Ok(SemiJoin { rows: self.split_partners(join.rows)?, ..join }.into_condition()),
            None => Ok(condition),
        };
        *predicate = Expr::and(own.into_iter().map(split).collect::<Result<Vec<_>>>()?);
        Ok(true)
    }

    fn split_partners(&mut self, rows: Plan) -> Result<Plan> {
        let fields = rows.fields.clone();
        let arranged_steps = rules::shared_steps(&rows).into_keys().collect();
        let rows = self.in_segments(rows)?;
        let rows = self.split(self.arranged_but_for(rows, &arranged_steps), false)?;
        // Holding the rows keeps subqueries from nesting, which has a limit.
        let is_nested = rows.any_expr(|expr| expr.subquery().is_some());
        Ok(if is_nested { self.hold(Fragment::in_engine(rows), MoveKind::Copy) } else { rows }.select(&fields))
    }
}

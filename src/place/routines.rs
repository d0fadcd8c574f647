//! Calls a database's function on rows that are not in that database.

use std::sync::Arc;

use super::{Fragment, Move, MoveKind, Placer, scratch_name};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::plan::{Comparison, Expr, Field, JoinKind, Node, Op, Plan};
use crate::value::Type;

fn is_call(expr: &Expr) -> bool {
    matches!(expr.op, Op::Routine(_))
}

/// Finds the first call that needs no other. `guards` gets the conditions under which a CASE reaches it.
fn first_call<'e>(expr: &'e mut Expr, guards: &mut Vec<Expr>) -> Option<&'e mut Expr> {
    let Some(position) = expr.args.iter().position(|arg| arg.any(&is_call)) else {
        return is_call(expr).then_some(expr);
    };
    if expr.op == Op::Case {
        let guard = |(at, condition): (usize, &Expr)| {
            if at + 1 == position { condition.clone() } else { condition.clone().or_else(Expr::bool(false)).negated() }
        };
        guards.extend(expr.args[..position].iter().enumerate().step_by(2).map(guard));
    }
    first_call(&mut expr.args[position], guards)
}

impl Placer<'_> {
    /// Replaces one call in the top operator by a column that is joined to its input. Returns `None` if it has no call.
    pub(super) fn call_in_batches(&mut self, plan: &mut Plan) -> Result<Option<Plan>> {
        if !plan.exprs().into_iter().any(|expr| expr.any(&is_call)) {
            return Ok(None);
        }
        let fields = plan.fields.clone();
        if let Node::Join { kind: JoinKind::Inner, on, .. } = &mut plan.node {
            let (late, early): (Vec<_>, Vec<_>) =
                on.take().conjuncts().into_iter().partition(|part| part.any(&is_call));
            *on = Expr::and(early);
            return Ok(Some(plan.take().filter(late)));
        }
        let mut inputs = plan.inputs_mut();
        let [input] = &mut inputs[..] else {
            let message = "a function of another database cannot be called in an outer join's condition or in VALUES";
            return Err(Error::project(message).hint("call it in an earlier step's select list"));
        };
        let input = input.take();
        let number = Field::new("number", Type::BigInt);
        let mut guards = Vec::new();
        let rows = self.split(input, false)?.window(vec![(number.clone(), Expr::row_number(vec![], vec![]))]);
        let rows = self.hold(Fragment::in_engine(rows), MoveKind::Copy);
        let Some(call) = plan.exprs_mut().into_iter().find_map(|expr| first_call(expr, &mut guards)) else {
            return Ok(None);
        };
        let answer = [number.renewed(), Field::new("result", call.ty.clone())];
        let mut sent = vec![(number.clone(), number.expr())];
        let mut remote = std::mem::replace(call, answer[1].expr());
        for arg in remote.args.iter_mut().filter(|arg| arg.constant().is_none()) {
            let field = Field::new("argument", arg.ty.clone());
            sent.push((field.clone(), std::mem::replace(arg, field.expr())));
        }
        let Op::Routine(routine) = &remote.op else { return Ok(None) };
        let datastore = routine.datastore.clone();
        let origin = rows.origin.clone();
        let columns = answer.iter().map(|field| field.column.clone()).collect();
        let into = Arc::new(Table::held(scratch_name("input"), columns));
        let from = Fragment::in_engine(rows.clone().filter(guards).project(sent));
        let how = MoveKind::Calling { datastore, results: vec![number.expr(), remote] };
        self.moves.push(Move { from, into: into.clone(), how });
        let on = number.expr().compare(Comparison::Equal, answer[0].expr());
        let joined = rows.join(JoinKind::Left, Plan { fields: answer.to_vec(), ..Plan::scan(into, origin) }, on);
        Ok(Some(plan.take().over(joined).select(&fields)))
    }
}

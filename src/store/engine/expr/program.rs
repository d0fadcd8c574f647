//! Prepares an expression: it finds its columns, makes arrays of its constants, and picks its kernels.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::compare::{self, ValueSet};
use super::kernels::Kernel;
use super::{Layout, Operand};
use crate::error::{Error, Result};
use crate::function;
use crate::plan::{Comparison, Expr, Op};
use crate::store::engine::forms;
use crate::value::{Type, cast};

/// A list of up to so many constants is quicker to compare one by one than to look up.
const SHORT_LIST: usize = 8;
/// The name of the value that IN tests. The binder numbers its own names from 0.
const TESTED: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Column(usize),
    Named(u32),
}

pub(super) enum Step {
    Read(Slot),
    Constant(Operand),
    Call(Kernel),
    Compare(Comparison),
    InSet(ValueSet),
    And,
    Or,
    Not,
    IsNull,
    Concat,
    Case(DataType),
    Coalesce(DataType),
    Let(u32),
}

pub(super) struct Program {
    pub step: Step,
    pub args: Vec<Program>,
    /// It cannot fail, and computing it for a row costs less than leaving the row out.
    pub is_cheap: bool,
}

impl Program {
    /// The expression must have been through the planner's `simplify`.
    pub fn new(expr: &Expr, layout: &Layout) -> Result<Program> {
        let step = match &expr.op {
            Op::Column(id) => Step::Read(Slot::Column(layout.position(*id)?)),
            Op::Named(name) => Step::Read(Slot::Named(*name)),
            Op::Literal(value) => {
                Step::Constant(Operand { array: forms::array_of([value], &expr.ty)?, is_constant: true })
            }
            Op::Cast { .. } => return Program::new(&expr.args[0], layout)?.cast(&expr.args[0].ty, &expr.ty),
            Op::Call(function) => Step::Call(Kernel::new(function)),
            Op::Compare(comparison) => {
                let side = |arg: &Expr| Program::new(&compare::operand(*comparison, arg.clone())?, layout);
                return Ok(Program::of(Step::Compare(*comparison), expr.args.iter().map(side).try_collect()?));
            }
            Op::InList => return in_list(&expr.args[0], &expr.args[1..], layout),
            Op::And => Step::And,
            Op::Or => Step::Or,
            Op::Not => Step::Not,
            Op::IsNull => Step::IsNull,
            Op::Concat => Step::Concat,
            Op::Case => Step::Case(forms::arrow_type(&expr.ty)),
            Op::Coalesce => Step::Coalesce(forms::arrow_type(&expr.ty)),
            Op::Let(name) => Step::Let(*name),
            _ => return Err(Error::internal("the engine was given an expression that it cannot compute")),
        };
        Ok(Program::of(step, expr.args.iter().map(|arg| Program::new(arg, layout)).try_collect()?))
    }

    fn of(step: Step, args: Vec<Program>) -> Program {
        let is_cheap = !matches!(step, Step::Call(_) | Step::Concat) && args.iter().all(|arg| arg.is_cheap);
        Program { step, args, is_cheap }
    }

    fn cast(mut self, from: &Type, to: &Type) -> Result<Program> {
        if cast::is_free(from, to) {
            return Ok(self);
        }
        if let Some(function) = function::cast_function(from, to) {
            self = Program::of(Step::Call(Kernel::new(function)), vec![self]);
        }
        match to {
            Type::Text(Some(length)) => self.pass_to("left", to, &[*length]),
            Type::Char(length) => self.pass_to("left", to, &[*length])?.pass_to("rtrim", to, &[]),
            Type::Decimal { precision: Some(precision), scale: Some(scale) } => {
                self.pass_to("fit", to, &[(*precision).into(), (*scale).into()])
            }
            _ => Ok(self),
        }
    }

    /// Calls a function with this value, whose type is `ty`, and then with some integers.
    fn pass_to(self, name: &str, ty: &Type, integers: &[u32]) -> Result<Program> {
        let types = [vec![ty.unbounded()], vec![Type::Int; integers.len()]].concat();
        let function = function::resolve(name, &types).ok_or_else(|| Error::internal(format!("no {name} for {ty}")))?;
        let constants = integers.iter().map(|value| Program::new(&Expr::bigint((*value).into()), &Layout::of(&[])));
        Ok(Program::of(Step::Call(Kernel::new(function)), [Ok(self)].into_iter().chain(constants).try_collect()?))
    }
}

fn in_list(tested: &Expr, items: &[Expr], layout: &Layout) -> Result<Program> {
    let constants: Option<Vec<_>> = items.iter().map(Expr::constant).collect();
    if let Some(constants) = constants.filter(|constants| constants.len() > SHORT_LIST) {
        let ty = tested.ty.unbounded();
        let key = Program::new(&compare::equatable(tested.clone().cast(ty.clone()))?, layout)?;
        return Ok(Program::of(Step::InSet(ValueSet::new(&constants, &ty)?), vec![key]));
    }
    let named = Expr::new(Op::Named(TESTED), vec![], tested.ty.clone());
    let any = Expr::or(items.iter().map(|item| named.clone().compare(Comparison::Equal, item.clone())));
    Program::new(&Expr::new(Op::Let(TESTED), vec![tested.clone(), any], Type::Bool), layout)
}

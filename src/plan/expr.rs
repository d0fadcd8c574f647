//! Typed expressions. Each is an operator with a list of arguments, so one walk serves them all.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::catalog::Routine;
use super::{ColumnId, Plan};
use crate::error::{Error, Result};
use crate::function::{self, Function};
use crate::value::{Owned, Type, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// IS NOT DISTINCT FROM
    Same,
}

impl Comparison {
    pub fn is_ordering(self) -> bool {
        !matches!(self, Comparison::Equal | Comparison::NotEqual | Comparison::Same)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Count,
    Sum,
    Average,
    Min,
    Max,
    /// Some value of the group, for types that may have no order.
    Any,
    StringAgg,
    BoolAnd,
    BoolOr,
    Variance {
        sample: bool,
    },
    Deviation {
        sample: bool,
    },
    /// An aggregate that picks a value by the order of its one sort key, as after WITHIN GROUP.
    Ranked(Ranked),
}

/// The aggregates that take WITHIN GROUP. A percentile's argument is its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranked {
    ContinuousPercentile,
    DiscretePercentile,
    Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    Aggregate(Aggregate),
    /// `row_number`, `lag` and the others that every database spells alike.
    Named(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
    Groups,
}

/// One end of a window's frame. An offset is a constant, and `None` is UNBOUNDED.
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Preceding(Option<Box<Expr>>),
    Current,
    Following(Option<Box<Expr>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub bounds: [Bound; 2],
}

impl Frame {
    pub fn has_range_offset(&self) -> bool {
        let has_offset = |bound| matches!(bound, &Bound::Preceding(Some(_)) | &Bound::Following(Some(_)));
        self.unit == FrameUnit::Range && self.bounds.iter().any(has_offset)
    }
}

/// A window call. Its arguments are the function's, then `partitions` keys, then one key for each of `order`.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub function: WindowFunction,
    pub partitions: usize,
    pub order: Vec<Direction>,
    pub frame: Option<Frame>,
}

impl Window {
    pub fn split<'a, T>(&self, args: &'a [T]) -> (&'a [T], &'a [T], &'a [T]) {
        let (rest, order) = args.split_at(args.len() - self.order.len());
        let (own, partitions) = rest.split_at(rest.len() - self.partitions);
        (own, partitions, order)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subquery {
    Scalar,
    Exists,
    /// Compares the arguments with each row; IN is `Any(Equal)`.
    Any(Comparison),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Column(ColumnId),
    Literal(Owned),
    /// The time at which the flow started. It is constant within a run, but differs between runs.
    Now(i64),
    /// An implicit cast is one that PostgreSQL would add by itself.
    Cast {
        implicit: bool,
    },
    Call(&'static Function),
    Routine(Arc<Routine>),
    Compare(Comparison),
    And,
    Or,
    Not,
    IsNull,
    Concat,
    /// Pairs of a condition and a value, then the default.
    Case,
    Coalesce,
    NullIf,
    Greatest,
    Least,
    /// The first argument is one of the others.
    InList,
    /// The arguments equal one of these rows, which hold no NULL.
    InKeys(Arc<Vec<Vec<Owned>>>),
    /// A 64-bit checksum of the arguments, which only the same kind of database can repeat.
    Digest,
    Subquery(Subquery, Box<Plan>),
    /// Its arguments are the function's, then one key for each of `order`.
    Aggregate {
        function: Aggregate,
        distinct: bool,
        order: Vec<Direction>,
    },
    Grouping,
    Window(Box<Window>),
    /// Computes its first argument once, and gives its second, which reads that value as `Named` with this number.
    Let(u32),
    Named(u32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub ty: Type,
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, ty: Type) -> Expr {
        Expr { op, args, ty }
    }

    pub fn literal(value: impl Into<Owned>, ty: Type) -> Expr {
        Expr::new(Op::Literal(value.into()), vec![], ty)
    }

    pub fn null(ty: Type) -> Expr {
        Expr::literal(Value::Null, ty)
    }

    pub fn bool(value: bool) -> Expr {
        Expr::literal(value, Type::Bool)
    }

    pub fn bigint(value: i64) -> Expr {
        Expr::literal(value, Type::BigInt)
    }

    pub fn text(value: impl Into<String>) -> Expr {
        Expr::literal(value.into(), Type::TEXT)
    }

    /// Joins arguments with an operator whose grouping does not matter, flattening as it goes.
    fn chain(op: Op, args: impl IntoIterator<Item = Expr>, ty: Type, neutral: Expr) -> Expr {
        let mut flat = Vec::new();
        for arg in args.into_iter().filter(|arg| *arg != neutral) {
            if arg.op == op { flat.extend(arg.args) } else { flat.push(arg) }
        }
        if flat.len() > 1 { Expr::new(op, flat, ty) } else { flat.pop().unwrap_or(neutral) }
    }

    pub fn and(args: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::chain(Op::And, args, Type::Bool, Expr::bool(true))
    }

    pub fn or(args: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::chain(Op::Or, args, Type::Bool, Expr::bool(false))
    }

    pub fn concat(args: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::chain(Op::Concat, args, Type::TEXT, Expr::text(""))
    }

    pub fn negated(mut self) -> Expr {
        if self.op == Op::Not { self.args.remove(0) } else { Expr::new(Op::Not, vec![self], Type::Bool) }
    }

    pub fn missing(self) -> Expr {
        Expr::new(Op::IsNull, vec![self], Type::Bool)
    }

    pub fn present(self) -> Expr {
        self.missing().negated()
    }

    /// Compares two expressions, which must already have the same type.
    pub fn compare(self, comparison: Comparison, other: Expr) -> Expr {
        Expr::new(Op::Compare(comparison), vec![self, other], Type::Bool)
    }

    /// Builds a CASE. A default that is a CASE itself is merged into it, since databases limit nesting.
    pub fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, default: Expr) -> Expr {
        let mut args: Vec<Expr> = branches.into_iter().flat_map(<[Expr; 2]>::from).collect();
        let ty = default.ty.clone();
        if default.op == Op::Case {
            args.extend(default.args)
        } else {
            args.push(default)
        }
        Expr::new(Op::Case, args, ty)
    }

    /// Builds an expression that has this value where `condition` holds, and is NULL elsewhere.
    pub fn only_if(self, condition: Expr) -> Expr {
        let nothing = Expr::null(self.ty.clone());
        Expr::case([(condition, self)], nothing)
    }

    pub fn or_else(self, fallback: Expr) -> Expr {
        let ty = self.ty.clone();
        Expr::new(Op::Coalesce, vec![self, fallback], ty)
    }

    pub fn cast(self, ty: Type) -> Expr {
        if self.ty == ty { self } else { Expr::new(Op::Cast { implicit: false }, vec![self], ty) }
    }

    /// Calls a kernel whose parameters the arguments already fit.
    pub fn call(name: &str, args: Vec<Expr>) -> Result<Expr> {
        let types: Vec<Type> = args.iter().map(|arg| arg.ty.clone()).collect();
        let function =
            function::resolve(name, &types).ok_or_else(|| Error::internal(format!("no {name} for {types:?}")))?;
        Ok(Expr::of_function(function, args))
    }

    pub fn of_function(function: &'static Function, args: Vec<Expr>) -> Expr {
        let types: Vec<Type> = args.iter().map(|arg| arg.ty.clone()).collect();
        let ty = function::result_type(function, &types, &args.iter().map(Expr::constant).collect::<Vec<_>>());
        Expr::new(Op::Call(function), args, ty)
    }

    pub fn aggregate(function: Aggregate, args: Vec<Expr>, ty: Type) -> Expr {
        Expr::new(Op::Aggregate { function, distinct: false, order: vec![] }, args, ty)
    }

    pub fn count_rows() -> Expr {
        Expr::aggregate(Aggregate::Count, vec![], Type::BigInt)
    }

    /// A window function with the default frame.
    pub fn over(
        function: WindowFunction,
        args: Vec<Expr>,
        partitions: Vec<Expr>,
        order: Vec<(Expr, Direction)>,
        ty: Type,
    ) -> Expr {
        let (keys, order): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let window = Window { function, partitions: partitions.len(), order, frame: None };
        Expr::new(Op::Window(Box::new(window)), [args, partitions, keys].concat(), ty)
    }

    pub fn row_number(partitions: Vec<Expr>, order: Vec<(Expr, Direction)>) -> Expr {
        Expr::over(WindowFunction::Named("row_number"), vec![], partitions, order, Type::BigInt)
    }

    pub fn exists(plan: Plan) -> Expr {
        Expr::new(Op::Subquery(Subquery::Exists, Box::new(plan)), vec![], Type::Bool)
    }

    pub fn constant(&self) -> Option<&Owned> {
        if let Op::Literal(value) = &self.op { Some(value) } else { None }
    }

    pub fn constant_text(&self) -> Option<&str> {
        if let Some(Value::Text(text)) = self.constant() { Some(text) } else { None }
    }

    pub fn column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    pub fn subquery(&self) -> Option<&Plan> {
        if let Op::Subquery(_, plan) = &self.op { Some(plan) } else { None }
    }

    pub fn is_true(&self) -> bool {
        self.constant() == Some(&Value::Bool(true))
    }

    pub fn without_implicit_casts(&self) -> &Expr {
        if self.op == (Op::Cast { implicit: true }) { self.args[0].without_implicit_casts() } else { self }
    }

    pub fn conjuncts(self) -> Vec<Expr> {
        match self.op {
            Op::And => self.args,
            _ if self.is_true() => vec![],
            _ => vec![self],
        }
    }

    /// Visits every part, without entering subqueries.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.walk(visit));
    }

    /// Visits arguments first, so a replacement is not visited again.
    pub fn walk_mut(&mut self, visit: &mut dyn FnMut(&mut Expr)) {
        self.args.iter_mut().for_each(|arg| arg.walk_mut(visit));
        visit(self);
    }

    pub fn any(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    pub fn has_subquery(&self) -> bool {
        self.any(&|expr| expr.subquery().is_some())
    }

    pub fn size(&self) -> usize {
        1 + self.args.iter().map(Expr::size).sum::<usize>()
    }

    /// Returns the columns that the expression reads, also from within its subqueries.
    pub fn columns(&self) -> BTreeSet<ColumnId> {
        let mut columns = BTreeSet::new();
        self.add_columns(&mut columns);
        columns
    }

    pub fn add_columns(&self, columns: &mut BTreeSet<ColumnId>) {
        match &self.op {
            Op::Column(id) => _ = columns.insert(*id),
            Op::Subquery(_, plan) => columns.extend(plan.outer_columns()),
            _ => {}
        }
        for arg in &self.args {
            arg.add_columns(columns);
        }
    }

    pub fn substitute(&mut self, replacements: &HashMap<ColumnId, Expr>) {
        self.walk_mut(&mut |expr| match &mut expr.op {
            Op::Column(id) => {
                if let Some(replacement) = replacements.get(id) {
                    *expr = replacement.clone();
                }
            }
            Op::Subquery(_, plan) => plan.substitute(replacements),
            _ => {}
        });
    }

    pub fn take(&mut self) -> Expr {
        std::mem::replace(self, Expr::null(Type::Unknown))
    }
}

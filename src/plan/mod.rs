//! One typed tree for each target. Push-down, deltas and `explain` all read it; nothing parses SQL twice.

pub mod bind;
pub mod catalog;
pub mod equalities;
mod expr;
pub mod facts;
pub mod keys;
pub mod naming;
pub mod parse;
pub mod rules;
mod tree;
pub mod validation;

pub use expr::{
    Aggregate, Bound, Comparison, Direction, Expr, Frame, FrameUnit, Op, Ranked, Subquery, Window, WindowFunction,
};
pub use tree::{ColumnId, Field, JoinKind, Node, Origin, Plan, SetOperator, SharedStep, StepRole};

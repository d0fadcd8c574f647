//! Rewrites what a dialect lacks in terms of what it has, wherever that is exact.

mod expressions;
mod join_keys;
mod operators;
mod portable;
mod ranked;

pub use expressions::expression;
pub use operators::{operators, without_subqueries};
pub use portable::formula_for;

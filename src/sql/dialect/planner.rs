//! What each database's own planner does with a query, as far as that can multiply its work.

use super::{Dialect, MOST_ROWS, hana, local, mssql, mysql, postgres, sqlite, trino};
use crate::plan::{Expr, Op};
use crate::sql::Rendered;
use crate::value::Type;

/// Returns what ends a subquery so that it is not merged into the query around it, if anything is needed.
pub fn fence(dialect: &dyn Dialect) -> Rendered<Option<String>> {
    match dialect.name() {
        // The engine is told not to merge. Trino does not merge an expression that is named twice.
        local::NAME | trino::NAME => Ok(None),
        postgres::NAME => Ok(Some("OFFSET 0".into())),
        // A limit alone does not always do: <https://sqlite.org/optoverview.html#flattening>.
        sqlite::NAME => Ok(Some("LIMIT -1 OFFSET 0".into())),
        hana::NAME => Err(dialect.lacks("a subquery that is computed once, which so many repeated expressions need")),
        _ => dialect.limit(Some(MOST_ROWS), 0, false).map(Some),
    }
}

/// How deep subqueries in FROM may nest, where CTEs cannot take their place. MySQL takes 63 levels, and a load adds a few.
pub fn deepest_subquery(dialect: &dyn Dialect) -> Option<usize> {
    (dialect.name() == mysql::NAME).then_some(56)
}

/// How deep an expression may be before its inner part gets a column. The engine's planning time is cubic in that.
pub fn deepest_expression(dialect: &dyn Dialect) -> usize {
    if dialect.name() == local::NAME { 24 } else { usize::MAX }
}

/// Whether a constant filter above an aggregate without groups is wrongly moved below it, which leaves its one row.
pub fn moves_filters_below_totals(dialect: &dyn Dialect) -> bool {
    dialect.name() == local::NAME
}

/// Whether a CTE is planned once, however many places read it.
pub fn plans_ctes_once(dialect: &dyn Dialect) -> bool {
    dialect.name() == postgres::NAME
}

/// How many copies the database's planner makes of the argument at `position`, for each one in the SQL.
pub fn copies_made(dialect: &dyn Dialect, expr: &Expr, position: usize) -> usize {
    let is_last = position + 1 == expr.args.len();
    match expr.op {
        // These two turn COALESCE into CASE.
        Op::Coalesce if !is_last && [local::NAME, mssql::NAME].contains(&dialect.name()) => 2,
        // The engine turns a short CASE of booleans into AND and OR, where each branch repeats the tests before it.
        Op::Case if dialect.name() == local::NAME && expr.ty == Type::Bool && position.is_multiple_of(2) => {
            (expr.args.len() - position).div_ceil(2).min(3)
        }
        // The tested value is copied into each way of running the subquery that the planner weighs.
        Op::Subquery(..) => 4,
        // A list of anything but constants becomes a comparison for each.
        Op::InList if position == 0 => 1 + expr.args[1..].iter().filter(|item| item.constant().is_none()).count(),
        _ => 1,
    }
}

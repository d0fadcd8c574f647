//! What each database's own planner does with a query, as far as that can multiply its work.

use super::{Dialect, MOST_ROWS, duckdb, hana, local, mssql, mysql, postgres, sqlite, trino};
use crate::plan::{Expr, Op};
use crate::sql::Rendered;

/// Returns what ends a subquery so that it is not merged into the query around it, if anything is needed.
pub fn fence(dialect: &dyn Dialect) -> Rendered<Option<String>> {
    match dialect.name() {
        // The engine merges nothing, and Trino no expression that is named twice.
        local::NAME | trino::NAME => Ok(None),
        // DuckDB copies an expression only into a filter, which it does not move below an offset.
        duckdb::NAME => Ok(Some("OFFSET 0".into())),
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

/// Whether a CTE is planned once, however many places read it.
pub fn plans_ctes_once(dialect: &dyn Dialect) -> bool {
    dialect.name() == postgres::NAME
}

/// How many copies the database's planner makes of the argument at `position`, for each one in the SQL.
pub fn copies_made(dialect: &dyn Dialect, expr: &Expr, position: usize) -> usize {
    let is_last = position + 1 == expr.args.len();
    match expr.op {
        // SQL Server turns COALESCE into CASE.
        Op::Coalesce if !is_last && dialect.name() == mssql::NAME => 2,
        // The tested value is copied into each way of running the subquery that the planner weighs.
        Op::Subquery(..) => 4,
        // A list of anything but constants becomes a comparison for each.
        Op::InList if position == 0 => 1 + expr.args[1..].iter().filter(|item| item.constant().is_none()).count(),
        _ => 1,
    }
}

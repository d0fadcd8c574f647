//! Whether a query in a database's own dialect makes each of its rows from one row of one table.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Expr, GroupByExpr, Query, SetExpr, TableFactor, TableWithJoins};

use crate::plan::catalog::TableName;
use crate::plan::parse;

/// The aggregates of MySQL and SQLite. PostgreSQL lists its own in its catalog.
const AGGREGATES: &str = "avg bit_and bit_or bit_xor count group_concat json_arrayagg json_group_array \
    json_group_object json_objectagg max min std stddev stddev_pop stddev_samp string_agg sum total var_pop var_samp \
    variance";

/// Returns the query's table or view, if the query does no more than filter and map it.
pub fn only_source(query: &Query) -> Option<TableName> {
    let reads_other_rows = ast::visit_expressions(query, |expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Break(()),
        Expr::Function(call) if reads_other_rows(call) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    source_of(query).filter(|_| reads_other_rows.is_continue())
}

fn reads_other_rows(call: &ast::Function) -> bool {
    let name = call.name.to_string().to_lowercase();
    call.over.is_some()
        || matches!(call.args, ast::FunctionArguments::Subquery(_))
        || AGGREGATES.split_whitespace().any(|aggregate| aggregate == name)
}

fn source_of(query: &Query) -> Option<TableName> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let picks_rows = query.limit_clause.is_some() || query.fetch.is_some() || select.top.is_some();
    let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(groups, _) if groups.is_empty());
    let merges_rows = !is_ungrouped || select.having.is_some() || select.distinct.is_some();
    let [TableWithJoins { relation, joins }] = &select.from[..] else { return None };
    if query.with.is_some() || picks_rows || merges_rows || !joins.is_empty() {
        return None;
    }
    match relation {
        TableFactor::Table { name, args: None, sample: None, .. } => {
            let mut parts = parse::names(name);
            Some(TableName { name: parts.pop()?.text, schema: parts.pop().map(|schema| schema.text) })
        }
        TableFactor::Derived { subquery, .. } => source_of(subquery),
        _ => None,
    }
}

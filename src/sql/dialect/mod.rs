//! What differs between databases' SQL: traits of small questions with portable defaults.

mod checksums;
mod columns;
mod comparisons;
pub mod duckdb;
pub mod grammar;
pub mod hana;
mod kernels;
pub mod local;
pub mod mssql;
pub mod mysql;
#[cfg(feature = "odbc")]
pub mod odbc;
pub mod oracle;
mod patterns;
pub mod planner;
pub mod postgres;
pub mod sqlite;
mod statements;
pub(super) mod strict;
pub mod trino;

use itertools::Itertools;

use super::fragment::{Binding, Sql};
use super::{Declined, Rendered};
use crate::function::Function;
use crate::plan::catalog::{Routine, Table, TableKind, TableName};
use crate::plan::{Aggregate, Expr, Plan, Window};
use crate::value::{Owned, Type, Value};
pub use checksums::RowHashing;
pub use columns::{StoredColumns, declared};
pub use comparisons::{Comparisons, standard_operator};
use grammar::Grammar;
pub use statements::{
    Statements, Suspension, Workload, settings, standard_column_renaming, standard_merge, standard_table_renaming,
};

/// What a dialect can do as PostgreSQL does. The writer emulates the rest, or declines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// The database adds the same implicit casts.
    ImplicitCasts,
    /// The database has GREATEST, NULLIF, `avg`, `stddev`, `lag` with a default, and RANGE over any type.
    EveryExpression,
    /// The database has GROUPS frames, `string_agg` over a window, and NULLS LAST with any frame.
    EveryWindow,
    GroupingSets,
    /// The database has percentiles and `mode`.
    WithinGroup,
    /// The aggregates of one SELECT may each have their own ORDER BY.
    SeveralOrders,
    /// The database can join on any expression without comparing every pair of rows.
    JoinsOnExpressions,
    /// A join on IS NOT DISTINCT FROM is right. MariaDB's hash join can miss its NULLs.
    NullSafeJoins,
    /// The database has INTERSECT ALL and EXCEPT ALL.
    SetsWithDuplicates,
    FullJoin,
    Lateral,
    Values,
    Subqueries,
    /// The database gets `x < ANY (...)` right. MariaDB can give true for NULL.
    AnySubquery,
    /// A subquery used as a value fails if it has several rows.
    ChecksSingleRow,
    /// A subquery in FROM may read the columns of an outer query.
    CorrelatedFrom,
    /// A recursive query may read itself inside a subquery in FROM.
    NestedRecursion,
    BracketedJoins,
    /// Indexes hold NULLs after all values.
    NullsHigh,
    /// Later clauses may repeat a group's expressions.
    ClausesAfterGrouping,
    /// A condition is not evaluated for rows that the one before it rejected.
    ShortCircuit,
    /// Aliases can be the users' names, rather than generated ones.
    GivenNames,
    /// The store reads a stored column rightly without `StoredColumns::stored`.
    ReadsBareColumns,
    /// A filled table can be given its primary key inside the transaction.
    LateKey,
    /// CREATE TABLE AS runs in parallel, and INSERT ... SELECT does not.
    ParallelCreate,
    /// CREATE and ALTER are undone with the transaction.
    TransactionalDdl,
    /// A table can have two columns whose names differ only in letter case.
    CaseSensitiveColumns,
    /// INSERT ... SELECT reads the transaction's snapshot.
    InsertsFromSnapshot,
    /// The dialect writes `stamp_from`, which compares text under its column's own collation.
    OwnCollation,
}

/// Stands for no limit, and leaves room for an offset.
pub const MOST_ROWS: u64 = i64::MAX as u64 / 2;

pub struct Argument<'a> {
    pub expr: &'a Expr,
    pub sql: Sql,
}

pub fn written(args: &[Argument]) -> Vec<Sql> {
    args.iter().map(|arg| arg.sql.clone()).collect()
}

/// Writes one row of a list of keys, as constants beside the key's columns.
pub fn key_constants(dialect: &dyn Dialect, key: &[Argument], row: &[Owned]) -> Rendered<Vec<Sql>> {
    row.iter().zip(key).map(|(value, arg)| dialect.literal_in_context(value, &arg.expr.ty)).collect()
}

/// What surrounds the arguments in each call that a dialect writes for one aggregate or window function.
#[derive(Clone, Copy)]
pub struct AggregateCall<'a> {
    pub is_distinct: bool,
    /// Any ORDER BY inside the brackets, after a blank.
    pub order: &'a str,
    /// Any OVER behind the brackets, after a blank.
    pub over: &'a str,
}

impl AggregateCall<'_> {
    /// `last` ends the list of arguments, as `*` or MySQL's SEPARATOR does.
    pub fn write(self, name: &str, args: &[Sql], last: &str) -> Sql {
        let distinct = if self.is_distinct { "DISTINCT " } else { "" };
        Sql::atom(format!("{name}({distinct}{}{}{last}){}", args.iter().join(", "), self.order, self.over))
    }
}

/// Looks a function up in a table of spellings, by its signature and then by its name.
pub fn spelling(table: &[(&str, &'static str)], function: &Function) -> Option<&'static str> {
    let find = |key: &str| table.iter().find(|(known, _)| *known == key).map(|(_, template)| *template);
    find(&function.signature()).or_else(|| find(&function.name))
}

/// Tests the bare column, so that its index can answer.
fn stamp_from(args: &[Argument]) -> Sql {
    let stamp = args[0].sql.bare.as_ref().map_or(args[0].sql.clone(), |bare| Sql::atom(&bare.0));
    Sql::chain(&[stamp.infix(">=", &args[1].sql, Binding::Comparison), stamp.test("IS NULL")], "OR", Binding::Or)
}

pub fn arithmetic(function: &Function, args: &[Argument]) -> Option<Sql> {
    let (operator, binding) = match function.name.as_str() {
        "add" => ("+", Binding::Sum),
        "subtract" => ("-", Binding::Sum),
        "multiply" => ("*", Binding::Product),
        "divide" => ("/", Binding::Product),
        "mod" => ("%", Binding::Product),
        "negate" => return Some(Sql::new(format!("-{}", args[0].sql.at_least(Binding::Atom)), Binding::Product)),
        _ => return None,
    };
    Some(args[0].sql.infix(operator, &args[1].sql, binding))
}

/// Writes names, expressions and queries. Its supertraits each do one further job.
pub trait Dialect: Comparisons + StoredColumns + Statements + RowHashing {
    /// The name that `Native::dialect` holds and that messages show.
    fn name(&self) -> &'static str;

    fn has(&self, feature: Feature) -> bool;

    fn lacks(&self, what: &str) -> Declined {
        Declined::new(format!("{} has no exact equivalent of {what}", self.name()))
    }

    fn grammar(&self) -> &'static Grammar {
        &Grammar::USUAL
    }

    /// Declines a whole query that passes one of the database's limits.
    fn check_limits(&self, _query: &str) -> Rendered<()> {
        Ok(())
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn qualified(&self, name: &TableName) -> String {
        name.schema.iter().chain([&name.name]).map(|part| self.quote(part)).join(".")
    }

    fn table(&self, table: &Table) -> String {
        match self.grammar().scratch_prefix {
            Some(prefix) if table.kind == TableKind::Scratch => self.quote(&format!("{prefix}{}", table.name.name)),
            _ => self.qualified(&table.name),
        }
    }

    /// Returns a plan with the same rows, whose operators have the shapes that the database takes.
    fn rewritten(&self, plan: Plan) -> Rendered<Plan> {
        Ok(plan)
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered;

    /// Writes a constant that stands beside a value of its own type, and so may need no cast.
    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        self.literal(value, ty)
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered;

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered;

    /// Writes an expression that the dialect can write only as a whole, not part by part.
    fn whole_expression(&self, _expr: &Expr, _part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        None
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        Ok(Sql::call(&self.qualified(&routine.name), args))
    }

    fn concat(&self, parts: &[Sql]) -> Sql {
        Sql::chain(parts, "||", Binding::Other)
    }

    /// Writes a column of a recursive query, whose parts must agree on its type.
    fn recursive_column(&self, value: Sql, _ty: &Type) -> Rendered {
        Ok(value)
    }

    /// Writes a column of one branch of a set operation, whose result has the type `to`.
    fn branch_column(&self, value: Sql, _from: &Type, _to: &Type) -> Rendered {
        Ok(value)
    }

    /// Declines a window function for its frame or its arguments.
    fn check_window(&self, _window: &Window, _args: &[Expr]) -> Rendered<()> {
        Ok(())
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered;
}

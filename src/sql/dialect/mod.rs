//! What differs between databases' SQL: a trait of small questions with portable defaults.

pub mod grammar;
pub mod hana;
mod kernels;
pub mod local;
pub mod mssql;
pub mod mysql;
#[cfg(feature = "odbc")]
pub mod odbc;
pub mod oracle;
pub mod planner;
pub mod postgres;
pub mod sqlite;
mod strict;
pub mod trino;

use std::ops::Range;

use itertools::Itertools;

use super::fragment::{BREAK, Binding, Sql};
use super::{Declined, Rendered};
use crate::function::Function;
use crate::plan::catalog::{Routine, Table, TableKind, TableName};
use crate::plan::{Aggregate, Comparison, Direction, Expr, Window};
use crate::value::{Column, Owned, Type, Value};
use grammar::Grammar;

/// A kind of query that a planner's usual settings do not suit.
#[derive(Clone, Copy)]
pub enum Workload {
    /// Reads much, and gives narrow rows.
    ManyNarrowRows,
    /// Has more groups than the usual memory holds, though no more than downflow has allowed for.
    ManyGroups,
    /// Runs beside a longer one, so that parallel workers would gain nothing.
    NotAwaited,
}

/// What a dialect can do as PostgreSQL does. The writer emulates the rest, or declines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// Adds the same implicit casts.
    ImplicitCasts,
    /// GREATEST, NULLIF, `avg`, `stddev`, `lag` with a default, and RANGE over any type.
    EveryExpression,
    /// GROUPS frames, `string_agg` over a window, and NULLS LAST with any frame.
    EveryWindow,
    GroupingSets,
    /// Percentiles and `mode`.
    WithinGroup,
    /// The aggregates of one SELECT may each have their own ORDER BY.
    SeveralOrders,
    /// Can join on any expression without comparing every pair of rows.
    JoinsOnExpressions,
    /// Joins rightly on IS NOT DISTINCT FROM. MariaDB's hash join can miss its NULLs, and DataFusion's then matches
    /// the NULLs of the other keys too.
    NullSafeJoins,
    /// INTERSECT ALL and EXCEPT ALL.
    SetsWithDuplicates,
    FullJoin,
    Lateral,
    Values,
    Subqueries,
    /// `x < ANY (...)`. MariaDB's can give true for NULL.
    AnySubquery,
    /// A subquery used as a value fails if it has several rows.
    ChecksSingleRow,
    /// A subquery in FROM may read the columns of an outer query.
    CorrelatedFrom,
    /// A recursive query may read itself inside a subquery in FROM.
    NestedRecursion,
    BracketedJoins,
    /// Its indexes hold NULLs after all values.
    NullsHigh,
    /// Later clauses may repeat a group's expressions.
    ClausesAfterGrouping,
    /// A condition is not evaluated for rows that the one before it rejected.
    ShortCircuit,
    /// Takes users' names for aliases, rather than generated ones.
    GivenNames,
    /// Its store reads a stored column rightly without `Dialect::stored`.
    ReadsBareColumns,
    /// A filled table can be given its primary key inside the transaction.
    LateKey,
    /// CREATE TABLE AS runs in parallel, and INSERT ... SELECT does not.
    ParallelCreate,
    /// CREATE and ALTER are undone with the transaction.
    TransactionalDdl,
    /// INSERT ... SELECT reads the transaction's snapshot.
    InsertsFromSnapshot,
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

/// What follows SET. Each column's name starts with `prefix`.
pub fn settings(assignments: &[(String, String)], prefix: &str) -> String {
    super::fragment::list(
        &assignments.iter().map(|(column, value)| format!("{prefix}{column} = {value}")).collect_vec(),
        ",",
    )
}

/// Writes one call from its name, its arguments and what ends their list, adding DISTINCT, ORDER BY or OVER.
pub type AggregateCall<'a> = &'a dyn Fn(&str, &[Sql], &str) -> Sql;

/// Looks a function up in a table of spellings, by its signature and then by its name.
pub fn spelling(table: &[(&str, &'static str)], function: &Function) -> Option<&'static str> {
    let find = |key: &str| table.iter().find(|(known, _)| *known == key).map(|(_, template)| *template);
    find(&function.signature()).or_else(|| find(&function.name))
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

pub trait Dialect {
    /// As `Native::dialect` has it, and as messages show it.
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

    // Names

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

    /// The same rows, from operators in the shapes that the database takes.
    fn rewritten(&self, plan: crate::plan::Plan) -> Rendered<crate::plan::Plan> {
        Ok(plan)
    }

    // Values

    fn literal(&self, value: &Value, ty: &Type) -> Rendered;

    /// A constant beside a value of its own type.
    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        self.literal(value, ty)
    }

    /// A stored column in the form that the dialect's expressions take.
    fn stored(&self, value: Sql, _column: &Column) -> Sql {
        value
    }

    /// Whether a subquery may hand the column on without `stored`, so that its index stays of use.
    fn passes_bare(&self, _column: &Column) -> bool {
        true
    }

    /// How the table `alias` gives one of its `RowVersion` columns, unless by name.
    fn pseudo_column(&self, _alias: &str, _column: &Column) -> Option<Sql> {
        None
    }

    /// An expression in the form that a column stores.
    fn storing(&self, value: Sql, _column: &Column) -> Sql {
        value
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered;

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered;

    /// For expressions that the dialect can write only as a whole, not part by part.
    fn whole_expression(&self, _expr: &Expr, _part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        None
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        Ok(Sql::call(&self.qualified(&routine.name), args))
    }

    fn concat(&self, parts: &[Sql]) -> Sql {
        Sql::chain(parts, "||", Binding::Other)
    }

    /// A row's number, as an ordinary integer.
    fn signed(&self, number: Sql) -> Sql {
        number
    }

    /// A column of a recursive query, whose parts must agree on its type.
    fn recursive_column(&self, value: Sql, _ty: &Type) -> Rendered {
        Ok(value)
    }

    /// A column of one branch of a set operation, whose result has the type `to`.
    fn branch_column(&self, value: Sql, _from: &Type, _to: &Type) -> Rendered {
        Ok(value)
    }

    // Equality and order

    /// A form of the value for which the database's own `=` is exact.
    fn equatable(&self, value: Sql, _ty: &Type) -> Rendered {
        Ok(value)
    }

    /// Undoes `equatable`, where that does not give an equal value.
    fn after_equating(&self, _value: &Sql, _ty: &Type) -> Option<Sql> {
        None
    }

    /// Something that the database's own `<` ranks as the contract ranks the value.
    fn orderable(&self, value: Sql, _ty: &Type) -> Rendered {
        Ok(value)
    }

    /// Undoes `orderable` for a value that was picked by its order.
    fn after_ordering(&self, value: Sql, _ty: &Type) -> Sql {
        value
    }

    /// Whether a column of this type is compared without a function around it.
    fn compares_as_stored(&self, _ty: &Type) -> bool {
        true
    }

    fn operator(&self, comparison: Comparison) -> &'static str {
        standard_operator(comparison)
    }

    /// Other forms of a comparison's sides. Each makes a looser test that an index can answer, beside the exact one.
    fn indexable(&self, _comparison: Comparison, _args: &[Argument]) -> Vec<Vec<Sql>> {
        vec![]
    }

    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        let form = |arg: &Argument| match comparison.is_ordering() {
            true => self.orderable(arg.sql.clone(), &arg.expr.ty),
            false => self.equatable(arg.sql.clone(), &arg.expr.ty.unbounded()),
        };
        let test = |sides: &[Sql]| sides[0].infix(self.operator(comparison), &sides[1], Binding::Comparison);
        let forms = self.indexable(comparison, args).into_iter().chain([vec![form(&args[0])?, form(&args[1])?]]);
        Ok(Sql::all(&forms.map(|sides| test(&sides)).collect_vec()))
    }

    fn in_list(&self, args: &[Argument]) -> Rendered {
        let test = |values: &[Sql]| values[0].test(Sql::call("IN ", &values[1..]));
        let exact: Vec<Sql> =
            args.iter().map(|arg| self.equatable(arg.sql.clone(), &arg.expr.ty.unbounded())).try_collect()?;
        let forms = self.indexable(Comparison::Equal, args).into_iter().chain([exact]);
        Ok(Sql::all(&forms.map(|values| test(&values)).collect_vec()))
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered;

    /// How many keys one statement may list.
    fn most_keys(&self) -> usize {
        usize::MAX
    }

    fn sort_key(&self, value: &Sql, direction: Direction) -> String {
        format!(
            "{value}{} NULLS {}",
            if direction.descending { " DESC" } else { "" },
            if direction.nulls_first { "FIRST" } else { "LAST" }
        )
    }

    /// The sort keys that order values of this type.
    fn sorted_by(&self, value: Sql, ty: &Type, direction: Direction) -> Rendered<String> {
        Ok(self.sort_key(&self.orderable(value, ty)?, direction))
    }

    /// A further key for GROUP BY or PARTITION BY, where the database would look at only the start of this one.
    fn tie_breaker(&self, _key: &Sql, _ty: &Type) -> Option<Sql> {
        None
    }

    /// Tests a row against a subquery. `test` starts with IN, or with an operator and ANY.
    fn in_subquery(&self, row: &[Sql], test: &str) -> Sql {
        Sql::row(row).test(test)
    }

    /// What follows ORDER BY, or stands in its place.
    fn limit(&self, limit: Option<u64>, offset: u64, _is_ordered: bool) -> Rendered<String> {
        let rows = limit.unwrap_or(MOST_ROWS);
        Ok(if offset == 0 { format!("LIMIT {rows}") } else { format!("LIMIT {rows} OFFSET {offset}") })
    }

    /// Declines a window function for its frame or its arguments.
    fn check_window(&self, _window: &Window, _args: &[Expr]) -> Rendered<()> {
        Ok(())
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered;

    /// A 64-bit checksum that tells apart any two rows a user would.
    fn digest(&self, _values: &[Argument]) -> Rendered {
        Err(self.lacks("checksums"))
    }

    /// The statements before and after such a query, within a transaction.
    fn session_settings(&self, _workload: Workload) -> Option<[String; 2]> {
        None
    }

    /// `rows` gives whole numbers, each with the transaction that wrote its row. For each 64 numbers that it has any
    /// of, this gives the first, a bit for each that it has, and a bit for each that one of `written` wrote.
    fn key_blocks(&self, _rows: &str, _written: Range<u64>) -> Option<String> {
        None
    }

    // Tables

    /// The column that this database would create for such values. `key_columns` is 0 for one outside the key.
    fn declare(&self, column: &Column, _key_columns: usize) -> Column {
        column.clone()
    }

    /// The same for one of downflow's own tables, whose values may be long and whose names stand in SQL unquoted.
    fn declare_own(&self, column: &Column, key_columns: usize) -> Column {
        self.declare(column, key_columns)
    }

    /// Whether two stored values of a key column are the same.
    fn same_key(&self, left: &Sql, right: &Sql, _column: &Column) -> Sql {
        left.infix("=", right, Binding::Comparison)
    }

    /// A stored value in a form in which every difference that a user would see shows.
    fn distinguishable(&self, value: Sql, column: &Column) -> Rendered {
        self.equatable(self.stored(value, column), &column.ty.unbounded())
    }

    /// Whether two stored values of any column are the same, NULLs too.
    fn same_value(&self, left: Sql, right: Sql, column: &Column) -> Rendered {
        let left = self.distinguishable(left, column)?;
        let right = self.distinguishable(right, column)?;
        Ok(left.infix(self.operator(Comparison::Same), &right, Binding::Comparison))
    }

    fn create_schema(&self, schema: &str) -> Option<String> {
        Some(format!("CREATE SCHEMA {}", self.quote(schema)))
    }

    /// What follows a scratch table's columns, so that it can be searched by its key.
    fn scratch_key(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Readies a filled scratch table for joins on its key.
    fn after_filling(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Tunes one of downflow's own tables, whose blobs do not compress.
    fn after_creating_ledger(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Empties a table inside the transaction.
    fn empty(&self, table: &Table) -> String {
        format!("DELETE FROM {}", self.table(table))
    }

    /// What comes between an INSERT's columns and its rows.
    fn insert_option(&self, _columns: &[Column]) -> &'static str {
        ""
    }

    /// `target` and `source` have their aliases; `old` is the target's.
    fn update(
        &self,
        target: &str,
        source: &str,
        _old: &str,
        assignments: &[(String, String)],
        condition: &str,
    ) -> String {
        format!("UPDATE {target}{BREAK}SET{}{BREAK}FROM {source}{BREAK}WHERE{condition}", settings(assignments, ""))
    }

    /// `update` as a MERGE, for a database that has no joins in UPDATE. `condition` may be empty.
    fn merge(&self, _target: &str, _source: &str, _on: &Sql, _assignments: &str, _condition: &str) -> Option<String> {
        None
    }

    /// An UPDATE that joins no other table.
    fn update_alone(&self, target: &str, _old: &str, assignments: &str, condition: &str) -> String {
        format!("UPDATE {target}{BREAK}SET{assignments}{BREAK}WHERE{condition}")
    }

    fn delete(&self, target: &str, _old: &str, condition: &str) -> String {
        format!("DELETE FROM {target}{BREAK}WHERE{condition}")
    }

    /// Gives a column the declaration that `column` has. `None` where a column's type cannot change.
    fn retype(&self, _table: &Table, _column: &Column) -> Option<String> {
        None
    }
}

fn standard_merge(target: &str, source: &str, on: &Sql, assignments: &str, condition: &str) -> String {
    let and = if condition.is_empty() { "" } else { " AND" };
    format!(
        "MERGE INTO {target}{BREAK}USING {source} ON {on}{BREAK}WHEN MATCHED{and}{condition}{BREAK}THEN UPDATE SET{assignments}"
    )
}

pub fn standard_operator(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal => "=",
        Comparison::NotEqual => "<>",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
        Comparison::Same => "IS NOT DISTINCT FROM",
    }
}

/// A column declared in `dialect`, where its values have the type `ty`.
pub fn declared(column: &Column, dialect: &'static str, ty: Type, declaration: impl Into<String>) -> Column {
    let native = crate::value::Native { dialect, declaration: declaration.into(), ..Default::default() };
    Column { name: column.name.clone(), ty, native: Some(native.into()) }
}

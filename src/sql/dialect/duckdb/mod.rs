//! DuckDB 1.5 and later.
//!
//! In expressions, each value has DuckDB's type of the same name, and a carried type is text. A decimal has at most 38
//! digits and one scale, which `scales` works out. No statement depends on the session's time zone, so that a view
//! gives other programs the same rows.

mod aggregates;
mod casts;
mod columns;
mod comparisons;
mod dates;
mod decimals;
mod numbers;
mod rewrite;
mod scales;
mod text;

use itertools::Itertools;

use super::grammar::Grammar;
use super::{AggregateCall, Argument, Dialect, Feature, Statements};
use crate::function::Function;
use crate::plan::catalog::{Routine, TableName};
use crate::plan::{Aggregate, Expr, Plan};
use crate::sql::{Rendered, Sql};
use crate::value::interval::Interval;
use crate::value::{self, Type, Value, time};
pub use columns::{converted, described};
pub use decimals::OPEN_PLACES;

pub const NAME: &str = "DuckDB";

/// An argument up to this length is copied to each place where a template reads it.
const LONGEST_COPY: usize = 400;

const GRAMMAR: Grammar = Grammar {
    // With a NULL anywhere in the subquery's rows, DuckDB's `(a, b) IN (...)` is never false.
    has_row_values: false,
    values_column: ("col", 0),
    indexes_after_commit: true,
    survives_failed_statements: false,
    ..Grammar::USUAL
};

#[derive(Clone, Debug, Default)]
pub struct Duckdb {
    /// The name that DuckDB gives the file's database.
    pub catalog: String,
}

/// Fills a template. Where it would repeat a long argument, a lambda names the arguments, so that nested calls do not
/// multiply the text.
fn fill(template: &str, args: &[Sql]) -> Sql {
    let is_repeated = |position: usize| template.matches(&format!("{{{position}}}")).count() > 1;
    if args.iter().enumerate().all(|(position, arg)| arg.text.len() <= LONGEST_COPY || !is_repeated(position)) {
        return Sql::fill(template, args);
    }
    let fields = args.iter().enumerate().map(|(position, arg)| format!("v{position} := {arg}"));
    let names = (0..args.len()).map(|position| Sql::atom(format!("_args.v{position}"))).collect_vec();
    let body = Sql::fill(template, &names);
    Sql::atom(format!("list_transform([{}], lambda _args: {body})[1]", Sql::call("struct_pack", fields)))
}

fn fill_one(template: &str, value: &Sql) -> Sql {
    fill(template, std::slice::from_ref(value))
}

/// Names the type that such values have in expressions.
pub fn type_name(ty: &Type) -> String {
    match ty {
        Type::Decimal { .. } => decimals::type_name(ty),
        Type::Real => "FLOAT".into(),
        Type::Bytes => "BLOB".into(),
        Type::TimestampTz => "TIMESTAMP WITH TIME ZONE".into(),
        Type::Unknown | Type::Text(_) | Type::Char(_) | Type::Other(_) => "VARCHAR".into(),
        other => other.word().to_uppercase(),
    }
}

/// No SQL can hold a NUL, so text with one is spelled as bytes.
fn string(text: &str) -> Sql {
    match text.contains('\0') {
        true => Sql::atom(format!("decode(unhex('{}'))", hex::encode(text))),
        false => Sql::quoted(text),
    }
}

/// Spells an interval so that DuckDB reads each of its three parts as it is.
pub fn interval_text(interval: Interval) -> String {
    format!("{} months {} days {} microseconds", interval.months, interval.days, interval.micros)
}

impl Dialect for Duckdb {
    fn name(&self) -> &'static str {
        NAME
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn has(&self, feature: Feature) -> bool {
        use Feature::*;
        matches!(
            feature,
            EveryExpression
                | EveryWindow
                | GroupingSets
                | SeveralOrders
                | JoinsOnExpressions
                | NullSafeJoins
                | SetsWithDuplicates
                | FullJoin
                | Lateral
                | Values
                | Subqueries
                | AnySubquery
                | ChecksSingleRow
                | CorrelatedFrom
                | NestedRecursion
                | BracketedJoins
                | NullsHigh
                | ClausesAfterGrouping
                | ShortCircuit
                | GivenNames
                | TransactionalDdl
                | InsertsFromSnapshot
        )
    }

    /// A schema that is named like a database needs its own database before it. Any other goes without, so that views
    /// outlast a new name of the file.
    fn qualified(&self, name: &TableName) -> String {
        let databases = [self.catalog.as_str(), "temp", "system"];
        let is_ambiguous = |schema: &String| databases.iter().any(|database| database.eq_ignore_ascii_case(schema));
        let needs_catalog = !self.catalog.is_empty() && name.schema.as_ref().is_some_and(is_ambiguous);
        let catalog = needs_catalog.then_some(&self.catalog);
        catalog.into_iter().chain(&name.schema).chain([&name.name]).map(|part| self.quote(part)).join(".")
    }

    fn rewritten(&self, plan: Plan) -> Rendered<Plan> {
        scales::fix(self, rewrite::apply(self, plan)?)
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let text = value::text::format(value, ty)?;
        let beyond = || self.lacks(&format!("the value {text}"));
        Ok(match (value, ty) {
            (Value::Null, _) => Sql::null().cast(type_name(ty)),
            (Value::Bool(_), _) => Sql::atom(text.to_uppercase()),
            (Value::Bytes(bytes), _) => Sql::atom(format!("unhex('{}')", hex::encode(bytes))),
            (Value::Text(_), Type::Decimal { .. }) => decimals::literal(&text, ty).ok_or_else(beyond)?,
            (Value::Text(_), Type::Interval) => Sql::quoted(&interval_text(Interval::parse(&text)?)).cast("INTERVAL"),
            (Value::Text(_), Type::Uuid) => Sql::quoted(&text).cast("UUID"),
            (Value::Text(_), _) => string(&text),
            (Value::Int(number), Type::Int) if *number != i64::from(i32::MIN) => Sql::number(number),
            (Value::Int(number), _) if ty.is_integer() => Sql::number(number).cast(type_name(ty)),
            (Value::Int(moment), Type::Date | Type::Timestamp | Type::TimestampTz)
                if time::is_finite(*moment) && !time::is_in_usual_years(*moment, ty) =>
            {
                return Err(beyond());
            }
            (Value::Int(_), _) => Sql::atom(format!("{} {}", ty.word().to_uppercase(), Sql::quoted(&text))),
            (Value::Float(_), _) => Sql::quoted(&text).cast(type_name(ty)),
        })
    }

    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        match (value, ty) {
            (Value::Int(number), Type::BigInt) if *number != i64::MIN => Ok(Sql::number(number)),
            _ => self.literal(value, ty),
        }
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        casts::cast(&value, to).ok_or_else(|| self.lacks(&format!("a cast from {} to {to}", value.expr.ty)))
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        numbers::call(function, args)
            .or_else(|| text::call(function, args))
            .or_else(|| dates::call(function, args))
            .ok_or_else(|| self.lacks(&format!("{} with these arguments", function.signature())))
    }

    fn whole_expression(&self, expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        decimals::call(expr, part)
            .or_else(|| dates::multiple_of_interval(expr, part))
            .or_else(|| comparisons::nested_null_if(expr, part))
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        Ok(Sql::call(&self.qualified(&routine.name), args).cast(type_name(&routine.returns)))
    }

    /// DuckDB gives a recursive query the types of its first part, and rounds the second part's values to those.
    fn recursive_column(&self, value: Sql, ty: &Type) -> Rendered {
        Ok(value.cast(type_name(&decimals::widest(ty))))
    }

    fn branch_column(&self, value: Sql, from: &Type, to: &Type) -> Rendered {
        Ok(if to.is_decimal() && from.scale() != to.scale() { value.cast(type_name(to)) } else { value })
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        aggregates::call(self, function, args, ty, call)
    }
}

impl Statements for Duckdb {
    fn rename_table(&self, from: &TableName, to: &TableName) -> Option<Vec<String>> {
        super::standard_table_renaming(self, from, to)
    }

    fn rename_column(&self, table: &TableName, from: &str, to: &str) -> Option<String> {
        super::standard_column_renaming(self, table, from, to)
    }
}

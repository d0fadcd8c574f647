//! Calls of functions: those that mean the same, and the choices between values.

use itertools::Itertools;
use sqlparser::ast::{self, FunctionArguments};

use super::super::dialect::ScriptDialect::*;
use super::Kind::*;
use super::shown::ShownType;
use super::{Rewritten, Translator};

pub const AGGREGATES: &str = "count count_big sum avg min max median listagg string_agg stddev variance";

/// Writes DECODE and MAP, in which NULL matches NULL.
fn decoded(subject: &str, rest: &[&str]) -> String {
    let branches = rest.iter().tuples().map(|(search, result)| match *search {
        "NULL" => format!("when {subject} is null then {result}"),
        _ if search.starts_with('\'') || search.parse::<i64>().is_ok() => {
            format!("when {subject} = {search} then {result}")
        }
        _ => format!("when {subject} is not distinct from {search} then {result}"),
    });
    let otherwise = rest.last().filter(|_| rest.len() % 2 == 1).map(|value| format!("else {value}"));
    format!("case {} end", branches.chain(otherwise).join(" "))
}

impl Translator {
    pub(super) fn function(&self, call: &ast::Function) -> Option<Rewritten> {
        let name = call.name.to_string().to_lowercase();
        let (args, is_distinct) = match &call.args {
            FunctionArguments::None => (vec![], false),
            FunctionArguments::List(list) if list.clauses.is_empty() && call.null_treatment.is_none() => {
                (list.args.iter().map(ToString::to_string).collect(), list.duplicate_treatment.is_some())
            }
            _ => return None,
        };
        let args = Vec::from_iter(args.iter().map(String::as_str));
        let first = args.first().map_or(Unknown, |first| self.kind(first));
        let same = |kind| Some((format!("{name}{}", &call.to_string()[call.name.to_string().len()..]), kind));
        match (name.as_str(), &args[..]) {
            ("count" | "sum" | "row_number" | "rank" | "dense_rank" | "ntile" | "grouping", _) => same(Number),
            ("min" | "max" | "lag" | "lead" | "first_value" | "last_value", _) => same(first),
            // T-SQL's average of integers is an integer.
            ("avg", _) if !self.is_tsql() || first == Fraction => same(Fraction),
            _ if call.over.is_some() || is_distinct => None,
            ("listagg" | "string_agg", [value, separator @ ..])
                if !call.within_group.is_empty() && separator.len() < 2 && !self.has_own_spelling(value) =>
            {
                let separator = separator.first().filter(|separator| **separator != "NULL").unwrap_or(&"''");
                let order = call.within_group.iter().join(", ");
                Some((format!("string_agg(cast({value} as text), {separator} order by {order})"), Text))
            }
            _ if !call.within_group.is_empty() => None,
            _ => (self.choice(&name, &args))
                .or_else(|| self.number_function(&name, &args))
                .or_else(|| self.text_function(&name, &args))
                .or_else(|| self.date_function(&name, &args)),
        }
    }

    /// Writes T-SQL's ISNULL. The binder converts its second value too, but knows no length of a function's result.
    fn in_first_type(&self, first: &str, second: &str) -> Option<String> {
        let second = match self.shown(first) {
            Some(ShownType::Varchar(_)) if self.has_own_spelling(second) => return None,
            Some(ShownType::Varchar(size)) => format!("cast({second} as varchar({size}))"),
            _ if self.kind(first) == Number && self.kind(second) == Fraction => return None,
            _ => second.to_owned(),
        };
        Some(format!("isnull({first}, {second})"))
    }

    fn choice(&self, name: &str, args: &[&str]) -> Option<Rewritten> {
        let list = args.join(", ");
        let (sql, results) = match (self.dialect, name, args) {
            (Mssql, "isnull", [first, second]) => (self.in_first_type(first, second)?, args),
            (_, "coalesce", _) | (Oracle, "nvl", [_, _]) | (Hana, "ifnull", [_, _]) => {
                (format!("coalesce({list})"), args)
            }
            (_, "nullif", [_, _]) => (format!("nullif({list})"), args),
            (Oracle, "nvl2", [test, yes, no]) => {
                (format!("case when {test} is not null then {yes} else {no} end"), &args[1..])
            }
            (Mssql, "iif", [test, yes, no]) => (format!("case when {test} then {yes} else {no} end"), &args[1..]),
            (Oracle, "decode", [subject, _, _, ..]) | (Hana, "map", [subject, _, _, ..]) => {
                (decoded(subject, &args[1..]), &args[2..3])
            }
            (Mssql, "greatest" | "least", _) => (format!("{name}({list})"), args),
            (_, "greatest" | "least", _) => (format!("case when num_nulls({list}) = 0 then {name}({list}) end"), args),
            _ => return None,
        };
        Some((sql, self.first_kind(results.iter().map(ToString::to_string))))
    }

    fn number_function(&self, name: &str, args: &[&str]) -> Option<Rewritten> {
        let first = self.kind(args.first()?);
        let sql = match (self.dialect, name, args) {
            _ if first == Date => return None,
            (_, "abs" | "sign" | "ceiling" | "sqrt" | "exp" | "ln", [value]) => format!("{name}({value})"),
            (Oracle | Hana, "power", [base, exponent]) => format!("power(cast({base} as numeric), {exponent})"),
            (Oracle | Hana, "round", [value]) => format!("round(cast({value} as numeric))"),
            (_, "round", [value, places]) | (Oracle, "trunc", [value, places]) if self.kind(places) == Number => {
                format!("{name}({value}, {places})")
            }
            (Oracle, "trunc", [value]) if matches!(first, Number | Fraction) => format!("trunc({value})"),
            (Oracle, "mod", [value, by]) if by.parse().is_ok_and(|by: i64| by != 0) => format!("mod({value}, {by})"),
            (Oracle, "mod", [value, by]) => format!("case when {by} = 0 then {value} else mod({value}, {by}) end"),
            (Hana, "mod", [value, by]) => format!("mod({value}, {by})"),
            (Oracle, "to_number", [value]) | (Hana, "to_decimal", [value]) => format!("cast({value} as numeric)"),
            (Hana, "to_integer" | "to_int" | "to_bigint", [value]) => {
                format!("cast(trunc(cast({value} as numeric)) as bigint)")
            }
            _ => return None,
        };
        Some((sql, Number))
    }
}

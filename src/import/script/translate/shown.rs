//! What a script shows of a value's type in its own database, where that decides a result.

use sqlparser::ast::{self, BinaryOperator as Op, Expr, FunctionArguments};

use super::super::dialect::{ScriptDialect::*, is_among};
use super::text::constant;
use super::{Kind, Translator};

const BARE_CLOCKS: &str = "current_date current_timestamp localtimestamp systimestamp";

#[derive(Clone, Copy, PartialEq)]
pub enum ShownType {
    /// A date without a time.
    Day,
    /// A column moved by days or more. It is a date if the column is one, but here always a timestamp.
    MovedColumn,
    /// Oracle's TIMESTAMP, whose differences are intervals and not days.
    Timestamp,
    /// A number that may have decimal places.
    Decimal,
    Varchar(u32),
}

use ShownType::*;

impl Translator {
    pub(super) fn shown(&self, sql: &str) -> Option<ShownType> {
        self.shown_types.get(sql).copied()
    }

    /// Returns whether each database has its own way to write the value as text.
    pub(super) fn has_own_spelling(&self, sql: &str) -> bool {
        match self.shown(sql) {
            Some(Day) => false,
            Some(Decimal) => true,
            _ => matches!(self.kind(sql), Kind::Date | Kind::NamedAsDate | Kind::Fraction | Kind::Interval),
        }
    }

    fn decimal_among(&self, values: &[impl ToString]) -> Option<ShownType> {
        let is_decimal = |sql: String| self.kind(&sql) == Kind::Fraction || self.shown(&sql) == Some(Decimal);
        values.iter().map(ToString::to_string).any(is_decimal).then_some(Decimal)
    }

    /// Returns the type of a choice between values.
    fn common_type(&self, values: &[&str]) -> Option<ShownType> {
        let types = Vec::from_iter(values.iter().filter(|sql| **sql != "NULL").map(|sql| self.shown(sql)));
        let are_days = !types.is_empty() && types.iter().all(|shown| *shown == Some(Day));
        let prevailing = [MovedColumn, Timestamp].into_iter().find(|shown| types.contains(&Some(*shown)));
        prevailing.or(are_days.then_some(Day)).or_else(|| self.decimal_among(values))
    }

    fn cast_type(&self, data_type: &ast::DataType) -> Option<ShownType> {
        let written = data_type.to_string().to_lowercase();
        match written.trim_start_matches('n') {
            "date" if !self.is_oracle() => Some(Day),
            "timestamp" if self.is_oracle() => Some(Timestamp),
            "varchar" => Some(Varchar(30)),
            other => other.strip_prefix("varchar(")?.strip_suffix(')')?.parse().ok().map(Varchar),
        }
    }

    pub(super) fn moved_type(&self, date: &str) -> Option<ShownType> {
        match (self.shown(date), self.kind(date)) {
            (shown @ Some(Day | MovedColumn), _) => shown,
            (_, Kind::Unknown | Kind::NamedAsDate) => Some(MovedColumn),
            _ => constant(date).filter(|text| self.dialect == Hana && !text.contains(':')).map(|_| Day),
        }
    }

    fn call_type(&self, name: &str, args: &[&str]) -> Option<ShownType> {
        match (self.dialect, name, args) {
            (Hana, "current_date" | "to_date" | "last_day", _) | (Mssql, "eomonth" | "datefromparts", _) => Some(Day),
            (Oracle, "systimestamp" | "current_timestamp" | "localtimestamp", []) => Some(Timestamp),
            (Hana, "add_days" | "add_months" | "add_years", [date, _]) => self.moved_type(date),
            (Mssql, "dateadd", [unit, ..]) if is_among(&unit.to_lowercase(), "hour hh minute mi n second ss s") => None,
            (Mssql, "dateadd", [_, _, date]) => self.moved_type(date),
            (Mssql, "left" | "right", [_, count]) => count.parse().ok().filter(|count| *count > 0).map(Varchar),
            (Mssql, "isnull", [first, _]) => self.shown(first),
            (_, "min" | "max" | "lag" | "lead" | "first_value" | "last_value", [first, ..]) => self.shown(first),
            (_, "round" | "trunc", [_, places]) => matches!(places.parse(), Ok(1..100)).then_some(Decimal),
            (_, "sqrt" | "exp" | "ln", _) => Some(Decimal),
            (_, "sum" | "abs" | "mod" | "power", _) => self.decimal_among(args),
            (_, "coalesce" | "nvl" | "ifnull" | "nullif" | "greatest" | "least", _) => self.common_type(args),
            (_, "iif" | "nvl2" | "decode" | "map", [_, rest @ ..]) => self.common_type(rest),
            _ => None,
        }
    }

    /// Returns the type of an expression whose operands have been rewritten.
    pub(super) fn shown_type(&self, expr: &Expr) -> Option<ShownType> {
        let of_all = |values: Vec<String>, type_of: &dyn Fn(&[&str]) -> Option<ShownType>| {
            type_of(&Vec::from_iter(values.iter().map(String::as_str)))
        };
        match expr {
            Expr::Nested(inner) => self.shown(&inner.to_string()),
            Expr::Cast { data_type, .. } | Expr::Convert { data_type: Some(data_type), .. } => {
                self.cast_type(data_type)
            }
            Expr::TypedString(typed) => self.cast_type(&typed.data_type),
            Expr::Identifier(name) if is_among(&name.value.to_lowercase(), BARE_CLOCKS) => {
                self.call_type(&name.value.to_lowercase(), &[])
            }
            Expr::UnaryOp { expr, .. } => self.decimal_among(&[expr]),
            Expr::BinaryOp { left, op: Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo, right } => {
                self.decimal_among(&[left, right])
            }
            Expr::Substring { substring_for: Some(count), .. } => self.call_type("left", &["", &count.to_string()]),
            Expr::Case { conditions, else_result, .. } => {
                let results = conditions.iter().map(|case| &case.result).chain(else_result.as_deref());
                of_all(results.map(ToString::to_string).collect(), &|results| self.common_type(results))
            }
            Expr::Function(call) => {
                let args = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
                let name = call.name.to_string().to_lowercase();
                of_all(args.iter().map(ToString::to_string).collect(), &|args| self.call_type(&name, args))
            }
            _ => None,
        }
    }

    /// Returns whether a column of the query may be a date in its own database, and is a timestamp here.
    pub(super) fn selects_moved_column(&self, select: &ast::Select) -> bool {
        select.projection.iter().any(|item| match item {
            ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } => {
                self.shown(&expr.to_string()) == Some(MovedColumn)
            }
            _ => false,
        })
    }
}

//! MySQL 8 and MariaDB 10.6 and later.
//!
//! Text is read under a binary collation without padding, with the column's own comparison beside it for the
//! indexes. Bad casts and division by zero only warn, so the store fails on any warning.

mod dates;
mod functions;
mod indexes;
mod long_text;
mod rows;
mod tables;

use itertools::Itertools;

use super::grammar::Grammar;
use super::{AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, strict, written};
use crate::function::Function;
use crate::plan::catalog::Routine;
use crate::plan::{Aggregate, Comparison, Direction, Expr, Plan};
use crate::sql::fragment::{Binding, list};
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Owned, Type, Value, decimal, text, time};

pub const NAME: &str = "MySQL";
/// The hidden column that numbers the rows of a table without a key, on a server that requires one.
pub const STAND_IN_KEY: &str = "_downflow_row";
const USUAL_PACKET: usize = 16 << 20;
/// A longer value enters a checksum by its own hash, since no text that the server computes may pass its packet's size.
const LONGEST_QUOTED: u32 = 1000;
const MOST_DIGITS: u16 = 65;
const MOST_PLACES: u16 = 30;

const GRAMMAR: Grammar = Grammar { row_number_type: Some("SIGNED"), ..Grammar::USUAL };

#[derive(Clone, Debug, Default)]
pub struct Mysql {
    pub is_mariadb: bool,
    pub zero_dates_as_null: bool,
    /// The server's default engine has no transactions, or its default format of rows has no room for long keys.
    pub has_old_defaults: bool,
    pub requires_primary_key: bool,
    /// The server's `max_allowed_packet`, which no statement may pass.
    pub largest_packet: Option<usize>,
}

pub fn string(text: &str) -> Sql {
    Sql::quoted(&text.replace('\\', r"\\").replace('\0', r"\0"))
}

/// MySQL computes in 64 bits. Moving a value to their top and bottom overflows just when it does not fit its type.
fn in_range(value: Sql, ty: &Type) -> Sql {
    let room = match ty {
        Type::SmallInt => Sql::number(i64::MAX - i64::from(i16::MAX)),
        Type::Int => Sql::number(i64::MAX - i64::from(i32::MAX)),
        _ => return value,
    };
    ["+", "-", "-", "+"].into_iter().fold(value, |value, sign| value.infix(sign, &room, Binding::Sum))
}

fn decimal_type(ty: &Type) -> (u16, u16) {
    match *ty {
        Type::Decimal { precision: Some(precision @ ..=MOST_DIGITS), scale: Some(scale @ ..=MOST_PLACES) } => {
            (precision, scale)
        }
        _ => (MOST_DIGITS, ty.scale().unwrap_or(MOST_PLACES).min(MOST_PLACES)),
    }
}

fn as_decimal(value: &Sql, ty: &Type) -> Sql {
    let (precision, scale) = decimal_type(ty);
    value.cast(format!("DECIMAL({precision},{scale})"))
}

/// Rounds a float to the digits that it is sure to hold. MySQL's own cast would keep digits that PostgreSQL drops.
fn float_as_decimal(float: &Sql, ty: &Type) -> Sql {
    let digits = if *ty == Type::Real { 5 } else { 14 };
    let template = format!("IF({{0}} = 0, 0, {digits} - FLOOR(LOG10(ABS({{0}}))))");
    Sql::call("ROUND", [as_decimal(float, &Type::DECIMAL), Sql::fill(&template, std::slice::from_ref(float))])
}

/// Orders `value` by `key`. NULLs are MySQL's lowest values.
fn sort_keys(value: &Sql, key: &Sql, direction: Direction) -> String {
    match (direction.descending, direction.nulls_first) {
        (false, true) => key.to_string(),
        (true, false) => format!("{key} DESC"),
        (false, false) => format!("{}, {key}", value.test("IS NULL")),
        (true, true) => format!("{}, {key} DESC", value.test("IS NOT NULL")),
    }
}

impl Mysql {
    pub fn exact_collation(&self) -> &'static str {
        if self.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
    }

    fn exact(&self, text: &Sql) -> Sql {
        Sql::atom(format!("CONVERT({text} USING utf8mb4)")).collate(self.exact_collation())
    }

    /// Puts a `?` before the text if its start meets the `lookahead`, so that a cast of it warns.
    fn made_invalid_if(&self, text: &Sql, lookahead: &str) -> Sql {
        let replacement = if self.is_mariadb { r"?\1" } else { "?$1" };
        Sql::call("REGEXP_REPLACE", [text, &string(&format!(r"(?s)\A{lookahead}(.)")), &string(replacement)])
    }

    /// MySQL also reads spellings that mean something else in PostgreSQL, such as `1/2/11` or a timestamp's offset,
    /// and the year 0, which does not exist.
    fn moment_of_text(&self, text: &Sql, to: &Type) -> Sql {
        let day = "(?!0000)(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{8})";
        let clock = r"[ T]+[0-9]{1,2}:[0-9]{1,2}(?::[0-9]{1,2}(?:\.[0-9]{1,6})?)?";
        let offset = if *to == Type::TimestampTz { "(?:[-+][0-9]{2}:[0-9]{2})?" } else { "" };
        self.made_invalid_if(text, &format!(r"(?!\s*{day}(?:{clock}{offset})?\s*\z)")).cast("DATETIME(6)")
    }

    fn as_text(&self, value: &Argument) -> Rendered {
        let template = match &value.expr.ty {
            ty if ty.is_text() || matches!(ty, Type::Uuid | Type::Other(_)) => return Ok(value.sql.clone()),
            Type::Bool => "CASE {0} WHEN 1 THEN 'true' WHEN 0 THEN 'false' END",
            Type::Decimal { .. } if strict::is_trimmed_decimal(value.expr) => {
                "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST({0} * 1.0 AS CHAR)))"
            }
            Type::Decimal { scale: Some(..=MOST_PLACES), .. } => {
                return Ok(as_decimal(&value.sql, &Type::Decimal { precision: None, scale: value.expr.ty.scale() })
                    .cast("CHAR"));
            }
            Type::SmallInt | Type::Int | Type::BigInt | Type::Date => "CAST({0} AS CHAR)",
            Type::Time => "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM TIME_FORMAT({0}, '%H:%i:%s.%f')))",
            Type::Timestamp => {
                "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT({0}, '%Y-%m-%d %H:%i:%s.%f')))"
            }
            Type::TimestampTz => {
                "CONCAT(TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM DATE_FORMAT({0}, '%Y-%m-%d %H:%i:%s.%f'))), '+00')"
            }
            Type::Bytes => r"CONCAT('\\x', LOWER(HEX({0})))",
            Type::Decimal { .. } => {
                return Err(self
                    .lacks("the text of a decimal whose scale varies")
                    .hint("round it, or cast it to numeric(p, s), first"));
            }
            other => return Err(self.lacks(&format!("PostgreSQL's text for {other}"))),
        };
        Ok(Sql::fill(template, std::slice::from_ref(&value.sql)))
    }
}

impl Dialect for Mysql {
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
            Subqueries | SeveralOrders | ChecksSingleRow | BracketedJoins | ShortCircuit | GivenNames | OwnCollation
        )
    }

    fn check_limits(&self, query: &str) -> Rendered<()> {
        match self.largest_packet.filter(|limit| query.len() + 2 > *limit) {
            Some(limit) => Err(Declined::new(format!(
                "a statement of {} bytes is above the server's max_allowed_packet of {limit}",
                query.len()
            ))
            .hint("raise max_allowed_packet")),
            None => Ok(()),
        }
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn rewritten(&self, plan: Plan) -> Rendered<Plan> {
        Ok(if self.is_mariadb { rows::without_subqueries_before_in(plan) } else { plan })
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let text = text::format(value, &if *ty == Type::TimestampTz { Type::Timestamp } else { ty.clone() })?;
        let beyond = || self.lacks(&format!("the value {text}"));
        Ok(match (value, ty) {
            (_, Type::Interval) => return Err(self.lacks("intervals as values")),
            (Value::Null, _) => Sql::null(),
            (Value::Bool(_), _) => Sql::atom(text.to_uppercase()),
            (Value::Float(number), _) => {
                Sql::number(format!("{:e}", Some(number).filter(|number| number.is_finite()).ok_or_else(beyond)?))
            }
            (Value::Bytes(bytes), _) => Sql::atom(format!("X'{}'", hex::encode(bytes))),
            (_, Type::Decimal { .. }) => {
                let (_, whole, fraction) = decimal::split(&text);
                if !decimal::is_finite(&text)
                    || fraction.len() > MOST_PLACES.into()
                    || whole.len() + fraction.len() > MOST_DIGITS.into()
                {
                    return Err(beyond());
                }
                if fraction.is_empty() {
                    as_decimal(&Sql::number(&text), &Type::decimal(whole.len() as u16, 0))
                } else {
                    Sql::number(&text)
                }
            }
            (Value::Int(moment), Type::Date | Type::Timestamp | Type::TimestampTz) => {
                if !time::is_in_usual_years(*moment, ty) {
                    return Err(beyond());
                }
                Sql::atom(format!("{} {}", if *ty == Type::Date { "DATE" } else { "TIMESTAMP" }, string(&text)))
            }
            (_, Type::Time) => Sql::atom(format!("TIME {}", string(&text))),
            (Value::Int(number), _) => Sql::number(number),
            (Value::Text(_), _) => string(&text),
        })
    }

    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        let literal = self.literal(value, ty)?;
        Ok(if ty.is_decimal() && !value.is_null() { Sql::number(value.text()?) } else { literal })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        let from = &value.expr.ty;
        // MySQL warns of blanks after a number.
        let sql = &if from.is_text() && to.is_number() { Sql::call("TRIM", [&value.sql]) } else { value.sql.clone() };
        let fill = |template| Sql::fill(template, std::slice::from_ref(sql));
        Ok(match to {
            _ if from.unbounded() == *to || from.is_timestamp() && to.is_timestamp() => value.sql,
            Type::Text(None) => self.as_text(&value)?,
            Type::Text(Some(length)) => Sql::call("LEFT", [self.as_text(&value)?, Sql::number(length)]),
            Type::Char(length) => Sql::call("RTRIM", [Sql::call("LEFT", [self.as_text(&value)?, Sql::number(length)])]),
            Type::Other(_) if from.is_text() || matches!(from, Type::Other(_)) => value.sql,
            Type::Bool if from.is_integer() => sql.test("<> 0"),
            _ if to.is_integer() && (*from == Type::Bool || from.is_integer() && to.holds(from)) => value.sql,
            _ if to.is_integer() && from.is_integer() => in_range(value.sql, to),
            _ if to.is_integer() && from.is_text() => in_range(sql.cast("SIGNED"), to),
            _ if to.is_integer() => in_range(fill("(ROUND({0}) DIV 1)"), to),
            Type::Decimal { precision: None, .. } if from.is_decimal() => value.sql,
            Type::Decimal { precision: None, .. } if from.is_integer() => as_decimal(sql, &Type::decimal(19, 0)),
            Type::Decimal { precision: None, .. } if from.is_float() => float_as_decimal(sql, from),
            // MySQL would round what lies past its 30 places without a warning.
            Type::Decimal { precision: None, .. } if from.is_text() => {
                let has_more_places = r"(?=.*(?:\.[0-9]{30}0*[1-9]|[eE]-0*(?:[2-9]|[1-9][0-9])[0-9]))";
                // TRIM comes last, since MySQL does not warn when it casts what REGEXP_REPLACE gives.
                as_decimal(&Sql::call("TRIM", [self.made_invalid_if(&value.sql, has_more_places)]), to)
            }
            Type::Decimal { precision, scale }
                if precision.unwrap_or(0) <= MOST_DIGITS && scale.unwrap_or(0) <= MOST_PLACES =>
            {
                as_decimal(&if from.is_float() { float_as_decimal(sql, from) } else { sql.clone() }, to)
            }
            // MySQL reads empty text as 0 without a warning.
            _ if to.is_float() && from.is_text() => {
                let number = fill("CAST(IF({0} = '', '(empty)', {0}) AS DOUBLE)");
                if *to == Type::Real { number.cast("FLOAT").cast("DOUBLE") } else { number }
            }
            Type::Double => sql.cast("DOUBLE"),
            Type::Real => sql.cast("FLOAT").cast("DOUBLE"),
            Type::Date if from.is_text() => self.moment_of_text(sql, to).cast("DATE"),
            Type::Timestamp | Type::TimestampTz if from.is_text() => self.moment_of_text(sql, to),
            Type::Date => sql.cast("DATE"),
            Type::Timestamp | Type::TimestampTz => sql.cast("DATETIME(6)"),
            Type::Time if from.is_timestamp() => sql.cast("TIME(6)"),
            _ => return Err(self.lacks(&format!("a cast from {from} to {to}"))),
        })
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        if function.name == "stamp_from" {
            return Ok(super::stamp_from(args));
        }
        functions::call(self, function, args).or_else(|| dates::call(function, args)).ok_or_else(|| {
            let is_constant = |arg: &Argument| arg.expr.constant().is_some();
            self.lacks(&format!(
                "{}{}",
                function.signature(),
                if args.len() > 1 && args[1..].iter().all(is_constant) { " with these constants" } else { "" }
            ))
        })
    }

    fn whole_expression(&self, expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        dates::with_interval(expr, part).or_else(|| indexes::without_widening(self, expr, part))
    }

    fn routine(&self, routine: &Routine, args: Vec<Sql>) -> Rendered {
        let call = Sql::call(
            &if routine.name.schema.is_some() { self.qualified(&routine.name) } else { routine.name.name.clone() },
            args,
        );
        Ok(if routine.returns.is_text() { self.exact(&call) } else { call })
    }

    fn concat(&self, parts: &[Sql]) -> Sql {
        Sql::call("CONCAT", parts)
    }

    /// The query's first rows alone fix each column's width, so they are cast to a wide type.
    fn recursive_column(&self, value: Sql, ty: &Type) -> Rendered {
        Ok(match ty {
            _ if ty.is_text() => value.cast("CHAR(65536)"),
            _ if ty.is_integer() && self.is_mariadb => Sql::fill("IF(FALSE, -9223372036854775807, {0})", &[value]),
            _ if ty.is_integer() => value.cast("SIGNED"),
            Type::Decimal { .. } => as_decimal(&value, &Type::Decimal { precision: None, scale: ty.scale() }),
            Type::Timestamp | Type::TimestampTz => value.cast("DATETIME(6)"),
            _ => value,
        })
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        let values = written(args);
        Ok(match function {
            Aggregate::Count => call.write("COUNT", &values, if args.is_empty() { "*" } else { "" }),
            Aggregate::Sum if ty.is_integer() => call.write("SUM", &values, "").cast("SIGNED"),
            Aggregate::Sum => call.write("SUM", &values, ""),
            Aggregate::Min | Aggregate::Any => call.write("MIN", &values, ""),
            Aggregate::Max => call.write("MAX", &values, ""),
            Aggregate::StringAgg if args[1].expr.constant_text().is_some() => {
                call.write("GROUP_CONCAT", &values[..1], &format!(" SEPARATOR {}", values[1]))
            }
            _ => return Err(self.lacks("string_agg with a separator that is not a constant")),
        })
    }
}

impl Comparisons for Mysql {
    fn operator(&self, comparison: Comparison) -> &'static str {
        if comparison == Comparison::Same { "<=>" } else { super::standard_operator(comparison) }
    }

    fn indexable(&self, comparison: Comparison, args: &[Argument]) -> Vec<Vec<Sql>> {
        indexes::loose_sides(comparison, args)
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let row = |row: &Vec<Owned>| super::key_constants(self, key, row).map(|values| Sql::row(&values));
        let listed = Sql::call("IN ", rows.iter().map(row).collect::<Rendered<Vec<_>>>()?);
        let is_safe = |arg: &Argument, position: usize| {
            let collation = arg.sql.bare.as_ref().and_then(|bare| bare.1.native.as_ref()?.collation.clone());
            collation.is_none_or(|name| {
                name.starts_with("utf8mb4") || rows.iter().all(|row| row[position].text().is_ok_and(str::is_ascii))
            })
        };
        let loose = key.iter().enumerate().map(|(position, arg)| {
            indexes::bare(arg, &[]).filter(|_| is_safe(arg, position)).unwrap_or(arg.sql.clone())
        });
        let tests = [loose.collect_vec(), written(key)].map(|row| Sql::row(&row).test(&listed));
        Ok(Sql::all(&tests.into_iter().unique_by(|test| test.text.clone()).collect_vec()))
    }

    /// A packet of the usual size holds any lot of keys that downflow sends.
    fn most_keys(&self) -> usize {
        self.largest_packet.filter(|limit| *limit < USUAL_PACKET).map_or(usize::MAX, |limit| (limit >> 10).max(1))
    }

    fn sort_key(&self, value: &Sql, direction: Direction) -> String {
        sort_keys(value, value, direction)
    }

    fn sorted_by(&self, value: Sql, ty: &Type, direction: Direction) -> Rendered<String> {
        let key = if long_text::may_be_long(ty) { long_text::sortable(&value) } else { value.clone() };
        Ok(sort_keys(&value, &key, direction))
    }

    fn tie_breaker(&self, key: &Sql, ty: &Type) -> Option<Sql> {
        long_text::may_be_long(ty).then(|| long_text::tie_breaker(key))
    }
}

impl RowHashing for Mysql {
    /// QUOTE tells NULL from any text, and ends each value unmistakably.
    fn digest(&self, values: &[Argument]) -> Rendered {
        let quoted = values.iter().map(|value| {
            let [whole, quoted] = match value.expr.ty {
                Type::Bytes => ["{0}", "QUOTE(HEX({0}))"],
                _ => ["CONVERT({0} USING utf8mb4)", "QUOTE(CONVERT({0} USING utf8mb4))"],
            };
            let template = match long_text::may_be_long(&value.expr.ty) {
                true => &format!("IF(LENGTH({{0}}) > {LONGEST_QUOTED}, SHA2({whole}, 256), {quoted})"),
                false => quoted,
            };
            Sql::fill(template, std::slice::from_ref(&value.sql)).text
        });
        Ok(Sql::atom(format!(
            "CAST(CONV(LEFT(SHA2(CONCAT_WS(',',{}), 256), 16), 16, -10) AS SIGNED)",
            list(&quoted.collect_vec(), ",")
        )))
    }
}

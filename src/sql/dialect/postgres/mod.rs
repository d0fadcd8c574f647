//! PostgreSQL 14 and later. Its meaning is the contract's, but for collations.

pub mod digest;
mod encoding;
mod tables;

use itertools::Itertools;

use super::grammar::Grammar;
use super::{AggregateCall, Argument, Comparisons, Dialect, Feature, arithmetic, spelling, written};
use crate::function::Function;
use crate::plan::{Aggregate, Direction};
use crate::sql::fragment::Binding;
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Owned, Type, Value, decimal, text};
pub use encoding::Encoding;

pub const NAME: &str = "PostgreSQL";
/// Ends the declaration of a column that takes values only when told to.
pub const IDENTITY: &str = " GENERATED ALWAYS AS IDENTITY";

/// The words that some names must quote: <https://www.postgresql.org/docs/current/sql-keywords-appendix.html>.
const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently constraint create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp current_user dec decimal \
    default deferrable desc distinct do else end except exists extract false fetch float for foreign freeze from full \
    grant greatest group grouping having ilike in initially inner inout int integer intersect interval into is isnull \
    join lateral leading least left like limit localtime localtimestamp national natural nchar none normalize not \
    notnull null nullif numeric offset on only or order out outer overlaps overlay placing position precision primary \
    real references returning right row select session_user setof similar smallint some substring symmetric \
    system_user table tablesample then time timestamp to trailing treat trim true union unique user using values \
    varchar variadic verbose when where window with";

/// Functions that are not simply `name(arguments)`. Patterns read letters as the "C" collation does.
const SPELLINGS: &[(&str, &str)] = &[
    ("sha256_hex", "encode(sha256(convert_to({0}, 'UTF8')), 'hex')"),
    ("hex", "encode({0}, 'hex')"),
    ("regexp_like", "regexp_match({0} COLLATE \"C\", {1}, {2}) IS NOT NULL"),
    ("regexp_replace", "regexp_replace({0} COLLATE \"C\", {1}, {2}, {3}) COLLATE \"default\""),
    ("substring", "substring({0} COLLATE \"C\", {1}) COLLATE \"default\""),
    ("regexp_substr", "substring({0} COLLATE \"C\", '(' || {1} || ')') COLLATE \"default\""),
];

const GRAMMAR: Grammar = Grammar { truncates: true, grants_schemas: true, cache: "UNLOGGED TABLE", ..Grammar::USUAL };

#[derive(Clone, Debug)]
pub struct Postgres {
    /// The database's default collation already orders by bytes.
    pub bytewise: bool,
    /// A collation that knows the case of Unicode's letters.
    pub unicode_collation: String,
    pub encoding: Encoding,
}

impl Default for Postgres {
    fn default() -> Self {
        Postgres { bytewise: false, unicode_collation: "und-x-icu".into(), encoding: Encoding::Utf8 }
    }
}

/// Quotes text so that it means the same whatever `standard_conforming_strings` is.
fn string(text: &str) -> Sql {
    if text.contains('\\') {
        Sql::atom(format!("E{}", Sql::quoted(&text.replace('\\', r"\\"))))
    } else {
        Sql::quoted(text)
    }
}

/// Names the type without its bounds, which would cut a constant.
fn open_type(ty: &Type) -> String {
    if let Type::Char(_) = ty { "bpchar".into() } else { ty.unbounded().to_string() }
}

impl Postgres {
    fn text_of<'a>(&self, value: &'a Value, ty: &Type) -> Rendered<std::borrow::Cow<'a, str>> {
        match text::format(value, ty)? {
            text if text.contains('\0') => Err(self.lacks("text with a NUL character")),
            text if !self.encoding.may_hold(&text) => Err(in_this_encoding("a constant's characters")),
            text => Ok(text),
        }
    }
}

fn in_this_encoding(what: &str) -> Declined {
    Declined::new(format!("the database is not in UTF-8, and has no exact equivalent of {what}"))
        .hint("copy the table to a database in UTF-8, and compute there")
}

impl Dialect for Postgres {
    fn name(&self) -> &'static str {
        NAME
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn has(&self, _feature: Feature) -> bool {
        true
    }

    fn quote(&self, name: &str) -> String {
        let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_')
            && name
                .chars()
                .all(|character| character.is_ascii_lowercase() || character.is_ascii_digit() || character == '_');
        let is_reserved =
            RESERVED.split(' ').any(|word| word == name) || name.starts_with("xml") || name.starts_with("json");
        if is_plain && !is_reserved { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let text = self.text_of(value, ty)?;
        let plain = self.literal_in_context(value, ty)?;
        Ok(match ty {
            Type::Unknown => plain,
            _ if value.is_null() => plain.cast(ty),
            Type::Bool | Type::Text(_) => plain,
            Type::Int if *value != Value::Int(i32::MIN.into()) => plain,
            Type::Decimal { .. } if text.contains('.') => plain,
            Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz | Type::Interval => {
                Sql::atom(format!("{} {}", ty.to_string().to_uppercase(), string(&text)))
            }
            Type::Real | Type::Double => string(&text).cast(ty),
            _ => plain.cast(open_type(ty)),
        })
    }

    fn literal_in_context(&self, value: &Value, ty: &Type) -> Rendered {
        let text = self.text_of(value, ty)?;
        Ok(match value {
            Value::Null => Sql::null(),
            Value::Bool(_) => Sql::atom(text.to_uppercase()),
            _ if matches!(ty, Type::Int | Type::BigInt) || ty.is_decimal() && decimal::is_finite(&text) => {
                Sql::number(text)
            }
            _ => string(&text),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        Ok(match (&value.expr.ty, to) {
            (_, Type::Text(Some(_)) | Type::Char(_)) if self.encoding == Encoding::Unchecked => {
                return Err(in_this_encoding(&format!("a cast to {to}")));
            }
            (Type::Bool, Type::SmallInt | Type::BigInt) => value.sql.cast("integer").cast(to),
            (Type::SmallInt | Type::BigInt, Type::Bool) => value.sql.test("<> 0"),
            (Type::Other(_), Type::Other(_)) => value.sql.cast("text").cast(to),
            _ => value.sql.cast(to),
        })
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        let values = written(args);
        Ok(match function.name.as_str() {
            "stamp_from" => super::stamp_from(args),
            _ if !self.encoding.computes(function, args) => return Err(in_this_encoding(&function.signature())),
            _ if let Some(operation) = arithmetic(function, args) => operation,
            "like" => values[0].infix("LIKE", &values[1], Binding::Comparison),
            "extract" => Sql::call("extract", [format!("{} FROM {}", values[0], values[1])]),
            "upper" | "lower" | "initcap" => {
                Sql::call(&function.name, [values[0].collate(&self.quote(&self.unicode_collation))])
                    .collate("\"default\"")
            }
            "regexp_like" if let Some(flags @ ("" | "i")) = args[2].expr.constant_text() => {
                values[0].collate("\"C\"").infix(if flags.is_empty() { "~" } else { "~*" }, &values[1], Binding::Other)
            }
            _ if let Some(template) = spelling(SPELLINGS, function) => Sql::fill(template, &values),
            name => Sql::call(name, values),
        })
    }

    fn recursive_column(&self, value: Sql, ty: &Type) -> Rendered {
        Ok(if ty.is_text() { value.cast("text").collate("\"default\"") } else { value.cast(ty.unbounded()) })
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        let values = written(args);
        let name = match function {
            Aggregate::Count if args.is_empty() => return Ok(call.write("count", &[], "*")),
            Aggregate::Sum if args[0].expr.ty == Type::BigInt && *ty == Type::BigInt => {
                return Ok(call.write("sum", &values, "").cast(ty));
            }
            Aggregate::Any => return Ok(call.write("min", &[values[0].cast("text")], "").cast(open_type(ty))),
            Aggregate::Min if *ty == Type::Bool => "bool_and",
            Aggregate::Max if *ty == Type::Bool => "bool_or",
            Aggregate::Min | Aggregate::Max => {
                let name = if function == Aggregate::Min { "min" } else { "max" };
                return Ok(match ty {
                    Type::Uuid | Type::Bytes => {
                        call.write(name, &[values[0].cast("text").collate("\"C\"")], "").cast(ty)
                    }
                    _ => self.after_ordering(call.write(name, &[self.orderable(values[0].clone(), ty)?], ""), ty),
                });
            }
            Aggregate::Ranked(_) => return Err(self.lacks("percentiles over a window")),
            Aggregate::Count => "count",
            Aggregate::Sum => "sum",
            Aggregate::Average => "avg",
            Aggregate::StringAgg => "string_agg",
            Aggregate::BoolAnd => "bool_and",
            Aggregate::BoolOr => "bool_or",
            Aggregate::Variance { sample: true } => "var_samp",
            Aggregate::Variance { sample: false } => "var_pop",
            Aggregate::Deviation { sample: true } => "stddev_samp",
            Aggregate::Deviation { sample: false } => "stddev_pop",
        };
        Ok(call.write(name, &values, ""))
    }
}

impl Comparisons for Postgres {
    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        if ty.is_text() && !self.encoding.sorts_alike() {
            return Ok(Sql::fill("encode(convert_to({0}, 'UTF8'), 'hex')", &[value]).collate("\"C\""));
        }
        Ok(if ty.is_text() && !self.bytewise { value.collate("\"C\"") } else { value })
    }

    fn after_ordering(&self, value: Sql, ty: &Type) -> Sql {
        if ty.is_text() && !self.encoding.sorts_alike() {
            return Sql::fill("convert_from(decode({0}, 'hex'), 'UTF8')", &[value]).collate("\"default\"");
        }
        if ty.is_text() && !self.bytewise { value.collate("\"default\"") } else { value }
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        let array = |(position, arg): (usize, &Argument)| {
            // A key that PostgreSQL cannot hold matches nothing.
            let element = |row: &Vec<Owned>| match self.text_of(&row[position], &arg.expr.ty) {
                Ok(text) if !row[position].is_null() => {
                    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
                }
                _ => "NULL".into(),
            };
            string(&format!("{{{}}}", rows.iter().map(element).join(",")))
                .cast(format!("{}[]", open_type(&arg.expr.ty)))
        };
        let arrays = key.iter().enumerate().map(array).collect_vec();
        Ok(match key {
            _ if key.iter().any(|arg| matches!(&arg.expr.ty, Type::Other(name) if name.ends_with(']'))) => {
                return Err(self.lacks("lists of arrays"));
            }
            [only] => only.sql.test(Sql::call("= ANY ", arrays)),
            _ => Sql::row(&written(key)).test(format!("IN (SELECT * FROM {})", Sql::call("unnest", arrays))),
        })
    }

    fn sort_key(&self, value: &Sql, direction: Direction) -> String {
        let suffix = match (direction.descending, direction.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        format!("{value}{suffix}")
    }
}

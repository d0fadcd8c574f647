//! Trino, as a datastore and as the engine of `--engine`.
//!
//! Timestamps have six places and no zone, being in UTC. Intervals, uuids and carried types are text. A decimal
//! has 38 digits, and passing them is an error.

mod casts;
mod dates;
mod functions;
pub mod relay;
mod rewrite;

use itertools::Itertools;

use super::{
    AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, Statements, StoredColumns, standard_operator,
    written,
};
use crate::function::Function;
use crate::plan::catalog::{Routine, TableName};
use crate::plan::{Aggregate, Comparison, Expr, Plan};
use crate::sql::fragment::Binding;
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Column, Owned, Type, Value, decimal, text, time};

pub const NAME: &str = "Trino";
const MOST_DIGITS: u16 = 38;
/// The places of a decimal whose scale varies, such as a quotient. They leave room for any `bigint`.
const OPEN_PLACES: u16 = 18;

#[derive(Clone, Debug, Default)]
pub struct Trino {
    /// The catalog that holds the datastore's schemas.
    pub catalog: Option<String>,
}

/// Fills a template. Where it would repeat a long argument, a lambda names the arguments, so that nested calls
/// do not multiply the text.
fn fill(template: &str, args: &[Sql]) -> Sql {
    let is_repeated = |position: usize| template.matches(&format!("{{{position}}}")).count() > 1;
    if args.iter().enumerate().all(|(position, arg)| arg.text.len() < 200 || !is_repeated(position)) {
        return Sql::fill(template, args);
    }
    let names = (1..=args.len()).map(|number| Sql::atom(format!("given[{number}]"))).collect_vec();
    Sql::atom(format!("transform(ARRAY[{}], given -> {})[1]", Sql::call("ROW", args), Sql::fill(template, &names)))
}

fn fill_one(template: &str, value: &Sql) -> Sql {
    fill(template, std::slice::from_ref(value))
}

fn type_name(ty: &Type) -> String {
    match ty {
        Type::Bool | Type::SmallInt | Type::Int | Type::BigInt | Type::Real | Type::Double | Type::Date => {
            ty.word().into()
        }
        Type::Decimal { precision: Some(precision @ ..=MOST_DIGITS), scale: Some(scale) } => {
            format!("decimal({precision},{scale})")
        }
        Type::Decimal { scale, .. } => format!("decimal({MOST_DIGITS},{})", places(*scale)),
        Type::Bytes => "varbinary".into(),
        Type::Time => "time(6)".into(),
        Type::Timestamp | Type::TimestampTz => "timestamp(6)".into(),
        _ => "varchar".into(),
    }
}

fn places(scale: Option<u16>) -> u16 {
    scale.unwrap_or(OPEN_PLACES).min(MOST_DIGITS)
}

/// A line break in the writer's text is a NUL, so that character is spelled out.
fn string(text: &str) -> Sql {
    match text.contains('\0') {
        true => Sql::atom(format!("from_utf8(X'{}')", hex::encode(text))),
        false => Sql::quoted(text),
    }
}

impl Dialect for Trino {
    fn name(&self) -> &'static str {
        NAME
    }

    fn has(&self, feature: Feature) -> bool {
        use Feature::*;
        matches!(
            feature,
            EveryWindow
                | SeveralOrders
                | JoinsOnExpressions
                | SetsWithDuplicates
                | FullJoin
                | Subqueries
                | ChecksSingleRow
                | BracketedJoins
                | NullsHigh
        )
    }

    fn rewritten(&self, plan: Plan) -> Rendered<Plan> {
        rewrite::apply(self, plan)
    }

    fn qualified(&self, name: &TableName) -> String {
        self.catalog.iter().chain(&name.schema).chain([&name.name]).map(|part| self.quote(part)).join(".")
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        let text = text::format(value, &if *ty == Type::TimestampTz { Type::Timestamp } else { ty.clone() })?;
        let typed = |word: &str| Sql::atom(format!("{word} {}", Sql::quoted(&text)));
        let beyond = || Err(self.lacks(&format!("the value {text}")));
        Ok(match (value, ty) {
            (Value::Null, _) => Sql::null().cast(type_name(ty)),
            (Value::Bool(_), _) => Sql::atom(text.to_uppercase()),
            (Value::Bytes(bytes), _) => Sql::atom(format!("X'{}'", hex::encode(bytes))),
            (Value::Float(_), _) => Sql::quoted(&text).cast(ty.word()),
            (Value::Text(_), Type::Decimal { .. }) => {
                let (_, whole, fraction) = decimal::split(&text);
                if !decimal::is_finite(&text) || whole.len() + fraction.len() > MOST_DIGITS.into() {
                    return beyond();
                }
                typed("DECIMAL")
            }
            (Value::Text(_), _) => string(&text),
            (Value::Int(micros), Type::Time) if *micros >= time::DAY => return beyond(),
            (Value::Int(moment), Type::Date | Type::Timestamp | Type::TimestampTz)
                if !time::is_in_usual_years(*moment, ty) =>
            {
                return beyond();
            }
            (Value::Int(_), Type::Time | Type::Timestamp | Type::TimestampTz) => Sql::quoted(&text).cast(type_name(ty)),
            (Value::Int(number), Type::Int) if *number != i64::from(i32::MIN) => Sql::number(number),
            (Value::Int(_), _) => typed(&ty.word().to_uppercase()),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        casts::cast(&value, to).ok_or_else(|| match (&value.expr.ty, to.is_text()) {
            (Type::Decimal { .. }, true) => self
                .lacks("the text of a decimal whose scale varies")
                .hint("round it, or cast it to numeric(p, s), first"),
            (from, _) => self.lacks(&format!("a cast from {from} to {to}")),
        })
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        functions::call(function, args)
            .or_else(|| dates::call(function, args))
            .ok_or_else(|| self.lacks(&format!("{} with these arguments", function.signature())))
    }

    fn whole_expression(&self, expr: &Expr, part: &mut dyn FnMut(&Expr) -> Rendered) -> Option<Rendered> {
        dates::with_interval(expr, part).or_else(|| casts::rounded_float(expr, part))
    }

    fn routine(&self, routine: &Routine, _args: Vec<Sql>) -> Rendered {
        Err(Declined::new(format!("only `{}` can call its function {}", routine.datastore, routine.name)))
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        let values = written(args);
        Ok(match function {
            Aggregate::Count => call.write("count", &values, if args.is_empty() { "*" } else { "" }),
            Aggregate::Sum if ty.is_number() => call.write("sum", &values, ""),
            Aggregate::Any => call.write("min", &values, ""),
            // Trino's `max` passes over NaN.
            Aggregate::Max if ty.is_float() => {
                let has_nan = call.write("bool_or", &[Sql::call("is_nan", &values)], "");
                Sql::call("IF", [has_nan, Sql::atom("nan()").cast(ty.word()), call.write("max", &values, "")])
            }
            Aggregate::Min | Aggregate::Max => {
                let name = if function == Aggregate::Min { "min" } else { "max" };
                call.write(name, &[self.orderable(values[0].clone(), ty)?], "")
            }
            Aggregate::StringAgg if args[1].expr.constant_text().is_some() => {
                let pieces =
                    fill_one("filter({0}, piece -> piece IS NOT NULL)", &call.write("array_agg", &values[..1], ""));
                fill("IF(cardinality({0}) > 0, array_join({0}, {1}))", &[pieces, values[1].clone()])
            }
            Aggregate::StringAgg => return Err(self.lacks("string_agg with a separator that is not a constant")),
            _ => return Err(self.lacks(&format!("this aggregate of {ty}"))),
        })
    }
}

impl Comparisons for Trino {
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        if *ty == Type::Interval { Err(self.lacks("comparing intervals")) } else { Ok(value) }
    }

    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        match ty {
            Type::Interval | Type::Other(_) => Err(self.lacks(&format!("the order of {ty}"))),
            _ => Ok(value),
        }
    }

    /// NaN equals itself and is above every number, where Trino's comparisons are all false.
    fn compare(&self, comparison: Comparison, args: &[Argument]) -> Rendered {
        let sides = written(args);
        let ty = &args[0].expr.ty;
        self.operand(comparison, sides[0].clone(), ty)?;
        let template = match comparison {
            _ if !ty.is_float() || comparison == Comparison::Same => {
                return Ok(sides[0].infix(standard_operator(comparison), &sides[1], Binding::Comparison));
            }
            Comparison::Less => "({0} < {1} OR is_nan({1}) AND NOT is_nan({0}))",
            Comparison::Greater => "({0} > {1} OR is_nan({0}) AND NOT is_nan({1}))",
            Comparison::LessOrEqual => "(NOT ({0} > {1} OR is_nan({0}) AND NOT is_nan({1})))",
            Comparison::GreaterOrEqual => "(NOT ({0} < {1} OR is_nan({1}) AND NOT is_nan({0})))",
            Comparison::NotEqual => "(NOT ({0} = {1} OR is_nan({0}) AND is_nan({1})))",
            _ => "({0} = {1} OR is_nan({0}) AND is_nan({1}))",
        };
        Ok(fill(template, &sides))
    }

    fn in_keys(&self, key: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
        if let Some(odd) = key.iter().find(|arg| arg.expr.ty.is_float() || arg.expr.ty == Type::Interval) {
            return Err(self.lacks(&format!("keys of type {}", odd.expr.ty)));
        }
        // A key that Trino cannot hold matches nothing.
        let literals = |row: &Vec<Owned>| super::key_constants(self, key, row).ok().map(|values| Sql::row(&values));
        let listed = rows.iter().filter_map(literals).collect_vec();
        Ok(if listed.is_empty() { Sql::atom("FALSE") } else { Sql::row(&written(key)).test(Sql::call("IN ", listed)) })
    }

    /// Trino limits a statement to a million characters.
    fn most_keys(&self) -> usize {
        5000
    }
}

impl RowHashing for Trino {
    /// JSON tells NULL from any text, and ends each value unmistakably.
    fn digest(&self, values: &[Argument]) -> Rendered {
        let text = |value: &Argument| match value.expr.ty {
            Type::Bytes => Sql::call("to_hex", [&value.sql]),
            _ => value.sql.cast("varchar"),
        };
        // A call takes 254 arguments at most.
        let arrays = values.chunks(200).map(|chunk| format!("ARRAY[{}]", chunk.iter().map(text).join(", "))).join(", ");
        Ok(Sql::atom(format!("from_big_endian_64(xxhash64(to_utf8(json_format(CAST(ARRAY[{arrays}] AS json)))))")))
    }
}

impl StoredColumns for Trino {
    fn stored(&self, value: Sql, column: &Column) -> Sql {
        let Some(declaration) = column.native_in(NAME).map(|native| native.declaration.as_str()) else { return value };
        let template = match (&column.ty, declaration.split('(').next().unwrap_or("")) {
            (Type::Char(_), _) => "rtrim(CAST({0} AS varchar), ' ')",
            (Type::TimestampTz, _) => "CAST(at_timezone({0}, 'UTC') AS timestamp(6))",
            (Type::Other(_), "json" | "array" | "map" | "row") => "json_format(CAST({0} AS json))",
            (Type::Bool | Type::Text(_) | Type::Bytes, _) => return value,
            (ty, _) if type_name(ty) == declaration.replace(", ", ",") => return value,
            (ty, _) => return value.cast(type_name(ty)),
        };
        fill_one(template, &value)
    }
}

impl Statements for Trino {}

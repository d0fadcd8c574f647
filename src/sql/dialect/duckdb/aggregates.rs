//! Aggregates. DuckDB's `avg` and `variance` give floats, so those of decimals and integers are made of sums.

use super::decimals::{self, Number, OPEN_PLACES};
use super::{Duckdb, casts, comparisons, fill, type_name};
use crate::plan::Aggregate;
use crate::sql::dialect::{AggregateCall, Argument, Comparisons, Dialect, written};
use crate::sql::{Rendered, Sql};
use crate::value::Type;

/// With more places than these, the squares of a variance would soon overflow.
const MOST_SQUARED_PLACES: u16 = 6;

pub fn call(duckdb: &Duckdb, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
    let values = written(args);
    let of_values = |name: &str| call.write(name, &values, "");
    let lacking = || duckdb.lacks(&format!("this aggregate of {}", args[0].expr.ty));
    Ok(match function {
        Aggregate::Count => call.write("count", &values, if args.is_empty() { "*" } else { "" }),
        Aggregate::Sum | Aggregate::Average if ty.is_float() => {
            let total = of_values(if function == Aggregate::Sum { "sum" } else { "avg" });
            let are_finite = call.write("bool_and", &[Sql::call("isfinite", &values)], "");
            let checked = "CASE WHEN NOT isfinite({0}) AND {1} THEN error('value out of range: overflow') ELSE {0} END";
            fill(checked, &[total, are_finite]).cast(type_name(ty))
        }
        Aggregate::Sum if args[0].expr.ty.is_decimal() => of_values("sum"),
        Aggregate::Sum if ty.is_number() => of_values("sum").cast(type_name(ty)),
        Aggregate::Average if ty.is_decimal() => decimals::quotient(
            &Number::of(of_values("sum"), &args[0].expr.ty),
            &Number::of(fill("NULLIF({0}, 0)", &[of_values("count")]), &Type::BigInt),
            ty.scale().unwrap_or(OPEN_PLACES),
        ),
        Aggregate::Variance { sample } | Aggregate::Deviation { sample } => {
            let is_deviation = matches!(function, Aggregate::Deviation { .. });
            if ty.is_float() {
                let name = if is_deviation { "stddev" } else { "var" };
                return Ok(of_values(&format!("{name}_{}", if sample { "samp" } else { "pop" })));
            }
            let number = Number::of(values[0].clone(), &args[0].expr.ty);
            if call.is_distinct || number.scale > MOST_SQUARED_PLACES {
                return Err(lacking());
            }
            spread(&number, sample, is_deviation, call)
        }
        Aggregate::Min | Aggregate::Max if *ty == Type::Interval => {
            let name = if function == Aggregate::Min { "arg_min" } else { "arg_max" };
            call.write(name, &[values[0].clone(), comparisons::span(&values[0])], "")
        }
        Aggregate::Min => call.write("min", &[duckdb.orderable(values[0].clone(), ty)?], ""),
        Aggregate::Max => call.write("max", &[duckdb.orderable(values[0].clone(), ty)?], ""),
        Aggregate::Any => of_values("min"),
        Aggregate::BoolAnd => of_values("bool_and"),
        Aggregate::BoolOr => of_values("bool_or"),
        Aggregate::StringAgg if args[1].expr.constant_text().is_some() => of_values("string_agg"),
        Aggregate::StringAgg => return Err(duckdb.lacks("string_agg with a separator that is not a constant")),
        Aggregate::Sum | Aggregate::Average | Aggregate::Ranked(_) => return Err(lacking()),
    })
}

/// Writes a variance or a deviation. In decimals, the textbook formula loses nothing to cancellation.
fn spread(number: &Number, is_sample: bool, is_deviation: bool, call: AggregateCall) -> Sql {
    let count = call.write("count", std::slice::from_ref(&number.sql), "").cast("DECIMAL(38,0)");
    let total = call.write("sum", &[number.wide()], "");
    let squares = call.write("sum", &[fill("{0} * {0}", &[number.wide()])], "");
    let spread = fill("({0} * {2} - {1} * {1})", &[count.clone(), total, squares]);
    let pairs = fill(if is_sample { "NULLIF({0} * ({0} - 1), 0)" } else { "NULLIF({0} * {0}, 0)" }, &[count]);
    if !is_deviation {
        let spread = Number { sql: spread, scale: number.scale * 2 };
        return decimals::quotient(&spread, &Number { sql: pairs, scale: 0 }, OPEN_PLACES);
    }
    let root = fill("sqrt({0} / {1})", &[casts::nearest_float(&spread, "DOUBLE"), pairs.cast("DOUBLE")]);
    casts::float_as_text(&root, 15).cast(type_name(&Type::DECIMAL))
}

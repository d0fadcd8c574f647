//! What SQLite and the local engine share: downflow registers its own functions in both.

use super::{AggregateCall, Argument, Dialect, written};
use crate::function::{self, Function};
use crate::plan::Aggregate;
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Type, cast};

pub const SUM_DECIMAL: &str = "df_sum_numeric";
pub const SUM_INTERVAL: &str = "df_sum_interval";

fn kernel(name: &str, types: &[Type], args: &[Sql]) -> Rendered {
    let function =
        function::resolve(name, types).ok_or_else(|| Declined::new(format!("there is no {name} for {}", types[0])))?;
    Ok(Sql::call(&function.id, args))
}

pub fn call(function: &Function, args: &[Argument]) -> Sql {
    Sql::call(&function.id, written(args))
}

pub fn cast(value: Argument, to: &Type) -> Rendered {
    let from = &value.expr.ty;
    let mut sql = value.sql;
    if cast::is_free(from, to) {
        return Ok(sql);
    }
    if let Some(function) = function::cast_function(from, to) {
        sql = Sql::call(&function.id, [sql]);
    }
    let cut = |sql, length: &u32| kernel("left", &[Type::TEXT, Type::Int], &[sql, Sql::number(length)]);
    match to {
        Type::Text(Some(length)) => cut(sql, length),
        Type::Char(length) => kernel("rtrim", &[Type::TEXT], &[cut(sql, length)?]),
        Type::Decimal { precision: Some(precision), scale: Some(scale) } => {
            kernel("fit", &[Type::DECIMAL, Type::Int, Type::Int], &[sql, Sql::number(precision), Sql::number(scale)])
        }
        _ => Ok(sql),
    }
}

pub fn equatable(value: Sql, ty: &Type) -> Rendered {
    match ty {
        Type::Decimal { scale, .. } => {
            kernel("places", &[Type::DECIMAL, Type::Int], &[value, Sql::number(scale.unwrap_or(0))])
        }
        Type::Interval => kernel("canonical", &[Type::Interval], &[value]),
        _ => Ok(value),
    }
}

pub fn orderable(value: Sql, ty: &Type) -> Rendered {
    match ty {
        Type::Decimal { .. } | Type::Interval => kernel("order", std::slice::from_ref(ty), &[value]),
        Type::Other(name) => {
            Err(Declined::new(format!("only its own database can order values of type {name}"))
                .hint("cast them to text"))
        }
        _ => Ok(value),
    }
}

pub fn aggregate(
    dialect: &dyn Dialect,
    function: Aggregate,
    args: &[Argument],
    ty: &Type,
    call: AggregateCall,
) -> Rendered {
    let values = written(args);
    let extreme = if function == Aggregate::Max { "max" } else { "min" };
    Ok(match function {
        Aggregate::Count if args.is_empty() => call.write("count", &[], "*"),
        Aggregate::Count => call.write("count", &values, ""),
        Aggregate::Sum if ty.is_decimal() => call.write(SUM_DECIMAL, &values, ""),
        Aggregate::Sum if *ty == Type::Interval => call.write(SUM_INTERVAL, &values, ""),
        Aggregate::Sum => call.write("sum", &values, ""),
        Aggregate::Any => call.write("min", &values, ""),
        Aggregate::Min | Aggregate::Max if ty.is_decimal() || *ty == Type::Interval => kernel(
            "untag",
            &[Type::TEXT],
            &[call.write(extreme, &[kernel("tag", std::slice::from_ref(ty), &values)?], "")],
        )?,
        Aggregate::Min | Aggregate::Max => call.write(extreme, &[dialect.orderable(values[0].clone(), ty)?], ""),
        Aggregate::StringAgg => call.write("string_agg", &values, ""),
        other => return Err(dialect.lacks(&format!("{other:?}"))),
    })
}

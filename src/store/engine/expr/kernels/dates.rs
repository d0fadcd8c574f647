//! Array kernels for dates and timestamps.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use chrono::{Datelike, NaiveDate};

use super::{ArrayKernel, Operand, constant_text, shared_nulls};
use crate::function::Function;
use crate::store::engine::decimals::{Number, Packer};
use crate::value::{Type, time};

pub(super) fn kernel(function: &Function) -> Option<ArrayKernel> {
    use Type::{Date, Timestamp, TimestampTz};
    Some(match (function.name.as_str(), function.params.as_slice()) {
        ("date_to_timestamp" | "date_to_timestamptz", _) => |args, _| {
            let days = args[0].array.as_primitive_opt::<Int64Type>()?;
            Some(Arc::new(days.try_unary::<_, Int64Type, _>(time::midnight).ok()?))
        },
        ("timestamp_to_date" | "timestamptz_to_date", _) => {
            |args, _| Some(Arc::new(args[0].array.as_primitive_opt::<Int64Type>()?.unary::<_, Int64Type>(time::day_of)))
        }
        ("extract", [_, Date]) => |args, rows| extract(args, rows, |days| days),
        ("extract", [_, Timestamp | TimestampTz]) => |args, rows| extract(args, rows, time::day_of),
        _ => return None,
    })
}

fn extract(args: &[Operand], rows: usize, day_of: fn(i64) -> i64) -> Option<ArrayRef> {
    let field: fn(NaiveDate) -> Option<u32> = match constant_text(&args[0])? {
        "year" => |date| date.year().try_into().ok().filter(|year| *year > 0),
        "quarter" => |date| Some(date.quarter()),
        "month" => |date| Some(date.month()),
        "day" => |date| Some(date.day()),
        _ => return None,
    };
    let moments = args[1].array.as_primitive_opt::<Int64Type>()?.values();
    let number = |row: usize| Some(Number::whole(field(time::date(day_of(moments[row])).ok()?)?.into()));
    Packer::collect(rows, shared_nulls(args), number)
}

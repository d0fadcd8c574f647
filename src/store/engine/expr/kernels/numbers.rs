//! Array kernels for integers, floats and decimals.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Float64Array};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{Float64Type, Int64Type};
use arrow::error::ArrowError;

use super::{ArrayKernel, Operand, constant_integer, shared_nulls};
use crate::function::Function;
use crate::store::engine::decimals::{Decimals, MOST_DIGITS, Number, Packer};
use crate::value::Type;

pub(super) fn kernel(function: &Function) -> Option<ArrayKernel> {
    use Type::{BigInt, Decimal, Double, Int, SmallInt};
    let name = function.name.as_str();
    let is_cast = name.contains("_to_");
    Some(match (name, function.params.as_slice(), &function.returns) {
        (_, [SmallInt, SmallInt], SmallInt) => integer_operator::<16>(name)?,
        (_, [Int, Int], Int) => integer_operator::<32>(name)?,
        (_, [BigInt, BigInt], BigInt) => integer_operator::<64>(name)?,
        (_, [Int | BigInt], SmallInt) if is_cast => |args, _| within::<16>(args[0].array.clone()),
        (_, [BigInt], Int) if is_cast => |args, _| within::<32>(args[0].array.clone()),
        (_, [SmallInt | Int | BigInt], Double) if is_cast => |args, _| {
            Some(Arc::new(args[0].array.as_primitive_opt::<Int64Type>()?.unary::<_, Float64Type>(|value| value as f64)))
        },
        (_, [SmallInt | Int | BigInt], Decimal { .. }) if is_cast => |args, rows| {
            let values = args[0].array.as_primitive_opt::<Int64Type>()?.values();
            Packer::collect(rows, shared_nulls(args), |row| Some(Number::whole(values[row])))
        },
        ("add", [Double, Double], _) => |args, rows| floats(args, rows, |left, right| left + right, false),
        ("subtract", [Double, Double], _) => |args, rows| floats(args, rows, |left, right| left - right, false),
        ("multiply", [Double, Double], _) => |args, rows| floats(args, rows, |left, right| left * right, true),
        ("divide", [Double, Double], _) => |args, rows| floats(args, rows, |left, right| left / right, true),
        ("canonical", [Double], _) => |args, _| {
            let canonical = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Some(Arc::new(args[0].array.as_primitive_opt::<Float64Type>()?.unary::<_, Float64Type>(canonical)))
        },
        ("add", [Decimal { .. }, Decimal { .. }], _) => |args, rows| two_decimals(args, rows, Number::plus),
        ("subtract", [Decimal { .. }, Decimal { .. }], _) => {
            |args, rows| two_decimals(args, rows, |left, right| left.plus(right.negated()?))
        }
        ("multiply", [Decimal { .. }, Decimal { .. }], _) => |args, rows| two_decimals(args, rows, Number::times),
        ("negate", [Decimal { .. }], _) => |args, rows| one_decimal(args, rows, Number::negated),
        ("abs", [Decimal { .. }], _) => {
            |args, rows| one_decimal(args, rows, |number| Some(Number { units: number.units.checked_abs()?, ..number }))
        }
        ("round", [Decimal { .. }], _) => |args, rows| one_decimal(args, rows, |number| number.rounded(0)),
        ("round", [Decimal { .. }, Int], _) => |args, rows| {
            let scale = constant_integer(&args[1])?.try_into().ok()?;
            one_decimal(args, rows, |number| number.rounded(scale))
        },
        ("fit", ..) => |args, rows| {
            let precision = u16::try_from(constant_integer(&args[1])?).ok()?.into();
            let scale =
                u8::try_from(constant_integer(&args[2])?).ok().filter(|scale| usize::from(*scale) <= precision)?;
            one_decimal(args, rows, |number| number.rounded(scale).filter(|rounded| rounded.has_at_most(precision)))
        },
        ("places", ..) => |args, rows| {
            let places = constant_integer(&args[1])?.try_into().ok()?;
            // With its leading zero, a text of the most places is too long to be packed, and keys must have equal bytes.
            one_decimal(args, rows, |number| number.with_places(places).filter(|number| number.scale < MOST_DIGITS))
        },
        _ => return None,
    })
}

fn integer_operator<const BITS: u32>(name: &str) -> Option<ArrayKernel> {
    Some(match name {
        "add" => |args, _| integers::<BITS>(args, numeric::add),
        "subtract" => |args, _| integers::<BITS>(args, numeric::sub),
        "multiply" => |args, _| integers::<BITS>(args, numeric::mul),
        "divide" => |args, _| integers::<BITS>(args, numeric::div),
        "mod" => |args, _| integers::<BITS>(args, numeric::rem),
        _ => return None,
    })
}

type CheckedOperator = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn integers<const BITS: u32>(args: &[Operand], operator: CheckedOperator) -> Option<ArrayRef> {
    within::<BITS>(operator(&args[0], &args[1]).ok()?)
}

/// Returns the integers if they all fit this many bits.
fn within<const BITS: u32>(array: ArrayRef) -> Option<ArrayRef> {
    let values = array.as_primitive_opt::<Int64Type>()?;
    let fits = |value: i64| value << (64 - BITS) >> (64 - BITS) == value;
    let all_fit = values.values().iter().fold(true, |so_far, value| so_far & fits(*value));
    (all_fit || values.iter().flatten().all(fits)).then_some(array)
}

fn floats(args: &[Operand], rows: usize, operator: impl Fn(f64, f64) -> f64, may_underflow: bool) -> Option<ArrayRef> {
    let lefts = args[0].array.as_primitive_opt::<Float64Type>()?.values();
    let rights = args[1].array.as_primitive_opt::<Float64Type>()?.values();
    let left = |row| lefts[args[0].index(row)];
    let right = |row| rights[args[1].index(row)];
    let results = Float64Array::new((0..rows).map(|row| operator(left(row), right(row))).collect(), shared_nulls(args));
    let is_unusual = |(row, result): (usize, &f64)| {
        let underflows = may_underflow && *result == 0.0 && left(row) != 0.0 && right(row) != 0.0;
        (!result.is_finite() || underflows) && results.is_valid(row)
    };
    if results.values().iter().enumerate().any(is_unusual) { None } else { Some(Arc::new(results)) }
}

/// Any further arguments must be constants.
fn one_decimal(args: &[Operand], rows: usize, compute: impl Fn(Number) -> Option<Number>) -> Option<ArrayRef> {
    let values = Decimals::new(&args[0].array).ok()?;
    Packer::collect(rows, shared_nulls(args), |row| compute(values.number(row)?))
}

fn two_decimals(args: &[Operand], rows: usize, compute: impl Fn(Number, Number) -> Option<Number>) -> Option<ArrayRef> {
    let left = Decimals::new(&args[0].array).ok()?;
    let right = Decimals::new(&args[1].array).ok()?;
    let nulls = shared_nulls(args);
    if args[0].is_constant {
        let left = left.number(0)?;
        Packer::collect(rows, nulls, |row| compute(left, right.number(row)?))
    } else if args[1].is_constant {
        let right = right.number(0)?;
        Packer::collect(rows, nulls, |row| compute(left.number(row)?, right))
    } else {
        Packer::collect(rows, nulls, |row| compute(left.number(row)?, right.number(row)?))
    }
}

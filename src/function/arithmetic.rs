//! The operators on numbers. Overflow and division by zero are errors.

use bigdecimal::BigDecimal;

use super::Library;
use crate::error::{Error, Result};
use crate::value::{Owned, Type, cast, decimal};

pub fn define(library: &mut Library) {
    for ty in [Type::SmallInt, Type::Int, Type::BigInt] {
        integers(library, &ty);
    }
    decimals(library);
    for ty in [Type::Real, Type::Double] {
        floats(library, &ty);
    }
}

fn binary(name: &str, ty: &Type) -> String {
    format!("{name}({0}, {0}) {0}", ty.word())
}

fn unary(name: &str, ty: &Type) -> String {
    format!("{name}({0}) {0}", ty.word())
}

fn integers(library: &mut Library, ty: &Type) {
    let mut operator = |signature: String, apply: fn(i128, i128) -> Option<i128>| {
        let ty = ty.clone();
        library.kernel(&signature, move |args| {
            let result = apply(args[0].int()?.into(), args[args.len() - 1].int()?.into());
            cast::integer(result.ok_or_else(decimal::division_by_zero)?, &ty)
        });
    };
    operator(binary("_add", ty), i128::checked_add);
    operator(binary("_subtract", ty), i128::checked_sub);
    operator(binary("_multiply", ty), i128::checked_mul);
    operator(binary("_divide", ty), i128::checked_div);
    operator(binary("mod", ty), i128::checked_rem);
    operator(unary("_negate", ty), |value, _| Some(-value));
    operator(unary("abs", ty), |value, _| Some(value.abs()));
}

fn decimals(library: &mut Library) {
    type Exact = fn(BigDecimal, BigDecimal) -> Result<BigDecimal>;
    let mut operator = |signature: String, exact: Exact, special: fn(f64, f64) -> f64| {
        library.kernel(&signature, move |args| {
            Ok(decimal::combine(args[0].text()?, args[args.len() - 1].text()?, exact, special)?.into())
        });
    };
    let ty = &Type::DECIMAL;
    operator(binary("_add", ty), decimal::add, |left, right| left + right);
    operator(binary("_subtract", ty), |left, right| decimal::add(left, -right), |left, right| left - right);
    operator(binary("_multiply", ty), decimal::multiply, |left, right| left * right);
    operator(binary("_divide", ty), decimal::divide, |left, right| left / right);
    operator(binary("mod", ty), decimal::remainder, |left, right| left % right);
    operator(unary("_negate", ty), |value, _| Ok(-value), |value, _| -value);
    operator(unary("abs", ty), |value, _| Ok(value.abs()), |value, _| value.abs());
}

/// Fails where finite arguments gave an infinite result.
pub fn checked_float(result: f64, args: &[f64]) -> Result<Owned> {
    if result.is_infinite() && args.iter().all(|arg| arg.is_finite()) {
        return Err(Error::run("value out of range: overflow"));
    }
    // One NaN for all, so that it equals itself and sorts last.
    Ok((if result.is_nan() { f64::NAN } else { result }).into())
}

/// Fails where a product, quotient or power is zero only because it is too small for a float.
pub fn without_underflow(result: f64, args: &[f64]) -> Result<f64> {
    if result == 0.0 && args.iter().all(|arg| arg.is_finite() && *arg != 0.0) {
        return Err(Error::run("value out of range: underflow"));
    }
    Ok(result)
}

fn floats(library: &mut Library, ty: &Type) {
    let single = *ty == Type::Real;
    let mut operator = |signature: String, apply: fn(f64, f64) -> Result<f64>| {
        library.kernel(&signature, move |args| {
            let left = args[0].float()?;
            let right = args[args.len() - 1].float()?;
            let result = apply(left, right)?;
            checked_float(if single { cast::real(result)? } else { result }, &[left, right])
        });
    };
    operator(binary("_add", ty), |left, right| Ok(left + right));
    operator(binary("_subtract", ty), |left, right| Ok(left - right));
    operator(binary("_multiply", ty), |left, right| without_underflow(left * right, &[left, right]));
    operator(binary("_divide", ty), |left, right| match right {
        0.0 if !left.is_nan() => Err(decimal::division_by_zero()),
        _ => without_underflow(left / right, &[left, right]),
    });
    operator(unary("_negate", ty), |value, _| Ok(-value));
    operator(unary("abs", ty), |value, _| Ok(value.abs()));
}

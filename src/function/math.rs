//! Rounding, powers, logarithms and angles.

use bigdecimal::{BigDecimal, One, RoundingMode};

use super::Library;
use super::arithmetic::{checked_float, without_underflow};
use crate::error::{Error, Result};
use crate::value::{Owned, decimal};

type OnFloat = fn(f64) -> f64;

pub fn define(library: &mut Library) {
    rounding(library);
    powers(library);
    let angles: [(&str, OnFloat); 8] = [
        ("sin", f64::sin),
        ("cos", f64::cos),
        ("tan", f64::tan),
        ("asin", f64::asin),
        ("acos", f64::acos),
        ("atan", f64::atan),
        ("degrees", |radians| radians / (std::f64::consts::PI / 180.0)),
        ("radians", f64::to_radians),
    ];
    for (name, apply) in angles {
        library.kernel(&format!("{name}(double) double"), move |args| {
            in_domain(name, &[args[0].float()?], apply(args[0].float()?))
        });
    }
    library.kernel("atan2(double, double) double", |args| Ok(args[0].float()?.atan2(args[1].float()?).into()));
    library.formula("pi() double", "cast('3.141592653589793' as double precision)");
}

fn in_domain(name: &str, args: &[f64], result: f64) -> Result<Owned> {
    if result.is_nan() && !args.iter().any(|arg| arg.is_nan()) {
        return Err(Error::run(format!("{name} is not defined for {}", itertools::join(args, " and "))));
    }
    checked_float(result, args)
}

fn rounding(library: &mut Library) {
    let ways: [(&str, RoundingMode, OnFloat); 4] = [
        ("round", RoundingMode::HalfUp, f64::round_ties_even),
        ("trunc", RoundingMode::Down, f64::trunc),
        ("ceil", RoundingMode::Ceiling, f64::ceil),
        ("floor", RoundingMode::Floor, f64::floor),
    ];
    for (name, mode, float) in ways {
        library.kernel(&format!("{name}(numeric) numeric"), move |args| {
            Ok(decimal::round(args[0].text()?, 0, mode)?.into())
        });
        library.kernel(&format!("{name}(double) double"), move |args| Ok(float(args[0].float()?).into()));
    }
    for (name, mode, _) in &ways[..2] {
        let mode = *mode;
        library.kernel(&format!("{name}(numeric, integer) numeric"), move |args| {
            Ok(decimal::round(args[0].text()?, args[1].int()?, mode)?.into())
        });
        library.formula(&format!("{name}(real, integer) numeric"), &format!("{name}(cast(a as numeric), b)"));
        library.formula(&format!("{name}(smallint, integer) numeric"), &format!("{name}(cast(a as numeric), b)"));
        library.formula(&format!("{name}(integer, integer) numeric"), &format!("{name}(cast(a as numeric), b)"));
        library.formula(&format!("{name}(bigint, integer) numeric"), &format!("{name}(cast(a as numeric), b)"));
        library.formula(&format!("{name}(double, integer) numeric"), &format!("{name}(cast(a as numeric), b)"));
    }
    for ty in ["numeric", "double"] {
        library.formula(&format!("ceiling({ty}) {ty}"), "ceil(a)");
        library.formula(&format!("sign({ty}) {ty}"), "case when a > 0 then 1 when a < 0 then -1 when a = 0 then 0 end");
        library.formula(&format!("pow({ty}, {ty}) {ty}"), "power(a, b)");
        library.formula(&format!("log10({ty}) {ty}"), "log(a)");
    }
    library.formula(
        "width_bucket(numeric, numeric, numeric, integer) integer",
        "case when b + c + d is null then null when (a - b) * sign(c - b) < 0 then 0 when b <> c and (a - c) * sign(c - b) >= 0 then d + 1
            else div((a - b) * d, c - b) + 1 end",
    );
    library.formula("div(numeric, numeric) numeric", "trunc((a - mod(a, b)) / b)");
    library
        .kernel("trim_scale(numeric) numeric", |args| Ok(decimal::with_places(args[0].text()?, 0).into_owned().into()));
}

fn nan_if_zero(value: f64) -> f64 {
    if value == 0.0 { f64::NAN } else { value }
}

fn power(base: f64, exponent: f64) -> f64 {
    if base == 0.0 && exponent < 0.0 { f64::NAN } else { base.powf(exponent) }
}

/// Powers of decimals go through floats, so they are right to 15 digits. Whole powers are exact to 16 places.
fn powers(library: &mut Library) {
    let functions: [(&str, OnFloat); 4] = [
        ("sqrt", f64::sqrt),
        ("exp", f64::exp),
        ("ln", |value| nan_if_zero(value).ln()),
        ("log", |value| nan_if_zero(value).log10()),
    ];
    for (name, apply) in functions {
        let on_float = move |value| in_domain(name, &[value], apply(value));
        library.kernel(&format!("{name}(double) double"), move |args| {
            let value = args[0].float()?;
            let result = on_float(value)?;
            if name == "exp" { without_underflow(result.float()?, &[value]).map(Owned::from) } else { Ok(result) }
        });
        library.kernel(&format!("{name}(numeric) numeric"), move |args| {
            Ok(decimal::from_float(on_float(decimal::to_float(args[0].text()?)?)?.float()?, 16)?.into())
        });
    }
    library.formula("log(numeric, numeric) numeric", "round(ln(b) / ln(a), 14)");
    library.kernel("power(double, double) double", |args| {
        let base = args[0].float()?;
        let exponent = args[1].float()?;
        in_domain("power", &[base, exponent], without_underflow(power(base, exponent), &[base, exponent])?)
    });
    library.kernel("power(numeric, numeric) numeric", |args| {
        let base = decimal::to_float(args[0].text()?)?;
        let exponent = decimal::to_float(args[1].text()?)?;
        if base.is_finite() && exponent.fract() == 0.0 && (0.0..=1000.0).contains(&exponent) {
            let base = decimal::number(args[0].text()?)?;
            let exact =
                (0..exponent as u32).try_fold(BigDecimal::one(), |power, _| decimal::multiply(power, base.clone()))?;
            return Ok(decimal::round(
                &decimal::format(&exact),
                base.fractional_digit_count().max(16),
                RoundingMode::HalfUp,
            )?
            .into());
        }
        Ok(decimal::from_float(in_domain("power", &[base, exponent], power(base, exponent))?.float()?, 16)?.into())
    });
}

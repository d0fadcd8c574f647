//! Formulas on numbers.

use itertools::Itertools;

use crate::function::Function;
use crate::function::number_format::NumberFormat;
use crate::plan::Expr;
use crate::value::Type;

const RADIANS_PER_DEGREE: &str = "cast('0.017453292519943295' as double precision)";

pub fn formula(function: &Function, args: &[Expr]) -> Option<String> {
    let name = function.name.as_str();
    Some(match (name, &function.params[..]) {
        ("round", [Type::Double]) => {
            "case when a - floor(a) < 0.5 then floor(a) when a - floor(a) > 0.5 then floor(a) + 1
            else 2 * floor((floor(a) + 1) / 2) end"
                .into()
        }
        ("trunc", [Type::Double]) => "case when a < 0 then ceil(a) else floor(a) end".into(),
        ("degrees", _) => format!("a / {RADIANS_PER_DEGREE}"),
        ("radians", _) => format!("a * {RADIANS_PER_DEGREE}"),
        ("sqrt" | "exp" | "ln" | "log", [Type::Decimal { .. }]) => format!("{name}(cast(a as double precision))"),
        ("power", [Type::Decimal { .. }, _]) => match args[1].constant_text().and_then(|text| text.parse().ok()) {
            Some(exponent @ 1..=4) if args[0].ty.scale().is_some() => std::iter::repeat_n("a", exponent).join(" * "),
            _ => "power(cast(a as double precision), cast(b as double precision))".into(),
        },
        ("abs", [Type::SmallInt]) => "abs(cast(a as integer))".into(),
        ("negate", [Type::SmallInt]) => "-cast(a as integer)".into(),
        // A double holds enough digits that rounding its result again gives that of reals.
        (_, [Type::Real, ..]) => {
            format!(
                "{name}({})",
                ["a", "b"][..args.len()].iter().map(|arg| format!("cast({arg} as float8)")).join(", ")
            )
        }
        ("to_char", [Type::Decimal { .. }, _]) => formatted(&NumberFormat::read(args[1].constant_text()?)?)?,
        _ => return None,
    })
}

/// Cuts `to_char`'s pieces out of one text with all of the format's digits.
fn formatted(format: &NumberFormat) -> Option<String> {
    let NumberFormat { is_compact, before, after } = format;
    let whole_digits = before.replace(',', "").len();
    let places = after.len();
    if whole_digits + places > 30 {
        return None;
    }
    let power = |zeros: usize| format!("1{}", "0".repeat(zeros));
    let rounded = format!("round(a, {places})");
    let digits = format!("cast(round(abs({rounded}) * {} + {}) as text)", power(places), power(whole_digits + places));
    let mut next = 2;
    let mut slots = |pattern: &str| {
        let mut group = |slots: &str| {
            next += slots.len();
            if slots.is_empty() {
                "''".into()
            } else {
                format!("slice({digits}, {}, {})", next - slots.len(), slots.len())
            }
        };
        pattern.split(',').map(&mut group).join(" || ',' || ")
    };
    let always_from = before.find('0').unwrap_or(if places == 0 { before.rfind('9')? } else { before.len() });
    let whole = format!("ltrim({}, '0,') || {}", slots(&before[..always_from]), slots(&before[always_from..]));
    let kept = if *is_compact { after.rfind('0').map_or(0, |last| last + 1) } else { places };
    let fraction = format!("{} || rtrim({}, '0')", slots(&after[..kept]), slots(&after[kept..]));
    let sign = format!("case when {rounded} < 0 then '-' else '{}' end", if *is_compact { "" } else { " " });
    let start = match is_compact {
        true if always_from == before.len() && kept == 0 => {
            format!("{sign} || {whole} || case when {rounded} = 0 then '0' else '' end")
        }
        true => format!("{sign} || {whole}"),
        false => format!("lpad({sign} || {whole}, {})", before.len() + 1),
    };
    let point = if places == 0 { "" } else { "." };
    let overflow = format!("{before}{point}{after}").replace(['9', '0'], "#");
    let limit = power(whole_digits);
    Some(format!(
        "case when abs({rounded}) >= {limit} then {sign} || '{overflow}' else {start} || '{point}' || {fraction} end"
    ))
}

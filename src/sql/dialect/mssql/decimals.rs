//! Where a result would need more than 38 digits, SQL Server drops places without a word. These casts leave room for
//! every place, so that it fails instead:
//! <https://learn.microsoft.com/sql/t-sql/data-types/precision-scale-and-length-transact-sql>.

use super::Mssql;
use crate::function::Function;
use crate::plan::{Aggregate, Expr, Op, WindowFunction};
use crate::sql::dialect::{Argument, strict};
use crate::sql::fragment::Binding;
use crate::sql::{Dialect, Rendered, Sql};
use crate::value::{Type, Value, decimal};

/// The most places that a decimal has whose type does not tell its scale.
pub const PLACES: u16 = 20;
/// SQL Server keeps at least this many places of any product.
const SAFE_PLACES: u16 = 6;

pub fn scale_of(expr: &Expr) -> Option<u16> {
    expr.ty.scale().or_else(|| match &expr.op {
        Op::Literal(Value::Text(digits)) => decimal::split(digits).2.len().try_into().ok(),
        Op::Literal(_) => Some(0),
        Op::Cast { .. } | Op::NullIf | Op::Aggregate { function: Aggregate::Sum, .. } => scale_of(&expr.args[0]),
        Op::Window(window) if window.function == WindowFunction::Aggregate(Aggregate::Sum) => scale_of(&expr.args[0]),
        Op::Case => {
            expr.args.iter().filter(|arg| arg.ty != Type::Bool).try_fold(0, |most, arg| Some(scale_of(arg)?.max(most)))
        }
        Op::Coalesce => expr.args.iter().try_fold(0, |most, arg| Some(scale_of(arg)?.max(most))),
        Op::Call(function) => match function.name.as_str() {
            "add" | "subtract" | "mod" => Some(scale_of(&expr.args[0])?.max(scale_of(&expr.args[1])?)),
            "multiply" => scale_of(&expr.args[0])?.checked_add(scale_of(&expr.args[1])?),
            "negate" | "abs" => scale_of(&expr.args[0]),
            "extract" => Some(6),
            _ => None,
        },
        _ => None,
    })
}

pub fn widened(value: &Sql, precision: u16, scale: u16) -> Option<Sql> {
    (scale <= precision).then(|| value.cast(format!("decimal({precision},{scale})")))
}

pub fn call(function: &Function, args: &[Argument]) -> Option<Sql> {
    let scale = |position: usize| scale_of(args[position].expr);
    let places = |position: usize| scale(position).unwrap_or(PLACES);
    let wide = |position: usize, precision, scale| widened(&args[position].sql, precision, scale);
    let most = strict::MOST_DIGITS;
    let name = function.name.as_str();
    let rounded = |mode: &str| {
        if args.get(1).is_some_and(|kept| kept.expr.constant().is_none()) {
            let template = format!("ROUND({{0}}, {{1}}{mode})");
            return (places(0) <= PLACES)
                .then_some(Sql::fill(&template, &[wide(0, most, places(0))?, args[1].sql.clone()]));
        }
        let kept = args.get(1).map_or(Some(0), |arg| arg.expr.constant()?.int().ok().filter(|kept| kept.abs() < 38))?;
        let template = format!("ROUND({{0}}, {kept}{mode})");
        widened(&Sql::fill(&template, &[wide(0, most, places(0))?]), most, kept.max(0) as u16)
    };
    Some(match name {
        "add" | "subtract" | "mod" => {
            let scale = places(0).max(places(1));
            let (sign, binding) = match name {
                "add" => ("+", Binding::Sum),
                "subtract" => ("-", Binding::Sum),
                _ => ("%", Binding::Product),
            };
            let is_known = scales_of_both(args).is_some();
            (is_known || scale <= PLACES).then_some(())?;
            wide(0, most - 1, scale)?.infix(sign, &wide(1, most - 1, scale)?, binding)
        }
        "multiply" => match scales_of_both(args) {
            // A factor that has passed through a CASE has more places than its value, and must lose them first.
            Some((left, right)) if left + right <= SAFE_PLACES => {
                let own = |position: usize, scale| match args[position].expr.ty.scale() {
                    Some(_) => Some(args[position].sql.clone()),
                    None => wide(position, most, scale),
                };
                own(0, left)?.infix("*", &own(1, right)?, Binding::Product)
            }
            Some((left, right)) if left + right <= PLACES && args.iter().all(|arg| !is_long_constant(arg.expr)) => {
                wide(0, 19, left)?.infix("*", &wide(1, 18, right)?, Binding::Product)
            }
            Some(_) => return None,
            None => by_short_factor(args)?,
        },
        // A quotient keeps the dividend's places, less the divisor's.
        "divide" => match scale(1).filter(|scale| *scale <= SAFE_PLACES && places(0) <= PLACES) {
            Some(divisor) => wide(0, most, PLACES + divisor)?.infix("/", &wide(1, most, divisor)?, Binding::Product),
            None => return None,
        },
        "negate" => Sql::fill("(-{0})", &[args[0].sql.clone()]),
        "abs" => Sql::call("ABS", [&args[0].sql]),
        "ceil" => Sql::call("CEILING", [wide(0, most, places(0))?]),
        "floor" => Sql::call("FLOOR", [wide(0, most, places(0))?]),
        "round" => rounded("")?,
        "trunc" => rounded(", 1")?,
        "trim_scale" if places(0) <= PLACES => args[0].sql.clone(),
        _ => return None,
    })
}

/// Multiplies a decimal of unknown scale, such as a quotient, by a short constant. The product needs no rounding if
/// the other factor gives up as many of its whole digits as the constant has digits.
fn by_short_factor(args: &[Argument]) -> Option<Sql> {
    let position = args.iter().position(|arg| arg.expr.constant_text().is_some())?;
    let (_, whole, fraction) = decimal::split(args[position].expr.constant_text()?);
    let digits = u16::try_from(whole.len() + fraction.len()).ok().filter(|digits| *digits <= SAFE_PLACES)?;
    let constant = widened(&args[position].sql, digits, fraction.len() as u16)?;
    let other = widened(&args[1 - position].sql, strict::MOST_DIGITS - 1 - digits, PLACES)?;
    widened(&other.infix("*", &constant, Binding::Product), strict::MOST_DIGITS, PLACES)
}

fn is_long_constant(factor: &Expr) -> bool {
    factor.constant_text().is_some_and(|digits| digits.bytes().filter(u8::is_ascii_digit).count() > 18)
}

fn scales_of_both(args: &[Argument]) -> Option<(u16, u16)> {
    scale_of(args[0].expr).zip(scale_of(args[1].expr))
}

fn check_places(scale: Option<u16>) -> Rendered<()> {
    match scale {
        Some(scale) if scale > PLACES => Err(Mssql.lacks(&format!("decimals of {scale} places among others"))),
        _ => Ok(()),
    }
}

/// Brings the decimals of a CASE or a COALESCE to one scale, if they have several.
pub fn with_one_scale(expr: &Expr) -> Option<Rendered<Expr>> {
    if !matches!(expr.op, Op::Case | Op::Coalesce) || !expr.ty.is_decimal() || expr.ty.scale().is_some() {
        return None;
    }
    let ty = Type::decimal(strict::MOST_DIGITS, PLACES);
    let level = |arg: &Expr| match arg.ty {
        Type::Bool => Ok(arg.clone()),
        _ => check_places(scale_of(arg)).map(|()| arg.clone().cast(ty.clone())),
    };
    Some(expr.args.iter().map(level).collect::<Rendered<_>>().map(|args| Expr::new(expr.op.clone(), args, ty.clone())))
}

/// Brings the decimals of a set operation's branches to one scale, if they have several.
pub fn branch(value: Sql, from: &Type, to: &Type) -> Rendered {
    if !to.is_decimal() || to.scale().is_some() {
        return Ok(value);
    }
    check_places(from.scale()).map(|()| value.cast(format!("decimal({},{PLACES})", strict::MOST_DIGITS)))
}

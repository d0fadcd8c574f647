//! `try_cast`: a cast of the value where that would succeed, and of NULL elsewhere.

use sqlparser::ast::DataType;

use super::{Binder, literal, unsupported};
use crate::error::Result;
use crate::function::number_spelling::NumberSpelling;
use crate::plan::Expr;
use crate::value::{Type, cast};

/// A cast passes over any white space around a text.
const TRIMMED: &str = "btrim(translate(a, '\t\n\r\u{b}\u{c}', '     '))";

const DAY: &str = "[0-9]{4}(-MONTH-DAY|/MONTH/DAY|[.]MONTH[.]DAY|(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01]))";
const CLOCK: &str = "(([01]?[0-9]|2[0-3]):[0-5]?[0-9](:[0-5]?[0-9]([.][0-9]{1,18})?)?|24:00(:00)?)";
const ZONE: &str = "( ?(Z|UTC|GMT|[+-](0[0-9]|1[0-5])(:?[0-5][0-9])?|[+-][0-9](:[0-5][0-9])?))?";
const NO_SUCH_DAY: &str = "^0000|^[0-9]{4}[-/.]?(0?2[-/.]?3[01]|(0?[469]|11)[-/.]?31)";
const LEAP_DAY: &str = "^[0-9]{4}[-/.]?0?2[-/.]?29";
const LEAP_YEAR: &str = "^([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
const UUID: &str = "[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}";

impl Binder<'_> {
    pub(super) fn try_cast(&mut self, value: Expr, to: &DataType) -> Result<Expr> {
        let ty = literal::data_type(to)?;
        let from = &value.ty;
        let castable = match value.constant() {
            Some(constant) if cast::exists(from, &ty) && cast::cast(constant, from, &ty).is_err() => {
                return Ok(Expr::null(ty));
            }
            Some(_) => None,
            None if ty.is_text() => None,
            None if from.is_text() => {
                Some(of_text(&ty).ok_or_else(|| unsupported(format!("try_cast of text to {to}")))?)
            }
            None if from.is_number() && !ty.holds(from) => {
                fits("a", from, &ty).map(|fits| format!("case when {fits} then a end"))
            }
            None => None,
        };
        let value = match castable {
            Some(formula) => self.formula(formula, vec![value])?,
            None => value,
        };
        self.cast(value, to)
    }
}

/// Writes the test whether the type `to` has room for a number, unless it has for all. Only NaN and 0 equal their negation.
fn fits(number: &str, from: &Type, to: &Type) -> Option<String> {
    let float = |least: &str, most: &str| {
        format!("(abs({number}) between {least} and {most} or {number} = -{number} or abs({number}) = 'Infinity')")
    };
    let highest = match to {
        Type::SmallInt => i16::MAX.into(),
        Type::Int => i32::MAX.into(),
        Type::BigInt => i128::from(i64::MAX),
        Type::Decimal { precision: Some(precision), scale: Some(scale) } => {
            let limit = "0".repeat(precision.saturating_sub(*scale).into());
            let rounded = format!("round(cast({number} as numeric), {scale})");
            return Some(format!("(abs({rounded}) < 1{limit} or {rounded} = -{rounded})"));
        }
        Type::Real if !from.is_integer() => return Some(float("1e-45", "3.4028235e38")),
        Type::Double if from.is_decimal() => return Some(float("5e-324", "1.7976931348623157e308")),
        _ => return None,
    };
    let whole = if from.is_integer() { number.to_owned() } else { format!("round({number})") };
    Some(format!("({whole} >= {} and {whole} < {})", -highest - 1, highest + 1))
}

/// Writes a formula that gives what can be cast to `to`, or else NULL.
fn of_text(to: &Type) -> Option<String> {
    let text = TRIMMED;
    let test = match to {
        _ if to.is_integer() => {
            let is_integer = format!("is_number({text}, '{}')", NumberSpelling::INTEGER);
            let is_short = format!("length(ltrim({text}, '+-0')) <= 19");
            let number =
                format!("cast(checked(case when {is_integer} and {is_short} then {text} end) as numeric(19, 0))");
            return Some(format!("case when {} then {number} end", fits(&number, &Type::BigInt, to)?));
        }
        _ if to.is_number() => {
            let words = "'nan', 'infinity', '+infinity', '-infinity', 'inf', '+inf', '-inf'";
            let test = format!("is_number({text}, '{}') or lower({text}) in ({words})", NumberSpelling::ANY);
            let number = format!("cast(checked(case when {test} then {text} end) as numeric)");
            let fitting = fits(&number, &Type::DECIMAL, to).map(|fits| format!("case when {fits} then {number} end"));
            return Some(fitting.unwrap_or(number));
        }
        Type::Bool => {
            format!("lower({text}) in ('t', 'true', 'y', 'yes', 'on', '1', 'f', 'false', 'n', 'no', 'off', '0')")
        }
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            let day = DAY.replace("MONTH", "(0?[1-9]|1[0-2])").replace("DAY", "(0?[1-9]|[12][0-9]|3[01])");
            format!(
                "{text} ~ '^{day}([ T]{CLOCK}{ZONE})?$' and {text} !~ '{NO_SUCH_DAY}'
                 and ({text} !~ '{LEAP_DAY}' or {text} ~ '{LEAP_YEAR}')"
            )
        }
        Type::Time => format!("{text} ~ '^{CLOCK}$'"),
        Type::Uuid => return Some(format!("case when a ~ '^({UUID}|[{{]{UUID}[}}])$' then a end")),
        _ => return None,
    };
    Some(format!("case when {test} then {text} end"))
}

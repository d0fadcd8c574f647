//! Formulas for casts. A database's own cast gets a text only once its spelling is known to mean the same there.

use super::guarded;
use crate::function::number_spelling::NumberSpelling;
use crate::plan::Expr;
use crate::sql::dialect::strict;
use crate::value::Type;

const MOMENT: &str = "^([0-9]{8}|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}( [0-9]{1,2}:[0-9].*)?)$";
/// What the databases would read in different ways: an offset, a seventh place, the hour 24 and the year 0.
const MOMENT_FAULTS: &str = r"[^-0-9 :.]|:.*[- ]|:.*:.*:|[.][0-9]{7}| [0-9]{1,2}:[0-9]{1,2}[.]| 24:|^0000";

pub fn formula(value: &Expr, to: &Type) -> Option<String> {
    match (&value.ty, to) {
        _ if strict::is_checked(value) => None,
        (from, _) if from.is_text() => of_text(to),
        (from, _) if from.is_float() && to.is_integer() => {
            Some(format!("cast(checked(round(cast(a as float8))) as {to})"))
        }
        // PostgreSQL keeps only the digits that a float is sure to hold.
        (from, Type::Decimal { .. }) if from.is_float() => {
            let digits = if *from == Type::Real { 6 } else { 15 };
            let places = format!("{} - cast(checked(floor(log(abs(cast(a as float8))))) as integer)", digits - 1);
            let exact = "cast(checked(cast(a as float8)) as numeric)";
            Some(format!("cast(round({exact}, case when a = 0 then 0 else {places} end) as {to})"))
        }
        (Type::TimestampTz, Type::Text(_) | Type::Char(_)) => {
            Some(format!("cast(cast(cast(a as timestamp) as text) || '+00' as {to})"))
        }
        _ => None,
    }
}

fn of_text(to: &Type) -> Option<String> {
    let message = format!("not a valid {}", to.unbounded());
    let number = |spelling| guarded(&format!("is_number(a, '{spelling}')"), "a", &message);
    Some(match to {
        _ if to.is_integer() => format!("cast({} as {to})", number(NumberSpelling::INTEGER)),
        _ if to.is_number() => format!("cast({} as {to})", number(NumberSpelling::ANY)),
        Type::Bool => format!(
            "cast(cast(checked(case when lower(btrim(a)) in ('t', 'true', 'y', 'yes', 'on', '1') then '1'
                when lower(btrim(a)) in ('f', 'false', 'n', 'no', 'off', '0') then '0'
                else '{message}: ' || a end) as integer) as boolean)"
        ),
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            let text = "translate(btrim(a), 'T/', ' -')";
            let is_fine = format!("{text} ~ '{MOMENT}' and {text} !~ '{MOMENT_FAULTS}'");
            format!("cast({} as {to})", guarded(&is_fine, text, &message))
        }
        Type::Time => {
            let text = "(' ' || btrim(a))";
            let is_fine = format!("{text} ~ '^ [0-9]{{1,2}}:[0-9]' and {text} !~ '{MOMENT_FAULTS}'");
            format!(
                "cast(cast({} as timestamp) as time)",
                guarded(&is_fine, &format!("'2000-01-01' || {text}"), &message)
            )
        }
        _ => return None,
    })
}

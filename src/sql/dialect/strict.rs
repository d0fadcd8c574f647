//! What HANA, Oracle and SQL Server share. None of them is tested live, so each pushes only what its manual settles.

use itertools::Itertools;

use super::{AggregateCall, Argument, Dialect, Feature, written};
use crate::function::Function;
use crate::plan::{Aggregate, Expr, FrameUnit, Op, Window, WindowFunction};
use crate::sql::fragment::Binding;
use crate::sql::{Declined, Rendered, Sql};
use crate::value::{Column, Native, Owned, Type, Value, decimal, text, time};

pub const MOST_DIGITS: u16 = 38;
/// Oracle takes no longer list after IN.
const LONGEST_LIST: usize = 1000;

pub fn has(feature: Feature) -> bool {
    use Feature::*;
    matches!(
        feature,
        Subqueries | SeveralOrders | ChecksSingleRow | FullJoin | JoinsOnExpressions | ShortCircuit | GivenNames
    )
}

pub fn no_function(dialect: &dyn Dialect, function: &Function, args: &[Argument]) -> Declined {
    let has_constants = args.iter().any(|arg| arg.expr.constant().is_some());
    dialect.lacks(&format!("{}{}", function.signature(), if has_constants { " with these arguments" } else { "" }))
}

/// Splits a declaration, such as `NUMBER(15,2)`, into its first word in lower case and its numbers.
pub fn parts(declaration: &str) -> (String, Vec<i32>) {
    let word = declaration.split(['(', ' ']).next().unwrap_or("").to_ascii_lowercase();
    let bounds = declaration.split(['(', ')']).nth(1).unwrap_or("").split([',', ' ']);
    (word, bounds.filter_map(|bound| bound.parse().ok()).collect())
}

/// The first word of a column's declaration, if that is in this dialect.
pub fn word(column: &Column, dialect: &str) -> String {
    column.native_in(dialect).map_or(String::new(), |native| parts(&native.declaration).0)
}

/// Returns the stored column that `value` wraps, with its bare form.
pub fn wrapped(value: &Sql) -> Option<(Sql, &Column)> {
    value.bare.as_deref().map(|(bare, column)| (Sql::atom(bare), column))
}

/// Keeps a column's declaration from the same kind of database, except that the database no longer generates it.
pub fn kept(column: &Column, dialect: &str) -> Option<Column> {
    let native = Native {
        generated: false,
        shows_catalog: false,
        is_cut_to_micros: false,
        ..column.native_in(dialect)?.clone()
    };
    Some(Column { native: Some(native.into()), ..column.clone() })
}

/// The precision and scale of a column for these decimals, if their scale is known and fits.
pub fn decimal_bounds(ty: &Type) -> Option<(u16, u16)> {
    let scale = ty.scale().filter(|scale| *scale <= MOST_DIGITS)?;
    Some((ty.whole_digits().map_or(MOST_DIGITS, |whole| (whole + scale).clamp(1, MOST_DIGITS)), scale))
}

/// Returns a constant's text, if all three databases have such a value. A timestamp is in UTC, without a zone.
pub fn constant_text(dialect: &dyn Dialect, value: &Value, ty: &Type) -> Rendered<String> {
    let text = text::format(value, if *ty == Type::TimestampTz { &Type::Timestamp } else { ty })?;
    let exists = match (value, ty) {
        (_, Type::Interval) => return Err(dialect.lacks("intervals as values")),
        (Value::Null, _) => true,
        (Value::Float(number), _) => number.is_finite(),
        (_, Type::Decimal { .. }) => {
            let (_, whole, fraction) = decimal::split(&text);
            decimal::is_finite(&text) && whole.len() + fraction.len() <= MOST_DIGITS.into()
        }
        (Value::Int(moment), Type::Date | Type::Timestamp | Type::TimestampTz) => time::is_in_usual_years(*moment, ty),
        (Value::Int(micros), Type::Time) => *micros < time::DAY,
        _ => !text.contains('\0'),
    };
    if exists { Ok(text.into()) } else { Err(dialect.lacks(&format!("the value {}", text::show(value, ty)))) }
}

/// Whether a formula has ruled out the values for which the database's own function would differ.
pub fn is_checked(expr: &Expr) -> bool {
    matches!(expr.op, Op::Call(function) if function.name == "checked")
}

/// Whether the argument is absent, checked, or a constant whole number that is at least `least`.
pub fn is_at_least(arg: Option<&Argument>, least: i64) -> bool {
    arg.is_none_or(|arg| {
        is_checked(arg.expr) || matches!(arg.expr.constant(), Some(Value::Int(number)) if *number >= least)
    })
}

/// Whether a `substr` starts within the text or after it, and takes no negative count.
pub fn is_plain_range(args: &[Argument]) -> bool {
    is_at_least(args.get(1), 1) && is_at_least(args.get(2), 0)
}

pub fn is_filled(arg: &Argument) -> bool {
    is_filled_constant(arg) || is_checked(arg.expr)
}

/// Whether the text is known to have only characters that take one unit of UTF-16.
pub fn is_within_bmp(text: &Expr) -> bool {
    match &text.op {
        Op::Literal(value) => {
            value.text().map_or(true, |text| text.chars().all(|character| character.len_utf16() == 1))
        }
        Op::Cast { .. } => !text.args[0].ty.is_text() || is_within_bmp(&text.args[0]),
        Op::Concat | Op::Coalesce => text.args.iter().all(is_within_bmp),
        Op::Call(function) => matches!(function.name.as_str(), "slice" | "piece" | "iso_text" | "md5" | "sha256_hex"),
        _ => false,
    }
}

/// Whether the expression is a part of a date that is whole, and that even a `smallint` holds.
pub fn is_small_part(expr: &Expr) -> bool {
    let is_extract = matches!(expr.op, Op::Call(function) if function.name == "extract");
    is_extract
        && expr.args[1].ty != Type::Interval
        && expr.args[0]
            .constant_text()
            .is_some_and(|field| !matches!(field, "second" | "millisecond" | "microsecond" | "epoch"))
}

/// Writes the calls that all three spell alike.
pub fn common_call(function: &Function, values: &[Sql]) -> Option<Sql> {
    match function.name.as_str() {
        "checked" => Some(values[0].clone()),
        name @ ("sin" | "cos" | "tan" | "asin" | "acos" | "atan" | "atan2") => {
            Some(Sql::call(&name.to_uppercase(), values))
        }
        _ => None,
    }
}

/// What `translate` does with constants, with each character once.
pub struct Translation {
    pub from: String,
    pub to: String,
    pub deleted: String,
}

pub fn translation(args: &[Argument]) -> Option<Translation> {
    let constant = |arg: &'_ Argument| arg.expr.constant_text().filter(|_| is_within_bmp(arg.expr)).map(String::from);
    let from = constant(&args[1]).filter(|from| !from.is_empty())?;
    let to = constant(&args[2])?;
    let pairs = from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))).unique_by(|(old, _)| *old);
    let (from, to) = pairs.clone().filter_map(|(old, new)| Some((old, new?))).unzip();
    Some(Translation { from, to, deleted: pairs.filter(|(_, new)| new.is_none()).map(|(old, _)| old).collect() })
}

pub fn is_filled_constant(arg: &Argument) -> bool {
    arg.expr.constant_text().is_some_and(|text| !text.is_empty())
}

pub fn is_trimmed_decimal(expr: &Expr) -> bool {
    matches!(expr.op, Op::Call(function) if function.name == "trim_scale")
}

/// Writes a constant pattern for `LIKE ... ESCAPE '!'`, escaping `special` characters too. Declines `_`, which
/// takes half of a character beyond the BMP in UTF-16, and the whole of Oracle's stand-in for empty text.
pub fn like_pattern(pattern: &Argument, special: &str) -> Option<String> {
    let mut written = String::new();
    let mut rest = pattern.expr.constant_text()?.chars();
    while let Some(character) = rest.next() {
        let plain = match character {
            '_' => return None,
            '%' => {
                written.push('%');
                continue;
            }
            '\\' => rest.next()?,
            other => other,
        };
        written.extend(("%_!".contains(plain) || special.contains(plain)).then_some('!').into_iter().chain([plain]));
    }
    Some(written)
}

/// Emulates IS NOT DISTINCT FROM, which is never unknown.
pub fn same(left: &Sql, right: &Sql, equal: &Sql) -> Sql {
    let both_null = Sql::all(&[left.test("IS NULL"), right.test("IS NULL")]);
    Sql::atom(format!("CASE WHEN {equal} OR ({both_null}) THEN 1 ELSE 0 END")).test("= 1")
}

pub fn in_lists(dialect: &dyn Dialect, key: &[Sql], types: &[Argument], rows: &[Vec<Owned>]) -> Rendered {
    let row = |row: &Vec<Owned>| super::key_constants(dialect, types, row).map(|values| Sql::row(&values));
    let rows: Vec<Sql> = rows.iter().map(row).try_collect()?;
    Ok(in_values(&Sql::row(key), &rows))
}

pub fn in_values(value: &Sql, listed: &[Sql]) -> Sql {
    let tests = listed.chunks(LONGEST_LIST).map(|part| value.test(Sql::call("IN ", part)));
    Sql::chain(&tests.collect_vec(), "OR", Binding::Or)
}

/// Joins pieces of text, each with its greatest width, and shortens any run that would pass `room` with `hashed`.
pub fn packed(pieces: Vec<(Sql, u32)>, room: u32, hashed: &dyn Fn(&Sql) -> Sql) -> Sql {
    const HASH_WIDTH: u32 = 64;
    let mut runs = vec![Vec::new()];
    let mut used = 0;
    for (piece, width) in pieces {
        if used + width + 1 > room {
            runs.push(Vec::new());
            used = 0;
        }
        used += width + 1;
        runs.last_mut().into_iter().for_each(|run| run.push(piece.at_least(Binding::Atom)));
    }
    let joined = runs.iter().map(|run| Sql::new(run.join(" || ',' ||\0  "), Binding::Other)).collect_vec();
    match &joined[..] {
        [only] => only.clone(),
        _ => packed(joined.iter().map(|run| (hashed(run), HASH_WIDTH)).collect(), room, hashed),
    }
}

pub fn check_window(dialect: &dyn Dialect, window: &Window, args: &[Expr]) -> Rendered<()> {
    let (own, _, keys) = window.split(args);
    let takes_frame =
        matches!(window.function, WindowFunction::Aggregate(_) | WindowFunction::Named("first_value" | "last_value"));
    let is_counted = |count: &Expr| matches!(count.constant(), Some(Value::Int(1..)));
    Err(dialect.lacks(match (&window.frame, window.function) {
        (Some(frame), _) if frame.unit != FrameUnit::Rows => "frames other than ROWS",
        (Some(_), _) if !takes_frame || keys.iter().all(|key| key.constant().is_some()) => "this window's frame",
        (_, WindowFunction::Named("nth_value")) => "nth_value",
        (_, WindowFunction::Named("ntile")) if !own.iter().all(is_counted) => "ntile with a count that varies",
        (_, WindowFunction::Named("lag" | "lead")) if !own.get(1).is_none_or(is_counted) => "this offset",
        _ if args.iter().any(Expr::has_subquery) => "subqueries inside a window function",
        _ => return Ok(()),
    }))
}

/// What differs between the three in their aggregates.
pub struct AggregateSpellings {
    pub count: &'static str,
    /// Keeps a sum of integers from overflowing too early.
    pub widened: &'static str,
    /// Writes `string_agg`, given its arguments and any ORDER BY.
    pub joined: fn(&[Argument], &str) -> Sql,
}

pub fn aggregate(
    dialect: &dyn Dialect,
    AggregateSpellings { count, widened, joined }: AggregateSpellings,
    function: Aggregate,
    args: &[Argument],
    call: AggregateCall,
) -> Rendered {
    if args.iter().any(|arg| arg.expr.has_subquery()) {
        return Err(dialect.lacks("subqueries inside an aggregate"));
    }
    let values = written(args);
    let extreme = |name| {
        let ty = &args[0].expr.ty;
        Ok(dialect.after_ordering(call.write(name, &[dialect.orderable(values[0].clone(), ty)?], ""), ty))
    };
    match function {
        Aggregate::Count if args.is_empty() => Ok(call.write(count, &[], "*")),
        _ if matches!(args[0].expr.ty, Type::Other(_) | Type::Interval) => {
            Err(dialect.lacks(&format!("aggregates of {}", args[0].expr.ty)))
        }
        Aggregate::Count => Ok(call.write(count, &values, "")),
        Aggregate::Sum if args[0].expr.ty.is_integer() => Ok(call.write("SUM", &[Sql::fill(widened, &values)], "")),
        Aggregate::Sum => Ok(call.write("SUM", &values, "")),
        Aggregate::Min | Aggregate::Any => extreme("MIN"),
        Aggregate::Max => extreme("MAX"),
        Aggregate::StringAgg if !call.is_distinct && args[1].expr.constant_text().is_some() => {
            Ok(joined(args, call.order))
        }
        _ => Err(dialect.lacks("string_agg with DISTINCT, or with a separator that varies")),
    }
}

/// Declines to compare large objects, and the types that these databases keep only as text.
pub fn comparable(dialect: &dyn Dialect, value: Sql, ty: &Type) -> Rendered {
    let is_large = wrapped(&value).is_some_and(|(_, column)| word(column, dialect.name()).ends_with("lob"));
    match ty {
        _ if is_large => Err(dialect.lacks("comparisons of large objects")),
        Type::Other(_) | Type::Interval => Err(dialect.lacks(&format!("comparisons of {ty}"))),
        _ => Ok(value),
    }
}

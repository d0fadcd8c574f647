//! Formulas on text.

use itertools::Itertools;

use super::{constant_number, is_checked, is_spelled, zero_unless};
use crate::function::number_spelling::NumberSpelling;
use crate::function::{self, Function, quote};
use crate::plan::Expr;
use crate::sql::Dialect;
use crate::value::Type;

pub fn formula(function: &Function, args: &[Expr], dialect: &dyn Dialect) -> Option<String> {
    let number = |position: usize| constant_number(args.get(position)?);
    let text = |position: usize| args.get(position)?.constant_text();
    Some(match (function.name.as_str(), args.len()) {
        ("substr" | "strpos" | "repeat" | "chr", _) if is_checked(&args[args.len() - 1..]) => return None,
        ("substr", 2) => format!("substr(a, {})", at_least(1, "b", number(1))),
        ("substr", 3) => substr(number(1), number(2)),
        ("left", _) if number(1) >= Some(0) => "substr(a, 1, b)".into(),
        ("left", _) => {
            "substr(a, 1, checked(case when b >= 0 then b when length(a) + b <= 0 then 0 else length(a) + b end))"
                .into()
        }
        ("right", _) => "substr(a, checked(case when b < 0 then 1 - b when length(a) <= b then 1
            else length(a) - b + 1 end))"
            .into(),
        ("strpos", _) if text(1) == Some("") => "case when a is not null then 1 end".into(),
        ("strpos", _) if args[1].constant().is_none() => {
            "case when b = '' and a is not null then 1 else strpos(a, checked(b)) end".into()
        }
        ("lpad" | "rpad", _) => padded(&function.name, number(1), text(2).is_some()),
        ("repeat", _) if args[1].constant().is_none() || number(1) < Some(1) => {
            "case when a is null or b is null then null when b < 1 then '' else repeat(a, checked(b)) end".into()
        }
        ("ltrim" | "rtrim" | "btrim", 2) if text(1) == Some("") => "a".into(),
        ("replace", _) if text(1) == Some("") => "case when c is not null then a end".into(),
        ("translate", _) => replacements(text(1)?, text(2)?)?,
        ("split_part", _) => split_part(text(1)?, number(2))?,
        ("chr", _) => {
            let is_wrong = "a < 1 or a > 65535 or a between 55296 and 57343";
            format!("chr(checked(a + {}))", zero_unless(is_wrong, "chr takes only the characters of the BMP here"))
        }
        ("like", _) => format!("a ~ {}", quote(&like_as_pattern(text(1)?)?)),
        ("is_number", _) => is_number(&args[0], NumberSpelling::read(text(1)?).ok()?, dialect)?,
        _ => return None,
    })
}

/// Writes a count that is raised to `least`, and stays NULL if it is.
fn at_least(least: i64, count: &str, constant: Option<i64>) -> String {
    match constant {
        Some(number) => number.max(least).to_string(),
        None => format!("checked(case when {count} < {least} then {least} else {count} end)"),
    }
}

/// The positions before the first character count against the length.
fn substr(start: Option<i64>, count: Option<i64>) -> String {
    let check = zero_unless("a is not null and c < 0", "negative substring length not allowed");
    let rest = match (start, count) {
        (Some(start), Some(count @ 0..)) => (count + start.min(1) - 1).max(0).to_string(),
        (Some(1..), _) => format!("checked(c + {check})"),
        (_, Some(0..)) => "checked(case when b >= 1 then c when b + c <= 1 then 0 else b + c - 1 end)".into(),
        _ => format!("checked(case when b >= 1 then c when b + c <= 1 then 0 else b + c - 1 end + {check})"),
    };
    format!("substr(a, {}, {rest})", at_least(1, "b", start))
}

fn padded(name: &str, width: Option<i64>, is_constant_filling: bool) -> String {
    let padding = "substr(repeat(c, b), 1, checked(b - length(a)))";
    format!(
        "case {} when length(a) >= b then substr(a, 1, {}) else {} end",
        if is_constant_filling { "" } else { "when c is null then null" },
        at_least(0, "b", width),
        if name == "lpad" { format!("{padding} || a") } else { format!("a || {padding}") }
    )
}

/// Writes `translate` as one `replace` for each character, unless a later one would replace what an earlier one wrote.
fn replacements(from: &str, to: &str) -> Option<String> {
    let pairs = from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))).unique_by(|(old, _)| *old);
    let pairs = pairs.collect_vec();
    pairs.iter().enumerate().try_fold("a".to_owned(), |text, (position, (old, new))| {
        let is_final = pairs[position + 1..].iter().all(|(later, _)| Some(*later) != *new);
        is_final.then(|| format!("replace({text}, {}, {})", quote(&old.to_string()), quote(&String::from_iter(*new))))
    })
}

/// With a separator at each end, part `n` lies between two of them. Databases differ on separators that can overlap.
fn split_part(separator: &str, position: Option<i64>) -> Option<String> {
    let check = zero_unless("a is not null and c = 0", "field position must not be zero");
    if separator.is_empty() {
        return Some(format!("case when abs(c + {check}) = 1 then a when a is not null and c is not null then '' end"));
    }
    let mut starts = separator.char_indices().skip(1);
    if starts.any(|(at, _)| separator.starts_with(&separator[at..])) {
        return None;
    }
    let width = separator.chars().count();
    let place = |number: &str| format!("nth_position(b || a || b, b, {number})");
    let part = |number: &str| {
        let start = format!("{} + {width}", place(number));
        format!("substr(b || a || b, checked({start}), checked({} - ({start})))", place(&format!("{number} + 1")))
    };
    if position >= Some(1) {
        return Some(format!("case when {} > 0 then {} when a is not null then '' end", place("c + 1"), part("c")));
    }
    let parts = format!("((length(a) - length(replace(a, b, ''))) / {width} + 1)");
    Some(format!(
        "case when abs(c + {check}) > {parts} then '' when a is not null and c is not null then {} end",
        part(&format!("(case when c < 0 then {parts} + c + 1 else c end)"))
    ))
}

fn like_as_pattern(like: &str) -> Option<String> {
    let mut pattern = String::from("^");
    let mut rest = like.chars();
    while let Some(character) = rest.next() {
        match character {
            '%' => pattern += ".*",
            '_' => pattern += ".",
            '\\' => pattern += &function::regexp::escaped(rest.next()?),
            plain => pattern += &function::regexp::escaped(plain),
        }
    }
    Some(pattern + "$")
}

fn is_number(text: &Expr, spelling: NumberSpelling, dialect: &dyn Dialect) -> Option<String> {
    let pattern = spelling.pattern();
    let regexp_like = function::resolve("regexp_like", &[Type::TEXT, Type::TEXT, Type::TEXT])?;
    if is_spelled(regexp_like, &[text.clone(), Expr::text(&pattern), Expr::text("")], dialect) {
        return Some(format!("a ~ '{pattern}'"));
    }
    let [start, faults] = spelling.simple_patterns();
    Some(format!("btrim(a) ~ '{start}' and btrim(a) !~ '{faults}'"))
}

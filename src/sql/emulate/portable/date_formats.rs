//! Formulas for `to_char`, `to_date` and `to_timestamp`. Each goes through the ISO text, whatever the format.

use std::collections::HashMap;

use itertools::Itertools;

use super::guarded;
use crate::function::date_format::{self, DAYS, MONTHS, Piece};
use crate::function::helpers::SEPARATORS;
use crate::function::{Function, quote};
use crate::plan::Expr;
use crate::value::Type;

/// What `iso_text` gives. Only its separators are ever looked at.
const ISO: &str = "YYYY-MM-DD HH:MI:SS.FFFFFF";

pub fn formula(function: &Function, args: &[Expr]) -> Option<String> {
    let pieces = || date_format::pieces(args[1].constant_text()?).ok().filter(|pieces| !pieces.is_empty());
    match (function.name.as_str(), &function.params[..]) {
        ("to_char", [Type::TimestampTz, _]) => Some(written(&pieces()?)),
        ("to_date" | "to_timestamp", [_, _]) => read(&pieces()?, &function.returns, args[1].constant_text()?),
        _ => None,
    }
}

/// Returns where a field starts in the ISO text, counted from 0.
fn place_in_iso(field: &str) -> Option<usize> {
    Some(match field {
        "YYYY" => 0,
        "YY" => 2,
        "MM" => 5,
        "DD" => 8,
        "HH24" => 11,
        "MI" => 14,
        "SS" => 17,
        _ if is_fraction(field) => 20,
        _ => return None,
    })
}

fn is_fraction(field: &str) -> bool {
    matches!(field, "MS" | "US") || field.starts_with("FF")
}

fn written(pieces: &[Piece]) -> String {
    let of_iso = |range: &std::ops::Range<usize>| {
        format!("slice(iso_text(cast(a as timestamp)), {}, {})", range.start + 1, range.len())
    };
    let mut parts = Vec::new();
    // Pieces that follow one another as in the ISO text are cut from it together.
    let mut run = 0..0;
    for piece in pieces {
        let (start, length) = match piece {
            Piece::Plain(text) => {
                (Some(run.end).filter(|end| !run.is_empty() && is_separator_at(*end, text)), text.len())
            }
            Piece::Field { name, padded, .. } => {
                (place_in_iso(name).filter(|_| *padded || is_fraction(name)), date_format::width(name))
            }
        };
        match start {
            Some(start) if start == run.end && !run.is_empty() => run.end += length,
            _ => {
                parts.extend((!run.is_empty()).then(|| of_iso(&run)));
                run = start.map_or(0..0, |start| start..start + length);
                parts.extend(start.is_none().then(|| computed(piece)));
            }
        }
    }
    parts.extend((!run.is_empty()).then(|| of_iso(&run)));
    let has_field = pieces.iter().any(|piece| matches!(piece, Piece::Field { .. }));
    if has_field { parts.join(" || ") } else { format!("case when a is not null then {} end", parts.join(" || ")) }
}

fn is_separator_at(position: usize, text: &str) -> bool {
    text.len() == 1 && SEPARATORS.contains(text) && ISO[position..].starts_with(text)
}

/// Writes a piece that the ISO text lacks.
fn computed(piece: &Piece) -> String {
    let (name, typed, padded) = match *piece {
        Piece::Plain(text) => return quote(text),
        Piece::Field { name, typed, padded } => (name, typed, padded),
    };
    let word = |words: &[&str], index: &str| {
        let width = match name {
            "MONTH" | "DAY" => 9,
            "MON" | "DY" => 3,
            _ => 2,
        };
        let all = words.iter().map(|word| format!("{word:width$.width$}")).join("");
        let all = match typed {
            _ if typed == name => all.to_uppercase(),
            _ if typed.starts_with(char::is_lowercase) => all.to_lowercase(),
            _ => all,
        };
        let word = format!("slice('{all}', ({index}) * {width} + 1, {width})");
        if padded { word } else { format!("rtrim({word})") }
    };
    let part = |field: &str| format!("cast(extract({field} from a) as integer)");
    let number = match name {
        "MONTH" | "MON" => return word(&MONTHS, "month(a) - 1"),
        "DAY" | "DY" => return word(&DAYS, &part("dow")),
        "AM" | "PM" => return word(&["AM", "PM"], &format!("{} / 12", part("hour"))),
        "YYYY" => part("year"),
        "YY" => format!("{} % 100", part("year")),
        "IYYY" => part("isoyear"),
        "IW" => part("week"),
        "Q" => part("quarter"),
        "MM" => part("month"),
        "DDD" => part("doy"),
        "DD" => part("day"),
        "D" => format!("{} + 1", part("dow")),
        "ID" => part("isodow"),
        "HH24" => part("hour"),
        "HH12" | "HH" => format!("({} + 11) % 12 + 1", part("hour")),
        "MI" => part("minute"),
        _ => format!("{} / 1000000", part("microsecond")),
    };
    match date_format::width(name) {
        width if padded && width > 1 => format!("slice(cast(1{} + {number} as text), 2, {width})", "0".repeat(width)),
        _ => format!("cast({number} as text)"),
    }
}

/// Groups the fields that stand together between separators. Returns `None` for other plain text than those and `T`.
fn runs_of_fields(pieces: &[Piece]) -> Option<Vec<Vec<&'static str>>> {
    let mut runs = vec![Vec::new()];
    for piece in pieces {
        match piece {
            Piece::Field { name, .. } => runs.last_mut()?.push(*name),
            Piece::Plain(text) if text.chars().all(|mark| SEPARATORS.contains(mark) || mark == 'T') => {
                runs.push(vec![])
            }
            Piece::Plain(_) => return None,
        }
    }
    Some(runs.into_iter().filter(|run| !run.is_empty()).collect())
}

fn width(field: &str) -> usize {
    if field == "MON" { 3 } else { date_format::width(field) }
}

/// Puts the text's fields in the ISO order, for the database's own cast to check.
fn read(pieces: &[Piece], to: &Type, format: &str) -> Option<String> {
    let runs = runs_of_fields(pieces)?;
    let has_names = runs.iter().flatten().contains(&"MON");
    let has_letter = pieces.iter().any(|piece| matches!(piece, Piece::Plain(text) if text.contains('T')));
    let text = match (has_letter, has_names) {
        (true, true) => return None,
        (true, false) => "replace(btrim(a), 'T', ' ')",
        (false, _) => "btrim(a)",
    };
    let letters = if has_names { "A-Za-z" } else { "" };
    let faults = match runs.len() {
        1 => format!("[^0-9{letters}]"),
        _ => format!("[^{SEPARATORS}0-9{letters}]|^[{SEPARATORS}]|[{SEPARATORS}]([-./:,]|  )"),
    };
    let mut tests = vec![format!("{text} !~ '{faults}'")];
    let mut fields = HashMap::new();
    for (position, run) in runs.iter().enumerate() {
        // A time of day may be missing at the end.
        let whole =
            if runs.len() == 1 { text.into() } else { format!("coalesce(piece({text}, {}), '0')", position + 1) };
        let total: usize = run.iter().map(|field| width(field)).sum();
        let is_fixed = run.len() > 1 || matches!(run[0], "YYYY" | "YY" | "MON");
        tests.push(format!("length({whole}) {} {total}", if is_fixed { "=" } else { "between 1 and" }));
        let mut start = 1;
        for field in run {
            let value =
                if run.len() == 1 { whole.clone() } else { format!("slice({whole}, {start}, {})", width(field)) };
            let name = if is_fraction(field) { "US" } else { field };
            fields.insert(name, value).is_none().then_some(())?;
            start += width(field);
        }
    }
    if runs.len() > 1 {
        tests.push("length(a) <= 60".into());
    }
    let iso = match &runs[..] {
        [only] if only == &["YYYY", "MM", "DD"] => text.into(),
        _ => as_iso(fields, &mut tests)?,
    };
    // HANA has a date of zeros.
    tests.push("a ~ '[1-9]'".into());
    Some(format!(
        "cast({} as {to})",
        guarded(&tests.join(" and "), &iso, &format!("not a date in the format {format}"))
    ))
}

fn as_iso(mut fields: HashMap<&str, String>, tests: &mut Vec<String>) -> Option<String> {
    let short_year =
        fields.remove("YY").map(|year| format!("case when {year} ~ '^[0-6]' then '20' else '19' end || {year}"));
    let year = fields.remove("YYYY").xor(short_year)?;
    let names = MONTHS.iter().map(|name| name[..3].to_uppercase()).join(" ");
    let named_month =
        fields.remove("MON").map(|name| format!("cast((strpos('{names}', upper({name})) + 3) / 4 as text)"));
    let month = named_month.or_else(|| fields.remove("MM")).unwrap_or("'1'".into());
    let day = fields.remove("DD").unwrap_or("'1'".into());
    let mut iso = format!("{year} || '-' || {month} || '-' || {day}");
    if !fields.is_empty() {
        tests.extend(fields.get("HH24").map(|hour| format!("{hour} <> '24'")));
        let [hour, minute, second] = ["HH24", "MI", "SS"].map(|field| fields.remove(field).unwrap_or("'0'".into()));
        iso += &format!(" || ' ' || {hour} || ':' || {minute} || ':' || {second}");
        iso.extend(fields.remove("US").map(|fraction| format!(" || '.' || {fraction}")));
    }
    fields.is_empty().then_some(iso)
}

//! Data Services' functions, as formulas. Those that take any type (`decode`, `nvl`, ...) are the binder's.

use itertools::Itertools;

use super::date_format::{self, MONTHS, Piece};
use super::number_spelling::NumberSpelling;
use super::regexp::escaped;
use super::{Constants, Library, quote};
use crate::error::{Error, Result};

pub fn define(library: &mut Library) {
    on_text(library);
    on_dates(library);
    checks(library);
}

fn on_text(library: &mut Library) {
    library.formula("ltrim_blanks(text) text", "ltrim(a)");
    library.formula("rtrim_blanks(text) text", "rtrim(a)");
    let blanks_and_controls = quote(&(1..=32u8).map(char::from).collect::<String>());
    library.formula("ltrim_blanks_ext(text) text", &format!("ltrim(a, {blanks_and_controls})"));
    library.formula("rtrim_blanks_ext(text) text", &format!("rtrim(a, {blanks_and_controls})"));
    library.formula("index(text, text) integer", "nullif(strpos(a, b), 0)");
    library.formula("index(text, text, integer) integer", "nullif(strpos(substr(a, c), b), 0) + greatest(c, 1) - 1");
    library.formula("replace_substr(text, text, text) text", "replace(a, b, c)");
    library.formula("word(text, integer) text", "word_ext(a, b, ' \t\n\r')");
    library.formula_of("word_ext(text, integer, text) text", |constants| {
        let separators = constants.get(2)?;
        let first = separators.chars().next().ok_or_else(|| Error::project("word_ext needs at least one separator"))?;
        let runs = quote(&format!("[{}]+", separators.chars().map(escaped).join("")));
        let one = quote(&first.to_string());
        let replacement = quote(&first.to_string().replace('\\', r"\\"));
        let words = format!("btrim(regexp_replace(a, {runs}, {replacement}, 'g'), {one})");
        Ok(format!("nullif(split_part({words}, {one}, nullif(b, 0)), '')"))
    });
    library.formula_of("to_decimal(text, text, text, integer) numeric", |constants| {
        let plain = "rtrim(replace(replace(a, c, ''), b, '.'))";
        // SAP writes the minus after the number.
        let signed = format!("case when {plain} like '%-' then '-' || ltrim(left({plain}, -1)) else {plain} end");
        Ok(format!("round(cast({signed} as numeric), {})", constants.get(3)?))
    });
}

fn on_dates(library: &mut Library) {
    library.formula("sysdate() timestamp", "cast(now() as timestamp)");
    library.formula("systime() time", "cast(now() as time)");
    for ty in ["date", "timestamp", "timestamptz"] {
        let parts = [
            ("year", "year"),
            ("quarter", "quarter"),
            ("month", "month"),
            ("day_in_month", "day"),
            ("day_in_year", "doy"),
            ("day_in_week", "isodow"),
        ];
        for (name, field) in parts {
            library.formula(&format!("{name}({ty}) integer"), &format!("extract({field} from a)"));
        }
        library
            .formula(&format!("last_date({ty}) date"), "cast(date_trunc('month', a) + interval '1 month' as date) - 1");
        // The last day of a month stays the last.
        library.formula(
            &format!("add_months({ty}, integer) {ty}"),
            "case when day_in_month(cast(a as date) + 1) = 1
                then a + interval '1 day' + interval '1 month' * b - interval '1 day'
                else a + interval '1 month' * b end",
        );
    }
    library.formula_of("date_diff(timestamptz, timestamptz, text) bigint", date_diff);
}

/// Writes the formula that counts whole units from `a` to `b`.
fn date_diff(constants: &Constants) -> Result<String> {
    let seconds = |unit: u32| format!("div(extract(epoch from b) - extract(epoch from a), {unit})");
    let within_month = |side| format!("extract(epoch from {side}) - extract(epoch from date_trunc('month', {side}))");
    let from = within_month("a");
    let to = within_month("b");
    let months = format!(
        "(year(b) - year(a)) * 12 + month(b) - month(a)
         + case when b > a and {to} < {from} then -1 when b < a and {to} > {from} then 1 else 0 end"
    );
    let unit = constants.get(2)?;
    Ok(match unit.to_ascii_uppercase().as_str() {
        "S" | "SS" => seconds(1),
        "M" | "MI" => seconds(60),
        "H" | "HH" => seconds(3600),
        "D" | "DD" => seconds(86400),
        "MM" => months,
        "YY" | "YYYY" => format!("({months}) / 12"),
        _ => {
            return Err(
                Error::project(format!("date_diff has no unit `{unit}`")).hint("choose from: YY, MM, D, H, MI, S")
            );
        }
    })
}

/// Each check gives 1 or 0, as in Data Services. The binder also takes that as a condition.
fn checks(library: &mut Library) {
    library.formula_of("match_pattern(text, text) integer", |constants| {
        Ok(format!("a ~ {}", quote(&wildcards(constants.get(1)?))))
    });
    for name in ["date", "datetime", "time"] {
        library
            .formula_of(&format!("is_valid_{name}(text, text) integer"), |constants| valid_moment(constants.get(1)?));
    }
    for name in ["int", "decimal", "double", "real"] {
        library.formula(&format!("is_valid_{name}(text) integer"), &valid_number(name, ""));
        library.formula_of(&format!("is_valid_{name}(text, text) integer"), move |constants| {
            Ok(valid_number(name, constants.get(1)?))
        });
    }
}

/// `X` is a capital, `x` a small letter, `9` a digit, `?` any character, `*` any run, and `[...]` or `[!...]` a set.
fn wildcards(pattern: &str) -> String {
    let mut out = String::from("^");
    let mut rest = pattern.chars().peekable();
    let mut in_set = false;
    while let Some(character) = rest.next() {
        out += &match character {
            '\\' => escaped(rest.next().unwrap_or('\\')),
            ']' | '-' if in_set => {
                in_set = character == '-';
                character.into()
            }
            _ if in_set => escaped(character),
            '[' => {
                in_set = true;
                rest.next_if_eq(&'!').map_or("[", |_| "[^").into()
            }
            'X' => "[A-Z]".into(),
            'x' => "[a-z]".into(),
            '9' => "[0-9]".into(),
            '?' => ".".into(),
            '*' => ".*".into(),
            _ => escaped(character),
        };
    }
    out + "$"
}

/// The format serves only to show the separators, as in `#,###.##` or `#.###,##`.
fn valid_number(kind: &str, format: &str) -> String {
    let marks: Vec<char> = format.chars().filter(|mark| ".,".contains(*mark)).dedup().collect();
    let (group, point) = match (kind, marks.as_slice()) {
        ("int", [group, ..]) => (Some(*group), '.'),
        (_, [group, point, ..]) => (Some(*group), *point),
        (_, [',']) if format.ends_with(",###") => (Some(','), '.'),
        (_, [point]) => (None, *point),
        _ => (None, '.'),
    };
    let spelling = NumberSpelling { group, point: Some(point), exponent_digits: 0 };
    match kind {
        "int" => format!(
            "case when is_number(a, '{}') and length(btrim(a)) <= 38
                then cast(checked(replace(a, '{}', '')) as numeric(38, 0)) between -2147483648 and 2147483647
                when a is not null then false end",
            NumberSpelling { point: None, ..spelling },
            group.unwrap_or(',')
        ),
        "decimal" => format!("is_number(a, '{spelling}')"),
        _ => format!("is_number(a, '{}')", NumberSpelling { exponent_digits: 2, ..spelling }),
    }
}

/// Every field must have its full width, and the day must exist in its month.
fn valid_moment(format: &str) -> Result<String> {
    let mut pattern = String::new();
    let mut position = 1;
    let mut year = "2000".to_owned();
    let mut month = "1".to_owned();
    let mut day = "1".to_owned();
    let months = MONTHS.map(|name| name[..3].to_uppercase());
    for piece in date_format::pieces(format)? {
        let name = match piece {
            Piece::Field { name, .. } => name,
            Piece::Plain(text) => {
                pattern.extend(text.chars().map(escaped));
                position += text.chars().count();
                continue;
            }
        };
        let width = if name == "MON" { 3 } else { date_format::width(name) };
        let text = format!("checked(slice(a, {position}, {width}))");
        match name {
            "YYYY" => year = format!("cast({text} as int)"),
            "YY" => year = format!("(2000 + cast({text} as int))"),
            "MM" => month = format!("cast({text} as int)"),
            "MON" => month = format!("(strpos('{}', upper({text})) + 3) / 4", months.join(" ")),
            "DD" => day = format!("cast({text} as int)"),
            _ => {}
        }
        pattern += &match name {
            "MM" | "HH12" => "(0[1-9]|1[0-2])".into(),
            "MON" => format!("({})", months.join("|")),
            "DD" => "(0[1-9]|[12][0-9]|3[01])".into(),
            "HH24" | "HH" => "([01][0-9]|2[0-3])".into(),
            "MI" | "SS" => "[0-5][0-9]".into(),
            "AM" | "PM" => "[AP]M".into(),
            "MONTH" | "DAY" | "DY" | "DDD" => {
                return Err(Error::project(format!("a format to check against cannot have {name}")));
            }
            _ => format!("[0-9]{{{width}}}"),
        };
        position += width;
    }
    Ok(format!(
        "case when a ~* {} then {year} > 0 and {day} <= case when {month} in (4, 6, 9, 11) then 30 when {month} <> 2 then 31
            when {year} % 4 = 0 and ({year} % 100 <> 0 or {year} % 400 = 0) then 29 else 28 end
         when a is not null then false end",
        quote(&format!("^{pattern}$"))
    ))
}

//! Data Services' lenient conversions between types, and its codes for dates.

use super::Conversion;
use super::expression::{ExpressionScope, literal};
use super::tokens::Token;
use crate::import::draft::DraftFunction;

const WHOLE_FUNCTIONS: &str = "ascii count count_distinct date_diff day_in_month day_in_week day_in_year index length \
    match_pattern month quarter year";

/// Each code, with its spelling in SQL and in strftime. Longer codes come before those that they start with.
const DATE_CODES: [(&str, &str, &str); 11] = [
    ("YYYY", "YYYY", "%Y"),
    ("YY", "YY", "%y"),
    ("MONTH", "FMMONTH", "%B"),
    ("MON", "MON", "%b"),
    ("MM", "MM", "%m"),
    ("MI", "MI", "%M"),
    ("DD", "DD", "%d"),
    ("HH24", "HH24", "%H"),
    ("HH", "HH24", "%H"),
    ("SS", "SS", "%S"),
    (".FF", ".US", "%.f"),
];

pub struct DateFormat {
    pub sql: String,
    pub strftime: String,
}

impl DateFormat {
    /// Returns `None` if the format has a letter or digit that is no known code.
    pub fn read(theirs: &str) -> Option<DateFormat> {
        let upper = theirs.to_uppercase();
        let mut rest = upper.as_str();
        let mut format = DateFormat { sql: String::new(), strftime: String::new() };
        while let Some(first) = rest.chars().next() {
            let sign = &rest[..first.len_utf8()];
            let (code, sql, strftime) = match DATE_CODES.iter().find(|(code, ..)| rest.starts_with(code)) {
                Some(known) => *known,
                None if first == 'T' => (sign, "\"T\"", sign),
                None if first.is_alphanumeric() || "%\"".contains(first) => return None,
                None => (sign, sign, sign),
            };
            format.sql += sql;
            format.strftime += strftime;
            rest = &rest[code.len()..];
        }
        Some(format)
    }

    /// Whether the century is left to a setting of the job server.
    pub fn has_short_year(&self) -> bool {
        self.strftime.contains("%y")
    }
}

fn is_whole(value: &[Token]) -> bool {
    match value {
        [Token::Group(inner)] => is_whole(inner),
        [Token::Number(digits)] => digits.parse::<i32>().is_ok(),
        [name, Token::Group(_)] => WHOLE_FUNCTIONS.split(' ').any(|known| name.is(known)),
        _ => false,
    }
}

/// Returns the type of a value where its spelling shows it, or else empty text.
pub fn evident_type(value: &[Token]) -> &'static str {
    match value {
        _ if is_whole(value) => "integer",
        [name, Token::Group(_)] if name.is("sysdate") => "date",
        [name, Token::Group(arguments)] if name.is("to_date") => {
            let has_time =
                matches!(arguments.last(), Some(Token::Text(format)) if format.to_uppercase().contains("HH"));
            if has_time { "timestamp" } else { "date" }
        }
        _ => "",
    }
}

impl Conversion<'_> {
    /// Converts the value `sql` as Data Services would. `from` is its type, or empty if that is not known.
    pub fn converted(&mut self, sql: &str, from: &str, to: &str) -> String {
        let is_text = |ty: &str| ty == "text" || ty.starts_with("varchar");
        match (from, to) {
            (_, "") => sql.into(),
            ("date", _) if is_text(to) => format!("cast(to_char({sql}, 'YYYY.MM.DD') as {to})"),
            ("timestamp", _) if is_text(to) => format!("cast(to_char({sql}, 'YYYY.MM.DD HH24:MI:SS') as {to})"),
            _ if is_text(to) || ["integer", "date", "timestamp"].contains(&from) || sql == "null" => {
                format!("cast({sql} as {to})")
            }
            (_, "integer") => {
                let body = "cast(trunc(try_cast(given as numeric)) as integer)".into();
                let function = DraftFunction { args: vec!["given".into()], sql: body };
                self.draft.config.functions.insert("ds_int".into(), function);
                format!("ds_int({sql})")
            }
            // A number that is too large must fail the run, and not turn into NULL.
            _ if to.starts_with("numeric(") => format!("cast(try_cast({sql} as numeric) as {to})"),
            _ => format!("try_cast({sql} as {to})"),
        }
    }
}

/// Converts a call of `to_date` or `to_char`.
pub fn formatted(function: &str, value: &str, format: &[Token], context: &mut ExpressionScope) -> Option<String> {
    let [Token::Text(theirs)] = format else { return None };
    let format = DateFormat::read(theirs)?;
    let ours = literal(&format.sql);
    let has_fraction = format.sql.contains("US");
    if function == "to_char" {
        if has_fraction || format.sql.contains("MON") && !theirs.contains("MON") {
            context.todo.insert(format!("confirm the digits and letter case that `to_char` gives for '{theirs}'"));
        }
        return Some(format!("to_char({value}, {ours})"));
    }
    if format.has_short_year() {
        context.todo.insert(format!("confirm the century for '{theirs}': here 70 is 1970 and 69 is 2069"));
    }
    if !["HH24", "MI", "SS"].iter().any(|code| format.sql.contains(code)) {
        return Some(format!("to_date({value}, {ours})"));
    }
    // A fraction may have nine digits, of which a timestamp holds six.
    let text =
        if has_fraction { format!(r"regexp_replace({value}, '([.][0-9]{{6}})[0-9]+', '\1')") } else { value.into() };
    Some(format!("cast(to_timestamp({text}, {ours}) as timestamp)"))
}

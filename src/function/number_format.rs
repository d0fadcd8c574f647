//! `to_char` of a number, for patterns made of `9`, `0`, `,` and `.`, with or without `FM`.

use bigdecimal::RoundingMode;

use super::Library;
use crate::error::{Error, Result};
use crate::value::decimal;
use crate::value::text::quoted;

pub(super) fn define(library: &mut Library) {
    library.kernel("to_char(numeric, text) text", |args| Ok(format(args[0].text()?, args[1].text()?)?.into()));
}

pub struct NumberFormat {
    /// `FM` leaves out the padding.
    pub is_compact: bool,
    /// The pattern before the point, and after it.
    pub before: String,
    pub after: String,
}

impl NumberFormat {
    pub fn read(format: &str) -> Option<NumberFormat> {
        let pattern = format.to_ascii_uppercase().replace('D', ".").replace('G', ",");
        let (is_compact, pattern) = pattern.strip_prefix("FM").map_or((false, pattern.as_str()), |rest| (true, rest));
        let (before, after) = pattern.split_once('.').unwrap_or((pattern, ""));
        let known = |part: &str, allowed: &str| part.chars().all(|character| allowed.contains(character));
        let is_known = before.starts_with(['9', '0']) && known(before, "90,") && known(after, "90");
        is_known.then(|| NumberFormat { is_compact, before: before.into(), after: after.into() })
    }
}

fn format(number: &str, format: &str) -> Result<String> {
    let known = NumberFormat::read(format).filter(|_| decimal::is_finite(number));
    let NumberFormat { is_compact: compact, before, after } = known.ok_or_else(|| {
        Error::run(format!("to_char of {number} in the format {} runs only in PostgreSQL", quoted(format)))
    })?;
    let point = if after.is_empty() { "" } else { "." };
    let rounded = decimal::round(number, after.len() as i64, RoundingMode::HalfUp)?;
    let (negative, whole, fraction) = decimal::split(&rounded);
    let whole = if whole == "0" && !after.is_empty() { "" } else { whole };
    let sign = if negative {
        "-"
    } else if compact {
        ""
    } else {
        " "
    };
    if whole.len() > before.replace(',', "").len() {
        return Ok(format!("{sign}{before}{point}{after}").replace(['9', '0'], "#"));
    }
    let mut digits = whole.chars().rev().peekable();
    let zeros_from = before.find('0').unwrap_or(before.len());
    let mut written = String::new();
    for (position, slot) in before.char_indices().rev() {
        if digits.peek().is_some() || position >= zeros_from {
            written.insert(0, if slot == ',' { ',' } else { digits.next().unwrap_or('0') });
        }
    }
    let kept = if compact {
        fraction.trim_end_matches('0').len().max(after.rfind('0').map_or(0, |at| at + 1))
    } else {
        after.len()
    };
    if compact && written.is_empty() && kept == 0 {
        written.push('0');
    }
    let room = if compact { 0 } else { before.len() + 1 };
    Ok(format!("{:>room$}{point}{}", format!("{sign}{written}"), &fraction[..kept]))
}

//! Text that a spreadsheet would compute when it opens the file.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Error, Result};
use crate::value::text;

/// Whether a spreadsheet might compute it. Leading apostrophes count too, so that the one added can be taken off.
fn needs_escape(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

/// A formula, or a sign before a call or a link. A telephone number or a list's dash does no harm.
fn would_run(text: &str) -> bool {
    // `SUM(`, `SUM (` right after the sign, `cmd|'/c calc'!A0`, `[book]sheet!A1` and `'file:///book'#$sheet.A1`.
    static CALL_OR_LINK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\pL[\w.]*\(|^\p{Lu}[\p{Lu}\d._]+\s+\(|\|.*!|[\w'\]]![$'\w]|'#").expect("a valid pattern")
    });
    let text = text.trim_start();
    text.starts_with('=') || text.strip_prefix(['+', '-', '@']).is_some_and(|rest| CALL_OR_LINK.is_match(rest))
}

/// The text to write, as the option `spreadsheet_safe` has it.
pub fn guarded(text: Cow<'_, str>, spreadsheet_safe: Option<bool>) -> Result<Cow<'_, str>> {
    match spreadsheet_safe {
        Some(true) if needs_escape(&text) => Ok(format!("'{text}").into()),
        None if would_run(&text) => {
            Err(Error::run(format!("a spreadsheet would run {} as a formula", text::quoted(&text))).hint(
                "set `spreadsheet_safe` on the datastore or under its `tables:`: \
                 true to write an apostrophe before such text, or false to write it as it is",
            ))
        }
        _ => Ok(text),
    }
}

/// The text that `spreadsheet_safe` put an apostrophe before, if it did.
pub fn unescaped(text: &str) -> Option<&str> {
    text.strip_prefix('\'').filter(|rest| needs_escape(rest))
}

#[cfg(test)]
mod tests {
    use super::would_run;

    #[test]
    fn only_formulas_calls_and_links_would_run() {
        for text in
            ["=1+1", "\t=A1", "+SUM(A1)", "@SUM (1)", "-2+3+cmd|' /C calc'!A0", "-1+hyperlink(\"x\")", "+[a]b!A1"]
        {
            assert!(would_run(text), "{text}");
        }
        for text in ["+49 (170) 555", "+1(555)0100", "-5", "- late (again)!", "@ann", "a=b", "f(x)", "-", "'=1"] {
            assert!(!would_run(text), "{text}");
        }
    }
}

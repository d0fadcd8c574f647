//! Text that a spreadsheet would compute when it opens the file.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Error, Result};
use crate::value::text;

/// Whether a spreadsheet might compute the text. Leading apostrophes are skipped, so that escaping can be undone.
fn needs_escape(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

/// Whether the text is a formula, or a sign before a call or a link. A phone number or a list's dash is harmless.
fn would_run(text: &str) -> bool {
    // This matches `SUM(`, a leading `SUM (`, `cmd|'/c calc'!A0`, `[book]sheet!A1` and `'file:///book'#$sheet.A1`.
    static CALL_OR_LINK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\pL[\w.]*\(|^\p{Lu}[\p{Lu}\d._]+\s+\(|\|.*!|[\w'\]]![$'\w]|'#").expect("a valid pattern")
    });
    let text = text.trim_start();
    text.starts_with('=') || text.strip_prefix(['+', '-', '@']).is_some_and(|rest| CALL_OR_LINK.is_match(rest))
}

/// Returns the text to write. `spreadsheet_safe` escapes a formula if true, keeps it if false, and fails if unset.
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

/// Returns the original text, if this is text that `spreadsheet_safe` put an apostrophe before.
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

//! What a message may show of `downflow.yaml`. A mistyped URL can have its password anywhere.

use std::sync::LazyLock;

use regex::Regex;

use super::CONFIG_FILE;
use crate::error::Span;

const SECTIONS_WITHOUT_URLS: [&str; 5] = ["variables:", "functions:", "jobs:", "defaults:", "time_zone:"];

/// Blanks out what may be a password, keeping every other byte in its place.
pub fn without_passwords(text: &str) -> String {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?i)\w:/+(.+)|(?:^|[\s`'"])[^\s:/@]*:([^/\s].*)@|(?:pass\w*|pwd|secret|token)["']?[ \t]*[=:](.+)"#,
        )
        .expect("a valid pattern")
    });
    let mut blanked = text.to_owned();
    for secret in SECRET.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next()) {
        blanked.replace_range(secret.range(), &"*".repeat(secret.len()));
    }
    blanked
}

/// Returns the text of the span's file for a message to quote, or `None` if the span's line may hold a URL
/// or a secret variable.
pub fn quotable_text(span: &Span) -> Option<String> {
    let text = &span.file.text;
    if span.file.path != CONFIG_FILE {
        return Some(text.clone());
    }
    let starts_section = |line: &&str| line.starts_with(|first: char| !first.is_whitespace() && first != '#');
    let section = text.lines().take(span.line()).filter(starts_section).last()?;
    if section.starts_with("variables:") && text.contains("secret") {
        return None;
    }
    SECTIONS_WITHOUT_URLS.iter().any(|name| section.starts_with(name)).then(|| without_passwords(text))
}

/// Whether a key of `downflow.yaml` may be a piece of a URL. Between braces, YAML cuts a URL at each comma.
pub fn may_be_piece_of_url(key: &str, span: &Span) -> bool {
    let has_colon = span.file.text[span.range.end..].trim_start_matches(['"', '\'', ' ']).starts_with(':');
    span.file.path == CONFIG_FILE && (!has_colon || key.contains([':', '/', '@', '=', ';', '&']))
}

#[cfg(test)]
mod tests {
    #[test]
    fn passwords_are_blanked_wherever_they_stand() {
        for line in [
            "  a: postgres://me:hun@ter 2@host/db",
            "  a: postgres://host/db?password=a&hunter2",
            "  password: hunter2",
            "  a: mysql://me@corp:/hunter2@host/db",
            "  a: me:hunter2@host",
            "  a: odbc:DSN=x;Pass=hunter2",
        ] {
            let blanked = super::without_passwords(line);
            assert!(!blanked.contains("ter") && blanked.len() == line.len(), "{blanked}");
        }
    }
}

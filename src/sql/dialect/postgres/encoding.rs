//! What a database that is not in UTF-8 computes as one that is would.

use super::Argument;
use crate::function::Function;

/// These functions give the same for any bytes that stand for the same text.
const BY_BYTES: &str =
    "replace repeat split_part sha256_hex hex extract date_trunc timezone to_char to_date to_timestamp";
/// These give the same where the server knows which bytes make a character.
const BY_CHARACTERS: &str = "length strpos substr left right lpad rpad reverse translate like btrim ltrim rtrim";
const BY_PATTERN: [&str; 4] = ["regexp_like", "regexp_replace", "regexp_substr", "substring"];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Encoding {
    #[default]
    Utf8,
    /// SQL_ASCII, whose server takes each byte for a character. downflow reads the bytes as UTF-8.
    Unchecked,
    /// Each byte is the character of that number.
    Latin1,
    Other(String),
}

impl Encoding {
    pub fn named(name: &str) -> Encoding {
        match name {
            "UTF8" => Encoding::Utf8,
            "SQL_ASCII" => Encoding::Unchecked,
            "LATIN1" => Encoding::Latin1,
            other => Encoding::Other(other.into()),
        }
    }

    /// Whether the bytes of two texts sort as they would in UTF-8.
    pub fn sorts_alike(&self) -> bool {
        !matches!(self, Encoding::Other(_))
    }

    /// Whether the server may be able to hold the text. If it cannot after all, it fails.
    pub fn may_hold(&self, text: &str) -> bool {
        let label = match self {
            Encoding::Latin1 => return text.chars().all(|character| character <= '\u{ff}'),
            Encoding::Other(name) if name.starts_with("WIN125") => name.replace("WIN", "windows-"),
            Encoding::Other(name) if name == "LATIN2" => "iso-8859-2".into(),
            Encoding::Other(name) if name == "LATIN9" => "iso-8859-15".into(),
            _ => return true,
        };
        encoding_rs::Encoding::for_label(label.as_bytes()).is_none_or(|encoding| !encoding.encode(text).2)
    }

    pub fn computes(&self, function: &Function, args: &[Argument]) -> bool {
        let name = function.name.as_str();
        let is_among = |names: &str| names.split(' ').any(|known| known == name);
        let has_text = function.params.iter().chain([&function.returns]).any(|ty| ty.is_text());
        // A trim's characters, or a pattern, come second.
        let ascii = args.get(1).and_then(|second| second.expr.constant_text()).filter(|second| second.is_ascii());
        match self {
            _ if *self == Encoding::Utf8 || !has_text || is_among(BY_BYTES) => true,
            Encoding::Unchecked if name == "like" => ascii.is_some_and(|pattern| !pattern.contains('_')),
            Encoding::Unchecked => name.ends_with("trim") && (args.len() == 1 || ascii.is_some()),
            Encoding::Latin1 if BY_PATTERN.contains(&name) => true,
            // A range or an escape in a pattern stands for the server's own numbers of characters.
            _ if BY_PATTERN.contains(&name) => ascii.is_some_and(|pattern| {
                [r"\x", r"\u", r"\U", r"\2", r"\3"].iter().all(|escape| !pattern.contains(escape))
            }),
            _ => is_among(BY_CHARACTERS),
        }
    }
}

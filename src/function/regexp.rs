//! Regular expressions, with PostgreSQL's syntax and its rule that the longest match wins.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use regex::{Captures, Regex};

use super::Library;
use crate::error::{Error, Result};
use crate::value::text::quoted;

pub(super) fn define(library: &mut Library) {
    library.formula("regexp_like(text, text) boolean", "regexp_like(a, b, '')");
    library.kernel("regexp_like(text, text, text) boolean", |args| {
        Ok(RegexPattern::get(args[1].text()?, args[2].text()?)?.first.is_match(args[0].text()?).into())
    });
    library.formula("regexp_replace(text, text, text) text", "regexp_replace(a, b, c, '')");
    library.kernel("regexp_replace(text, text, text, text) text", |args| {
        let flags = args[3].text()?;
        Ok(RegexPattern::get(args[1].text()?, flags)?
            .replace(args[0].text()?, args[2].text()?, flags.contains('g'))
            .into())
    });
    library.kernel("substring(text, text) text", |args| {
        let found = RegexPattern::get(args[1].text()?, "")?.find(args[0].text()?, 0);
        Ok(found.and_then(|(_, groups)| Some(groups.get(usize::from(groups.len() > 1))?.as_str().to_owned())).into())
    });
    library.kernel("regexp_substr(text, text) text", |args| {
        Ok(RegexPattern::get(args[1].text()?, "")?
            .find(args[0].text()?, 0)
            .map(|(_, groups)| groups[0].to_owned())
            .into())
    });
}

pub(super) fn is_match(text: &str, pattern: &str) -> Result<bool> {
    Ok(RegexPattern::get(pattern, "")?.first.is_match(text))
}

/// Escapes a character so that it stands for itself in a regular expression, inside brackets or out.
pub fn escaped(character: char) -> String {
    if character.is_ascii_punctuation() { format!("\\{character}") } else { character.into() }
}

/// A pattern in the syntax that Rust's `regex`, PCRE and ICU share.
pub struct Portable {
    pub text: String,
    /// The pattern has alternatives, of which those engines take the first that fits and not the longest.
    pub has_choice: bool,
    pub has_groups: bool,
    is_lazy: bool,
}

fn class_members(name: &str) -> Option<&'static str> {
    Some(match name {
        "d" | "digit" => "0-9",
        "w" | "word" => "A-Za-z0-9_",
        "s" | "space" => r"\t\n\x0B\f\r ",
        "alpha" => "A-Za-z",
        "alnum" => "A-Za-z0-9",
        "upper" => "A-Z",
        "lower" => "a-z",
        "blank" => r"\t ",
        "xdigit" => "0-9A-Fa-f",
        "punct" => r"!-/:-@\[-`{-~",
        _ => return None,
    })
}

/// Returns `None` for what only PostgreSQL's engine has, such as back references and lookaround.
pub fn portable(pattern: &str) -> Option<Portable> {
    let mut out = Portable { text: String::new(), has_choice: false, has_groups: false, is_lazy: false };
    let mut rest = pattern.chars();
    let mut in_class = false;
    while let Some(character) = rest.next() {
        let ahead = rest.as_str();
        match character {
            '\\' => match rest.next()? {
                class @ ('d' | 'w' | 's') if in_class => out.text += class_members(&class.to_string())?,
                class @ ('d' | 'w' | 's' | 'D' | 'W' | 'S') if !in_class => {
                    let members = class_members(&class.to_ascii_lowercase().to_string())?;
                    out.text += &format!("[{}{members}]", if class.is_lowercase() { "" } else { "^" });
                }
                control @ ('t' | 'n' | 'r' | 'f') => out.text.extend(['\\', control]),
                plain if !plain.is_alphanumeric() => out.text += &regex::escape(&plain.to_string()),
                _ => return None,
            },
            '[' if in_class && ahead.starts_with([':', '.', '=']) => {
                let (name, after) = ahead.strip_prefix(':')?.split_once(":]")?;
                out.text += class_members(name)?;
                rest = after.chars();
            }
            '[' | '&' | '~' if in_class => out.text.extend(['\\', character]),
            '[' => {
                let (opening, after) = ahead.strip_prefix('^').map_or(("[", ahead), |after| ("[^", after));
                let (bracket, after) = after.strip_prefix(']').map_or(("", after), |after| (r"\]", after));
                out.text.extend([opening, bracket]);
                in_class = true;
                rest = after.chars();
            }
            _ if in_class => {
                in_class = character != ']';
                out.text.push(character);
            }
            '(' if ahead.starts_with('?') && !ahead.starts_with("?:") => return None,
            '{' if !ahead.starts_with(|next: char| next.is_ascii_digit()) => out.text += r"\{",
            '$' => out.text += r"\z",
            // Under the "C" collation, only ASCII's letters have another case.
            _ if !character.is_ascii() && character.is_alphabetic() => out.text += &format!("(?-i:{character})"),
            _ => {
                out.has_groups |= character == '(' && !ahead.starts_with('?');
                out.has_choice |= character == '|';
                out.is_lazy |= "*+?}".contains(character) && ahead.starts_with('?');
                out.text.push(character);
            }
        }
    }
    Some(out)
}

struct RegexPattern {
    first: Regex,
    /// The pattern tied to the text's end. It is present where the first match found may not be the longest.
    whole: Option<Regex>,
}

impl RegexPattern {
    fn get(pattern: &str, flags: &str) -> Result<Rc<RegexPattern>> {
        thread_local!(static COMPILED: RefCell<[HashMap<String, Rc<RegexPattern>>; 2]> = RefCell::default());
        if let Some(flag) = flags.chars().find(|flag| !"gic".contains(*flag)) {
            return Err(Error::run(format!("the regular expression flag `{flag}` runs only in PostgreSQL")));
        }
        let ignore_case = flags.rfind('i') > flags.rfind('c');
        COMPILED.with_borrow_mut(|compiled| {
            let compiled = &mut compiled[usize::from(ignore_case)];
            if let Some(known) = compiled.get(pattern) {
                return Ok(known.clone());
            }
            if compiled.len() > 1000 {
                compiled.clear();
            }
            let new = Rc::new(RegexPattern::compile(pattern, ignore_case)?);
            compiled.insert(pattern.into(), new.clone());
            Ok(new)
        })
    }

    fn compile(pattern: &str, ignore_case: bool) -> Result<RegexPattern> {
        let refused = |why: &str| Error::run(format!("the regular expression {} {why}", quoted(pattern)));
        let portable = portable(pattern).ok_or_else(|| refused("uses syntax that runs only in PostgreSQL"))?;
        let build = |start, end| {
            let flags = if ignore_case { "si" } else { "s" };
            Regex::new(&format!("{start}(?{flags}:{}){end}", portable.text)).map_err(|_| refused("is not valid"))
        };
        let whole = (portable.has_choice && !portable.is_lazy).then(|| build("", r"\z")).transpose()?;
        Ok(RegexPattern { first: build("", "")?, whole })
    }

    /// Returns the leftmost match at or after `from`, and where it starts.
    fn find<'a>(&self, text: &'a str, from: usize) -> Option<(usize, Captures<'a>)> {
        let first = self.first.captures_at(text, from)?;
        let found = first.get_match();
        let longer = self.whole.as_ref().and_then(|whole| {
            // A `$` in the pattern must not match where the text was merely cut.
            let shortest =
                if self.first.as_str().contains(r"\z") { text.len().max(found.end() + 1) } else { found.end() + 1 };
            let ends = (shortest..=text.len()).rev().filter(|end| text.is_char_boundary(*end));
            ends.filter_map(|end| whole.captures_at(&text[..end], found.start()))
                .find(|groups| groups.get_match().start() == found.start())
        });
        Some((found.start(), longer.unwrap_or(first)))
    }

    fn replace(&self, text: &str, replacement: &str, all: bool) -> String {
        let mut out = String::new();
        let mut copied = 0;
        let mut from = 0;
        while let Some((start, groups)) = (from <= text.len()).then(|| self.find(text, from)).flatten() {
            out += &text[copied..start];
            expand(replacement, &groups, &mut out);
            copied = groups.get_match().end();
            from =
                if copied > start { copied } else { copied + text[copied..].chars().next().map_or(1, char::len_utf8) };
            if !all {
                break;
            }
        }
        out + &text[copied..]
    }
}

fn expand(replacement: &str, groups: &Captures, out: &mut String) {
    let mut rest = replacement.chars().peekable();
    while let Some(character) = rest.next() {
        match rest.next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
            Some('\\') | None => out.push(character),
            Some(group) => {
                *out += groups.get(group.to_digit(10).unwrap_or(0) as usize).map_or("", |found| found.as_str())
            }
        }
    }
}

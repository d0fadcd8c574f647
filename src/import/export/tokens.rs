//! Splits Data Services' language into tokens. A group in parentheses is one token.

use std::sync::LazyLock;

use regex::Regex;

use crate::error::{Error, Result};
use crate::plan::parse::DEEPEST_NESTING;

#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    Word(String),
    /// A name in double quotes.
    Quoted(String),
    Text(String),
    Number(String),
    /// A variable's name, without its first `$`.
    Variable(String),
    Sign(String),
    Group(Vec<Token>),
}

impl Token {
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Token::Word(text) | Token::Sign(text) if text.eq_ignore_ascii_case(wanted))
    }

    pub fn name(&self) -> Option<&str> {
        if let Token::Word(name) | Token::Quoted(name) | Token::Variable(name) = self { Some(name) } else { None }
    }

    pub fn group(&self) -> Option<&[Token]> {
        if let Token::Group(inner) = self { Some(inner) } else { None }
    }
}

/// Splits the tokens at each separator, and leaves out empty parts.
pub fn parts<'t>(tokens: &'t [Token], separator: &str) -> Vec<&'t [Token]> {
    tokens.split(|token| token.is(separator)).filter(|part| !part.is_empty()).collect()
}

/// Removes the backslash before a quote or a backslash. Any other backslash stays, as in a Windows path.
fn unescaped(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\\([\\'"])"#).expect("a valid pattern"));
    ESCAPE.replace_all(text, "$1").into()
}

pub fn read(text: &str) -> Result<Vec<Token>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?s)#[^\n]*|'(?:[^'\\]|\\.)*'|"[^"]*"|\$*[\p{L}_][\w$]*|[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?|::|\|\||[<>!=]=|<>|\S"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    let mistake =
        |at: usize, what: &str| Error::project(format!("line {}: {what}", text[..at].matches('\n').count() + 1));
    let mut tokens = Vec::new();
    let mut outer = Vec::new();
    for found in TOKEN.find_iter(text) {
        let written = found.as_str();
        let inside = || &written[1..written.len() - 1];
        let token = match written.chars().next().unwrap_or('#') {
            '#' => continue,
            '\'' | '"' if written.len() == 1 => return Err(mistake(found.start(), "a quote is not closed")),
            '\'' => Token::Text(unescaped(inside())),
            '"' => Token::Quoted(inside().into()),
            '(' if outer.len() >= DEEPEST_NESTING => {
                let what = format!("parentheses nest more than {DEEPEST_NESTING} levels deep, which is the limit");
                return Err(mistake(found.start(), &what));
            }
            '(' => {
                outer.push((std::mem::take(&mut tokens), found.start()));
                continue;
            }
            ')' => {
                let (before, _) = outer.pop().ok_or_else(|| mistake(found.start(), "this `)` closes nothing"))?;
                Token::Group(std::mem::replace(&mut tokens, before))
            }
            '$' => Token::Variable(written[1..].into()),
            '0'..='9' => Token::Number(written.into()),
            first if first == '_' || first.is_alphabetic() => Token::Word(written.into()),
            _ => Token::Sign(written.into()),
        };
        tokens.push(token);
    }
    outer.pop().map_or(Ok(tokens), |(_, start)| Err(mistake(start, "this `(` is not closed")))
}

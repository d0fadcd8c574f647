//! Cuts a script into statements, and finds the text that tokens stand for.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::ast::DollarQuotedString;
use sqlparser::dialect::{Dialect, PostgreSqlDialect};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::{Error, Result};
use crate::plan::parse::{is_too_deep, too_deep};

/// Finds a password in a connection string, in a URL, or in a statement that is itself quoted.
static PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(password|pwd)\s*(=|e?')|://[^/\s:]*:\S*@").expect("a valid pattern"));

pub struct Tokens<'t> {
    text: &'t str,
    pub tokens: Vec<TokenWithSpan>,
    /// Where each token starts in the text.
    starts: Vec<usize>,
}

impl<'t> Tokens<'t> {
    pub fn of(text: &'t str, dialect: &dyn Dialect) -> Result<Tokens<'t>> {
        let tokens = Tokenizer::new(dialect, text).tokenize_with_location();
        let tokens =
            tokens.map_err(|error| Error::project(format!("line {}: {}", error.location.line, error.message)))?;
        let mut characters = text.chars();
        let mut at = Location::new(1, 1);
        let mut offset = 0;
        let start = |token: &TokenWithSpan| {
            while at < token.span.start
                && let Some(character) = characters.next()
            {
                let ends_line = character == '\n';
                at = if ends_line { Location::new(at.line + 1, 1) } else { Location::new(at.line, at.column + 1) };
                offset += character.len_utf8();
            }
            offset
        };
        Ok(Tokens { text, starts: tokens.iter().map(start).collect(), tokens })
    }

    /// Returns the text of the tokens `first..end`, with its comments and without surrounding blanks.
    pub fn text(&self, first: usize, end: usize) -> &'t str {
        let offset = |index: usize| self.starts.get(index).copied().unwrap_or(self.text.len());
        self.text[offset(first)..offset(end.max(first))].trim()
    }
}

pub struct WrittenStatement<'t> {
    pub text: &'t str,
    pub line: u64,
    /// The statement's names and keywords, in lower case.
    pub words: Vec<String>,
    /// Whether the statement is a block of other statements, or a client's command such as `\copy`.
    pub is_foreign: bool,
    pub has_password: bool,
}

impl WrittenStatement<'_> {
    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.words.iter().take(words.len()).eq(words)
    }

    /// Returns how `word` changes the depth of BEGIN and END. A `begin` that starts a transaction does not count.
    fn nesting(&self, word: &str, depth: usize) -> isize {
        let previous = self.words.last().map_or("", String::as_str);
        let is_routine = || {
            let routines = ["procedure", "function", "trigger", "event", "package"];
            self.starts_with(&["create"]) && self.words.iter().take(6).any(|word| routines.contains(&word.as_str()))
        };
        match word {
            "transaction" | "tran" | "work" | "isolation" | "read" | "deferred" | "immediate" | "exclusive"
                if self.words == ["begin"] =>
            {
                0
            }
            "begin" if self.words == ["begin"] => 2,
            _ if self.words == ["begin"] => 1,
            "begin" if depth > 0 || is_routine() || self.starts_with(&["declare"]) || self.starts_with(&["if"]) => 1,
            "case" if depth > 0 && previous != "end" => 1,
            "end" if depth > 0 => -1,
            "if" | "loop" | "while" | "repeat" if previous == "end" && self.is_foreign => 1,
            _ => 0,
        }
    }
}

pub fn statements(script: &str) -> Result<Vec<WrittenStatement<'_>>> {
    let all = Tokens::of(script, &PostgreSqlDialect {})?;
    let mut statements = Vec::new();
    let mut next = 0;
    let is_start = |token: &TokenWithSpan| !matches!(token.token, Token::Whitespace(_) | Token::SemiColon);
    while let Some(first) = (next..all.tokens.len()).find(|index| is_start(&all.tokens[*index])) {
        let line = all.tokens[first].span.start.line;
        let is_command = all.tokens[first] == Token::Backslash;
        let mut statement =
            WrittenStatement { text: "", line, words: vec![], is_foreign: is_command, has_password: false };
        let mut depth = 0usize;
        next = first;
        while let Some(token) = all.tokens.get(next) {
            let follows = |word: &str| statement.words.last().is_some_and(|last| last == word);
            match &token.token {
                _ if is_command && token.span.start.line > line => break,
                Token::SemiColon if depth == 0 => break,
                Token::SingleQuotedString(text)
                | Token::EscapedStringLiteral(text)
                | Token::NationalStringLiteral(text)
                | Token::UnicodeStringLiteral(text)
                | Token::DollarQuotedString(DollarQuotedString { value: text, .. }) => {
                    statement.has_password |= follows("password") || PASSWORD.is_match(text);
                }
                Token::Word(word) => {
                    let word = word.value.to_lowercase();
                    statement.has_password |= follows("identified");
                    depth = depth.saturating_add_signed(statement.nesting(&word, depth));
                    statement.is_foreign |= depth > 0;
                    statement.words.push(word);
                }
                _ => {}
            }
            next += 1;
        }
        if is_too_deep(&all.tokens[first..next]) {
            return Err(too_deep().context(format!("line {line}")));
        }
        statements.push(WrittenStatement { text: all.text(first, next), ..statement });
    }
    Ok(statements)
}

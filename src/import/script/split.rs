//! Cuts a script into statements, and finds the text that tokens stand for.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::ast::DollarQuotedString;
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::blocks;
use super::dialect::{ScriptDialect, is_among};
use crate::error::{Error, Result};
use crate::plan::parse::{is_too_deep, too_deep};

/// Finds a password in a connection string, in a URL, or in a statement that is itself quoted.
static PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(password|pwd)\s*(=|e?')|://[^/\s:]*:\S*@").expect("a valid pattern"));

/// The commands of SQL*Plus, which end with their line.
const LINE_COMMANDS: &str = "prompt spool whenever set define rem exec execute show exit";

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

    /// Returns the keyword or unquoted name at `index` in lower case, or nothing for any other token.
    pub fn word(&self, index: usize) -> String {
        match self.tokens.get(index).map(|token| &token.token) {
            Some(Token::Word(word)) if word.quote_style.is_none() => word.value.to_lowercase(),
            _ => String::new(),
        }
    }

    /// Returns the positions in `first..end` that hold neither a blank nor a comment.
    pub fn significant(&self, first: usize, end: usize) -> impl Iterator<Item = usize> {
        (first..end).filter(|index| !matches!(self.tokens[*index].token, Token::Whitespace(_)))
    }

    /// Returns whether the token is a `GO` or a `/` on a line of its own.
    fn ends_batch(&self, index: usize, dialect: ScriptDialect) -> bool {
        use ScriptDialect::*;
        let is_slash = self.tokens[index] == Token::Div && matches!(dialect, Oracle | Unsaid);
        let is_go = matches!(dialect, Mssql | Unsaid) && self.word(index) == "go";
        let line = self.tokens[index].span.start.line;
        let is_beside =
            |other: usize| self.tokens[other].span.start.line == line && self.tokens[other] != Token::SemiColon;
        let earlier = || (0..index).rev().find(|other| self.significant(*other, other + 1).count() == 1);
        let later = || self.significant(index + 1, self.tokens.len()).next();
        // Without a dialect, a lone `/` inside a statement may as well be a division.
        let may_divide =
            || is_slash && dialect == Unsaid && earlier().is_some_and(|other| self.tokens[other] != Token::SemiColon);
        (is_slash || is_go) && !earlier().is_some_and(is_beside) && !later().is_some_and(is_beside) && !may_divide()
    }

    /// Returns the text with the words replaced for which `replacement` gives something.
    pub fn with_words(&self, mut replacement: impl FnMut(&str) -> Option<String>) -> String {
        let ends = self.starts.iter().skip(1).copied().chain([self.text.len()]);
        let pieces = self.starts.iter().zip(ends).zip(&self.tokens).map(|((start, end), token)| {
            let replaced = if let Token::Word(word) = &token.token { replacement(&word.value) } else { None };
            replaced.unwrap_or_else(|| self.text[*start..end].into())
        });
        pieces.collect()
    }
}

#[derive(Default)]
pub struct WrittenStatement {
    pub text: String,
    pub line: u64,
    /// The statement's names and keywords, in lower case.
    pub words: Vec<String>,
    /// Whether the statement is a block of other statements, or a client's command such as `\copy`.
    pub is_foreign: bool,
    pub has_password: bool,
    /// Why the statement cannot be taken out of its block as it is. This completes "this statement".
    pub doubt: Option<String>,
}

impl WrittenStatement {
    pub fn of(all: &Tokens, first: usize, end: usize) -> WrittenStatement {
        let line = all.tokens[first].span.start.line;
        let mut statement = WrittenStatement { text: all.text(first, end).into(), line, ..Default::default() };
        for token in &all.tokens[first..end] {
            let follows = |word: &str| statement.words.last().is_some_and(|last| last == word);
            match &token.token {
                Token::SingleQuotedString(text)
                | Token::DoubleQuotedString(text)
                | Token::EscapedStringLiteral(text)
                | Token::NationalStringLiteral(text)
                | Token::UnicodeStringLiteral(text)
                | Token::DollarQuotedString(DollarQuotedString { value: text, .. }) => {
                    statement.has_password |= follows("password") || follows("secret") || PASSWORD.is_match(text);
                }
                Token::QuoteDelimitedStringLiteral(text) => statement.has_password |= PASSWORD.is_match(&text.value),
                Token::Word(word) => {
                    let is_of_user = statement.words.get(1).is_some_and(|second| second == "user");
                    statement.has_password |= follows("identified") || (is_of_user && follows("password"));
                    statement.words.push(word.value.to_lowercase());
                }
                _ => {}
            }
        }
        statement
    }

    pub fn first_word(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        self.words.iter().take(words.len()).eq(words)
    }

    /// Returns whether the statement creates one of these kinds of object.
    pub fn creates(&self, kinds: &str) -> bool {
        let mut rest = self.words.iter().skip(1).skip_while(|word| is_among(word, "or replace alter editionable"));
        self.first_word() == "create" && rest.next().is_some_and(|kind| is_among(kind, kinds))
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
            "begin"
                if depth > 0
                    || is_routine()
                    || self.words == ["do"]
                    || self.starts_with(&["declare"])
                    || self.starts_with(&["if"]) =>
            {
                1
            }
            "case" if depth > 0 && previous != "end" => 1,
            "end" if depth > 0 => -1,
            "if" | "loop" | "while" | "repeat" if previous == "end" && self.is_foreign => 1,
            _ => 0,
        }
    }
}

/// Finds where the statement that starts at `first` ends, and whether it is a block or a client's command.
fn extent(all: &Tokens, first: usize, dialect: ScriptDialect) -> (usize, bool) {
    let line = all.tokens[first].span.start.line;
    let is_oracle = dialect == ScriptDialect::Oracle;
    let is_client_command = all.tokens[first] == Token::Backslash || (is_oracle && all.tokens[first] == Token::AtSign);
    let ends_with_line = is_client_command || (is_oracle && is_among(&all.word(first), LINE_COMMANDS));
    let mut so_far = WrittenStatement { is_foreign: is_client_command, ..Default::default() };
    let mut depth = 0usize;
    for index in first..all.tokens.len() {
        let is_plsql =
            || is_among(so_far.first_word(), "declare begin") || so_far.creates("procedure function package trigger");
        match &all.tokens[index].token {
            _ if all.ends_batch(index, dialect) => return (index, so_far.is_foreign),
            _ if ends_with_line && all.tokens[index].span.start.line > line => return (index, so_far.is_foreign),
            Token::SemiColon if dialect == ScriptDialect::Mssql => {}
            Token::SemiColon if is_oracle && is_plsql() => so_far.is_foreign = true,
            Token::SemiColon if depth == 0 => return (index, so_far.is_foreign),
            Token::Word(word) if dialect != ScriptDialect::Mssql => {
                let word = word.value.to_lowercase();
                depth = depth.saturating_add_signed(so_far.nesting(&word, depth));
                so_far.is_foreign |= depth > 0;
                so_far.words.push(word);
            }
            _ => {}
        }
    }
    (all.tokens.len(), so_far.is_foreign)
}

pub fn statements(script: &str, dialect: ScriptDialect) -> Result<Vec<WrittenStatement>> {
    let all = Tokens::of(script, dialect.grammar())?;
    let mut statements = Vec::new();
    let mut next = 0;
    let mut has_procedure = false;
    let is_start = |index: &usize| all.tokens[*index] != Token::SemiColon && !all.ends_batch(*index, dialect);
    while let Some(first) = all.significant(next, all.tokens.len()).find(is_start) {
        let (end, is_foreign) = extent(&all, first, dialect);
        let mut statement = WrittenStatement { is_foreign, ..WrittenStatement::of(&all, first, end) };
        if all.tokens[first..end].split(|token| *token == Token::SemiColon).any(is_too_deep) {
            return Err(too_deep().context(format!("line {}", statement.line)));
        }
        if has_procedure && statement.first_word() == "call" {
            statement.doubt = Some("may call a procedure whose loads are now flows".into());
        }
        has_procedure |= statement.creates("procedure");
        statements.extend(blocks::opened(statement, &all, first..end, dialect));
        next = end;
    }
    Ok(statements)
}

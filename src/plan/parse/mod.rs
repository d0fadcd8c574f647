//! SQL text from a project file to a syntax tree, keeping the way back to the file.

mod grammar;
mod tokens;

use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex::Regex;
use sqlparser::ast::{self, Visit, Visitor};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Location, Token};

pub use tokens::is_too_deep;

use super::catalog::Name;
use crate::error::{Error, Result, Span};
use grammar::FlowGrammar;

/// SQL may have this many levels of brackets, calls and subqueries, or operators in one chain.
pub const DEEPEST_NESTING: usize = 5000;

#[derive(Clone, Debug)]
pub struct SqlText {
    pub text: String,
    /// The YAML value that holds the text. Downflow's own formulas have none.
    pub span: Option<Span>,
}

pub fn too_deep() -> Error {
    Error::project(format!("the SQL is nested more than {DEEPEST_NESTING} levels deep, which is the limit"))
        .hint("split it into several steps")
}

impl SqlText {
    /// SQL that downflow writes for a value of the project. Its mistakes are shown where that value starts.
    pub fn written_for(span: &Span, text: String) -> SqlText {
        SqlText { text, span: Some(Span { file: span.file.clone(), range: span.range.start..span.range.start }) }
    }

    pub fn query(&self) -> Result<Box<ast::Query>> {
        self.parse(|parser| parser.parse_query())
    }

    pub fn expr(&self) -> Result<ast::Expr> {
        self.parse(|parser| parser.parse_expr())
    }

    /// Parses the text as the keys of an ORDER BY.
    pub fn sort_keys(&self) -> Result<Vec<ast::OrderByExpr>> {
        self.parse(|parser| parser.parse_comma_separated(Parser::parse_order_by_expr))
    }

    pub fn data_type(&self) -> Result<ast::DataType> {
        self.parse(|parser| parser.parse_data_type())
    }

    fn parse<T>(&self, read: impl FnOnce(&mut Parser) -> Result<T, ParserError>) -> Result<T> {
        let parsed = tokens::read(&self.text).and_then(|tokens| {
            let parser = Parser::new(&FlowGrammar).with_recursion_limit(DEEPEST_NESTING);
            let mut parser = parser.with_tokens_with_locations(tokens);
            let parsed = read(&mut parser)?;
            while parser.consume_token(&Token::SemiColon) {}
            parser.expect_token(&Token::EOF).map(|_| parsed)
        });
        parsed.map_err(|error| self.syntax_error(error))
    }

    fn syntax_error(&self, error: ParserError) -> Error {
        static PLACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r" at Line: (\d+), Column: (\d+)").expect("a valid pattern"));
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return self.blame(too_deep(), tokenizer::Span::empty());
        };
        let place = PLACE
            .captures(&message)
            .and_then(|place| Some(Location::new(place[1].parse().ok()?, place[2].parse().ok()?)));
        let place = place.unwrap_or(Location::new(self.text.trim_end().lines().count() as u64, u32::MAX.into()));
        let message = PLACE.replace(&message, "").replace("Expected: ", "expected ").replace("found: ", "found ");
        let error = Error::project(format!("invalid SQL: {}", message.replace("EOF", "the end of the query")));
        self.blame(error, tokenizer::Span::new(place, place))
    }

    pub fn blame(&self, error: Error, place: tokenizer::Span) -> Error {
        match self.locate(place) {
            Some(span) => error.at(&span),
            None => error,
        }
    }

    /// Finds `place` in the file. YAML folds, indents and escapes text, but keeps visible characters in order.
    fn locate(&self, place: tokenizer::Span) -> Option<Span> {
        let whole = self.span.as_ref()?;
        if place.start.line == 0 || whole.range.is_empty() {
            return Some(whole.clone());
        }
        let start = self.offset(place.start);
        let end = self.offset(place.end);
        let mut written = whole.file.text.get(whole.range.start..)?.char_indices();
        let mut range = whole.range.start..whole.range.start;
        for (offset, wanted) in self.text.char_indices().filter(|(_, character)| !character.is_whitespace()) {
            if offset >= end && offset > start {
                break;
            }
            let Some((found, _)) = written.find(|(_, character)| *character == wanted) else {
                return Some(whole.clone());
            };
            range.end = whole.range.start + found + wanted.len_utf8();
            if offset <= start {
                range.start = whole.range.start + found;
            }
        }
        Some(Span { file: whole.file.clone(), range })
    }

    /// Returns the position in bytes.
    pub fn offset(&self, place: Location) -> usize {
        let mut lines = self.text.split_inclusive('\n');
        let before: usize = lines.by_ref().take((place.line as usize).saturating_sub(1)).map(str::len).sum();
        let within = lines.next().unwrap_or("").chars().take((place.column as usize).saturating_sub(1));
        before + within.map(char::len_utf8).sum::<usize>()
    }

    /// The names in FROM clauses, less those of the query's own CTEs. Empty if the text does not parse.
    pub fn table_names(&self) -> Vec<Vec<Name>> {
        let mut finder = self.names();
        finder
            .tables
            .retain(|parts| !matches!(parts.as_slice(), [only] if finder.ctes.iter().any(|cte| only.matches(cte))));
        finder.tables
    }

    /// The names of the functions that are called. Empty if the text does not parse.
    pub fn function_names(&self) -> Vec<Vec<Name>> {
        self.names().functions
    }

    fn names(&self) -> NameFinder {
        let mut finder = NameFinder::default();
        if self.query().map(|query| query.visit(&mut finder)).is_err() {
            _ = self.expr().map(|expr| expr.visit(&mut finder));
        }
        finder
    }
}

#[derive(Default)]
struct NameFinder {
    tables: Vec<Vec<Name>>,
    ctes: Vec<String>,
    functions: Vec<Vec<Name>>,
}

impl Visitor for NameFinder {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.ctes.extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| name(&cte.alias.name).folded()));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::Function(call) = expr {
            self.functions.push(names(&call.name));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ast::ObjectName) -> ControlFlow<()> {
        self.tables.push(names(relation));
        ControlFlow::Continue(())
    }
}

impl Name {
    /// Writes the name as a query must, so also in quotes if it is a reserved word or no word at all.
    pub fn in_sql(&self) -> String {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^[\p{L}_][\p{L}0-9_]*$").expect("a valid pattern"));
        let is_unreserved = || {
            let sql = SqlText { text: format!("select {self}, {self}.a from {self} {self}"), span: None };
            let has_columns = |select: &ast::Select| {
                use ast::{Expr::CompoundIdentifier, Expr::Identifier, SelectItem::UnnamedExpr};
                matches!(select.projection[..], [UnnamedExpr(Identifier(_)), UnnamedExpr(CompoundIdentifier(_))])
            };
            sql.query().is_ok_and(|query| query.body.as_select().is_some_and(has_columns))
        };
        if self.quoted || WORD.is_match(&self.text) && is_unreserved() {
            self.to_string()
        } else {
            Name::exact(self.folded()).to_string()
        }
    }
}

pub fn name(ident: &ast::Ident) -> Name {
    Name { text: ident.value.clone(), quoted: ident.quote_style.is_some() }
}

pub fn names(object: &ast::ObjectName) -> Vec<Name> {
    object.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(name).collect()
}

/// Splits `a.b."c.d"` as typed in a YAML value, where a part needs quotes only if it holds a dot.
pub fn dotted_name(text: &str) -> Option<Vec<Name>> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^(?:"((?:[^"]|"")+)"|([^."\s]+))(\.|$)"#).expect("a valid pattern"));
    let mut parts = Vec::new();
    let mut rest = text.trim();
    loop {
        let part = PART.captures(rest)?;
        parts.push(
            part.get(1)
                .map_or_else(|| Name::loose(&part[2]), |quoted| Name::exact(quoted.as_str().replace("\"\"", "\""))),
        );
        if part[3].is_empty() {
            return Some(parts);
        }
        rest = &rest[part[0].len()..];
    }
}

/// Whether a FROM clause in `node` has this one-part name.
pub fn mentions(node: &impl Visit, table: &str) -> bool {
    let mut finder = NameFinder::default();
    _ = node.visit(&mut finder);
    finder.tables.iter().any(|parts| matches!(parts.as_slice(), [only] if only.matches(table)))
}

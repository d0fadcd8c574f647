//! What one statement of a script does.

use itertools::Itertools;
use sqlparser::ast::{self, SetExpr};
use sqlparser::dialect::{Dialect, MySqlDialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::split::{Tokens, WrittenStatement};
use crate::plan::catalog::Name;
use crate::plan::parse::{self, DEEPEST_NESTING};

/// A query, with the names that its columns get.
pub struct ScriptQuery {
    pub text: String,
    pub columns: Vec<Name>,
}

pub struct ScriptLoad {
    pub table: Vec<Name>,
    pub creates: bool,
    pub is_temporary: bool,
    /// The key of an ON CONFLICT clause that updates all other columns. It is empty without such a clause.
    pub key: Vec<Name>,
    pub ctes: Vec<(Name, ScriptQuery)>,
    pub query: ScriptQuery,
    /// Whether the query's own column names already match the statement's column list.
    pub is_named: bool,
    /// Whether the statement parses only in MySQL's dialect, so that its query must be a `native:` step.
    pub is_native: bool,
}

pub enum ScriptAction {
    Load(Box<ScriptLoad>),
    Empty(Vec<Name>),
    Drop(Vec<Name>),
    Create(Vec<Name>, Vec<Name>),
    Other,
}

struct StatementReader<'a> {
    parser: Parser<'a>,
    tokens: Tokens<'a>,
    is_native: bool,
}

pub fn action(statement: &WrittenStatement) -> ScriptAction {
    let read = |dialect: &dyn Dialect, is_native| {
        let tokens = Tokens::of(statement.text, dialect).ok()?;
        let parser = Parser::new(dialect).with_recursion_limit(DEEPEST_NESTING);
        let mut reader =
            StatementReader { parser: parser.with_tokens_with_locations(tokens.tokens.clone()), tokens, is_native };
        reader.action().filter(|_| reader.parser.peek_token() == Token::EOF)
    };
    read(&PostgreSqlDialect {}, false).or_else(|| read(&MySqlDialect {}, true)).unwrap_or(ScriptAction::Other)
}

fn output_names(query: &ast::Query) -> Option<Vec<String>> {
    let name = |item: &ast::SelectItem| match item {
        ast::SelectItem::ExprWithAlias { alias: name, .. }
        | ast::SelectItem::UnnamedExpr(ast::Expr::Identifier(name)) => Some(parse::name(name).folded()),
        ast::SelectItem::UnnamedExpr(ast::Expr::CompoundIdentifier(parts)) => Some(parse::name(parts.last()?).folded()),
        _ => None,
    };
    query.body.as_select()?.projection.iter().map(name).collect()
}

fn only_reads(query: &ast::Query) -> bool {
    !matches!(*query.body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_))
}

impl StatementReader<'_> {
    fn takes(&mut self, keywords: &[Keyword]) -> bool {
        self.parser.parse_keywords(keywords)
    }

    fn expect(&mut self, keywords: &[Keyword]) -> Option<()> {
        self.takes(keywords).then_some(())
    }

    fn table(&mut self) -> Option<Vec<Name>> {
        self.parser.parse_object_name(false).ok().map(|name| parse::names(&name))
    }

    fn name(&mut self) -> Option<Name> {
        self.parser.parse_identifier().ok().map(|name| parse::name(&name))
    }

    /// Reads a list of columns in parentheses. Returns an empty list if none comes next.
    fn column_list(&mut self) -> Vec<Name> {
        let list =
            self.parser.maybe_parse(|parser| parser.parse_parenthesized_column_list(IsOptional::Optional, false));
        list.ok().flatten().iter().flatten().map(parse::name).collect()
    }

    fn query(&mut self, columns: Vec<Name>) -> Option<(ScriptQuery, Box<ast::Query>)> {
        let first = self.parser.index();
        let parsed = self.parser.parse_query().ok().filter(|query| only_reads(query))?;
        Some((ScriptQuery { text: self.tokens.text(first, self.parser.index()).into(), columns }, parsed))
    }

    /// Reads the CTEs of a WITH clause. A recursive or native WITH is left as part of its query.
    fn ctes(&mut self) -> Option<Vec<(Name, ScriptQuery)>> {
        let mut ctes = Vec::new();
        let is_recursive =
            matches!(self.parser.peek_nth_token(1).token, Token::Word(word) if word.keyword == RECURSIVE);
        let mut goes_on = !self.is_native && !is_recursive && self.takes(&[WITH]);
        while goes_on {
            let name = self.name()?;
            let columns = self.column_list();
            self.expect(&[AS])?;
            _ = self.takes(&[NOT, MATERIALIZED]) || self.takes(&[MATERIALIZED]);
            self.parser.expect_token(&Token::LParen).ok()?;
            ctes.push((name, self.query(columns)?.0));
            self.parser.expect_token(&Token::RParen).ok()?;
            goes_on = self.parser.consume_token(&Token::Comma);
        }
        Some(ctes)
    }

    fn load(&mut self, table: Vec<Name>, columns: Vec<Name>) -> Option<ScriptLoad> {
        let ctes = self.ctes()?;
        let (query, parsed) = self.query(columns)?;
        let is_named = output_names(&parsed) == Some(query.columns.iter().map(Name::folded).collect());
        let is_native = self.is_native;
        let key = vec![];
        let load = ScriptLoad { table, creates: false, is_temporary: false, key, ctes, query, is_named, is_native };
        (!matches!(*parsed.body, SetExpr::Values(_))).then_some(load)
    }

    fn conflict_key(&mut self, columns: &[Name]) -> Option<Vec<Name>> {
        let key = self.column_list();
        let mut set = Vec::new();
        self.expect(&[DO, UPDATE, SET])?;
        while set.is_empty() || self.parser.consume_token(&Token::Comma) {
            let column = self.name()?.folded();
            self.parser.expect_token(&Token::Eq).ok()?;
            self.table()?.iter().map(Name::folded).eq(["excluded", column.as_str()]).then_some(())?;
            set.push(column);
        }
        let named = key.iter().map(Name::folded).chain(set).sorted().dedup();
        (!key.is_empty() && named.eq(columns.iter().map(Name::folded).sorted())).then_some(key)
    }

    fn action(&mut self) -> Option<ScriptAction> {
        if self.takes(&[TRUNCATE, TABLE]) || self.takes(&[TRUNCATE]) || self.takes(&[DELETE, FROM]) {
            return self.table().map(ScriptAction::Empty);
        }
        if self.takes(&[DROP, TABLE]) {
            self.takes(&[IF, EXISTS]);
            return self.table().map(ScriptAction::Drop);
        }
        if self.takes(&[CREATE]) {
            return self.create();
        }
        let outer = self.ctes()?;
        self.expect(&[INSERT, INTO])?;
        let table = self.table()?;
        let columns = self.column_list();
        let mut load = self.load(table, columns)?;
        load.ctes.splice(..0, outer);
        if self.takes(&[ON, CONFLICT]) {
            load.key = self.conflict_key(&load.query.columns)?;
        }
        load.ctes.iter().map(|(name, _)| name.folded()).all_unique().then_some(ScriptAction::Load(load.into()))
    }

    fn create(&mut self) -> Option<ScriptAction> {
        self.takes(&[OR, REPLACE]);
        let is_temporary = self.takes(&[TEMPORARY]) || self.takes(&[TEMP]);
        self.takes(&[UNLOGGED]);
        self.expect(&[TABLE])?;
        let only_once = self.takes(&[IF, NOT, EXISTS]);
        let table = self.table()?;
        let columns = self.column_list();
        if !self.takes(&[AS]) && self.parser.peek_token() == Token::LParen {
            let columns = self.parser.parse_columns().ok()?.0.iter().map(|column| parse::name(&column.name)).collect();
            return (!is_temporary).then_some(ScriptAction::Create(table, columns));
        }
        let load = ScriptLoad { creates: true, is_temporary, ..self.load(table, columns)? };
        self.takes(&[WITH, DATA]);
        (!only_once).then_some(ScriptAction::Load(load.into()))
    }
}

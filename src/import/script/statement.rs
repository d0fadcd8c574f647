//! What one statement of a script does.

use indexmap::IndexSet;
use itertools::Itertools;
use sqlparser::ast::{self, SetExpr};
use sqlparser::keywords::Keyword::{self, *};
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::action::not_converted;
use super::dialect::{ScriptDialect, is_among};
use super::review::Review;
use super::split::Tokens;
use super::translate::{self, Translator};
use crate::plan::catalog::Name;
use crate::plan::parse::{self, DEEPEST_NESTING};

const STORAGE_WORDS: &str = "logging nologging compress nocompress basic advanced for oltp query archive high low row \
    store parallel noparallel cache nocache monitoring tablespace storage pctfree pctused initrans maxtrans";

const MOVED_COLUMN: &str = "adds to a column that may be a date, which gives a timestamp in the new table. \
    If it is a date, cast the result to `date`";

/// A query, with the names that its columns get.
#[derive(Default)]
pub struct ScriptQuery {
    pub text: String,
    pub columns: Vec<Name>,
}

#[derive(Default)]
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
    /// Whether the query is left for its database to read, in a `native:` step.
    pub is_native: bool,
    /// What is left to do. Each entry completes "this statement".
    pub todo: IndexSet<String>,
    /// The constructs that are read as PostgreSQL's, though the script may be another database's.
    pub assumed: IndexSet<String>,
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
    dialect: ScriptDialect,
    is_native: bool,
    translator: Translator,
    review: Review,
}

pub fn read(text: &str, dialect: ScriptDialect, is_native: bool) -> Option<ScriptAction> {
    let tokens = Tokens::of(text, dialect.grammar()).ok()?;
    let mut respelled = tokens.tokens.clone();
    respelled.iter_mut().for_each(|token| translate::respell_name(&mut token.token, dialect));
    let parser =
        Parser::new(dialect.grammar()).with_recursion_limit(DEEPEST_NESTING).with_tokens_with_locations(respelled);
    let translator = Translator::new(dialect);
    let mut reader = StatementReader { parser, tokens, dialect, is_native, translator, review: Review::default() };
    let mut action = reader.action()?;
    if let ScriptAction::Load(load) = &mut action {
        if reader.takes(&[LOG]) && reader.next_word() == "errors" {
            load.todo.insert("has LOG ERRORS, but a flow fails on a bad row unless a check diverts it".into());
            while reader.parser.next_token() != Token::EOF {}
        }
        if !is_native && (reader.review.needs_native || !reader.translator.unknown.is_empty()) {
            let ScriptAction::Load(mut native) = read(text, dialect, true)? else { return None };
            let unknown = reader.translator.unknown.iter().join(", ");
            native.todo.extend((!unknown.is_empty()).then(|| not_converted(&unknown)));
            return Some(ScriptAction::Load(native));
        }
        if load.creates && reader.translator.has_moved_column {
            load.todo.insert(MOVED_COLUMN.into());
        }
        if dialect == ScriptDialect::Unsaid {
            load.assumed = reader.review.differing;
            load.todo
                .extend(reader.review.foreign.iter().map(|name| format!("has {name}, so import it with `--dialect`")));
        }
    }
    (reader.parser.peek_token() == Token::EOF).then_some(action)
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

    fn next_word(&self) -> String {
        self.parser.peek_token().to_string().to_lowercase()
    }

    /// Skips the words that say only how a new table is stored.
    fn skip_storage(&mut self) {
        loop {
            let word = self.next_word();
            let is_number = matches!(self.parser.peek_token().token, Token::Number(..));
            if !is_number && !is_among(&word, STORAGE_WORDS) {
                return;
            }
            self.parser.next_token();
            if word == "tablespace" {
                self.parser.next_token();
            } else if is_among(&word, "storage parallel") && self.parser.consume_token(&Token::LParen) {
                while !matches!(self.parser.next_token().token, Token::RParen | Token::EOF) {}
            }
        }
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
        let mut text = self.tokens.text(first, self.parser.index()).to_owned();
        if !self.is_native && self.dialect.is_translated() {
            text = self.translator.query(parsed.clone());
        } else if !self.is_native {
            self.review.query(&parsed);
        }
        Some((ScriptQuery { text, columns }, parsed))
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
            let (mut query, parsed) = self.query(columns)?;
            if query.columns.is_empty() {
                self.translator.declare(&name.text, &parsed);
            }
            // These databases need no RECURSIVE before a CTE that reads itself.
            if self.dialect.is_translated() && parse::mentions(&parsed, &name.text) {
                let list = query.columns.iter().map(Name::in_sql).join(", ");
                let list = if list.is_empty() { list } else { format!(" ({list})") };
                let name = name.in_sql();
                query.text = format!("with recursive {name}{list} as (\n{}\n)\nselect * from {name}", query.text);
            }
            ctes.push((name, query));
            self.parser.expect_token(&Token::RParen).ok()?;
            goes_on = self.parser.consume_token(&Token::Comma);
        }
        Some(ctes)
    }

    fn load(&mut self, table: Vec<Name>, columns: Vec<Name>) -> Option<ScriptLoad> {
        let ctes = self.ctes()?;
        let first = self.parser.index();
        let starts_query = is_among(&self.next_word(), "select with");
        let is_last_resort = self.is_native && self.dialect.is_translated();
        let read = self.query(columns.clone());
        let Some((query, parsed)) = read.filter(|_| !is_last_resort || is_among(&self.next_word(), "eof log with"))
        else {
            (starts_query && is_last_resort).then_some(())?;
            return Some(self.unparsed_load(table, columns, first));
        };
        let is_named = output_names(&parsed) == Some(query.columns.iter().map(Name::folded).collect());
        let mut load = ScriptLoad { table, ctes, query, is_named, is_native: self.is_native, ..ScriptLoad::default() };
        if load.table.len() > 2 || load.table.iter().any(|part| part.text.contains('@')) {
            load.todo.insert("names its table by way of another database, or of a variable".into());
        }
        (!matches!(*parsed.body, SetExpr::Values(_))).then_some(load)
    }

    /// Takes all the text from the token `first` on as a query that only its database can read.
    fn unparsed_load(&mut self, table: Vec<Name>, columns: Vec<Name>, first: usize) -> ScriptLoad {
        while self.parser.next_token() != Token::EOF {}
        let query = ScriptQuery { text: self.tokens.text(first, self.tokens.tokens.len()).into(), columns };
        ScriptLoad { table, query, is_native: true, ..ScriptLoad::default() }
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
        if self.takes(&[TRUNCATE, TABLE]) || self.takes(&[TRUNCATE]) {
            return self.table().map(ScriptAction::Empty);
        }
        if self.takes(&[DROP, TABLE]) {
            self.takes(&[IF, EXISTS]);
            let table = self.table()?;
            self.takes(&[PURGE]);
            return Some(ScriptAction::Drop(table));
        }
        if self.takes(&[CREATE]) {
            return self.create();
        }
        let outer = self.ctes()?;
        self.expect(&[INSERT])?;
        (self.takes(&[INTO]) || self.dialect == ScriptDialect::Mssql).then_some(())?;
        let table = self.table()?;
        if self.dialect == ScriptDialect::Mssql && self.parser.peek_nth_token(1) == Token::LParen && self.takes(&[WITH])
        {
            let hints = self.column_list();
            hints.iter().all(|hint| is_among(&hint.folded(), "tablock tablockx")).then_some(())?;
        }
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
        _ = self.parser.parse_one_of_keywords(&[UNLOGGED, COLUMN, ROW]);
        self.expect(&[TABLE])?;
        let only_once = self.takes(&[IF, NOT, EXISTS]);
        let table = self.table()?;
        let columns = self.column_list();
        self.skip_storage();
        if !self.takes(&[AS]) && self.parser.peek_token() == Token::LParen {
            let columns = self.parser.parse_columns().ok()?.0.iter().map(|column| parse::name(&column.name)).collect();
            self.skip_storage();
            return (!is_temporary).then_some(ScriptAction::Create(table, columns));
        }
        let load = ScriptLoad { creates: true, is_temporary, ..self.load(table, columns)? };
        self.takes(&[WITH, DATA]);
        (!only_once).then_some(ScriptAction::Load(load.into()))
    }
}

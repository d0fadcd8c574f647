//! Rewrites a query of Oracle, HANA or SQL Server into downflow's SQL. What no rule covers is recorded as unknown.

mod clauses;
mod collation;
mod dates;
mod expr;
mod functions;
mod pivot;
mod shown;
mod text;

use std::collections::HashMap;
use std::ops::ControlFlow;

pub use clauses::conjuncts;
use indexmap::IndexSet;
use shown::ShownType;
use sqlparser::ast::{self, Expr, Ident, VisitMut, VisitorMut};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::dialect::{ScriptDialect, is_among};

/// Some rules repeat an operand, so nested calls could grow without end.
const LONGEST_EXPRESSION: usize = 1 << 18;
const RESERVED: &str = "all and any array as asc between both by case cast check collate column constraint create cross \
    current_date default desc distinct do else end except exists false fetch for foreign from full grant group having in \
    inner intersect interval into is join lateral leading left like limit natural not null offset on only or order outer \
    primary references right rownum select some sysdate table then to top trailing true union unique user using values \
    when where window with";

/// What an expression is known to give. Without the tables, a column's kind is not known.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Number,
    /// A number that is certainly not of an integer type.
    Fraction,
    Date,
    /// A column whose name suggests a date.
    NamedAsDate,
    Interval,
    Unknown,
}

/// An expression in downflow's SQL that can stand as any operator's operand.
type Rewritten = (String, Kind);

pub struct Translator {
    dialect: ScriptDialect,
    /// The kinds of the expressions so far, by their new text.
    kinds: HashMap<String, Kind>,
    shown_types: HashMap<String, ShownType>,
    cte_columns: HashMap<String, Vec<Ident>>,
    has_sorted_query: bool,
    /// Whether a query selects a column that is moved by days or more.
    pub has_moved_column: bool,
    pub unknown: IndexSet<String>,
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Drops a name's quotes where they do not make its letter case count, and else gives it double quotes.
pub fn respell_name(token: &mut Token, dialect: ScriptDialect) {
    let Token::Word(word) = token else { return };
    if !dialect.is_translated() || word.quote_style.is_none() {
        return;
    }
    let is_plain = word.value.starts_with(char::is_alphabetic)
        && word.value.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        && !is_among(&word.value.to_lowercase(), RESERVED);
    let ignores_case = dialect == ScriptDialect::Mssql || !word.value.contains(char::is_lowercase);
    word.quote_style = (!is_plain || !ignores_case).then_some('"');
    word.keyword = Keyword::NoKeyword;
}

impl Translator {
    pub fn new(dialect: ScriptDialect) -> Translator {
        Translator {
            dialect,
            kinds: HashMap::new(),
            shown_types: HashMap::new(),
            has_moved_column: false,
            cte_columns: HashMap::new(),
            has_sorted_query: false,
            unknown: IndexSet::new(),
        }
    }

    pub fn query(&mut self, mut query: Box<ast::Query>) -> String {
        _ = VisitMut::visit(&mut query, self);
        format!("{query:#}")
    }

    /// Records the columns of a CTE that later queries may read.
    pub fn declare(&mut self, cte: &str, query: &ast::Query) {
        self.cte_columns.extend(pivot::column_names(&query.body).map(|columns| (cte.to_lowercase(), columns)));
    }

    fn is_oracle(&self) -> bool {
        self.dialect == ScriptDialect::Oracle
    }

    fn is_tsql(&self) -> bool {
        self.dialect == ScriptDialect::Mssql
    }

    fn kind(&self, sql: &str) -> Kind {
        self.kinds.get(sql).copied().unwrap_or(Kind::Unknown)
    }

    fn refuse_if(&mut self, is_there: bool, construct: &str) {
        if is_there {
            self.unknown.insert(construct.into());
        }
    }
}

impl VisitorMut for Translator {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<()> {
        self.query_clauses(query);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        self.select_clauses(select);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        self.has_moved_column |= self.selects_moved_column(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut ast::TableFactor) -> ControlFlow<()> {
        self.table(table);
        ControlFlow::Continue(())
    }

    fn pre_visit_order_by_expr(&mut self, key: &mut ast::OrderByExpr) -> ControlFlow<()> {
        if !self.is_oracle() {
            key.options.nulls_first.get_or_insert(key.options.sort != Some(ast::OrderBySort::Desc));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<()> {
        let is_odd = name.quote_style.is_none() && name.value.contains(['@', '#', '$']);
        self.refuse_if(is_odd || name.value.contains('"'), &format!("the name `{}`", name.value));
        name.quote_style = name.quote_style.map(|_| '"');
        ControlFlow::Continue(())
    }

    /// Replaces each expression by its new text, which a name without quotes prints unchanged.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        let rewritten =
            self.collate(expr).and_then(|()| self.expr(expr)).filter(|(sql, _)| sql.len() < LONGEST_EXPRESSION);
        let (sql, kind) = rewritten.unwrap_or_else(|| {
            self.unknown.insert(expr::description(expr));
            ("unknown".into(), Kind::Unknown)
        });
        self.kinds.insert(sql.clone(), kind);
        match self.shown_type(expr) {
            Some(shown) => self.shown_types.insert(sql.clone(), shown),
            None => self.shown_types.remove(&sql),
        };
        *expr = Expr::Identifier(Ident::new(sql));
        ControlFlow::Continue(())
    }
}

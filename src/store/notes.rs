//! What a catalog says beyond columns and keys: comments, views, users' functions, and ties between tables.

use std::collections::HashMap;

use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::{Dialect, GenericDialect};
use sqlparser::parser::Parser;

use super::Database;
use crate::error::{Error, Result};
use crate::plan::parse::DEEPEST_NESTING;
use crate::value::{Type, Value};

/// The queries for one kind of database. Each gives three texts, for the schema that stands for `$schema`.
pub struct CatalogQueries {
    /// Each row is a table, a column or else empty text, and its comment.
    pub comments: &'static [&'static str],
    /// Each row is a view, empty text, and the view's query or its `CREATE VIEW`.
    pub views: &'static [&'static str],
    /// Each row is the lower-case name of a function that may read tables, and two empty texts.
    pub functions: &'static [&'static str],
    /// Each row is a table, another of its schema that one of its foreign keys points to, and empty text.
    pub parents: &'static [&'static str],
    /// Each row is a partition, a table of its schema that it is a part of, and empty text.
    pub partitions: &'static [&'static str],
    /// What is declared for `$table`, as six texts: a kind, a constraint's name, a column, and the schema, table and
    /// column that a foreign key points to. See [`super::constraints`].
    pub constraints: Option<&'static str>,
    /// The objects of any schema that have one of `$names`, as five texts: a role, a schema, a name, any SQL that
    /// defines the object, and whatever else decides what it gives. See [`super::definitions`].
    pub definitions: Option<&'static str>,
    /// The columns of `$table`'s indexes in their order, as three texts: an index, `Y` if it is unique, and a column.
    pub indexes: Option<&'static str>,
    /// The names of the schema's indexes, where two tables cannot have one of the same name.
    pub index_names: Option<&'static str>,
    /// What is granted on `$table`, as a privilege and a role. A role that may use the schema has `USAGE`.
    pub grants: Option<&'static str>,
    /// The definition of `$table`, if that is a view.
    pub view: Option<&'static str>,
    pub grammar: &'static (dyn Dialect + Sync),
}

impl CatalogQueries {
    pub const NOTHING: CatalogQueries = CatalogQueries {
        comments: &[],
        views: &[],
        functions: &[],
        parents: &[],
        partitions: &[],
        constraints: None,
        definitions: None,
        indexes: None,
        index_names: None,
        grants: None,
        view: None,
        grammar: &GenericDialect,
    };

    /// Reads a query in the database's own dialect.
    pub fn parse(&self, sql: &str) -> Result<Box<Query>> {
        let parse = |grammar: &dyn Dialect| {
            Parser::new(grammar).with_recursion_limit(DEEPEST_NESTING).try_with_sql(sql)?.parse_statements()
        };
        // The generic grammar has some of each database's syntax that its own grammar lacks.
        let statements = parse(self.grammar).or_else(|error| parse(&GenericDialect).map_err(|_| error));
        match statements.map_err(|error| Error::run(error.to_string()))?.pop() {
            Some(Statement::Query(query)) => Ok(query),
            Some(Statement::CreateView(view)) => Ok(view.query),
            _ => Err(Error::run("it is not a query")),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Comments,
    Views,
    Functions,
    Parents,
    Partitions,
}

/// The third text of each row of a catalog query, keyed by the first two.
pub type Notes = HashMap<(String, String), String>;

/// Reads a schema's notes on one topic. A query that fails, as for lack of rights, adds nothing.
pub fn read(database: &dyn Database, schema: &str, topic: Topic) -> Notes {
    let queries = match topic {
        Topic::Comments => database.catalog_queries().comments,
        Topic::Views => database.catalog_queries().views,
        Topic::Functions => database.catalog_queries().functions,
        Topic::Parents => database.catalog_queries().parents,
        Topic::Partitions => database.catalog_queries().partitions,
    };
    let ask = |sql: &&str| {
        let schema = database.dialect().literal(&Value::from(schema), &Type::TEXT)?;
        database.rows(&sql.replace("$schema", &schema.to_string()), &[Type::TEXT; 3])
    };
    let rows = queries.iter().flat_map(ask).flatten();
    let texts = rows.map(|row| [0, 1, 2].map(|position| row[position].text().unwrap_or_default().to_owned()));
    texts.map(|[name, part, text]| ((name, part), text)).collect()
}

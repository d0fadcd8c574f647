//! What SQL in a database's own dialect rests on: the tables, views and functions that it names, and those that they
//! name in turn.
//!
//! No catalog records this for the body of a function, so names are found by their spelling. That may find more than
//! is used, which only costs a shortcut.

mod from_clauses;
mod mentions;
mod shape;

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Database;
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::value::{Type, Value};
use mentions::Mentions;

/// Without one of these words, a function's body reads no table.
const READING_WORDS: [&str; 5] = ["from", "join", "table", "update", "into"];
/// With one of these words, a function may put a statement together while it runs.
const DYNAMIC_WORDS: [&str; 4] = ["execute", "prepare", "call", "dblink"];
/// With one of these words, two readings of a query may pick different rows.
const PICKING_WORDS: [&str; 6] = ["limit", "offset", "fetch", "over", "distinct", "tablesample"];
/// The words that read the clock or the session, and that not every catalog lists as functions.
const VARYING_WORDS: &str = "now today tomorrow yesterday sysdate current_date current_time current_timestamp \
    localtime localtimestamp curdate curtime utc_date utc_time utc_timestamp rand random_bytes nextval lastval rownum";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
enum DefinitionKind {
    Table,
    View,
    /// A table's row security policy, if it applies to this user or may apply to a view's owner.
    Policy,
    /// A table's column that is computed when it is read.
    Column,
    /// A function that is declared to depend on its arguments alone.
    Function,
    /// A function whose result may differ for the same arguments.
    Varying,
    Aggregate,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
struct Definition {
    name: TableName,
    role: DefinitionKind,
    /// The defining SQL. It is `None` if this user may not read it, or if the object is compiled code.
    sql: Option<String>,
    /// Whatever else decides the object's results.
    version: String,
}

impl Definition {
    fn read(row: &[Value]) -> Result<Definition> {
        let text = |position: usize| row[position].text().ok().map(String::from);
        let role = match row[0].text()? {
            "table" => DefinitionKind::Table,
            "view" => DefinitionKind::View,
            "policy" => DefinitionKind::Policy,
            "column" => DefinitionKind::Column,
            "function" => DefinitionKind::Function,
            "varying" => DefinitionKind::Varying,
            "aggregate" => DefinitionKind::Aggregate,
            other => return Err(Error::internal(format!("a definition of the kind {other}"))),
        };
        let name = TableName { schema: text(1), name: row[2].text()?.into() };
        Ok(Definition { name, role, sql: text(3), version: text(4).unwrap_or_default() })
    }

    fn is_function(&self) -> bool {
        matches!(self.role, DefinitionKind::Function | DefinitionKind::Varying | DefinitionKind::Aggregate)
    }

    fn is_named_in(&self, mentions: &Mentions) -> bool {
        if self.is_function() { mentions.calls(&self.name) } else { mentions.names(&self.name) }
    }

    fn mentions(&self) -> Mentions {
        Mentions::in_sql(self.sql.as_deref().unwrap_or_default())
    }
}

/// The definitions behind one table, query or function.
pub struct Definitions<'a> {
    database: &'a dyn Database,
    root: Mentions,
    found: BTreeSet<Definition>,
}

impl<'a> Definitions<'a> {
    /// Returns `None` for a kind of database that has no query for definitions.
    pub fn of_table(database: &'a dyn Database, table: &Table) -> Result<Option<Self>> {
        match &table.kind {
            TableKind::Native(sql) => Self::gather(database, Mentions::in_sql(sql)),
            _ => Self::gather(database, Mentions::of_table(&table.name)),
        }
    }

    pub fn of_sql(database: &'a dyn Database, sql: &str) -> Result<Option<Self>> {
        Self::gather(database, Mentions::in_sql(sql))
    }

    pub fn of_function(database: &'a dyn Database, name: &TableName) -> Result<Option<Self>> {
        Self::gather(database, Mentions::of_function(name))
    }

    fn gather(database: &'a dyn Database, root: Mentions) -> Result<Option<Self>> {
        let Some(query) = database.catalog_queries().definitions else { return Ok(None) };
        let mut asked = BTreeSet::new();
        let mut candidates = Vec::new();
        let mut found = BTreeSet::new();
        let mut next = root.clone();
        while !next.is_empty() {
            let names = next.spellings().filter(|name| asked.insert(name.clone())).collect_vec();
            candidates.extend(ask(database, query, &names)?);
            let named = candidates.extract_if(.., |candidate| candidate.is_named_in(&next)).collect_vec();
            next = named.iter().map(Definition::mentions).collect();
            found.extend(named);
        }
        Ok(Some(Definitions { database, root, found }))
    }

    /// Returns a text that changes whenever one of the definitions does.
    pub fn fingerprint(&self) -> String {
        let describe = |Definition { name, sql, version, .. }: &Definition| {
            format!("{name} {} {version}", sql.as_deref().unwrap_or_default())
        };
        self.found.iter().map(describe).join("\n")
    }

    /// Whether reading the root might read one of these tables.
    pub fn may_read(&self, tables: &[&TableName]) -> bool {
        self.found.iter().any(|definition| {
            definition.sql.is_none()
                || tables.contains(&&definition.name) && !definition.is_function()
                || definition.is_function() && definition.mentions().has_any(DYNAMIC_WORDS)
        })
    }

    /// Names what the definitions have in their FROM clauses, whether or not it exists yet.
    pub fn tables_read(&self) -> Vec<TableName> {
        let mut tables = Vec::new();
        for definition in &self.found {
            for read in from_clauses::tables(definition.sql.as_deref().unwrap_or_default()) {
                // A name without a schema may be looked up in the caller's schema, or in the definition's own.
                let beside = TableName { schema: definition.name.schema.clone(), name: read.name.clone() };
                tables.extend(read.schema.is_none().then_some(beside));
                tables.push(read);
            }
        }
        tables
    }

    /// Names the tables behind the root that are under row security.
    pub fn row_security(&self) -> impl Iterator<Item = String> {
        self.found.iter().filter(|found| found.role == DefinitionKind::Policy).map(|policy| policy.name.name.clone())
    }

    /// Whether two readings of the root might differ within one snapshot.
    pub fn may_vary(&self) -> bool {
        let views = self.found.iter().filter(|definition| definition.role == DefinitionKind::View);
        self.root.has_any(PICKING_WORDS)
            || views.map(Definition::mentions).any(|view| view.has_any(PICKING_WORDS))
            || self.found.iter().any(|found| found.sql.is_none() || found.role == DefinitionKind::Varying)
    }

    /// Whether the root, a function, gives the same result whenever it has the same arguments.
    pub fn is_immutable(&self) -> bool {
        self.why_calls_vary(&self.root).is_none()
    }

    /// Returns why an expression with these mentions could change while the columns that it reads do not.
    fn why_calls_vary(&self, expression: &Mentions) -> Option<String> {
        let mut waiting = vec![expression.clone()];
        let mut seen = BTreeSet::new();
        while let Some(mentions) = waiting.pop() {
            if let Some(word) = VARYING_WORDS.split_whitespace().find(|word| mentions.has_any([*word])) {
                return Some(format!("uses `{word}`"));
            }
            let called = self.found.iter().filter(|function| function.is_function() && function.is_named_in(&mentions));
            let called = called.collect_vec();
            let is_known = |name: &&str| called.iter().any(|function| function.name.name.eq_ignore_ascii_case(name));
            if let Some(name) = mentions.calls_without_arguments().find(|name| !is_known(name)) {
                return Some(format!("calls `{name}()`"));
            }
            for function in called.into_iter().filter(|function| seen.insert(*function)) {
                let body = function.mentions();
                if function.role == DefinitionKind::Varying || function.sql.is_none() || self.may_read_tables(&body) {
                    return Some(format!("calls `{}`, which is not immutable", function.name.name));
                }
                waiting.push(body);
            }
        }
        None
    }

    /// Whether a function's body may read a table. Lookups are often declared immutable, so that proves nothing.
    fn may_read_tables(&self, body: &Mentions) -> bool {
        let names_one = self.found.iter().any(|table| !table.is_function() && table.is_named_in(body));
        body.has_any(DYNAMIC_WORDS) || names_one && body.has_any(READING_WORDS)
    }

    /// Returns why a row of `table`, the root, might change while the one stored row behind it does not.
    pub fn why_rows_vary(&self, table: &Table) -> Option<String> {
        match &table.kind {
            TableKind::Native(sql) => self.why_query_varies(sql, 0).map(|why| format!("its native SQL {why}")),
            _ => self.why_relation_varies(&self.root, 0),
        }
    }

    fn why_relation_varies(&self, relation: &Mentions, depth: usize) -> Option<String> {
        let parts = self.found.iter().filter(|part| !part.is_function() && part.is_named_in(relation)).collect_vec();
        if parts.is_empty() {
            return Some("this user may not read a source table's definition".into());
        }
        parts.into_iter().find_map(|part| {
            let name = &part.name.name;
            match (part.role, &part.sql) {
                (DefinitionKind::Policy, _) => Some(format!("row security decides which rows of {name} are seen")),
                (DefinitionKind::View, None) => {
                    Some(format!("this user may not read the definition of the view {name}"))
                }
                (DefinitionKind::View, Some(sql)) => {
                    self.why_query_varies(sql, depth + 1).map(|why| format!("the view {name} {why}"))
                }
                (DefinitionKind::Column, _) => {
                    self.why_calls_vary(&part.mentions()).map(|why| format!("a virtual column of {name} {why}"))
                }
                _ => None,
            }
        })
    }

    fn why_query_varies(&self, sql: &str, depth: usize) -> Option<String> {
        let mentions = Mentions::in_sql(sql);
        let mut aggregates = self.found.iter().filter(|function| function.role == DefinitionKind::Aggregate);
        // Namesakes in several schemas can make views seem to read one another.
        let is_circle = depth > self.found.len();
        let source = self.database.catalog_queries().parse(sql).ok().and_then(|query| shape::only_source(&query));
        let Some(source) = source.filter(|_| !is_circle && !aggregates.any(|function| function.is_named_in(&mentions)))
        else {
            return Some("does more than filter and map one table".into());
        };
        let below = || self.why_relation_varies(&Mentions::of_table(&source), depth);
        self.why_calls_vary(&mentions).or_else(|| below().map(|why| format!("reads {}, where {why}", source.name)))
    }
}

fn ask(database: &dyn Database, query: &str, names: &[String]) -> Result<Vec<Definition>> {
    if names.is_empty() {
        return Ok(vec![]);
    }
    let constant = |name: &String| database.dialect().literal(&name.as_str().into(), &Type::TEXT);
    let constants: Vec<_> = names.iter().map(constant).try_collect()?;
    let rows = database.rows(&query.replace("$names", &constants.iter().join(", ")), &[Type::TEXT; 5])?;
    rows.iter().map(|row| Definition::read(row)).collect()
}

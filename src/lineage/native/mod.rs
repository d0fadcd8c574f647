//! Traces SQL in a database's own dialect: `native:` steps and views.
//!
//! The binder would refuse the functions and types that only that database has. Lineage needs neither, only names.

mod expr;
mod from;
mod query;
mod scope;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::scope::{NativeRelation, NativeScope};
use super::{GraphBuilder, Role, TableId, Trace};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path, Table};
use crate::store::notes::Topic;

pub struct Traced {
    pub columns: Vec<Trace>,
    pub rows: Trace,
    pub reads: BTreeSet<TableId>,
}

struct NativeReader<'r, 'a> {
    builder: &'r mut GraphBuilder<'a>,
    datastore: &'r str,
    /// The schemas to search for a name that has none.
    schemas: Vec<String>,
    /// The CTEs in scope, with the innermost last.
    ctes: Vec<(String, NativeRelation)>,
    reads: BTreeSet<TableId>,
}

/// Returns the trace of what a database's function may read besides its arguments, which is unknown.
pub fn unseen(function: &str) -> Trace {
    Trace::unknown(format!("the database's function `{function}` may read other tables"))
}

/// Traces the SQL of a `native:` step, whose columns `result` describes.
pub fn step(builder: &mut GraphBuilder, result: &Table, sql: &str) -> Traced {
    let first_schema = builder.planner.datastores.get(&result.datastore).ok().and_then(|opened| opened.schema.clone());
    read(builder, result, sql, first_schema).unwrap_or_else(|error| untraced(result, "the `native:` SQL", &error))
}

pub fn view(builder: &mut GraphBuilder, view: &Table, sql: Option<&str>) -> Traced {
    let sql = sql.ok_or_else(|| Error::run("the database does not show it to this user"));
    sql.and_then(|sql| read(builder, view, sql, None)).unwrap_or_else(|error| {
        let shown =
            view.shows.iter().filter_map(|name| builder.planner.datastores.describe(&view.datastore, name).ok()?);
        let reads = shown.collect::<Vec<_>>().iter().map(|table| builder.table(table)).collect();
        Traced { reads, ..untraced(view, &format!("the query of the view {}", view.name), &error) }
    })
}

fn untraced(result: &Table, what: &str, error: &Error) -> Traced {
    let unknown = Trace::unknown(format!("{what} cannot be read: {error}"));
    let rows = Trace::all([&unknown], Role::Filter);
    Traced { rows, columns: vec![unknown; result.columns.len()], reads: [].into() }
}

fn read(builder: &mut GraphBuilder, result: &Table, sql: &str, first_schema: Option<String>) -> Result<Traced> {
    let opened = builder.planner.datastores.get(&result.datastore)?;
    let query = opened.database()?.catalog_queries().parse(sql)?;
    let schemas = first_schema.into_iter().chain(opened.database()?.default_schemas()).collect();
    let mut reader = NativeReader { builder, datastore: &result.datastore, schemas, ctes: vec![], reads: [].into() };
    let relation = reader.query(&query, &NativeScope::default());
    let columns = relation.widened(result.columns.len());
    Ok(Traced { columns, rows: relation.rows, reads: reader.reads })
}

impl NativeReader<'_, '_> {
    /// Returns the schemas that a table or function of this name may be in.
    fn schemas_of(&self, parts: &[Name]) -> Vec<Name> {
        match parts {
            [.., schema, _] => vec![schema.clone()],
            _ => self.schemas.iter().map(Name::exact).collect(),
        }
    }

    fn stored(&self, parts: &[Name]) -> Option<Arc<Table>> {
        let name = parts.last()?;
        // SQLite ignores a table's letter case even in quotes.
        let spellings = [name.clone(), Name::loose(&name.text)];
        itertools::iproduct!(spellings, self.schemas_of(parts)).find_map(|(name, schema)| {
            let planner = self.builder.planner;
            let path = Path { datastore: self.datastore.into(), schema: Some(schema), name };
            let datastores = planner.datastores;
            let is_listed =
                datastores.has_table(&*datastores.get(self.datastore).ok()?, &datastores.resolve(&path).ok()?);
            is_listed.ok()?.then(|| planner.table(&path).ok())?
        })
    }

    fn table(&mut self, parts: &[Name]) -> NativeRelation {
        if let [only] = parts
            && let Some((_, cte)) = self.ctes.iter().rev().find(|(name, _)| only.matches(name))
        {
            return cte.clone();
        }
        let Some(table) = self.stored(parts) else {
            let why = format!("the table `{}` is not found", itertools::join(parts, "."));
            return NativeRelation::open(Trace::unknown(why));
        };
        let id = self.builder.table(&table);
        self.reads.insert(id);
        let column = |column: &crate::value::Column| {
            (column.name.clone(), Trace::of(super::ColumnRef { table: id, position: self.builder.column(id, column) }))
        };
        NativeRelation { columns: table.columns.iter().map(column).collect(), ..NativeRelation::default() }
    }

    /// Returns what a call depends on besides its arguments. That is unknown if the database stores the function.
    fn function(&mut self, parts: &[Name]) -> Trace {
        let Some(name) = parts.last().map(|name| name.text.to_lowercase()) else { return Trace::default() };
        let schemas = self.schemas_of(parts);
        let has_it = |schema: Name| {
            let functions = self.builder.notes(self.datastore, Some(&schema.folded()), Topic::Functions);
            functions.contains_key(&(name.clone(), String::new()))
        };
        if schemas.into_iter().any(has_it) { unseen(&name) } else { Trace::default() }
    }
}

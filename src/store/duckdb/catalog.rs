//! Tables, their types, and functions.

use std::sync::Arc;

use itertools::Itertools;

use super::{DEFAULT_SCHEMA, DuckdbConnection, notes};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::dialect::duckdb::{described, type_name};
use crate::sql::{Dialect, Sql};
use crate::store::notes::CatalogQueries;
use crate::store::{Catalog, Database, as_mistake};
use crate::value::{Column, Native, Type};

/// Every table and view, with its definition, and a table's rows.
const RELATIONS: &str = "(SELECT * FROM (
        SELECT database_name, schema_name, table_name AS name, 'table' AS kind, sql, estimated_size FROM duckdb_tables()
        UNION ALL SELECT database_name, schema_name, view_name, 'view', sql, NULL FROM duckdb_views() WHERE NOT internal
    ) WHERE database_name = current_database())";

/// The table's own key, and the other tables whose foreign keys point to it.
const KEYS: &str = "SELECT constraint_type, table_name, unnest(constraint_column_names) FROM duckdb_constraints()
    WHERE database_name = current_database() AND schema_name = $schema
        AND (constraint_type = 'PRIMARY KEY' AND table_name = $table OR lower(referenced_table) = lower($table))";

fn with_native(column: &mut Column, change: impl FnOnce(&mut Native)) {
    column.native.as_mut().map(Arc::make_mut).map(change);
}

/// Whether the SQL has the name as a word, or in quotes.
fn mentions(sql: &str, name: &str) -> bool {
    let sql = sql.to_lowercase();
    let name = name.to_lowercase().replace('"', "\"\"");
    let is_letter = |character: char| character.is_alphanumeric() || character == '_';
    sql.match_indices(&name)
        .any(|(at, _)| !sql[..at].ends_with(is_letter) && !sql[at + name.len()..].starts_with(is_letter))
}

impl DuckdbConnection {
    /// Runs a catalog query for `$schema` and `$table`.
    pub(super) fn ask<const N: usize>(&self, query: &str, table: &TableName) -> Result<Vec<[String; N]>> {
        (self as &dyn Database).ask_about(query, table)
    }

    fn texts<const N: usize>(&self, sql: &str) -> Result<Vec<[String; N]>> {
        let rows = crate::store::Connection::rows(self, sql, &[Type::TEXT; N])?;
        Ok(rows.iter().map(|row| std::array::from_fn(|at| row[at].text().unwrap_or_default().to_owned())).collect())
    }

    /// DuckDB does not tell a column's collation, so `may_have_collation` holds for all that are text.
    fn columns_of(&self, source: &str, may_have_collation: bool) -> Result<Vec<Column>> {
        let listed = self.texts(&format!("SELECT column_name, column_type FROM (DESCRIBE SELECT * FROM {source})"))?;
        let column = |[name, declaration]: [String; 2]| {
            let mut column = described(&name, &declaration);
            with_native(&mut column, |native| {
                native.odd_collation = may_have_collation && declaration == "VARCHAR";
                native.is_cut_to_micros = self.cuts_nanoseconds && declaration == "TIMESTAMP_NS";
            });
            column
        };
        Ok(listed.into_iter().map(column).collect())
    }

    /// The catalog tells a generated column only in the table's definition.
    fn mark_generated(&self, columns: &mut [Column], definition: &str) {
        for column in columns {
            let names = [column.name.clone(), self.dialect.quote(&column.name)];
            with_native(column, |native| {
                let mut spellings = names.iter().cartesian_product(["(", ", "]);
                native.generated = spellings.any(|(name, before)| {
                    definition.contains(&format!("{before}{name} {} GENERATED ALWAYS", native.declaration))
                });
            });
        }
    }

    /// Returns the tables and views that a view's definition names, or those of the views that it names.
    fn shown_by(&self, view: &TableName, definition: &str) -> Result<Vec<(TableName, String)>> {
        let mut others =
            self.texts::<4>(&format!("SELECT schema_name, name, kind, sql FROM {RELATIONS} ORDER BY ALL"))?;
        others.retain(|[schema, name, ..]| view.schema.as_ref() != Some(schema) || view.name != *name);
        let mut shown = Vec::new();
        let mut waiting = vec![(view.schema.clone().unwrap_or_default(), definition.to_owned())];
        while let Some((own_schema, sql)) = waiting.pop() {
            let query = sql.split_once(" AS ").map_or(sql.as_str(), |(_, query)| query);
            let is_named = |[schema, name, ..]: &mut [String; 4]| {
                mentions(query, name) && (*schema == own_schema || schema == DEFAULT_SCHEMA || mentions(query, schema))
            };
            for [schema, name, kind, sql] in others.extract_if(.., is_named) {
                waiting.extend((kind == "view").then(|| (schema.clone(), sql.clone())));
                shown.push((TableName { schema: Some(schema), name }, sql));
            }
        }
        Ok(shown)
    }
}

impl Catalog for DuckdbConnection {
    fn default_schemas(&self) -> Vec<String> {
        vec![DEFAULT_SCHEMA.into()]
    }

    fn schemas(&self) -> Result<Vec<String>> {
        Ok(self
            .texts::<1>("SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()")?
            .concat())
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        let sql = format!("SELECT name FROM {RELATIONS} WHERE schema_name = {}", Sql::quoted(schema));
        Ok(self.texts::<1>(&sql)?.concat())
    }

    /// DuckDB ignores the case of ASCII's letters in a name, even in quotes.
    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let sql = format!(
            "SELECT schema_name, name, kind, sql, CAST(estimated_size AS VARCHAR) FROM {RELATIONS}
            WHERE lower(schema_name) = lower($schema) AND lower(name) = lower($table)"
        );
        let found =
            self.ask::<5>(&sql, name)?.into_iter().find(|[_, found, ..]| found.eq_ignore_ascii_case(&name.name));
        let Some([schema, stored_name, kind, definition, rows]) = found else { return Ok(None) };
        let stored = TableName { schema: Some(schema), name: stored_name };
        let is_view = kind == "view";
        let mut columns =
            self.columns_of(&self.dialect.qualified(&stored), is_view || definition.contains(" COLLATE "))?;
        self.mark_generated(&mut columns, &definition);
        let (key, links): (Vec<_>, Vec<_>) =
            self.ask(KEYS, &stored)?.into_iter().partition(|[kind, _, _]| kind == "PRIMARY KEY");
        let key = key
            .iter()
            .filter_map(|[_, _, part]| columns.iter().position(|column| column.name.eq_ignore_ascii_case(part)));
        let key = key.collect_vec();
        let shown = if is_view { self.shown_by(&stored, &definition)? } else { vec![] };
        // These types can spell one value in several ways, or are read with fewer digits than they have.
        let is_exact = |column: &Column| column.ty != Type::Interval && !column.is(|native| native.is_cut_to_micros);
        Ok(Some(Table {
            name: name.clone(),
            kind: if is_view { TableKind::View } else { TableKind::Stored },
            key_is_enforced: key.iter().all(|position| is_exact(&columns[*position])),
            key,
            columns,
            estimated_rows: rows.parse().ok(),
            // A table's number changes each time that the file is opened, so it cannot tell a table from its successor.
            identity: kind,
            version: [&definition].into_iter().chain(shown.iter().map(|(_, sql)| sql)).join("\n"),
            shows: shown.iter().map(|(name, _)| name.clone()).collect(),
            referenced_by: links.into_iter().map(|[_, table, _]| table).unique().collect(),
            ..Table::default()
        }))
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        self.columns_of(&format!("(\n{sql}\n)"), true).map_err(as_mistake)
    }

    /// A macro has no declared types, so DuckDB is asked what a call with these would give.
    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>> {
        let sql = "SELECT CASE WHEN NOT internal THEN schema_name END, function_name, stability, macro_definition
            FROM duckdb_functions() WHERE lower(function_name) = lower($table) AND function_type IN ('scalar', 'macro')
                AND (internal AND $schema = ''
                    OR database_name = current_database() AND schema_name = coalesce(nullif($schema, ''), 'main'))
            ORDER BY internal, macro_definition";
        let found = self.ask(sql, &TableName { schema: schema.map(Into::into), name: name.text.clone() })?;
        let Some([schema, name, _, _]) = found.first().cloned() else { return Ok(None) };
        let name = TableName { schema: Some(schema).filter(|schema| !schema.is_empty()), name };
        let params = args.iter().map(|ty| if *ty == Type::Unknown { Type::TEXT } else { ty.clone() }).collect_vec();
        let given = params.iter().enumerate().map(|(at, ty)| format!(", {} AS v{at}", Sql::null().cast(type_name(ty))));
        let call = Sql::call(&self.dialect.qualified(&name), (0..params.len()).map(|at| format!("v{at}")));
        let result = self.describe_query(&format!("SELECT {call} FROM (SELECT 1{})", given.format("")))?.pop();
        Ok(result.map(|result| Routine {
            datastore: String::new(),
            name,
            params,
            returns: result.ty,
            immutable: found.iter().all(|[_, _, stability, _]| stability == "CONSISTENT"),
            version: found.iter().map(|[_, _, _, definition]| definition).join("\n"),
        }))
    }

    fn catalog_queries(&self) -> &'static CatalogQueries {
        &notes::CATALOG_QUERIES
    }

    fn absence(&self) -> Option<Error> {
        let path = self.file.path();
        (!path.exists())
            .then(|| Error::run(format!("{} does not exist", path.display())).hint("check the datastore's path"))
    }

    fn use_schema(&self, schema: Option<&str>) -> Result<()> {
        if self.schema.borrow().as_deref() == schema {
            return Ok(());
        }
        // DuckDB refuses to search a schema that is not there yet.
        let known = if schema.is_some() { self.schemas()? } else { vec![] };
        self.schema.replace(known.into_iter().find(|known| Some(known.as_str()) == schema));
        self.kept_session()?.as_mut().map_or(Ok(()), |session| self.search_schema(session))
    }
}

//! Trino, over HTTP: a source, and the cluster of `--engine`. It has no transactions, so it is not a target.

mod client;
mod cluster;
mod values;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::cluster::Cluster;
use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, Writer, address,
    as_mistake, in_column, statement_log,
};
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::dialect::trino::Trino;
use crate::sql::{Dialect, Sql};
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Type};
use client::{ClusterClient, ClusterSession, QueryOutcome};

pub struct TrinoConnection {
    client: ClusterClient,
    dialect: Trino,
    identity: Identity,
    schema: Option<String>,
    used_schema: RefCell<Option<String>>,
    properties: OnceCell<Vec<String>>,
    answers: RefCell<HashMap<String, Vec<String>>>,
}

fn only_read() -> Error {
    Error::project("Trino has no transactions, so downflow does not write to it")
        .hint("name the database behind it as a datastore with a `catalog:`, and load that with `--engine`")
}

/// Checks a catalog's name, which goes into HTTP headers and is the name of a file on the cluster.
pub fn catalog_name(name: &str) -> Result<String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    match !name.is_empty() && name.chars().all(is_plain) {
        true => Ok(name.to_ascii_lowercase()),
        false => Err(Error::project("a catalog's name has only letters, digits, `_` and `-`")),
    }
}

impl TrinoConnection {
    pub fn open(settings: &Settings) -> Result<TrinoConnection> {
        let parts = address::parse(&settings.url)?;
        let mut path =
            parts.get("dbname").into_iter().flat_map(|path| path.splitn(2, '/')).filter(|part| !part.is_empty());
        let catalog = path.next().map(catalog_name).transpose()?;
        let schema = path.next().map(str::to_lowercase);
        let client = ClusterClient::open(&parts)
            .map_err(|error| if error.is_transient() { error.blame(Fault::Run) } else { error })?;
        let database = format!("{}{}", client.address(), catalog.as_deref().unwrap_or(""));
        Ok(TrinoConnection {
            identity: Identity::new(database, client.user()),
            dialect: Trino { catalog },
            used_schema: RefCell::new(schema.clone()),
            properties: OnceCell::new(),
            answers: RefCell::default(),
            client,
            schema,
        })
    }

    /// Returns the first column of a small result.
    fn texts(&self, sql: &str) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        self.client.run(sql, &ClusterSession::default(), &mut |row| {
            texts.extend(row.first().and_then(|value| value.as_str()).map(String::from));
            Ok(())
        })?;
        Ok(texts)
    }

    fn run(&self, sql: &str, take: &mut dyn FnMut(&[serde_json::Value]) -> Result<()>) -> Result<QueryOutcome> {
        let catalog = self.dialect.catalog.clone();
        let properties = self.properties()?.to_vec();
        let schema = self.used_schema.borrow().clone().filter(|_| catalog.is_some());
        self.client.run(sql, &ClusterSession { catalog, schema, properties }, take)
    }

    fn columns_of(&self, source: &str) -> Result<Vec<Column>> {
        let outcome = self.run(&format!("SELECT * FROM {source} LIMIT 0"), &mut |_| Ok(()))?;
        Ok(outcome.columns.iter().map(values::column).collect())
    }

    fn listed(&self, column: &str, table: &str, filter: &str) -> Result<Vec<String>> {
        let Some(catalog) = self.own_catalog().map(|catalog| self.dialect.quote(catalog)) else { return Ok(vec![]) };
        self.texts(&format!("SELECT {column} FROM {catalog}.information_schema.{table}{filter}"))
    }
}

impl Connection for TrinoConnection {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, _sql: &str) -> Result<u64> {
        Err(only_read())
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.run(sql.trim_end().trim_end_matches(';'), &mut |_| Ok(())).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| {
            let mut builder = BatchBuilder::new(columns, consumer);
            self.run(sql, &mut |row| {
                if row.len() < columns.len() {
                    return Err(Error::run("Trino sent a row with too few values"));
                }
                for (position, (value, column)) in row.iter().zip(columns).enumerate() {
                    builder.push(position, &values::decode(value, &column.ty).map_err(in_column(column))?)?;
                }
                builder.end_row()
            })?;
            builder.flush()
        })
    }

    fn writer(&self, _destination: Destination) -> Result<Box<dyn Writer + '_>> {
        Err(only_read())
    }
}

impl Catalog for TrinoConnection {
    fn default_schemas(&self) -> Vec<String> {
        self.schema.iter().cloned().collect()
    }

    fn schemas(&self) -> Result<Vec<String>> {
        self.listed("schema_name", "schemata", "")
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        self.listed("table_name", "tables", &format!(" WHERE table_schema = {}", Sql::quoted(schema)))
    }

    /// Trino knows of no keys.
    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let columns = match self.columns_of(&self.dialect.qualified(name)) {
            Err(_) if !self.table_names(name.schema.as_deref().unwrap_or(""))?.contains(&name.name) => return Ok(None),
            columns => columns?,
        };
        Ok(Some(Table { name: name.clone(), kind: TableKind::Special, columns, ..Table::default() }))
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        self.columns_of(&format!("(\n{sql}\n)")).map_err(as_mistake)
    }

    fn routine(&self, _schema: Option<&str>, _name: &Name, _args: &[Type]) -> Result<Option<Routine>> {
        Err(Error::project("downflow does not read Trino's list of functions").hint("call it in a `native:` step"))
    }

    fn use_schema(&self, schema: Option<&str>) -> Result<()> {
        self.used_schema.replace(schema.map(String::from).or(self.schema.clone()));
        Ok(())
    }
}

impl TableRules for TrinoConnection {
    fn can_stage(&self) -> bool {
        false
    }

    fn column_for(&self, _column: &Column, _key_columns: usize, _prepare: bool) -> Result<Column> {
        Err(only_read())
    }
}

impl Transactions for TrinoConnection {
    fn lock(&self, _name: &str) -> Result<()> {
        Err(only_read())
    }

    fn begin(&self, _access: Access, _tables: &[&Table]) -> Result<()> {
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        Ok(())
    }

    fn release(&self) -> Result<()> {
        Ok(())
    }
}

impl Database for TrinoConnection {
    fn cluster(&self) -> Option<&dyn Cluster> {
        Some(self)
    }
}

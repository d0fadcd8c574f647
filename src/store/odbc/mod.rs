//! Any database that has an ODBC driver.

mod catalog;
mod read;
mod side;
mod write;

use std::cell::RefCell;
use std::sync::LazyLock;

use odbc_api::parameter::VarWCharBox;
use odbc_api::{ConnectionOptions, Cursor};
use regex::{Captures, Regex};

use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, ValueTest,
    Writer, as_mistake, driver_error, statement_log,
};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::Dialect;
use crate::sql::dialect::odbc::{Odbc, PARAMETER};
use crate::value::batch::Consumer;
use crate::value::{Column, Type, Value, decimal};

const LOGIN_SECONDS: u32 = 15;

pub struct OdbcConnection {
    inner: odbc_api::Connection<'static>,
    dialect: Odbc,
    identity: Identity,
    /// The connection string, which may hold a password.
    string: String,
    /// The connection that holds the locks, each of which is an update that it never commits.
    locker: RefCell<Option<odbc_api::Connection<'static>>>,
    catalog: String,
    default_schemas: Vec<String>,
}

impl From<odbc_api::Error> for Error {
    fn from(error: odbc_api::Error) -> Error {
        let odbc_api::Error::Diagnostics { record, .. } = &error else { return Error::run(error.to_string()) };
        // The states are for lost connections, conflicts between transactions, and a server that is shutting down.
        let is_transient = ["08", "40001", "57P0"].iter().any(|class| record.state.as_str().starts_with(class));
        let message = itertools::join(odbc_api::handles::slice_to_cow_utf8(&record.message).split_whitespace(), " ");
        driver_error(message, is_transient)
    }
}

fn connect(string: &str) -> Result<odbc_api::Connection<'static>> {
    let options = ConnectionOptions { login_timeout_sec: Some(LOGIN_SECONDS), ..ConnectionOptions::default() };
    // A driver may repeat the string in its message.
    let refused = |error: odbc_api::Error| Error::run(without_password(&Error::from(error).to_string(), string));
    odbc_api::environment()?.connect_with_connection_string(string, options).map_err(refused)
}

/// Turns the constants that the dialect has marked in a statement into parameters.
fn with_parameters(sql: &str) -> (String, Vec<VarWCharBox>) {
    static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!("{}'((?:[^']|'')*)'", regex::escape(PARAMETER))).expect("a valid pattern")
    });
    let mut parameters = Vec::new();
    let sql = CONSTANT.replace_all(sql, |constant: &Captures| {
        parameters.push(VarWCharBox::from_str_slice(&constant[1].replace("''", "'")));
        "?"
    });
    (sql.into(), parameters)
}

impl OdbcConnection {
    pub fn open(settings: &Settings) -> Result<OdbcConnection> {
        let string = settings.url.split_once(':').map_or("", |(_, string)| string);
        if !string.contains('=') {
            return Err(Error::project("this is not an ODBC connection string")
                .hint("write odbc:DSN=NAME, or odbc:Driver={NAME};Server=HOST;..."));
        }
        let inner = connect(string)?;
        if inner.database_management_system_name().ok().as_deref() != Some("PostgreSQL") {
            super::warn_untested("ODBC", "any database but PostgreSQL");
        }
        let database = format!("odbc:{:x}", xxhash_rust::xxh3::xxh3_64(string.as_bytes()));
        let mut connection = OdbcConnection {
            dialect: Odbc { quote: inner.identifier_quote_char()?, hash: settings.hash.clone(), ..Odbc::default() },
            identity: Identity::new(database, "").with_settings(settings.hash.clone().unwrap_or_default()),
            string: string.into(),
            locker: RefCell::default(),
            catalog: inner.current_catalog().unwrap_or_default(),
            default_schemas: vec![],
            inner,
        };
        let schemas = catalog::schemas(&connection)?;
        connection.default_schemas = catalog::default_schemas(&connection, &schemas);
        connection.dialect.long_types = catalog::long_types(&connection)?;
        // A database that folds names to upper case has its own schemas in upper case.
        let letters = [&schemas[..], &connection.default_schemas].concat().concat();
        connection.dialect.folds_up = letters.contains(char::is_uppercase) && !letters.contains(char::is_lowercase);
        Ok(connection)
    }

    fn query(&self, sql: &str) -> Result<impl Cursor> {
        let (sql, parameters) = with_parameters(sql);
        self.inner.execute(&sql, &parameters[..], None)?.ok_or_else(|| Error::run("the statement gives no rows"))
    }
}

fn without_password(message: &str, string: &str) -> String {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?:pwd|password|secret|token)\s*=\s*(?:\{(.+?)\}(?:;|$)|([^;]+))").expect("a valid pattern")
    });
    let secrets = SECRET.captures_iter(string).filter_map(|found| found.get(1).or(found.get(2)));
    secrets.fold(message.into(), |message, secret| message.replace(secret.as_str(), "***"))
}

impl Connection for OdbcConnection {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        statement_log::executing(self, sql, || {
            let (sql, parameters) = with_parameters(sql);
            let mut statement = self.inner.preallocate()?;
            statement.execute(&sql, &parameters[..])?;
            Ok(statement.row_count()?.unwrap_or(0) as u64)
        })
    }

    /// CREATE may commit, so a scratch table is made by another connection.
    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        if table.kind != TableKind::Scratch || self.dialect.scratch.borrow().is_none() {
            return self.execute(sql);
        }
        Ok(connect(&self.string)?.execute(sql, (), None).map(|_| 0)?)
    }

    /// All results are fetched, since a later statement's error comes only with its result.
    fn run_script(&self, sql: &str) -> Result<()> {
        let mut result = self.inner.execute(sql, (), None)?;
        while let Some(cursor) = result {
            result = cursor.more_results()?;
        }
        Ok(())
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| read::rows(self.query(sql)?, columns, consumer))
    }

    fn writer(&self, destination: Destination) -> Result<Box<dyn Writer + '_>> {
        Ok(Box::new(write::OdbcInsert::new(self, destination)))
    }
}

impl Catalog for OdbcConnection {
    fn default_schemas(&self) -> Vec<String> {
        self.default_schemas.clone()
    }

    fn schemas(&self) -> Result<Vec<String>> {
        catalog::schemas(self)
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        catalog::table_names(self, schema)
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        catalog::describe(self, name)
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        catalog::columns_of(self, &format!("(\n{sql}\n) AS native_rows")).map_err(as_mistake)
    }

    fn routine(&self, _schema: Option<&str>, _name: &Name, _args: &[Type]) -> Result<Option<Routine>> {
        Err(Error::project("ODBC does not tell the types of a database's functions")
            .hint("call it in a `native:` step"))
    }

    fn use_schema(&self, _schema: Option<&str>) -> Result<()> {
        Ok(())
    }
}

impl TableRules for OdbcConnection {
    fn can_stage(&self) -> bool {
        false
    }

    /// PostgreSQL's driver reports a number without bounds as one of six places, so either may be there.
    fn hidden_bounds(&self, column: &Column) -> Option<ValueTest> {
        let fits = |value: &Value| value.text().map_or(true, |digits| decimal::fits(digits, 28, 6));
        (column.ty == Type::DECIMAL && column.native.is_some()).then(|| Box::new(fits) as ValueTest)
    }

    fn can_retype(&self, _table: &Table, _position: usize, _column: &Column) -> bool {
        false
    }
}

impl Transactions for OdbcConnection {
    fn lock(&self, name: &str) -> Result<()> {
        self.take_lock(name)
    }

    /// Whether the transaction sees one snapshot is up to the connection's isolation level.
    fn begin(&self, access: Access, _tables: &[&Table]) -> Result<()> {
        match self.inner.set_autocommit(false) {
            _ if access == Access::Stage => {
                Err(Error::project("rows can be staged in an ODBC datastore only if the flow also loads a table there"))
            }
            // A driver without transactions is read all the same.
            Err(error) if access == Access::Load => Err(Error::from(error).context("a target needs transactions")),
            _ => Ok(()),
        }
    }

    fn commit(&self) -> Result<()> {
        self.check_locks()?;
        Ok(self.inner.commit()?)
    }

    fn release(&self) -> Result<()> {
        self.inner.rollback()?;
        self.inner.set_autocommit(true)?;
        self.leave()?;
        if self.inner.is_dead().unwrap_or(false) { Err(Error::run("the connection is lost")) } else { Ok(()) }
    }
}

impl Database for OdbcConnection {}

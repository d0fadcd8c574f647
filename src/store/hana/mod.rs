//! SAP HANA, through hdbconnect_async. Untested against a server.

mod catalog;
mod session;
mod values;

use std::cell::{Cell, RefCell};

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::changes::{Capture, Clock};
use super::vendor::{self, Login, Scratch, Tls, catalog::facts};
use super::{
    Access, Catalog, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, Writer, in_column,
};
use crate::error::{Fault, Result};
use crate::plan::catalog::{Name, Routine, Table, TableName};
use crate::sql::dialect::hana::{self, Hana, NAME};
use crate::sql::{Dialect, statement};
use crate::value::batch::{BatchBuilder, Cells, Consumer};
use crate::value::{Column, Type};
use catalog::CATALOG;
use session::HanaSession;

/// Otherwise, creating a scratch table would commit.
const SET_UP: &str = "SET TRANSACTION AUTOCOMMIT DDL OFF";

pub struct HanaConnection {
    session: HanaSession,
    login: Login,
    identity: Identity,
    schema: String,
    in_transaction: Cell<bool>,
    scratch: Scratch,
    /// HANA's locks end with their transaction, so they are held in that of another session.
    locker: RefCell<Option<HanaSession>>,
}

impl HanaConnection {
    pub fn open(settings: &Settings) -> Result<HanaConnection> {
        let login = Login::new(settings, NAME, (443, Tls::Verified))?;
        let connection = HanaConnection {
            session: HanaSession::open(&login)?,
            identity: login.identity(NAME, "", String::new()),
            login,
            schema: String::new(),
            in_transaction: Cell::new(false),
            scratch: Scratch::default(),
            locker: RefCell::default(),
        };
        connection.execute(SET_UP)?;
        let sql = "SELECT SYSTEM_ID || ' ' || DATABASE_NAME, CURRENT_USER, CURRENT_SCHEMA FROM SYS.M_DATABASE";
        let [database, user, schema] = facts(&connection, sql)?;
        Ok(HanaConnection { identity: connection.login.identity(NAME, &database, user), schema, ..connection })
    }

    /// Outside `begin` and `commit`, each statement commits.
    fn settle(&self) -> Result<()> {
        if self.in_transaction.get() { Ok(()) } else { self.session.execute("COMMIT").map(drop) }
    }
}

struct HanaInsert<'a> {
    connection: &'a HanaConnection,
    sql: String,
    columns: Vec<Column>,
    rows: u64,
}

impl Writer for HanaInsert<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let row = |row| {
            let encode =
                |(cells, column): (&Cells, _)| values::encode(&cells.get(row), column).map_err(in_column(column));
            cells.iter().zip(&self.columns).map(encode).collect()
        };
        let rows: Vec<_> = (0..batch.num_rows()).map(row).collect::<Result<_>>()?;
        self.rows += rows.len() as u64;
        if rows.is_empty() { Ok(()) } else { self.connection.session.execute_batch(&self.sql, rows) }
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.connection.settle().map(|()| self.rows)
    }
}

impl Connection for HanaConnection {
    fn dialect(&self) -> &dyn Dialect {
        &Hana
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        let rows = self.session.execute(sql)?;
        self.settle().map(|()| rows)
    }

    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        self.execute(sql).inspect(|_| self.scratch.add(&Hana, table))
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.execute(vendor::without_terminator(sql)).and_then(|_| self.execute(SET_UP)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        let mut builder = BatchBuilder::new(columns, consumer);
        self.session.read(sql, &mut |row| {
            for (position, (value, column)) in row.into_iter().zip(columns).enumerate() {
                builder.push(position, &values::decode(value, &column.ty).map_err(in_column(column))?)?;
            }
            builder.end_row()
        })?;
        builder.flush()
    }

    fn writer(&self, Destination { table, columns, .. }: Destination) -> Result<Box<dyn Writer + '_>> {
        let marks = columns.iter().map(|_| "?").join(", ");
        let sql = format!("INSERT INTO {} ({}) VALUES ({marks})", Hana.table(table), statement::names(&Hana, columns));
        Ok(Box::new(HanaInsert { connection: self, sql, columns: columns.into(), rows: 0 }))
    }
}

impl Catalog for HanaConnection {
    fn default_schemas(&self) -> Vec<String> {
        vec![self.schema.clone()]
    }

    fn schemas(&self) -> Result<Vec<String>> {
        CATALOG.schemas(self)
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        CATALOG.table_names(self, schema)
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        CATALOG.describe(self, name)
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        let described = self.session.read(&format!("SELECT * FROM (\n{sql}\n) WHERE 1 = 0"), &mut |_| Ok(()));
        let fields =
            described.map_err(|error| if error.is_transient() { error } else { error.blame(Fault::Project) })?;
        Ok(fields.iter().map(|field| hana::column(field.displayname(), &values::declaration(field))).collect())
    }

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>> {
        CATALOG.routine(self, schema, name, args)
    }

    fn catalog_queries(&self) -> &'static super::notes::CatalogQueries {
        &catalog::CATALOG_QUERIES
    }

    fn use_schema(&self, schema: Option<&str>) -> Result<()> {
        self.execute(&format!("SET SCHEMA {}", Hana.quote(schema.unwrap_or(&self.schema)))).map(drop)
    }
}

impl TableRules for HanaConnection {
    /// Not unasked: a user may lack the right, and nothing tells that beforehand.
    fn can_stage(&self) -> bool {
        false
    }
}

impl Transactions for HanaConnection {
    fn clock(&self) -> Result<Clock> {
        vendor::clock(self, "SELECT CURRENT_UTCTIMESTAMP, CURRENT_TIMESTAMP FROM DUMMY")
    }

    /// The lock is a row that is never committed, in a table in the target's schema.
    fn lock(&self, name: &str) -> Result<()> {
        let schema = name.split_once('.').map_or(self.schema.as_str(), |(schema, _)| schema);
        let create = |table: &str| format!("CREATE ROW TABLE {table} (TARGET NVARCHAR(1000) PRIMARY KEY)");
        let table = super::lock_table::prepare(self, schema, create)?;
        let locker = self.locker.take().map_or_else(|| HanaSession::open(&self.login), Ok)?;
        locker.execute(&format!("SET TRANSACTION LOCK WAIT TIMEOUT {}", i32::MAX))?;
        locker.execute(&format!("UPSERT {table} VALUES ({}) WITH PRIMARY KEY", hana::string(name)))?;
        self.locker.replace(Some(locker));
        Ok(())
    }

    fn begin(&self, _access: Access, _tables: &[&Table]) -> Result<()> {
        self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.in_transaction.set(true);
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        self.locker.borrow().iter().try_for_each(HanaSession::check)?;
        self.in_transaction.set(false);
        self.settle()
    }

    fn release(&self) -> Result<()> {
        self.in_transaction.set(false);
        self.session.execute("ROLLBACK")?;
        self.locker.take().map_or(Ok(0), |locker| locker.execute("ROLLBACK"))?;
        // The rollback may have dropped them.
        self.scratch.take().iter().for_each(|name| _ = self.execute(&format!("DROP TABLE {name}")));
        self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").map(drop)
    }
}

impl Database for HanaConnection {
    fn capture(&self, capture: &Capture) -> Vec<String> {
        let exists = matches!(self.describe(&capture.log.name), Ok(Some(_)));
        catalog::capture(capture).split_off(exists.into())
    }
}

//! SAP HANA, through hdbconnect_async. Untested against a server.

mod catalog;
mod session;
mod values;

use std::cell::{Cell, RefCell};

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::changes::{Capture, Clock};
use super::notes::CatalogQueries;
use super::vendor::catalog::{VendorCatalog, VendorConnection, facts};
use super::vendor::{self, Login, Product, Scratch, Tls};
use super::{
    Access, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, Writer, as_mistake,
    in_column, statement_log,
};
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::sql::dialect::hana::{self, Hana, NAME};
use crate::sql::{Dialect, statement};
use crate::value::Column;
use crate::value::batch::{BatchBuilder, Cells, Consumer};
use session::HanaSession;

const PRODUCT: Product = Product { name: NAME, port: 443, tls: Tls::Verified, parameters: &[] };
/// Without this setting, creating a scratch table would commit the transaction.
const SET_UP: &str = "SET TRANSACTION AUTOCOMMIT DDL OFF";

pub struct HanaConnection {
    session: HanaSession,
    login: Login,
    identity: Identity,
    schema: String,
    in_transaction: Cell<bool>,
    scratch: Scratch,
    /// The session that holds the locks. HANA's locks end with their transaction, so they need one of their own.
    locker: RefCell<Option<HanaSession>>,
}

impl HanaConnection {
    pub fn open(settings: &Settings) -> Result<HanaConnection> {
        let login = Login::new(settings, &PRODUCT)?;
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

    /// Commits the last statement, unless it ran between `begin` and `commit`.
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
        statement_log::executing(self, sql, || {
            let rows = self.session.execute(sql)?;
            self.settle().map(|()| rows)
        })
    }

    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        self.execute(sql).inspect(|_| self.scratch.add(&Hana, table))
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.execute(vendor::without_terminator(sql)).and_then(|_| self.execute(SET_UP)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| {
            let mut builder = BatchBuilder::new(columns, consumer);
            self.session.read(sql, &mut |row| {
                for (position, (value, column)) in row.into_iter().zip(columns).enumerate() {
                    builder.push(position, &values::decode(value, &column.ty).map_err(in_column(column))?)?;
                }
                builder.end_row()
            })?;
            builder.flush()
        })
    }

    fn writer(&self, Destination { table, columns, .. }: Destination) -> Result<Box<dyn Writer + '_>> {
        let marks = columns.iter().map(|_| "?").join(", ");
        let sql = format!("INSERT INTO {} ({}) VALUES ({marks})", Hana.table(table), statement::names(&Hana, columns));
        Ok(Box::new(HanaInsert { connection: self, sql, columns: columns.into(), rows: 0 }))
    }
}

impl VendorConnection for HanaConnection {
    const CATALOG: VendorCatalog = catalog::CATALOG;
    const QUERIES: &CatalogQueries = &catalog::CATALOG_QUERIES;

    fn own_schema(&self) -> &str {
        &self.schema
    }

    fn cuts_nanoseconds(&self) -> bool {
        self.login.cuts_nanoseconds
    }

    fn result_columns(&self, sql: &str) -> Result<Vec<Column>> {
        let described = self.session.read(&format!("SELECT * FROM (\n{sql}\n) WHERE 1 = 0"), &mut |_| Ok(()));
        let fields = described.map_err(as_mistake)?;
        Ok(fields.iter().map(|field| hana::column(field.displayname(), &values::declaration(field))).collect())
    }

    fn switch_schema(&self, schema: &str) -> Result<()> {
        self.execute(&format!("SET SCHEMA {}", Hana.quote(schema))).map(drop)
    }
}

impl TableRules for HanaConnection {
    /// A user may lack the right to create scratch tables, and nothing tells that beforehand.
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
        // Errors are ignored, since the rollback may have dropped the scratch tables already.
        self.scratch.take().iter().for_each(|name| _ = self.execute(&format!("DROP TABLE {name}")));
        self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED").map(drop)
    }
}

impl Database for HanaConnection {
    fn capture(&self, capture: &Capture) -> Vec<String> {
        vendor::without_existing_log(self, capture, catalog::capture(capture))
    }
}

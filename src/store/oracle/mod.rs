//! Oracle, through oracledb. Untested against a server.

mod catalog;
mod connect;
mod values;

use std::cell::{Cell, RefCell};

use arrow::array::RecordBatch;
use itertools::Itertools;
use oracledb::{BindParameters, ErrorKind, Statement, ToDbValue};

pub use catalog::CATALOG;
use connect::without_panic;

use super::changes::{Capture, Clock};
use super::notes::CatalogQueries;
use super::vendor::catalog::{VendorCatalog, VendorConnection, facts, texts};
use super::vendor::{self, Login, Scratch};
use super::{
    Access, Connection, Database, Destination, Identity, Settings, TableRules, Transactions, Writer, driver_error,
    in_column, statement_log,
};
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::{Table, TableKind};
use crate::sql::dialect::oracle::{self, CharacterSet, NAME, Oracle};
use crate::sql::{Dialect, Sql, statement};
use crate::value::Column;
use crate::value::batch::{BatchBuilder, Cells, Consumer};

const ROWS_AT_ONCE: u32 = 2000;
/// The settings that the dialect's SQL takes for granted.
const SET_UP: &str = "ALTER SESSION SET TIME_ZONE = '+00:00' NLS_COMP = BINARY NLS_SORT = BINARY \
    NLS_NUMERIC_CHARACTERS = '.,' NLS_CALENDAR = 'GREGORIAN' NLS_NCHAR_CONV_EXCP = TRUE";
const FACTS: &str =
    "SELECT SYS_CONTEXT('USERENV', 'DB_UNIQUE_NAME') || ' ' || SYS_CONTEXT('USERENV', 'CON_NAME'), USER,
    SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), SYS_CONTEXT('USERENV', 'INSTANCE') || '_' || SYS_CONTEXT('USERENV', 'SID'),
    value FROM nls_database_parameters WHERE parameter = 'NLS_CHARACTERSET'";
/// Gives the characters beyond ASCII that a single-byte set has: those that come back from Unicode as they were.
const REPERTOIRE: &str = "SELECT own FROM (SELECT CHR(127 + LEVEL) own FROM DUAL CONNECT BY LEVEL <= 128)
    WHERE UTL_I18N.RAW_TO_CHAR(UTL_I18N.STRING_TO_RAW(own, 'AL32UTF8'), 'AL32UTF8') = own";

pub struct OracleConnection {
    inner: oracledb::Connection,
    dialect: Oracle,
    identity: Identity,
    schema: String,
    /// In a single-byte database, the characters beyond ASCII that it can hold.
    repertoire: Option<String>,
    cuts_nanoseconds: bool,
    scratch: Scratch,
    in_transaction: Cell<bool>,
    locks: RefCell<Vec<u64>>,
}

impl From<oracledb::Error> for Error {
    fn from(error: oracledb::Error) -> Error {
        // The codes are for a killed session, a deadlock, a shutdown, a snapshot from before a table's DDL, lost
        // connections, and a conflict with another transaction.
        const TRANSIENT: [usize; 8] = [28, 60, 1089, 1466, 3113, 3114, 3135, 8177];
        let is_transient = match error.kind() {
            ErrorKind::DbError(reported) => TRANSIENT.contains(&reported.code()),
            other => matches!(other, ErrorKind::DeadConnection | ErrorKind::NotConnected | ErrorKind::StreamOperation),
        };
        driver_error(error.to_string().trim_end(), is_transient)
    }
}

impl OracleConnection {
    pub fn open(settings: &Settings) -> Result<OracleConnection> {
        let login = Login::new(settings, &connect::PRODUCT)?;
        let connection = OracleConnection {
            inner: connect::connect(&login, &settings.folder)?,
            dialect: Oracle::default(),
            identity: login.identity(NAME, "", String::new()),
            schema: String::new(),
            repertoire: None,
            cuts_nanoseconds: login.cuts_nanoseconds,
            scratch: Scratch::default(),
            in_transaction: Cell::new(false),
            locks: RefCell::default(),
        };
        connection.execute(SET_UP)?;
        let [database, user, schema, session, characters] = facts(&connection, FACTS)?;
        let characters = CharacterSet::named(&characters).ok_or_else(|| {
            Error::run(format!(
                "the database's character set is {characters}, in which downflow cannot sort or count text"
            ))
            .hint("downflow takes AL32UTF8, UTF8, and the single-byte sets that start with ASCII")
        })?;
        let repertoire =
            (characters == CharacterSet::SingleByte).then(|| texts::<1>(&connection, REPERTOIRE)).transpose()?;
        let scratch_place = Some((user.clone(), session));
        Ok(OracleConnection {
            dialect: Oracle { characters, stores_empty_as_blank: settings.stores_empty_as_blank, scratch_place },
            identity: login.identity(NAME, &database, user),
            schema,
            repertoire: repertoire.map(|rows| rows.into_flattened().concat().replace(char::REPLACEMENT_CHARACTER, "")),
            ..connection
        })
    }

    fn text_rules(&self) -> values::TextRules<'_> {
        values::TextRules {
            stores_empty_as_blank: self.dialect.stores_empty_as_blank,
            repertoire: self.repertoire.as_deref(),
        }
    }

    /// Statements are not cached: few of downflow's come twice, and a cached one may name a table that is gone.
    fn statement(&self, sql: &str) -> Result<Statement> {
        Ok(self.inner.statement(sql)?.exclude_from_cache().fetch_array_size(ROWS_AT_ONCE).build()?)
    }

    /// Commits the last statement unless a transaction is open, since the driver never commits by itself.
    fn settle(&self) -> Result<()> {
        if self.in_transaction.get() { Ok(()) } else { self.commit() }
    }
}

struct OracleInsert<'a> {
    connection: &'a OracleConnection,
    statement: Statement,
    columns: Vec<Column>,
    rows: u64,
}

impl Writer for OracleInsert<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let mut bound = Vec::new();
        for (row, (cells, column)) in (0..batch.num_rows()).cartesian_product(cells.iter().zip(&self.columns)) {
            bound.push(
                values::encode(&cells.get(row), column, self.connection.text_rules())
                    .map_err(in_column(column))?
                    .boxed(),
            );
        }
        let bound: Vec<&dyn ToDbValue> = bound.iter().map(|value| &**value).collect();
        let rows = bound.chunks(self.columns.len()).collect_vec();
        if !rows.is_empty() {
            self.rows += without_panic(|| self.statement.execute_batch(BindParameters::Slice(&rows)))?.rows_affected();
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.connection.settle().map(|()| self.rows)
    }
}

impl Connection for OracleConnection {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        statement_log::executing(self, sql, || {
            let mut statement = self.statement(sql)?;
            let rows = without_panic(|| statement.execute(&[]))?.rows_affected();
            self.settle().map(|()| rows)
        })
    }

    /// DDL commits, so a scratch table is created in a transaction of its own. A killed run may have left one of its name.
    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        if table.kind != TableKind::Scratch {
            return self.execute(sql);
        }
        let drop = Sql::quoted(&format!("DROP TABLE {}", self.dialect.table(table)));
        self.execute(&format!(
            "DECLARE PRAGMA AUTONOMOUS_TRANSACTION; BEGIN
               BEGIN EXECUTE IMMEDIATE {drop}; EXCEPTION WHEN OTHERS THEN IF SQLCODE <> -942 THEN RAISE; END IF; END;
               EXECUTE IMMEDIATE {};
             END;",
            Sql::quoted(sql)
        ))?;
        self.scratch.add(&self.dialect, table);
        Ok(0)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.execute(vendor::without_terminator(sql)).and_then(|_| self.execute(SET_UP)).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        statement_log::reading(self, sql, consumer, |consumer| {
            let statement = self.statement(sql)?;
            let mut cursor = without_panic(|| statement.query(&[]))?;
            let mut builder = BatchBuilder::new(columns, consumer);
            let given = cursor.columns().iter().map(oracledb::Metadata::db_type).collect_vec();
            while let Some(mut row) = without_panic(|| cursor.next().transpose())? {
                for (position, (column, given)) in columns.iter().zip(&given).enumerate() {
                    let value = values::decode(&mut row, position, given, &column.ty).map_err(in_column(column))?;
                    builder.push(position, &value)?;
                }
                builder.end_row()?;
            }
            builder.flush()
        })
    }

    fn writer(&self, Destination { table, columns, .. }: Destination) -> Result<Box<dyn Writer + '_>> {
        let marks = (1..=columns.len()).map(|number| format!(":{number}")).join(", ");
        let names = statement::names(&self.dialect, columns);
        let statement =
            self.statement(&format!("INSERT INTO {} ({names}) VALUES ({marks})", self.dialect.table(table)))?;
        Ok(Box::new(OracleInsert { connection: self, statement, columns: columns.into(), rows: 0 }))
    }
}

impl VendorConnection for OracleConnection {
    const CATALOG: VendorCatalog = CATALOG;
    const QUERIES: &CatalogQueries = &catalog::CATALOG_QUERIES;

    fn own_schema(&self) -> &str {
        &self.schema
    }

    fn cuts_nanoseconds(&self) -> bool {
        self.cuts_nanoseconds
    }

    fn result_columns(&self, sql: &str) -> Result<Vec<Column>> {
        let cursor = self.inner.query(&format!("SELECT * FROM (\n{sql}\n) WHERE 1 = 0"), &[]).map_err(|error| {
            let fault = if matches!(error.kind(), ErrorKind::DbError(_)) { Fault::Project } else { Fault::Run };
            Error::from(error).blame(fault)
        })?;
        // The driver fetches a large object as a LONG.
        let column = |described: &oracledb::Metadata| match described.data_type().as_str() {
            "LONG" | "LONG NVARCHAR" => oracle::column(described.name(), "CLOB"),
            "LONG RAW" => oracle::column(described.name(), "BLOB"),
            float if float.ends_with(",-127)") => oracle::column(described.name(), "NUMBER"),
            declaration => oracle::column(described.name(), declaration),
        };
        Ok(cursor.columns().iter().map(column).collect())
    }

    fn switch_schema(&self, schema: &str) -> Result<()> {
        self.execute(&format!("ALTER SESSION SET CURRENT_SCHEMA = {}", self.dialect.quote(schema))).map(drop)
    }
}

impl TableRules for OracleConnection {
    /// Empty text would become NULL in a scratch table, so staging happens only when a flow asks for it.
    fn can_stage(&self) -> bool {
        false
    }

    /// A column that holds values can only grow within its own type.
    fn can_retype(&self, table: &Table, position: usize, column: &Column) -> bool {
        let word = |column: &Column| {
            column.native.as_ref().and_then(|native| native.declaration.split('(').next().map(String::from))
        };
        word(&table.columns[position]) == word(column)
    }
}

impl Transactions for OracleConnection {
    fn clock(&self) -> Result<Clock> {
        vendor::clock(self, "SELECT SYS_EXTRACT_UTC(SYSTIMESTAMP), CAST(SYSTIMESTAMP AS TIMESTAMP) FROM DUAL")
    }

    /// Oracle leaves the lock ids below 2^30 to users. The status 4 means that this session has the lock already.
    fn lock(&self, name: &str) -> Result<()> {
        let id = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 34;
        let request = format!(
            "BEGIN IF DBMS_LOCK.REQUEST({id}, DBMS_LOCK.X_MODE, DBMS_LOCK.MAXWAIT, FALSE) NOT IN (0, 4) THEN \
             RAISE_APPLICATION_ERROR(-20000, 'another run holds the lock of the target'); END IF; END;"
        );
        self.execute(&request).map_err(|error| error.hint("a user who loads needs: GRANT EXECUTE ON DBMS_LOCK"))?;
        self.locks.borrow_mut().push(id);
        Ok(())
    }

    /// A load reads committed rows, since under a stricter level it would fail whenever an index block splits. Nor
    /// could a snapshot read a scratch table that is newer than itself.
    fn begin(&self, access: Access, _tables: &[&Table]) -> Result<()> {
        self.commit()?;
        self.in_transaction.set(true);
        let level = match access {
            Access::Read => "READ ONLY",
            Access::Stage | Access::Load => "ISOLATION LEVEL READ COMMITTED",
        };
        self.execute(&format!("SET TRANSACTION {level}")).map(drop)
    }

    fn check_deferred(&self) -> Result<()> {
        self.execute("SET CONSTRAINTS ALL IMMEDIATE").map(drop)
    }

    fn commit(&self) -> Result<()> {
        self.in_transaction.set(false);
        Ok(self.inner.commit()?)
    }

    fn release(&self) -> Result<()> {
        self.in_transaction.set(false);
        self.inner.rollback()?;
        self.scratch.take().iter().try_for_each(|name| self.execute(&format!("DROP TABLE {name}")).map(drop))?;
        let release =
            |id| self.execute(&format!("DECLARE outcome INTEGER; BEGIN outcome := DBMS_LOCK.RELEASE({id}); END;"));
        self.locks.take().into_iter().try_for_each(|id| release(id).map(drop))
    }
}

impl Database for OracleConnection {
    fn capture(&self, capture: &Capture) -> Vec<String> {
        vendor::without_existing_log(self, capture, catalog::capture(capture))
    }
}

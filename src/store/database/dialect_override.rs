//! `explain --dialect`: a database poses as one of another kind that has the same tables. It only gives its catalog.

use std::rc::Rc;

use super::{Access, Catalog, Connection, Database, Destination, TableRules, Transactions, Writer};
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use crate::sql::Dialect;
use crate::sql::dialect::duckdb::Duckdb;
use crate::sql::dialect::{hana::Hana, mssql::Mssql, mysql::Mysql, oracle::Oracle, postgres::Postgres, sqlite::Sqlite};
use crate::store::changes::ChangeLog;
use crate::store::{Identity, oracle};
use crate::value::batch::Consumer;
use crate::value::{Column, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DialectOverride {
    #[value(alias = "postgresql")]
    Postgres,
    Mysql,
    Mariadb,
    Sqlite,
    Duckdb,
    Hana,
    Oracle,
    #[value(alias = "sqlserver")]
    Mssql,
}

impl DialectOverride {
    pub(super) fn applied_to(self, real: Rc<dyn Database>) -> Rc<dyn Database> {
        Rc::new(OverriddenDatabase { real, kind: self, dialect: self.dialect() })
    }

    fn dialect(self) -> Box<dyn Dialect> {
        match self {
            DialectOverride::Postgres => Box::new(Postgres::default()),
            DialectOverride::Mysql => Box::new(Mysql::default()),
            DialectOverride::Mariadb => Box::new(Mysql { is_mariadb: true, ..Mysql::default() }),
            DialectOverride::Sqlite => Box::new(Sqlite),
            DialectOverride::Duckdb => Box::new(Duckdb::default()),
            DialectOverride::Hana => Box::new(Hana),
            DialectOverride::Oracle => Box::new(Oracle::default()),
            DialectOverride::Mssql => Box::new(Mssql),
        }
    }
}

struct OverriddenDatabase {
    real: Rc<dyn Database>,
    kind: DialectOverride,
    dialect: Box<dyn Dialect>,
}

impl OverriddenDatabase {
    /// Declares the column in the other dialect. Its type stays, so that the flow means what it did.
    fn column(&self, column: Column, key_columns: usize) -> Column {
        match column.native_in(self.dialect.name()) {
            Some(_) => column,
            None => Column { native: self.dialect.declare(&column, key_columns).native, ..column },
        }
    }
}

fn only_explains<T>() -> Result<T> {
    Err(Error::internal("a database that poses as another was asked to work"))
}

impl Connection for OverriddenDatabase {
    fn dialect(&self) -> &dyn Dialect {
        &*self.dialect
    }

    fn identity(&self) -> &Identity {
        self.real.identity()
    }

    fn execute(&self, _sql: &str) -> Result<u64> {
        only_explains()
    }

    fn run_script(&self, _sql: &str) -> Result<()> {
        only_explains()
    }

    fn read(&self, _sql: &str, _columns: &[Column], _consumer: Consumer) -> Result<()> {
        only_explains()
    }

    fn writer(&self, _destination: Destination) -> Result<Box<dyn Writer + '_>> {
        only_explains()
    }
}

impl Catalog for OverriddenDatabase {
    fn default_schemas(&self) -> Vec<String> {
        self.real.default_schemas()
    }

    fn schemas(&self) -> Result<Vec<String>> {
        self.real.schemas()
    }

    fn table_names(&self, schema: &str) -> Result<Vec<String>> {
        self.real.table_names(schema)
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let Some(table) = self.real.describe(name)? else { return Ok(None) };
        let key_columns = |position| if table.key.contains(&position) { table.key.len() } else { 0 };
        let columns = table.columns.iter().enumerate().map(|(at, column)| self.column(column.clone(), key_columns(at)));
        // In other databases, a table has row versions only if it was created with them.
        let row_version = match self.kind {
            _ if self.dialect.name() == self.real.dialect().name() => table.row_version.clone(),
            DialectOverride::Oracle if table.kind == TableKind::Stored => oracle::CATALOG.row_version(String::new()),
            _ => None,
        };
        Ok(Some(Table { columns: columns.collect(), row_version, ..table }))
    }

    fn describe_query(&self, sql: &str) -> Result<Vec<Column>> {
        Ok(self.real.describe_query(sql)?.into_iter().map(|column| self.column(column, 0)).collect())
    }

    fn routine(&self, schema: Option<&str>, name: &Name, args: &[Type]) -> Result<Option<Routine>> {
        self.real.routine(schema, name, args)
    }

    fn absence(&self) -> Option<Error> {
        self.real.absence()
    }

    fn use_schema(&self, schema: Option<&str>) -> Result<()> {
        self.real.use_schema(schema)
    }
}

impl TableRules for OverriddenDatabase {
    fn can_stage(&self) -> bool {
        self.kind != DialectOverride::Oracle && self.real.can_stage()
    }
}

impl Transactions for OverriddenDatabase {
    fn lock(&self, _name: &str) -> Result<()> {
        only_explains()
    }

    fn begin(&self, access: Access, tables: &[&Table]) -> Result<()> {
        self.real.begin(access, tables)
    }

    fn commit(&self) -> Result<()> {
        only_explains()
    }

    fn release(&self) -> Result<()> {
        self.real.release()
    }
}

impl Database for OverriddenDatabase {
    fn change_log(&self) -> Option<&dyn ChangeLog> {
        let has_no_log = matches!(
            self.kind,
            DialectOverride::Sqlite | DialectOverride::Duckdb | DialectOverride::Hana | DialectOverride::Oracle
        );
        self.real.change_log().filter(|_| !has_no_log)
    }
}

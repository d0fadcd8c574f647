//! The one list of kinds of datastore, and what is known of each before it is opened.

use std::rc::Rc;

use super::database::DatabaseSource;
use super::{
    Database, DialectOverride, Settings, Source, address, duckdb, file, hana, lake, mssql, mysql, odata, oracle,
    postgres, sqlite, trino,
};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreKind {
    Postgres,
    Mysql,
    Sqlite,
    Duckdb,
    Hana,
    Oracle,
    Mssql,
    Odbc,
    Trino,
    /// A folder of files on this machine.
    Files,
    /// A folder of files in an object store, or on an SFTP server.
    RemoteFiles,
    DeltaLake,
    Odata,
}

impl StoreKind {
    pub fn of(url: &str) -> Result<StoreKind> {
        let scheme = url.split_once(':').map_or("", |(scheme, _)| scheme).to_ascii_lowercase();
        match scheme.as_str() {
            "postgres" | "postgresql" => Ok(StoreKind::Postgres),
            "mysql" | "mariadb" => Ok(StoreKind::Mysql),
            "sqlite" => Ok(StoreKind::Sqlite),
            "duckdb" => Ok(StoreKind::Duckdb),
            "hana" => Ok(StoreKind::Hana),
            "oracle" => Ok(StoreKind::Oracle),
            "mssql" | "sqlserver" => Ok(StoreKind::Mssql),
            "odbc" => Ok(StoreKind::Odbc),
            "trino" => Ok(StoreKind::Trino),
            "file" => Ok(StoreKind::Files),
            "s3" | "az" | "gs" | "sftp" => Ok(StoreKind::RemoteFiles),
            "deltalake" => Ok(StoreKind::DeltaLake),
            "odata+https" | "odata+http" => Ok(StoreKind::Odata),
            _ => Err(Error::project("downflow does not know this kind of datastore URL").hint(
                "start it with postgres://, mysql://, sqlite:, duckdb:, file:, s3://, az://, gs://, sftp://, deltalake:, \
                 hana://, oracle://, mssql://, odbc:, trino:// or odata+https://",
            )),
        }
    }

    pub fn has_tables_option(self) -> bool {
        matches!(self, StoreKind::Files | StoreKind::RemoteFiles)
    }

    /// Whether a second load must wait for the first, even of another table.
    pub fn has_one_writer(self) -> bool {
        matches!(self, StoreKind::Sqlite | StoreKind::Duckdb | StoreKind::Files | StoreKind::RemoteFiles)
    }

    /// Whether `part` and `PART` are always two tables, whatever the server's settings and file system.
    pub fn tells_case_apart(self) -> bool {
        matches!(self, StoreKind::Postgres | StoreKind::Hana | StoreKind::Oracle)
    }

    /// Whether a cluster can read and fill it.
    pub fn has_catalog_option(self) -> bool {
        matches!(self, StoreKind::Postgres | StoreKind::Mysql)
    }

    pub fn has_schemas(self) -> bool {
        !matches!(
            self,
            StoreKind::Sqlite | StoreKind::Files | StoreKind::RemoteFiles | StoreKind::DeltaLake | StoreKind::Odata
        )
    }

    pub fn has_users(self) -> bool {
        !matches!(
            self,
            StoreKind::Sqlite | StoreKind::Duckdb | StoreKind::Files | StoreKind::RemoteFiles | StoreKind::DeltaLake
        )
    }

    /// Whether it may lie in a cloud's object store.
    pub fn has_instance_credentials_option(self) -> bool {
        matches!(self, StoreKind::RemoteFiles | StoreKind::DeltaLake)
    }

    pub fn can_be_engine(self) -> bool {
        self == StoreKind::Trino
    }

    pub fn has_hash_option(self) -> bool {
        self == StoreKind::Odbc
    }

    pub fn has_nanoseconds(self) -> bool {
        matches!(self, StoreKind::Hana | StoreKind::Oracle | StoreKind::Mssql | StoreKind::Duckdb)
    }

    pub fn lacks_empty_text(self) -> bool {
        self == StoreKind::Oracle
    }

    pub fn has_zero_dates(self) -> bool {
        self == StoreKind::Mysql
    }
}

/// Returns the file or folder that a URL names, in the one spelling that all its names have. A server's URL has none.
pub fn local_place(url: &str, folder: &std::path::Path) -> Option<String> {
    let is_local = match StoreKind::of(url).ok()? {
        StoreKind::DeltaLake => !url.contains("://"),
        kind => matches!(kind, StoreKind::Sqlite | StoreKind::Duckdb | StoreKind::Files),
    };
    is_local.then_some(())?;
    Some(super::real_path(&folder.join(address::local_path(url).ok()?)).display().to_string())
}

pub fn open(settings: &Settings, dialect: Option<DialectOverride>) -> Result<Rc<dyn Source>> {
    let path = || address::local_path(&settings.url).map(|path| settings.folder.join(path));
    let database: Rc<dyn Database> = match StoreKind::of(&settings.url)? {
        _ if let Some(connect) = &settings.connector => connect()?,
        StoreKind::Files | StoreKind::RemoteFiles => return Ok(Rc::new(file::Files::open(settings)?)),
        StoreKind::DeltaLake => return Ok(Rc::new(lake::Lake::open(settings)?)),
        StoreKind::Odata => return Ok(Rc::new(odata::Service::open(&settings.url)?)),
        StoreKind::Postgres => Rc::new(postgres::PostgresConnection::open(settings)?),
        StoreKind::Mysql => Rc::new(mysql::MysqlConnection::open(settings)?),
        StoreKind::Sqlite => Rc::new(sqlite::SqliteConnection::open(path()?)?),
        StoreKind::Duckdb => duckdb::open(path()?, settings)?,
        StoreKind::Hana => Rc::new(hana::HanaConnection::open(settings)?),
        StoreKind::Oracle => Rc::new(oracle::OracleConnection::open(settings)?),
        StoreKind::Mssql => Rc::new(mssql::MssqlConnection::open(settings)?),
        StoreKind::Trino => Rc::new(trino::TrinoConnection::open(settings)?),
        StoreKind::Odbc => address::check_attributes(&settings.url).and_then(|()| open_odbc(settings))?,
    };
    Ok(Rc::new(DatabaseSource::new(database, dialect)))
}

#[cfg(feature = "odbc")]
fn open_odbc(settings: &Settings) -> Result<Rc<dyn Database>> {
    Ok(Rc::new(super::odbc::OdbcConnection::open(settings)?))
}

#[cfg(not(feature = "odbc"))]
fn open_odbc(_settings: &Settings) -> Result<Rc<dyn Database>> {
    Err(Error::project("this build of downflow has no ODBC")
        .hint("install unixODBC, and downflow with `--features odbc`"))
}

//! A table's name outside the project, by OpenLineage's conventions: <https://openlineage.io/docs/spec/naming>.

use super::{Settings, Source, StoreKind, address};
use crate::error::Result;
use crate::plan::catalog::TableName;

/// Returns a table's namespace, and its name in that namespace. Neither holds a user or a password.
pub fn public_name(settings: &Settings, store: &dyn Source, table: &TableName) -> Result<(String, String)> {
    let part = |name: &str, variable: &str| {
        let given = address::parse(&settings.url).ok()?.remove(name);
        given.or_else(|| settings.environment.get(variable).cloned())
    };
    let server = |scheme: &str, host: Option<String>, port: Option<String>, usual_port: &str| {
        let first = |list: Option<String>| Some(list?.split(',').next()?.to_owned()).filter(|first| !first.is_empty());
        let host = first(host).unwrap_or("localhost".into());
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        format!("{scheme}://{host}:{}", first(port).as_deref().unwrap_or(usual_port))
    };
    let at = |scheme, usual_port| server(scheme, part("host", ""), part("port", ""), usual_port);
    // Trino's URL may go on to a schema.
    let within = |database: Option<String>| match database.as_deref().and_then(|path| path.split('/').next()) {
        Some(database) => format!("{database}.{table}"),
        None => table.to_string(),
    };
    Ok(match StoreKind::of(&settings.url)? {
        StoreKind::Files => ("file".into(), store.location(table)),
        StoreKind::RemoteFiles | StoreKind::DeltaLake => {
            let location = store.location(table);
            match location.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('/')?))) {
                Some((scheme, (host, path))) => (format!("{scheme}://{host}"), path.to_string()),
                None => ("file".into(), location),
            }
        }
        StoreKind::Duckdb => (format!("duckdb:{}", store.identity().database), table.to_string()),
        StoreKind::Postgres => {
            let database = part("dbname", "PGDATABASE").unwrap_or_else(|| store.identity().user);
            (server("postgres", part("host", "PGHOST"), part("port", "PGPORT"), "5432"), format!("{database}.{table}"))
        }
        StoreKind::Mysql => (at("mysql", "3306"), table.to_string()),
        StoreKind::Hana => (at("hana", "443"), within(part("dbname", ""))),
        StoreKind::Oracle => (at("oracle", "1521"), within(part("dbname", ""))),
        StoreKind::Mssql => (at("mssql", "1433"), within(part("dbname", ""))),
        StoreKind::Trino => (at("trino", "8080"), within(part("dbname", ""))),
        StoreKind::Odbc | StoreKind::Odata => (store.identity().database, table.to_string()),
        StoreKind::Sqlite => (format!("sqlite:{}", store.identity().database), table.name.clone()),
    })
}

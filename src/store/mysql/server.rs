//! The settings of a server that a session cannot change, and that downflow works around.

use std::collections::HashMap;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use crate::error::Result;
use crate::sql::dialect::mysql::Mysql;

const LISTING: &str =
    "SHOW SESSION VARIABLES WHERE Variable_name IN ('hostname', 'port', 'datadir', 'server_id', 'version',
    'local_infile', 'read_only', 'max_allowed_packet', 'log_bin', 'binlog_format', 'innodb_force_primary_key',
    'sql_require_primary_key', 'default_storage_engine', 'default_tmp_storage_engine', 'innodb_default_row_format',
    'enforce_gtid_consistency')";

const ENGINES_WITHOUT_TRANSACTIONS: [&str; 7] =
    ["MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE", "BLACKHOLE", "MRG_MyISAM"];

pub struct ServerSettings(HashMap<String, String>);

impl ServerSettings {
    pub async fn read(connection: &mut Conn) -> Result<ServerSettings> {
        let rows: Vec<mysql_async::Row> = connection.query(LISTING).await?;
        let settings = rows.into_iter().map(super::converted::<(String, Option<String>)>);
        settings
            .map(|setting| setting.map(|(name, value)| (name, value.unwrap_or_default())))
            .collect::<Result<_>>()
            .map(ServerSettings)
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// Returns what the server says of itself. Another server may say just the same.
    pub fn description(&self) -> String {
        ["hostname", "port", "datadir", "server_id"].map(|name| self.get(name)).join(" ")
    }

    pub fn takes_local_files(&self) -> bool {
        self.get("local_infile") == "ON"
    }

    pub fn is_writable(&self) -> bool {
        self.get("read_only") == "OFF"
    }

    /// Such a server refuses to write under READ COMMITTED.
    pub fn logs_statements(&self) -> bool {
        self.get("log_bin") == "ON" && self.get("binlog_format") == "STATEMENT"
    }

    pub fn refuses_scratch_in_transactions(&self) -> bool {
        self.logs_statements() && self.get("enforce_gtid_consistency") == "ON"
    }

    pub fn dialect(&self, zero_dates_as_null: bool) -> Mysql {
        let engines = ["default_storage_engine", "default_tmp_storage_engine"].map(|name| self.get(name));
        Mysql {
            is_mariadb: self.get("version").contains("MariaDB"),
            zero_dates_as_null,
            has_old_defaults: engines.iter().any(|engine| ENGINES_WITHOUT_TRANSACTIONS.contains(engine))
                || ["compact", "redundant"].contains(&self.get("innodb_default_row_format")),
            requires_primary_key: ["innodb_force_primary_key", "sql_require_primary_key"]
                .iter()
                .any(|name| self.get(name) == "ON"),
            largest_packet: self.get("max_allowed_packet").parse().ok(),
        }
    }
}

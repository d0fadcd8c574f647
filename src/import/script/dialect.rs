//! The databases whose scripts can be read.

use sqlparser::dialect::{Dialect, MsSqlDialect, MySqlDialect, OracleDialect, PostgreSqlDialect};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ScriptDialect {
    Oracle,
    Hana,
    #[value(alias = "sqlserver")]
    Mssql,
    #[value(alias = "mariadb")]
    Mysql,
    #[value(alias = "postgresql")]
    Postgres,
    /// The user has not said which database the script is for.
    #[value(skip)]
    Unsaid,
}

impl ScriptDialect {
    pub(super) fn grammar(self) -> &'static dyn Dialect {
        match self {
            Self::Oracle | Self::Hana => &OracleDialect,
            Self::Mssql => &MsSqlDialect {},
            Self::Mysql => &MySqlDialect {},
            Self::Postgres | Self::Unsaid => &PostgreSqlDialect {},
        }
    }

    /// Returns the flow's `written_for`, if queries are rewritten into downflow's SQL rather than copied.
    pub(super) fn written_for(self) -> Option<&'static str> {
        match self {
            Self::Oracle => Some("oracle"),
            Self::Hana => Some("hana"),
            Self::Mssql => Some("mssql"),
            Self::Mysql | Self::Postgres | Self::Unsaid => None,
        }
    }

    pub(super) fn is_translated(self) -> bool {
        self.written_for().is_some()
    }
}

/// Returns whether `word` is in a list whose entries are parted by blanks.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

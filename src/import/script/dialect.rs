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

    /// Whether queries are rewritten into downflow's SQL, rather than copied.
    pub(super) fn is_translated(self) -> bool {
        matches!(self, Self::Oracle | Self::Hana | Self::Mssql)
    }
}

/// Returns whether `word` is in a list whose entries are parted by blanks.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

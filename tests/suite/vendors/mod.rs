//! HANA, Oracle and SQL Server, of which no server can be started for a test.

mod executed;
mod explained;
mod greeting;
mod h2;
mod translated;

use crate::meaning::places::filled;
use crate::support::Db;

pub const DIALECTS: [&str; 3] = ["hana", "oracle", "mssql"];

/// The tables of `tests/queries`, with the values that `dialect` would hold.
pub fn reference(dialect: &str) -> Db {
    let db = filled(Db::reference());
    if dialect == "oracle" {
        db.execute(
            "update item set name = nullif(name, ''), code = nullif(code, ''); update tag set label = nullif(label, '');
             update raw set data = nullif(data, '')",
        );
    }
    db
}

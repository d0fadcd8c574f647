//! A copy of a test's database, which it can be put back to.

use itertools::Itertools;

use super::{Db, Kind, unique_name};

pub enum Backup {
    /// The name of a database that has the same files.
    Postgres(String),
    /// The statements that a dump would hold. They read the rows from another database.
    Mysql(Vec<String>),
    File(Vec<u8>),
}

fn dump(db: &Db) -> Vec<String> {
    let copy = unique_name("backup");
    db.execute(&format!("CREATE DATABASE {copy}"));
    let shown = |what: &str, column: usize| db.rows(&format!("SHOW CREATE {what}"))[0][column].clone().unwrap();
    let mut statements = Vec::new();
    for table in db.tables() {
        let stored = db.lines(&format!(
            "SELECT CAST(column_name AS char) FROM information_schema.columns
             WHERE table_schema = database() AND table_name = '{table}' AND coalesce(generation_expression, '') = ''"
        ));
        let columns = stored.iter().map(|name| format!("\"{name}\"")).join(", ");
        db.execute(&format!("CREATE TABLE {copy}.{table} AS SELECT {columns} FROM {table}"));
        statements.push(shown(&format!("TABLE {table}"), 1));
        statements.push(format!("INSERT INTO {table} ({columns}) SELECT * FROM {copy}.{table}"));
    }
    let triggers = db
        .lines("SELECT CAST(trigger_name AS char) FROM information_schema.triggers WHERE trigger_schema = database()");
    statements.extend(triggers.iter().map(|name| shown(&format!("TRIGGER {name}"), 2)));
    statements
}

impl Backup {
    pub fn of(db: &Db) -> Backup {
        match db.kind {
            Kind::Postgres => {
                let copy = unique_name("backup");
                db.while_closed(|| db.execute(&format!("CREATE DATABASE {copy} TEMPLATE {}", db.name)));
                Backup::Postgres(copy)
            }
            Kind::Mysql => Backup::Mysql(dump(db)),
            Kind::Sqlite | Kind::Duckdb => Backup::File(std::fs::read(db.file()).unwrap()),
        }
    }

    pub fn restore(self, db: &Db) {
        match self {
            Backup::Postgres(copy) => db.while_closed(|| {
                db.execute(&format!("DROP DATABASE {} WITH (FORCE)", db.name));
                db.execute(&format!("ALTER DATABASE {copy} RENAME TO {}", db.name));
            }),
            Backup::Mysql(statements) => {
                db.execute("SET foreign_key_checks = 0");
                db.tables().iter().for_each(|table| db.execute(&format!("DROP TABLE {table}")));
                statements.iter().for_each(|sql| db.execute(sql));
                db.execute("SET foreign_key_checks = 1");
            }
            Backup::File(bytes) => db.while_closed(|| std::fs::write(db.file(), bytes).unwrap()),
        }
    }
}

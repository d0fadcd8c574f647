//! What the tests share: throwaway databases, and a project folder to run downflow in.
#![allow(dead_code)]

mod backup;
pub mod browser;
pub mod certificates;
mod connection;
mod db;
pub mod duckdb;
pub mod http;
mod outcome;
mod own_mysql;
mod own_server;
mod parts;
mod project;
pub mod servers;
mod spelling;

pub use backup::Backup;
pub use db::{Db, Kind, Row, assert_same_rows, literal, unique_name};
pub use outcome::Outcome;
pub use own_mysql::OwnMysql;
pub use own_server::OwnPostgres;
pub use parts::{ITEMS, assert_mirrored, create_parts};
pub use project::Project;

/// Keeps the tests, unless a word stands before them.
macro_rules! unless_left_out {
    (; $($test:item)+) => { $($test)+ };
    (duckdb; $($test:item)+) => {};
}

/// Makes a test of `fn name(kind: Kind)` for each kind of database. `name - duckdb` is for a test that needs what
/// DuckDB lacks, such as triggers, cascades or a second process in the file.
macro_rules! on_each_kind {
    ($($name:ident $(- $left_out:ident)?),+ $(,)?) => {$(
        mod $name {
            use $crate::support::Kind::*;
            #[test] fn postgres() { super::$name(Postgres) }
            #[test] fn mysql() { super::$name(Mysql) }
            #[test] fn sqlite() { super::$name(Sqlite) }
            $crate::support::unless_left_out! { $($left_out)?; #[test] fn duckdb() { super::$name(Duckdb) } }
        }
    )+};
}

/// Makes a test of `fn name(project: &Project, src: &Db, dst: &Db)` for each way that rows can take: between two
/// kinds of database, and within one database. The project has the datastores `src` and `dst`.
macro_rules! on_each_route {
    ($($name:ident $(- $left_out:ident)?),+ $(,)?) => {$(
        mod $name {
            use $crate::support::{Kind::*, between, within};
            #[test] fn postgres_to_postgres() { between(Postgres, Postgres, super::$name) }
            #[test] fn postgres_to_mysql() { between(Postgres, Mysql, super::$name) }
            #[test] fn postgres_to_sqlite() { between(Postgres, Sqlite, super::$name) }
            #[test] fn mysql_to_postgres() { between(Mysql, Postgres, super::$name) }
            #[test] fn mysql_to_mysql() { between(Mysql, Mysql, super::$name) }
            #[test] fn mysql_to_sqlite() { between(Mysql, Sqlite, super::$name) }
            #[test] fn sqlite_to_postgres() { between(Sqlite, Postgres, super::$name) }
            #[test] fn sqlite_to_mysql() { between(Sqlite, Mysql, super::$name) }
            #[test] fn sqlite_to_sqlite() { between(Sqlite, Sqlite, super::$name) }
            #[test] fn within_postgres() { within(Postgres, super::$name) }
            #[test] fn within_mysql() { within(Mysql, super::$name) }
            #[test] fn within_sqlite() { within(Sqlite, super::$name) }
            $crate::support::unless_left_out! { $($left_out)?;
                #[test] fn postgres_to_duckdb() { between(Postgres, Duckdb, super::$name) }
                #[test] fn duckdb_to_postgres() { between(Duckdb, Postgres, super::$name) }
                #[test] fn within_duckdb() { within(Duckdb, super::$name) }
            }
        }
    )+};
}

pub(crate) use {on_each_kind, on_each_route, unless_left_out};

pub fn between(source: Kind, target: Kind, test: impl FnOnce(&Project, &Db, &Db)) {
    let src = Db::new(source);
    let dst = Db::new(target);
    test(&Project::with(&[("src", &src), ("dst", &dst)]), &src, &dst);
}

pub fn within(kind: Kind, test: impl FnOnce(&Project, &Db, &Db)) {
    let db = Db::new(kind);
    test(&Project::with(&[("src", &db), ("dst", &db)]), &db, &db);
}

/// Waits for something that another process does. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    panic!("gave up waiting until {what}");
}

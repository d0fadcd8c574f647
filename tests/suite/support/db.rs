//! A database that one test has to itself.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};

use itertools::Itertools;
use tempfile::TempDir;

use super::connection::{Connection, Table};
use super::servers;

/// Values as text that is the same on every database, as [`super::spelling`] has it. `None` is NULL.
pub type Row = Vec<Option<String>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Postgres,
    Mysql,
    Sqlite,
    Duckdb,
}

impl Kind {
    /// The kinds that have triggers, and that several processes can use at once.
    pub const ALL: [Kind; 3] = [Kind::Postgres, Kind::Mysql, Kind::Sqlite];

    /// The type of a timestamp with microseconds and no zone.
    pub fn is_server(self) -> bool {
        matches!(self, Kind::Postgres | Kind::Mysql)
    }

    pub fn timestamp(self) -> &'static str {
        if self == Kind::Mysql { "datetime(6)" } else { "timestamp" }
    }

    pub fn bytes(self) -> &'static str {
        if self == Kind::Postgres { "bytea" } else { "blob" }
    }
}

/// On every kind, `"name"` is a name, `||` joins text, a backslash is a character, and the time zone is UTC.
pub struct Db {
    pub kind: Kind,
    pub name: String,
    pub url: String,
    connection: RefCell<Connection>,
    owned: Owned,
}

/// What goes away with a [`Db`].
enum Owned {
    Nothing,
    Database { server_url: String },
    Folder(TempDir),
}

/// A name for a database or user that no other test has.
pub fn unique_name(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Text as an SQL constant.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Db {
    pub fn new(kind: Kind) -> Db {
        match kind {
            Kind::Postgres => Db::postgres(),
            Kind::Mysql => Db::mysql(),
            Kind::Sqlite => Db::sqlite(),
            Kind::Duckdb => Db::duckdb(),
        }
    }

    /// Sorts text as a dictionary does, which is not downflow's meaning.
    pub fn postgres() -> Db {
        match servers::postgres_release() {
            ..15 => Db::postgres_with("LOCALE 'en_US.UTF-8'"),
            _ => Db::postgres_with("LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"),
        }
    }

    /// Sorts text by bytes, so that a query sent to it directly has downflow's meaning.
    pub fn reference() -> Db {
        let server = format!("postgres://postgres@{}", servers::reference_postgres());
        Db::create(Kind::Postgres, &server, "postgres", "TEMPLATE template0 LC_COLLATE 'C'")
    }

    /// Like `postgres`, on the server of `reference`.
    pub fn recent_postgres() -> Db {
        let server = format!("postgres://postgres@{}", servers::reference_postgres());
        Db::create(Kind::Postgres, &server, "postgres", "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
    }

    pub fn postgres_with(options: &str) -> Db {
        let server = format!("postgres://postgres@{}", servers::postgres());
        Db::create(Kind::Postgres, &server, "postgres", &format!("TEMPLATE template0 {options}"))
    }

    /// A schema of its own in the server's first database, which is the one that Trino's catalog reaches.
    pub fn postgres_schema() -> Db {
        let name = unique_name("test");
        let url = format!("postgres://postgres@{}/postgres?options=-csearch_path%3D{name}", servers::postgres());
        let db = Db::open(Kind::Postgres, name, url, Owned::Nothing);
        db.execute(&format!("CREATE SCHEMA {0}; SET search_path = {0}", db.name));
        db
    }

    /// The first database of a server that the test has to itself.
    pub(super) fn postgres_at(address: &str) -> Db {
        Db::open(Kind::Postgres, "postgres".into(), format!("postgres://postgres@{address}/postgres"), Owned::Nothing)
    }

    /// Takes `a`, `A`, `á` and `a ` for the same text.
    pub fn mysql() -> Db {
        Db::mysql_at(&servers::mysql())
    }

    pub fn mysql_at(address: &str) -> Db {
        Db::create(Kind::Mysql, &format!("mysql://root@{address}"), "mysql", "COLLATE utf8mb4_general_ci")
    }

    pub fn sqlite() -> Db {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite:{}", folder.path().join("test.db").display());
        Db::open(Kind::Sqlite, "main".into(), url, Owned::Folder(folder))
    }

    pub fn duckdb() -> Db {
        let folder = TempDir::new().unwrap();
        let url = format!("duckdb:{}", folder.path().join("test.duckdb").display());
        Db::open(Kind::Duckdb, "main".into(), url, Owned::Folder(folder))
    }

    /// The path of a database that is a file.
    pub fn file(&self) -> &str {
        self.url.split_once(':').unwrap().1
    }

    fn create(kind: Kind, server: &str, system_database: &str, options: &str) -> Db {
        let name = unique_name("test");
        let server_url = format!("{server}/{system_database}");
        Connection::open(&server_url).execute(&format!("CREATE DATABASE {name} {options}")).unwrap();
        let url = format!("{server}/{name}");
        Db::open(kind, name, url, Owned::Database { server_url })
    }

    fn open(kind: Kind, name: String, url: String, owned: Owned) -> Db {
        Db { kind, name, connection: Connection::open(&url).into(), url, owned }
    }

    /// A second connection, to hold a lock or an open transaction.
    pub fn connect_again(&self) -> Db {
        Db::open(self.kind, self.name.clone(), self.url.clone(), Owned::Nothing)
    }

    /// Closes this connection while `work` runs, with one to the server's first database in its place.
    pub(super) fn while_closed(&self, work: impl FnOnce()) {
        let other = if let Owned::Database { server_url } = &self.owned { server_url } else { "sqlite::memory:" };
        self.connection.replace(Connection::open(other));
        work();
        self.connection.replace(Connection::open(&self.url));
    }

    /// `login` is `USER` or `USER:PASSWORD`.
    pub fn url_as(&self, login: &str) -> String {
        let ((scheme, _), (_, rest)) = self.url.split_once("://").zip(self.url.split_once('@')).expect("a server");
        format!("{scheme}://{login}@{rest}")
    }

    /// The URL of a new user who may SELECT from the present tables, and do nothing else. SQLite has no users.
    pub fn reader_url(&self) -> String {
        let user = unique_name("reader");
        let name = &self.name;
        self.execute(&match self.kind {
            Kind::Postgres => format!(
                "CREATE ROLE {user} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user};
                 REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC; REVOKE CREATE ON SCHEMA public FROM PUBLIC"
            ),
            Kind::Mysql => format!("CREATE USER {user}@localhost; GRANT SELECT ON {name}.* TO {user}@localhost"),
            Kind::Sqlite | Kind::Duckdb => return self.url.clone(),
        });
        self.url_as(&user)
    }

    /// The URL of a new user, after the statements in which `{user}` is its name and `{db}` the database's.
    #[track_caller]
    pub fn user_url(&self, statements: &str) -> String {
        let user = unique_name("user");
        let account = if self.kind == Kind::Mysql { format!("{user}@localhost") } else { user.clone() };
        self.execute(&format!(
            "CREATE USER {account}; {}",
            statements.replace("{user}", &account).replace("{db}", &self.name)
        ));
        self.url_as(&user)
    }

    pub fn is_mariadb(&self) -> bool {
        self.kind == Kind::Mysql && self.value("SELECT version()").contains("MariaDB")
    }

    /// Runs statements that are separated by semicolons.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        if let Err(error) = self.try_execute(sql) {
            panic!("{:?} refused: {error}\n{sql:.2000}", self.kind);
        }
    }

    pub fn try_execute(&self, sql: &str) -> Result<(), String> {
        self.connection.borrow_mut().execute(sql)
    }

    #[track_caller]
    fn query(&self, sql: &str) -> Table {
        match self.connection.borrow_mut().query(sql) {
            Ok(table) => table,
            Err(error) => panic!("{:?} refused: {error}\n{sql:.2000}", self.kind),
        }
    }

    /// In the query's order.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Row> {
        self.query(sql).rows
    }

    pub fn try_rows(&self, sql: &str) -> Result<Vec<Row>, String> {
        self.connection.borrow_mut().query(sql).map(|table| table.rows)
    }

    /// Rows such as `1|text|NULL`, sorted as text.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let line = |row: &Row| row.iter().map(|value| value.as_deref().unwrap_or("NULL")).join("|");
        self.rows(sql).iter().map(line).sorted().collect()
    }

    /// The only row, as a line.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        let mut lines = self.lines(sql);
        assert_eq!(lines.len(), 1, "{sql} gave {lines:?}");
        lines.remove(0)
    }

    #[track_caller]
    pub fn count(&self, table: &str) -> u64 {
        self.value(&format!("SELECT count(*) FROM {table}")).parse().unwrap()
    }

    #[track_caller]
    pub fn all(&self, table: &str) -> Vec<Row> {
        self.rows(&format!("SELECT * FROM {table}"))
    }

    #[track_caller]
    pub fn columns(&self, table: &str) -> Vec<String> {
        self.query(&format!("SELECT * FROM {table} WHERE 1 = 0")).columns
    }

    /// The tables of every schema, with downflow's own. Temporary ones count where other connections can see them.
    pub fn tables(&self) -> Vec<String> {
        self.lines(match self.kind {
            Kind::Postgres => {
                "SELECT tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
            }
            Kind::Mysql => {
                "SELECT CAST(table_name AS char) FROM information_schema.tables
                 WHERE table_schema = database() AND table_type = 'BASE TABLE'"
            }
            Kind::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
            Kind::Duckdb => "SELECT table_name FROM duckdb_tables()",
        })
    }

    pub fn user_tables(&self) -> Vec<String> {
        self.tables().into_iter().filter(|name| !name.starts_with("_downflow_")).collect()
    }

    /// Drops every table that holds downflow's state.
    pub fn lose_state(&self) {
        for table in self.tables().iter().filter(|name| name.starts_with("_downflow_")) {
            self.execute(&format!("DROP TABLE \"{table}\""));
        }
    }

    /// Each row is a list of SQL constants, without parentheses.
    #[track_caller]
    pub fn insert(&self, table: &str, rows: impl IntoIterator<Item = String>) {
        for chunk in &rows.into_iter().chunks(2000) {
            self.execute(&format!("INSERT INTO {table} VALUES ({})", chunk.format("), (")));
        }
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        // MySQL would wait for any transaction that a failed test left open.
        if let (Owned::Database { server_url }, Kind::Postgres) = (&self.owned, self.kind) {
            _ = Connection::open(server_url).execute(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
        }
    }
}

/// Asserts that the rows are the same, in any order, and shows the first that are not.
#[track_caller]
pub fn assert_same_rows(actual: Vec<Row>, expected: Vec<Row>) {
    let mut unexpected = Vec::new();
    let mut missing = Vec::new();
    for pair in actual.into_iter().sorted().merge_join_by(expected.into_iter().sorted(), Ord::cmp) {
        match pair {
            itertools::EitherOrBoth::Left(row) => unexpected.push(row),
            itertools::EitherOrBoth::Right(row) => missing.push(row),
            itertools::EitherOrBoth::Both(..) => {}
        }
    }
    let show = |rows: &[Row]| rows.iter().take(5).map(|row| format!("\n  {row:?}")).join("");
    assert!(
        unexpected.is_empty() && missing.is_empty(),
        "{} unexpected rows:{}\n{} missing rows:{}",
        unexpected.len(),
        show(&unexpected),
        missing.len(),
        show(&missing)
    );
}

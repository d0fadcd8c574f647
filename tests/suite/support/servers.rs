//! The servers that `scripts/test` started, each as `127.0.0.1:PORT`.

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run the tests with scripts/test"))
}

/// It trusts everyone but the members of the roles `needs_password`, `needs_tls` and `refuses_tls`.
pub fn postgres() -> String {
    setting("DOWNFLOW_TEST_POSTGRES")
}

/// The system's PostgreSQL, which has ICU, MERGE and the functions of release 15, whichever release is being tested.
pub fn reference_postgres() -> String {
    setting("DOWNFLOW_TEST_POSTGRES_REFERENCE")
}

pub fn postgres_release() -> u32 {
    setting("DOWNFLOW_TEST_POSTGRES_RELEASE").parse().unwrap()
}

/// The path of `mariadbd` or `mysqld`.
pub fn mysql_program() -> String {
    setting("DOWNFLOW_TEST_MYSQL_PROGRAM")
}

/// The folder with the programs of PostgreSQL 14 or 18.
pub fn postgres_programs(release: u32) -> String {
    format!("{}{release}/bin", setting("DOWNFLOW_TEST_POSTGRES_RELEASES"))
}

/// MariaDB or MySQL, with TLS and `local_infile`.
pub fn mysql() -> String {
    setting("DOWNFLOW_TEST_MYSQL")
}

/// MariaDB or MySQL, with neither TLS nor `local_infile`.
pub fn bare_mysql() -> String {
    setting("DOWNFLOW_TEST_MYSQL_BARE")
}

/// The coordinator, which only `scripts/test --trino` starts.
pub fn trino() -> String {
    setting("DOWNFLOW_TEST_TRINO")
}

/// The file of the CA that signed the servers' certificate, which is for `localhost` and not for 127.0.0.1.
pub fn root_certificate() -> String {
    setting("DOWNFLOW_TEST_CA")
}

//! Tries a URL's servers in turn, as libpq does.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use super::passfile;
use super::tls::Encryption;
use crate::error::{Error, Fault, Result};
use crate::store::KEEPALIVE_IDLE;

const DEFAULT_TIMEOUT_SECONDS: i64 = 15;
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The parameters that the driver reads itself.
const PASSED_ON: &str = "dbname user password options application_name channel_binding sslnegotiation \
    keepalives keepalives_idle keepalives_interval keepalives_count keepalives_retries tcp_user_timeout";

const IS_STANDBY: &str = "pg_catalog.pg_is_in_recovery()";
const IS_PRIMARY: &str = "NOT pg_catalog.pg_is_in_recovery()";
const IS_READ_ONLY: &str = "pg_catalog.current_setting('transaction_read_only') = 'on'";
const IS_WRITABLE: &str = "pg_catalog.current_setting('transaction_read_only') = 'off'";

/// For each value of `target_session_attrs`, what a server must meet in each round through the list of servers.
const ROUNDS: [(&str, &[Option<&str>]); 6] = [
    ("any", &[None]),
    ("read-write", &[Some(IS_WRITABLE)]),
    ("read-only", &[Some(IS_READ_ONLY)]),
    ("primary", &[Some(IS_PRIMARY)]),
    ("standby", &[Some(IS_STANDBY)]),
    ("prefer-standby", &[Some(IS_STANDBY), None]),
];

pub type Connected = (Client, MakeRustlsConnect);

#[derive(Clone)]
struct Server {
    host: String,
    port: u16,
    address: Option<IpAddr>,
}

enum Failure {
    /// The next server is tried.
    Unsuitable(Error),
    /// The server has turned the login down, so no other is tried.
    Refused(Error),
}

impl Server {
    fn is_socket(&self) -> bool {
        self.host.starts_with('/') && self.address.is_none()
    }

    fn blame(&self, error: Error) -> Error {
        let context = format!("cannot connect to {}:{}", self.host, self.port);
        error.blame(Fault::Run).context(context).hint("check the datastore's URL, and that the server is running")
    }

    /// Returns the server once for each of its addresses, since each has its own time limit and may be another machine.
    async fn resolved(&self) -> Result<Vec<Server>> {
        if self.is_socket() || self.address.is_some() {
            return Ok(vec![self.clone()]);
        }
        let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await?;
        Ok(found.map(|found| Server { address: Some(found.ip()), ..self.clone() }).collect())
    }
}

fn listed_servers(parameters: &Parameters) -> Result<Vec<Server>> {
    let list = |name| parameters.get(name).map_or(vec![], |list| list.split(',').collect_vec());
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(list);
    let count = hosts.len().max(addresses.len()).max(1);
    if ![hosts.len(), addresses.len()].iter().all(|length| [0, count].contains(length))
        || ![0, 1, count].contains(&ports.len())
    {
        return Err(Error::project("`host`, `hostaddr` and `port` must list the same number of servers"));
    }
    let server = |position: usize| {
        let item = |list: &[&str]| {
            list.get(position).or(list.first()).filter(|item| !item.is_empty()).map(|item| item.to_string())
        };
        let port = item(&ports).map_or(Ok(5432), |port| port.parse());
        let port: u16 = port.map_err(|_| Error::project("`port` is not a port's number"))?;
        let address = item(&addresses).map(|address| address.parse()).transpose();
        let address = address.map_err(|_| Error::project("`hostaddr` is not an IP address"))?;
        let has_socket = |folder: &&str| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists();
        let local = || SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost").into();
        Ok(Server { host: item(&hosts).or(item(&addresses)).unwrap_or_else(local), port, address })
    };
    (0..count).map(server).collect()
}

struct Connector<'a> {
    parameters: &'a Parameters<'a>,
    /// What is the same for all servers.
    config: Config,
    time_limit: Duration,
}

impl<'a> Connector<'a> {
    fn new(parameters: &'a Parameters) -> Result<Self> {
        let setting = |name: &str| {
            let value = parameters.get(name)?.replace('\\', r"\\").replace('\'', r"\'");
            Some(format!("{}='{value}'", if name == "keepalives_count" { "keepalives_retries" } else { name }))
        };
        let text = PASSED_ON.split_whitespace().filter_map(setting).join(" ");
        let mut config: Config = text.parse().map_err(|error| Error::project(Error::from(error).to_string()))?;
        if parameters.get("keepalives_idle").is_none() {
            config.keepalives_idle(KEEPALIVE_IDLE);
        }
        let seconds = parameters.get("connect_timeout").map_or(Ok(DEFAULT_TIMEOUT_SECONDS), str::parse);
        let seconds = seconds.map_err(|_| Error::project("`connect_timeout` is not a number"))?;
        let time_limit = if seconds > 0 { Duration::from_secs(seconds.unsigned_abs()) } else { Duration::MAX };
        Ok(Connector { parameters, config, time_limit })
    }

    fn in_order(&self, mut servers: Vec<Server>) -> Vec<Server> {
        if self.parameters.get("load_balance_hosts") == Some("random") {
            servers.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        }
        servers
    }

    fn config_for(&self, server: &Server) -> Config {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port);
        server.address.iter().for_each(|address| _ = config.hostaddr(*address));
        if let (None, Some(file)) = (config.get_password(), self.parameters.file("passfile", ".pgpass")) {
            let [database, user] = ["dbname", "user"].map(|name| self.parameters.get(name).unwrap_or(""));
            let password = passfile::find(&file, [&server.host, &server.port.to_string(), database, user]);
            password.iter().for_each(|password| _ = config.password(password));
        }
        config
    }

    async fn log_in(&self, server: &Server, encryption: &Encryption) -> Result<Client, Failure> {
        let mut config = self.config_for(server);
        let mut errors = Vec::new();
        for attempt in encryption.attempts {
            match config.ssl_mode(*attempt).connect(encryption.connector.clone()).await {
                Ok((client, connection)) => {
                    tokio::spawn(connection);
                    return Ok(client);
                }
                Err(error) => errors.push(error),
            }
        }
        // Class 28 is for a login that is not valid.
        let is_refused = errors.iter().any(|error| error.code().is_some_and(|code| code.code().starts_with("28")));
        let error = errors.into_iter().next().map_or_else(|| Error::internal("no way to connect"), Error::from);
        Err(if is_refused { Failure::Refused(error) } else { Failure::Unsuitable(error) })
    }

    async fn attempt(&self, server: &Server, encryption: &Encryption, test: Option<&str>) -> Result<Client, Failure> {
        let unsuitable = |message: String| Failure::Unsuitable(Error::run(message));
        let client = tokio::time::timeout(self.time_limit, self.log_in(server, encryption)).await.map_err(|_| {
            unsuitable(format!("no answer within {} seconds (connect_timeout)", self.time_limit.as_secs()))
        })??;
        let Some(test) = test else { return Ok(client) };
        match client.query_typed(&format!("SELECT WHERE {test}"), &[]).await {
            Ok(rows) if rows.is_empty() => Err(unsuitable("it is not what target_session_attrs asks for".into())),
            Ok(_) => Ok(client),
            Err(error) => Err(Failure::Unsuitable(error.into())),
        }
    }

    /// Returns the first of the server's addresses that takes the login and meets `test`. Adds to `errors` why others
    /// did not, and fails if no further server may be tried.
    async fn try_server(
        &self,
        server: &Server,
        test: Option<&str>,
        errors: &mut Vec<Error>,
    ) -> Result<Option<Connected>> {
        let encryption = Encryption::new(self.parameters, server.is_socket())?;
        let addresses = server.resolved().await.map_err(|error| errors.push(server.blame(error))).unwrap_or_default();
        for address in self.in_order(addresses) {
            match self.attempt(&address, &encryption, test).await {
                Ok(client) => return Ok(Some((client, encryption.connector))),
                Err(Failure::Unsuitable(error)) => errors.push(server.blame(error)),
                Err(Failure::Refused(error)) => return Err(server.blame(error)),
            }
        }
        Ok(None)
    }
}

pub async fn connect(parameters: &Parameters<'_>) -> Result<Connected> {
    let connector = Connector::new(parameters)?;
    let servers = connector.in_order(listed_servers(parameters)?);
    let wanted = parameters.get("target_session_attrs").unwrap_or("any");
    let (_, rounds) = ROUNDS.iter().find(|(name, _)| *name == wanted).ok_or_else(|| {
        Error::project(format!("unknown target_session_attrs `{wanted}`")).suggest(wanted, ROUNDS.map(|(name, _)| name))
    })?;
    let mut errors = Vec::new();
    for (test, server) in itertools::iproduct!(*rounds, &servers) {
        if let Some(connected) = connector.try_server(server, *test, &mut errors).await? {
            return Ok(connected);
        }
    }
    Error::all(errors).and(Err(Error::run("the host's name has no address")))
}

//! Connecting as libpq does: <https://www.postgresql.org/docs/current/libpq-connect.html>.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{passfile, tls};
use crate::error::{Error, Fault, Result};
use crate::store::{Settings, address};

const DEFAULT_TIMEOUT_SECONDS: u64 = 15;

/// Each parameter, and the variable that sets it when the URL does not.
const PARAMETERS: [(&str, &str); 22] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_retries", ""),
    ("tcp_user_timeout", ""),
];

pub struct Parameters<'a> {
    values: BTreeMap<String, String>,
    settings: &'a Settings,
}

impl<'a> Parameters<'a> {
    fn new(settings: &'a Settings) -> Result<Self> {
        let mut values = address::parse(&settings.url)?;
        if let Some(unknown) = values.keys().find(|name| PARAMETERS.iter().all(|(known, _)| known != name)) {
            return Err(Error::project("the URL has a parameter that downflow does not know")
                .suggest(unknown, PARAMETERS.map(|(name, _)| name)));
        }
        for (name, variable) in PARAMETERS {
            if let Some(value) = settings.environment.get(variable).filter(|value| !value.is_empty()) {
                values.entry(name.into()).or_insert(value.clone());
            }
        }
        let port = values.entry("port".into()).or_insert("5432".into()).clone();
        let socket = ["/var/run/postgresql", "/tmp"]
            .into_iter()
            .find(|folder| Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists());
        let host = values.get("hostaddr").cloned().unwrap_or(socket.unwrap_or("localhost").into());
        values.entry("host".into()).or_insert(host);
        let user = values.entry("user".into()).or_insert_with(|| whoami::username().unwrap_or_default()).clone();
        values.entry("dbname".into()).or_insert(user);
        values.entry("application_name".into()).or_insert("downflow".into());
        Ok(Parameters { values, settings })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// Returns the file that a parameter names, or else libpq's default file in the home folder, if that exists.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        let default =
            || Some(Path::new(self.settings.environment.get("HOME")?).join(in_home)).filter(|path| path.exists());
        self.get(name).map(|path| self.settings.folder.join(path)).or_else(default)
    }

    fn config(&self) -> Result<Config> {
        let own = ["passfile", "sslmode", "sslrootcert", "sslcert", "sslkey"];
        let passed = self.values.iter().filter(|(name, _)| !own.contains(&name.as_str()));
        let text = passed
            .map(|(name, value)| format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'")))
            .join(" ");
        let mut config: Config = text.parse().map_err(|error| Error::project(Error::from(error).to_string()))?;
        if let (None, Some(file)) = (self.get("password"), self.file("passfile", ".pgpass")) {
            let [host, port, database, user] =
                ["host", "port", "dbname", "user"].map(|name| self.get(name).unwrap_or(""));
            let mut servers = host.split(',').zip(port.split(',').cycle());
            if let Some(password) = servers.find_map(|(host, port)| passfile::find(&file, [host, port, database, user]))
            {
                config.password(password);
            }
        }
        Ok(config)
    }
}

pub async fn connect(settings: &Settings) -> Result<(Client, MakeRustlsConnect)> {
    let parameters = Parameters::new(settings)?;
    let mut config = parameters.config()?;
    let host = parameters.get("host").unwrap_or("");
    let default_mode = if parameters.get("sslrootcert") == Some("system") { "verify-full" } else { "prefer" };
    let mode = parameters.get("sslmode").unwrap_or(default_mode);
    let attempts: &[SslMode] = match mode {
        "disable" => &[SslMode::Disable],
        "allow" => &[SslMode::Disable, SslMode::Require],
        "prefer" => &[SslMode::Prefer, SslMode::Disable],
        "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
        _ => {
            return Err(Error::project(format!("unknown sslmode `{mode}`"))
                .suggest(mode, ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]));
        }
    };
    let (attempts, mode) = if host.starts_with('/') { (&[SslMode::Disable][..], "disable") } else { (attempts, mode) };
    let tls = MakeRustlsConnect::new(tls::config(mode, &parameters)?);
    let limit = config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(DEFAULT_TIMEOUT_SECONDS));
    config.connect_timeout(limit);
    let mut first_error = None;
    for attempt in attempts {
        let connecting = config.ssl_mode(*attempt).connect(tls.clone());
        match tokio::time::timeout(limit * host.split(',').count() as u32, connecting).await {
            Ok(Ok((client, connection))) => {
                tokio::spawn(connection);
                return Ok((client, tls));
            }
            Ok(Err(error)) => _ = first_error.get_or_insert(Error::from(error)),
            Err(_) => {
                first_error =
                    Some(Error::run(format!("no answer within {} seconds (connect_timeout)", limit.as_secs())));
                break;
            }
        }
    }
    let error = first_error.unwrap_or_else(|| Error::internal("no way to connect"));
    let context = format!("cannot connect to {host}:{}", parameters.get("port").unwrap_or(""));
    Err(error.blame(Fault::Run).context(context).hint("check the datastore's URL, and that the server is running"))
}

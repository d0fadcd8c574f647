//! libpq's parameters, from the URL, a service and the environment:
//! <https://www.postgresql.org/docs/current/libpq-connect.html>.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::store::parameter::Support::{Followed, Only, Refused, WithoutEffect};
use crate::store::parameter::{Parameter, parameter};
use crate::store::{Settings, address, option_file};

const PARAMETERS: &[Parameter] = &[
    parameter("host", "PGHOST", Followed),
    parameter("hostaddr", "PGHOSTADDR", Followed),
    parameter("port", "PGPORT", Followed),
    parameter("dbname", "PGDATABASE", Followed),
    parameter("user", "PGUSER", Followed),
    parameter("password", "PGPASSWORD", Followed),
    parameter("passfile", "PGPASSFILE", Followed),
    parameter("service", "PGSERVICE", Followed),
    parameter("options", "PGOPTIONS", Followed),
    parameter("application_name", "PGAPPNAME", Followed),
    parameter("fallback_application_name", "", Followed),
    parameter("connect_timeout", "PGCONNECT_TIMEOUT", Followed),
    parameter("target_session_attrs", "PGTARGETSESSIONATTRS", Followed),
    parameter("load_balance_hosts", "PGLOADBALANCEHOSTS", Only(&["disable", "random"])),
    parameter("keepalives", "", Followed),
    parameter("keepalives_idle", "", Followed),
    parameter("keepalives_interval", "", Followed),
    parameter("keepalives_count", "", Followed),
    parameter("keepalives_retries", "", Followed),
    parameter("tcp_user_timeout", "", Followed),
    parameter("channel_binding", "PGCHANNELBINDING", Followed),
    parameter("ssl", "", Only(&["true"])),
    parameter("requiressl", "PGREQUIRESSL", Only(&["0", "1"])),
    parameter("sslmode", "PGSSLMODE", Followed),
    parameter("sslnegotiation", "PGSSLNEGOTIATION", Followed),
    parameter("sslrootcert", "PGSSLROOTCERT", Followed),
    parameter("sslcert", "PGSSLCERT", Followed),
    parameter("sslkey", "PGSSLKEY", Followed),
    parameter("sslcertmode", "PGSSLCERTMODE", Only(&["disable", "allow"])),
    parameter("sslcrl", "PGSSLCRL", Followed),
    parameter("sslcrldir", "PGSSLCRLDIR", Followed),
    parameter("sslsni", "PGSSLSNI", Only(&["0", "1"])),
    parameter("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Only(&crate::store::tls::VERSIONS)),
    parameter("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Only(&crate::store::tls::VERSIONS)),
    parameter("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"])),
    parameter("replication", "", Only(&["false", "off", "no", "0"])),
    parameter("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"])),
    // downflow speaks 3.0, which is the oldest.
    parameter("max_protocol_version", "PGMAXPROTOCOLVERSION", WithoutEffect),
    // Text always travels as UTF-8.
    parameter("client_encoding", "PGCLIENTENCODING", WithoutEffect),
    // No server since release 14 compresses.
    parameter("sslcompression", "PGSSLCOMPRESSION", WithoutEffect),
    // These apply to a Kerberos login, and connecting fails if a server asks for one.
    parameter("krbsrvname", "PGKRBSRVNAME", WithoutEffect),
    parameter("gsslib", "PGGSSLIB", WithoutEffect),
    parameter("gssdelegation", "PGGSSDELEGATION", WithoutEffect),
    parameter("require_auth", "PGREQUIREAUTH", Refused),
    parameter("requirepeer", "PGREQUIREPEER", Refused),
    parameter("sslpassword", "", Refused),
    parameter("sslkeylogfile", "", Refused),
    parameter("scram_client_key", "", Refused),
    parameter("scram_server_key", "", Refused),
    parameter("oauth_issuer", "", Refused),
    parameter("oauth_client_id", "", Refused),
    parameter("oauth_client_secret", "", Refused),
    parameter("oauth_scope", "", Refused),
];

/// The folders in which Debian's and Red Hat's libpq look for the system's services.
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/postgresql-common", "/etc/sysconfig/pgsql"];

pub struct Parameters<'a> {
    values: BTreeMap<&'static str, String>,
    settings: &'a Settings,
}

impl<'a> Parameters<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let mut parameters = Parameters { values: BTreeMap::new(), settings };
        for (name, value) in address::parse(&settings.url)? {
            parameters.add(Parameter::named(PARAMETERS, &name, "the URL")?, &value, "the URL")?;
        }
        if let Some(service) = parameters.get("service").or(parameters.variable("PGSERVICE")) {
            for option_file::Entry { name, value, place } in parameters.service(service)? {
                parameters.add(Parameter::named(PARAMETERS, &name, &place)?, &value.unwrap_or_default(), &place)?;
            }
        }
        // The variable PGSSLMODE must not weaken what the URL or the service asks for in these older ways.
        parameters.follow_older_switches();
        for parameter in PARAMETERS {
            parameters.add(parameter, parameters.variable(parameter.variable).unwrap_or(""), parameter.variable)?;
        }
        parameters.follow_older_switches();
        let user = parameters.values.entry("user").or_insert_with(|| whoami::username().unwrap_or_default()).clone();
        parameters.values.entry("dbname").or_insert(user);
        let name = parameters.get("fallback_application_name").unwrap_or("downflow").to_owned();
        parameters.values.entry("application_name").or_insert(name);
        Ok(parameters)
    }

    /// Sets a parameter unless it is set already.
    fn add(&mut self, parameter: &Parameter, value: &str, place: &str) -> Result<()> {
        if !value.is_empty() && !self.values.contains_key(parameter.name) {
            parameter.check(value, place)?;
            self.values.insert(parameter.name, value.into());
        }
        Ok(())
    }

    fn follow_older_switches(&mut self) {
        if self.get("ssl").is_some() || self.get("requiressl") == Some("1") {
            self.values.entry("sslmode").or_insert("require".into());
        }
    }

    fn service(&self, name: &str) -> Result<Vec<option_file::Entry>> {
        let named = self.variable("PGSERVICEFILE").map(|path| self.settings.folder.join(path));
        let folders = self.variable("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.to_vec(), |folder| vec![folder]);
        let of_system = folders.into_iter().map(|folder| Path::new(folder).join("pg_service.conf"));
        let own = named.or_else(|| self.in_home(".pg_service.conf"));
        for file in own.into_iter().chain(of_system.filter(|file| file.exists())) {
            if let Some(entries) = option_file::group(&file, name)? {
                return Ok(entries);
            }
        }
        Err(Error::project(format!("the service `{name}` is not defined"))
            .hint("add it to ~/.pg_service.conf, or to the file that PGSERVICEFILE names"))
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.settings.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|path| self.settings.folder.join(path))
    }

    fn in_home(&self, file: &str) -> Option<PathBuf> {
        Some(Path::new(self.variable("HOME")?).join(file)).filter(|path| path.exists())
    }

    /// Returns the file that a parameter names, or else libpq's default file in the home folder, if that exists.
    pub fn file(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        self.path(name).or_else(|| self.in_home(in_home))
    }
}

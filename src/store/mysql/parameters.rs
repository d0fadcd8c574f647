//! The options of the `mysql` and `mariadb` clients, from the URL, an option file and the environment:
//! <https://dev.mysql.com/doc/refman/8.4/en/connection-options.html>.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::store::parameter::Support::{Followed, Only, Refused, WithoutEffect};
use crate::store::parameter::{Parameter, parameter};
use crate::store::{Settings, address, option_file};

const ON: [&str; 4] = ["1", "true", "on", "y"];
const SWITCH: &[&str] = &["1", "true", "on", "y", "0", "false", "off", "n"];

const PARAMETERS: &[Parameter] = &[
    parameter("host", "MYSQL_HOST", Followed),
    parameter("port", "MYSQL_TCP_PORT", Followed),
    parameter("socket", "", Followed),
    parameter("protocol", "", Only(&["tcp", "socket"])),
    parameter("user", "", Followed),
    parameter("password", "MYSQL_PWD", Followed),
    parameter("dbname", "", Followed),
    parameter("database", "", Followed),
    parameter("defaults-file", "", Followed),
    parameter("connect-timeout", "", Followed),
    parameter("init-command", "", Followed),
    parameter("compress", "", Only(SWITCH)),
    parameter("compression-algorithms", "", Only(&["zlib", "uncompressed"])),
    parameter("local-infile", "", Only(SWITCH)),
    parameter("enable-cleartext-plugin", "LIBMYSQL_ENABLE_CLEARTEXT_PLUGIN", Only(SWITCH)),
    parameter("ssl-mode", "", Followed),
    parameter("ssl", "", Only(SWITCH)),
    parameter("skip-ssl", "", Only(SWITCH)),
    parameter("ssl-verify-server-cert", "", Only(SWITCH)),
    parameter("ssl-ca", "", Followed),
    parameter("ssl-capath", "", Followed),
    parameter("ssl-cert", "", Followed),
    parameter("ssl-key", "", Followed),
    parameter("ssl-crl", "", Followed),
    parameter("ssl-crlpath", "", Followed),
    parameter("tls-version", "", Followed),
    parameter("ssl-fips-mode", "", Only(&["off"])),
    parameter("get-server-public-key", "", Only(&ON)),
    // Text always travels as UTF-8.
    parameter("default-character-set", "", WithoutEffect),
    parameter("character-sets-dir", "", WithoutEffect),
    // downflow has its ways to log in built in, and the server picks one.
    parameter("default-auth", "", WithoutEffect),
    parameter("plugin-dir", "", WithoutEffect),
    // downflow takes packets of any size.
    parameter("max-allowed-packet", "", WithoutEffect),
    parameter("net-buffer-length", "", WithoutEffect),
    parameter("bind-address", "", Refused),
    parameter("defaults-extra-file", "", Refused),
    parameter("defaults-group-suffix", "", Refused),
    parameter("dns-srv-name", "", Refused),
    parameter("login-path", "", Refused),
    parameter("network-namespace", "", Refused),
    parameter("password1", "", Refused),
    parameter("password2", "", Refused),
    parameter("password3", "", Refused),
    parameter("pipe", "", Refused),
    parameter("shared-memory-base-name", "", Refused),
    parameter("server-public-key-path", "", Refused),
    parameter("ssl-cipher", "", Refused),
    parameter("ssl-fp", "", Refused),
    parameter("ssl-fplist", "", Refused),
    parameter("ssl-session-data", "", Refused),
    parameter("tls-ciphersuites", "", Refused),
    parameter("tls-sni-servername", "", Refused),
    parameter("zstd-compression-level", "", Refused),
];

pub struct Parameters<'a> {
    values: BTreeMap<&'static str, String>,
    settings: &'a Settings,
}

/// Takes the quotes or a comment off a value in an option file.
fn unquoted(value: &str) -> &str {
    let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.rsplit_once(quote));
    quoted
        .or_else(|| value.split_once('#'))
        .map_or(value, |(inside, _)| if quoted.is_some() { inside } else { inside.trim_end() })
}

impl<'a> Parameters<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let mut parameters = Parameters { values: BTreeMap::new(), settings };
        for (name, value) in address::parse(&settings.url)? {
            parameters.add(&name, &value, "the URL")?;
        }
        if let Some(file) = parameters.path("defaults-file") {
            // The last of two lines counts, and a name by itself is a switch.
            for entry in option_file::group(&file, "client")?.into_iter().flatten().rev() {
                parameters.add(&entry.name, entry.value.as_deref().map_or("1", unquoted), &entry.place)?;
            }
        }
        for Parameter { name, variable, .. } in PARAMETERS {
            parameters.add(name, parameters.variable(variable).unwrap_or(""), variable)?;
        }
        Ok(parameters)
    }

    /// Sets a parameter unless it is set already. As in the client, `_` may stand for `-`.
    fn add(&mut self, name: &str, value: &str, place: &str) -> Result<()> {
        let parameter = Parameter::named(PARAMETERS, &name.to_lowercase().replace('_', "-"), place)?;
        let name = if parameter.name == "database" { "dbname" } else { parameter.name };
        if !value.is_empty() && !self.values.contains_key(name) {
            parameter.check(value, place)?;
            self.values.insert(name, value.into());
        }
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.settings.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn is(&self, name: &str, wanted: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted))
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        self.get(name).map(|_| ON.iter().any(|on| self.is(name, on)))
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|path| self.settings.folder.join(path))
    }

    /// Returns the socket to connect through, unless that is by TCP.
    pub fn socket(&self) -> Result<Option<&str>> {
        let is_local = self.get("host").is_none_or(|host| host == "localhost") && self.get("port").is_none();
        let wants_socket = self.is("protocol", "socket");
        match self.get("socket").or(self.variable("MYSQL_UNIX_PORT").filter(|_| is_local || wants_socket)) {
            None if wants_socket => Err(Error::project("`protocol=socket` needs `socket`, the socket's path")),
            socket => Ok(socket.filter(|_| !self.is("protocol", "tcp"))),
        }
    }
}

//! What an `sftp://` URL and the environment say of the server, and of how to log in.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::store::{Settings, address};

const PARAMETERS: [&str; 3] = ["key", "key_password", "known_hosts"];
const USUAL_KEYS: [&str; 3] = [".ssh/id_ed25519", ".ssh/id_ecdsa", ".ssh/id_rsa"];

/// It has no `Debug`, since it holds passwords.
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// The folder's path from the server's root, or from `~`, the user's home.
    pub folder: String,
    pub(super) password: Option<String>,
    /// The file of the private key that the URL names.
    pub(super) key: Option<PathBuf>,
    pub(super) key_password: Option<String>,
    /// The keys that are tried if the URL names none.
    pub(super) usual_keys: Vec<PathBuf>,
    pub(super) agent: Option<PathBuf>,
    pub(super) known_hosts: Vec<PathBuf>,
}

impl Login {
    pub fn new(settings: &Settings) -> Result<Login> {
        let invalid = |what: &str| {
            Error::project(format!("the URL is not valid: {what}"))
                .hint(format!("write sftp://USER@HOST:PORT/FOLDER; its parameters are {}", PARAMETERS.join(", ")))
        };
        let mut parts = address::parse(&settings.url)?;
        let mut take = |name: &str| parts.remove(name);
        let variable = |name: &str| settings.environment.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home = variable("HOME").or_else(|| variable("USERPROFILE"));
        let in_home = |path: &str| home.as_ref().map(|home| home.join(path));
        let file =
            |path: String| path.strip_prefix("~/").and_then(in_home).unwrap_or_else(|| settings.folder.join(path));
        let usual_known_hosts = in_home(".ssh/known_hosts").into_iter().chain(["/etc/ssh/ssh_known_hosts".into()]);
        let has_only_root = settings.url.split('?').next().is_some_and(|url| url.ends_with('/'));
        let login = Login {
            host: take("host").filter(|host| !host.contains(',')).ok_or_else(|| invalid("it must name one host"))?,
            port: take("port").map_or(Ok(22), |port| port.parse()).map_err(|_| invalid("its port is no number"))?,
            user: take("user").or_else(|| whoami::username().ok()).ok_or_else(|| invalid("it names no user"))?,
            folder: take("dbname").unwrap_or_else(|| if has_only_root { "" } else { "~" }.into()),
            password: take("password"),
            key: take("key").map(file),
            key_password: take("key_password"),
            usual_keys: USUAL_KEYS.into_iter().filter_map(in_home).collect(),
            agent: variable("SSH_AUTH_SOCK"),
            known_hosts: take("known_hosts").map_or_else(|| usual_known_hosts.collect(), |path| vec![file(path)]),
        };
        // An unknown name is not shown, since it may be a piece of a password.
        if parts.is_empty() { Ok(login) } else { Err(invalid("it has an unknown parameter")) }
    }

    /// Returns the server as `sftp://HOST:PORT`.
    pub fn origin(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.to_lowercase() };
        if self.port == 22 { format!("sftp://{host}") } else { format!("sftp://{host}:{}", self.port) }
    }
}

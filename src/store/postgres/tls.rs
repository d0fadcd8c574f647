//! What each `sslmode` tries and checks: <https://www.postgresql.org/docs/current/libpq-ssl.html>.

use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use crate::error::{Error, Result};
use crate::store::tls::{self, TlsSettings, Trust};

pub struct Encryption {
    /// The ways to connect, in the order in which they are tried.
    pub attempts: &'static [SslMode],
    pub connector: MakeRustlsConnect,
}

impl Encryption {
    pub fn new(parameters: &Parameters, is_socket: bool) -> Result<Encryption> {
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
        let is_plain = is_socket || mode == "disable";
        let mut config = if is_plain { TlsSettings::default() } else { settings(mode, parameters)? }.config()?;
        config.enable_sni = parameters.get("sslsni") != Some("0");
        if parameters.get("sslnegotiation") == Some("direct") {
            if attempts != [SslMode::Require] {
                return Err(Error::project("sslnegotiation=direct needs sslmode=require, or a stricter one"));
            }
            config.alpn_protocols = vec![b"postgresql".into()];
        }
        let attempts = if is_plain { &[SslMode::Disable] } else { attempts };
        Ok(Encryption { attempts, connector: MakeRustlsConnect::new(config) })
    }
}

fn settings(mode: &str, parameters: &Parameters) -> Result<TlsSettings> {
    // Whenever there is a root certificate, libpq checks the chain.
    let trust = match parameters.file("sslrootcert", ".postgresql/root.crt") {
        _ if parameters.get("sslrootcert") == Some("system") => Trust::System,
        Some(path) => Trust::Files(vec![path]),
        None if mode.starts_with("verify") => {
            return Err(Error::run(format!("sslmode={mode} needs a root certificate"))
                .hint("set sslrootcert to its file, or to `system`"));
        }
        None => Trust::Anyone,
    };
    let mut revocation_lists = parameters.path("sslcrldir").map_or(Ok(vec![]), |folder| tls::files_in(&folder))?;
    revocation_lists.extend(parameters.file("sslcrl", ".postgresql/root.crl"));
    let certificate = parameters.file("sslcert", ".postgresql/postgresql.crt");
    let certificate = certificate.filter(|_| parameters.get("sslcertmode") != Some("disable"));
    let identity = certificate.zip(parameters.file("sslkey", ".postgresql/postgresql.key"));
    let bound = |name| {
        tls::VERSIONS
            .iter()
            .position(|known| parameters.get(name).is_some_and(|given| given.eq_ignore_ascii_case(known)))
    };
    let older = &tls::VERSIONS[..bound("ssl_min_protocol_version").unwrap_or(0)];
    let newer = bound("ssl_max_protocol_version").map_or(&[][..], |newest| &tls::VERSIONS[newest + 1..]);
    let excluded_versions = [older, newer].concat();
    Ok(TlsSettings { trust, checks_name: mode == "verify-full", revocation_lists, identity, excluded_versions })
}

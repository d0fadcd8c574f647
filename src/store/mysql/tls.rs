//! What each `ssl-mode` tries and checks.

use mysql_async::{ClientIdentity, Conn, DriverError, IoError, OptsBuilder, SslOpts, TlsError};

use super::parameters::Parameters;
use crate::error::{Error, Result};
use crate::store::tls::{self, TlsSettings, Trust};

const MODES: [&str; 5] = ["disabled", "preferred", "required", "verify_ca", "verify_identity"];

pub struct Encryption {
    mode: String,
    settings: TlsSettings,
}

/// MariaDB's client has switches in place of MySQL's modes.
fn default_mode(parameters: &Parameters) -> &'static str {
    match (parameters.switch("ssl"), parameters.switch("ssl-verify-server-cert")) {
        (Some(false), _) => "disabled",
        _ if parameters.switch("skip-ssl") == Some(true) => "disabled",
        (_, Some(true)) => "verify_identity",
        _ if parameters.get("ssl-ca").or(parameters.get("ssl-capath")).is_some() => "verify_ca",
        (Some(true), _) => "required",
        (None, _) => "preferred",
    }
}

fn excluded_versions(parameters: &Parameters) -> Vec<&'static str> {
    let Some(listed) = parameters.get("tls-version") else { return vec![] };
    let is_listed = |version: &&str| listed.split(',').any(|given| given.trim().eq_ignore_ascii_case(version));
    tls::VERSIONS.into_iter().filter(|version| !is_listed(version)).collect()
}

/// Whether the driver has refused a certificate, the server's or the client's, by rules that are stricter than OpenSSL's.
fn is_about_certificate(error: &mysql_async::Error) -> bool {
    let cause = match error {
        mysql_async::Error::Io(IoError::Io(cause)) => cause.get_ref().and_then(|cause| cause.downcast_ref()),
        mysql_async::Error::Io(IoError::Tls(TlsError::Tls(cause))) => Some(cause),
        _ => None,
    };
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}

impl Encryption {
    pub fn new(parameters: &Parameters) -> Result<Encryption> {
        let mode = parameters.get("ssl-mode").unwrap_or(default_mode(parameters)).to_lowercase().replace('-', "_");
        if !MODES.contains(&mode.as_str()) {
            return Err(Error::project(format!("unknown ssl-mode `{mode}`")).suggest(&mode, MODES));
        }
        let mut named = ["ssl-ca", "ssl-cert", "ssl-key"].into_iter().filter_map(|name| parameters.path(name));
        if let Some(path) = named.find(|path| !path.is_file()) {
            return Err(Error::run(format!("cannot read {}: there is no such file", path.display())));
        }
        let files = |file: &str, folder: &str| {
            let in_folder = parameters.path(folder).map_or(Ok(vec![]), |folder| tls::files_in(&folder))?;
            Ok::<Vec<_>, Error>(parameters.path(file).into_iter().chain(in_folder).collect())
        };
        let trust = match parameters.get("ssl-ca").or(parameters.get("ssl-capath")) {
            _ if !mode.starts_with("verify") => Trust::Anyone,
            Some(_) => Trust::Files(files("ssl-ca", "ssl-capath")?),
            None => Trust::System,
        };
        // One file may hold both the certificate and its key.
        let key = parameters.path("ssl-key").or(parameters.path("ssl-cert"));
        let settings = TlsSettings {
            trust,
            checks_name: mode == "verify_identity",
            revocation_lists: files("ssl-crl", "ssl-crlpath")?,
            identity: parameters.path("ssl-cert").zip(key),
            excluded_versions: excluded_versions(parameters),
        };
        Ok(Encryption { mode, settings })
    }

    /// Returns the settings as the driver takes them, unless it would pass over one.
    fn for_driver(&self) -> Option<SslOpts> {
        let TlsSettings { trust, revocation_lists, identity, excluded_versions, .. } = &self.settings;
        let roots = if let Trust::Files(files) = trust { &files[..] } else { &[] };
        let options = SslOpts::default()
            .with_danger_accept_invalid_certs(matches!(trust, Trust::Anyone))
            .with_disable_built_in_roots(matches!(trust, Trust::Files(_)))
            .with_root_certs(roots.iter().cloned().map(Into::into).collect())
            .with_client_identity(identity.clone().map(|(own, key)| ClientIdentity::new(own.into(), key.into())));
        (revocation_lists.is_empty() && excluded_versions.is_empty() && roots.len() <= 1).then_some(options)
    }

    pub async fn connect(&self, options: OptsBuilder, host: &str, port: u16) -> Result<Conn> {
        let options = options.ip_or_hostname(host).tcp_port(port);
        if self.mode == "disabled" {
            return Ok(Conn::new(options).await?);
        }
        let direct = match self.for_driver() {
            Some(tls) => Some(Conn::new(options.clone().ssl_opts(tls)).await),
            None => None,
        };
        let encrypted = match direct.filter(|direct| !direct.as_ref().is_err_and(is_about_certificate)) {
            Some(direct) => direct,
            #[cfg(unix)]
            None => super::tunnel::connect(options.clone(), host, port, self.settings.config()?).await,
            #[cfg(not(unix))]
            None => return Err(Error::run("on this system, downflow cannot take these certificates or TLS settings")),
        };
        match encrypted {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if self.mode == "preferred" => {
                Ok(Conn::new(options).await?)
            }
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) => {
                Err(Error::run(format!("the server does not offer TLS, which ssl-mode={} needs", self.mode))
                    .hint("turn TLS on there, or choose another ssl-mode"))
            }
            encrypted => Ok(encrypted?),
        }
    }
}

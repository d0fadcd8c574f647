//! Connecting, with `ssl-mode` as the `mysql` client means it.

use std::time::Duration;

use itertools::Itertools;
use mysql_async::{ClientIdentity, Conn, DriverError, IoError, OptsBuilder, SslOpts};

use crate::error::{Error, Fault, Result};
use crate::store::{Settings, address};

const PARAMETERS: &str = "user password host port dbname socket ssl-mode ssl-ca ssl-cert ssl-key connect_timeout";
const MODES: [&str; 5] = ["disabled", "preferred", "required", "verify_ca", "verify_identity"];
const DEFAULT_TIMEOUT_SECONDS: u64 = 15;

/// Returns the connection, and the server's name for messages.
pub async fn connect(settings: &Settings) -> Result<(Conn, String)> {
    let values = address::parse(&settings.url)?;
    if let Some(unknown) = values.keys().find(|name| !PARAMETERS.split(' ').contains(name.as_str())) {
        let error = Error::project("the URL has a parameter that downflow does not know");
        return Err(error.suggest(unknown, PARAMETERS.split(' ')));
    }
    let get = |name: &str| values.get(name).map(String::as_str);
    let file = |name: &str| values.get(name).map(|path| settings.folder.join(path));
    let number = |name: &str, default: u64| {
        let parsed = get(name).map_or(Ok(default), str::parse);
        parsed.map_err(|_| Error::project(format!("the URL's {name} is not a number")))
    };
    let host = get("host").unwrap_or("localhost");
    let port = number("port", 3306)? as u16;
    let options = OptsBuilder::default()
        .ip_or_hostname(host)
        .tcp_port(port)
        .socket(get("socket"))
        .prefer_socket(false)
        .user(get("user").map(Into::into).or_else(|| whoami::username().ok()))
        .pass(get("password").or(settings.environment.get("MYSQL_PWD").map(String::as_str)))
        .db_name(get("dbname"))
        // An UPDATE counts the rows that it matched, as in other databases.
        .client_found_rows(true);

    let default_mode = if get("ssl-ca").is_some() { "verify_ca" } else { "preferred" };
    let mode = get("ssl-mode").unwrap_or(default_mode).to_lowercase().replace('-', "_");
    if !MODES.contains(&mode.as_str()) {
        return Err(Error::project(format!("unknown ssl-mode `{mode}`")).suggest(&mode, MODES));
    }
    let own_files = file("ssl-cert").zip(file("ssl-key"));
    let tls = SslOpts::default()
        .with_danger_accept_invalid_certs(!mode.starts_with("verify"))
        .with_danger_skip_domain_validation(mode != "verify_identity")
        .with_disable_built_in_roots(get("ssl-ca").is_some())
        .with_root_certs(file("ssl-ca").into_iter().map(Into::into).collect())
        .with_client_identity(own_files.map(|(certificate, key)| ClientIdentity::new(certificate.into(), key.into())));
    if let Some(path) = ["ssl-ca", "ssl-cert", "ssl-key"].into_iter().filter_map(file).find(|path| !path.is_file()) {
        return Err(Error::run(format!("cannot read {}: there is no such file", path.display())));
    }
    let connecting = open(options, tls, if get("socket").is_some() { "disabled" } else { &mode });
    let limit = number("connect_timeout", DEFAULT_TIMEOUT_SECONDS)?;
    let server = get("socket").map_or(format!("{host}:{port}"), Into::into);
    let connected = tokio::time::timeout(Duration::from_secs(limit), connecting).await;
    let connected =
        connected.map_err(|_| Error::run(format!("no answer within {limit} seconds (connect_timeout)"))).flatten();
    let hint = "check the datastore's URL, and that the server is running";
    let failed = |error: Error| error.blame(Fault::Run).context(format!("cannot connect to {server}")).hint(hint);
    Ok((connected.map_err(failed)?, server))
}

async fn open(options: OptsBuilder, tls: SslOpts, mode: &str) -> Result<Conn> {
    let attempt = |tls: Option<SslOpts>| Conn::new(options.clone().ssl_opts(tls));
    Ok(match attempt((mode != "disabled").then(|| tls.clone())).await {
        Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) => match mode {
            "preferred" => attempt(None).await,
            _ => {
                return Err(Error::run(format!("the server does not offer TLS, which ssl-mode={mode} needs"))
                    .hint("turn TLS on there, or choose another ssl-mode"));
            }
        },
        // mysql_async excuses a wrong name only if the error's text has the word below. rustls no longer writes the word,
        // but it does quote the name that it expected. It checks the chain before the name.
        Err(mysql_async::Error::Io(IoError::Io(cause))) if mode == "verify_ca" && is_for_another_name(&cause) => {
            attempt(Some(tls.with_danger_tls_hostname_override(Some("NotValidForName")))).await
        }
        outcome => outcome,
    }?)
}

fn is_for_another_name(error: &std::io::Error) -> bool {
    use rustls::CertificateError::NotValidForNameContext;
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::InvalidCertificate(NotValidForNameContext { .. })))
}

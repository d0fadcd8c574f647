//! Tries a URL's servers in turn.

use std::time::Duration;

use itertools::Itertools;
use mysql_async::{Compression, Conn, OptsBuilder};

use super::parameters::Parameters;
use super::tls::Encryption;
use crate::error::{Error, Fault, Result};
use crate::store::{KEEPALIVE_IDLE, Settings};

const DEFAULT_TIMEOUT_SECONDS: u64 = 15;
/// A server sends rows and log events above its own `max_allowed_packet`, so the driver is given the protocol's limit.
const LARGEST_PACKET: usize = 1 << 30;

fn options(parameters: &Parameters) -> OptsBuilder {
    let compresses = parameters.switch("compress") == Some(true) || parameters.is("compression-algorithms", "zlib");
    OptsBuilder::default()
        .prefer_socket(false)
        .user(parameters.get("user").map(Into::into).or_else(|| whoami::username().ok()))
        .pass(parameters.get("password"))
        .db_name(parameters.get("dbname"))
        // A server's row limit would cut even the list of its settings short.
        .setup(
            parameters.get("init-command").into_iter().chain(["SET sql_select_limit = 18446744073709551615"]).collect(),
        )
        .compression(compresses.then(Compression::fast))
        .enable_cleartext_plugin(parameters.switch("enable-cleartext-plugin") == Some(true))
        .tcp_keepalive(Some(KEEPALIVE_IDLE))
        .max_allowed_packet(Some(LARGEST_PACKET))
        // An UPDATE counts the rows that it matched, as in other databases.
        .client_found_rows(true)
}

fn servers<'a>(parameters: &'a Parameters) -> Result<Vec<(&'a str, u16)>> {
    let hosts = parameters.get("host").unwrap_or("localhost").split(',');
    let port = |port: &str| if port.is_empty() { Ok(3306) } else { port.parse() };
    let ports: Result<Vec<u16>, _> = parameters.get("port").unwrap_or("").split(',').map(port).try_collect();
    let ports = ports.map_err(|_| Error::project("`port` is not a port's number"))?;
    Ok(hosts.zip(ports.into_iter().cycle()).collect())
}

async fn within(seconds: u64, server: &str, connecting: impl Future<Output = Result<Conn>>) -> Result<Conn> {
    let limit = if seconds == 0 { Duration::MAX } else { Duration::from_secs(seconds) };
    let too_slow = |_| Error::run(format!("no answer within {seconds} seconds (connect_timeout)"));
    tokio::time::timeout(limit, connecting).await.map_err(too_slow).flatten().map_err(|error| {
        let fault = if error.is_mistake() { Fault::Project } else { Fault::Run };
        let hint = "check the datastore's URL, and that the server is running";
        error.blame(fault).context(format!("cannot connect to {server}")).hint(hint)
    })
}

/// Connects to the first server that answers, or only to the one named `chosen`. Also returns the server's name.
pub async fn connect(settings: &Settings, chosen: Option<&str>) -> Result<(Conn, String)> {
    let parameters = Parameters::new(settings)?;
    let encryption = Encryption::new(&parameters)?;
    let seconds = parameters.get("connect-timeout").map_or(Ok(DEFAULT_TIMEOUT_SECONDS), str::parse);
    let seconds = seconds.map_err(|_| Error::project("`connect_timeout` is not a number"))?;
    if let Some(socket) = parameters.socket()? {
        let connecting = async { Ok(Conn::new(options(&parameters).socket(Some(socket))).await?) };
        return Ok((within(seconds, socket, connecting).await?, socket.into()));
    }
    let mut errors = Vec::new();
    for (host, port) in servers(&parameters)? {
        let server = format!("{host}:{port}");
        if chosen.is_some_and(|chosen| chosen != server) {
            continue;
        }
        match within(seconds, &server, encryption.connect(options(&parameters), host, port)).await {
            Ok(connection) => return Ok((connection, server)),
            Err(error) => errors.push(error),
        }
    }
    Error::all(errors).and(Err(Error::internal("no server to connect to")))
}

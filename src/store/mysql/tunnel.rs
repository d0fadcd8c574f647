//! TLS for a connection whose certificates the driver would refuse, or whose checks it cannot make.
//!
//! The driver takes no TLS settings but its own. So it connects to a private socket, and the bytes are passed on from
//! there under downflow's TLS: <https://dev.mysql.com/doc/dev/mysql-server/latest/page_protocol_connection_phase.html>.

use std::io;
use std::sync::Arc;

use mysql_async::consts::CapabilityFlags;
use mysql_async::{Conn, DriverError, OptsBuilder};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener};
use tokio_rustls::TlsConnector;

use crate::store::KEEPALIVE_IDLE;

/// The request for TLS is the start of the login's packet: the client's capabilities, and no name or password.
const REQUEST_BYTES: usize = 32;
const BUFFER_BYTES: usize = 64 << 10;
const OK: u8 = 0;
const ERROR: u8 = 0xff;

struct Packet {
    number: u8,
    payload: Vec<u8>,
}

impl Packet {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Packet> {
        let [low, middle, high, number] = from.read_u32_le().await?.to_le_bytes();
        let mut payload = vec![0; u32::from_le_bytes([low, middle, high, 0]) as usize];
        from.read_exact(&mut payload).await.map(|_| Packet { number, payload })
    }

    async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let [low, middle, high, _] = (self.payload.len() as u32).to_le_bytes();
        to.write_all(&[&[low, middle, high, self.number], &self.payload[..]].concat()).await?;
        to.flush().await
    }
}

fn tls_flag() -> u16 {
    CapabilityFlags::CLIENT_SSL.bits() as u16
}

/// Reads the capabilities in a greeting. They follow the server's version, an id, a part of the salt and a filler.
fn offers_tls(greeting: &[u8]) -> bool {
    let start = greeting.iter().position(|byte| *byte == 0).map(|end_of_version| end_of_version + 14);
    let flags = start.and_then(|start| greeting.get(start..)?.first_chunk());
    flags.is_some_and(|flags| u16::from_le_bytes(*flags) & tls_flag() != 0)
}

/// The server has seen one packet more than the driver has sent, so numbers differ by one until the login has ended.
async fn pass_to_server(mut driver: impl AsyncRead + Unpin, mut server: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut packet = Packet::read(&mut driver).await?;
    while packet.number != 0 {
        Packet { number: packet.number.wrapping_add(1), ..packet }.write(&mut server).await?;
        packet = Packet::read(&mut driver).await?;
    }
    packet.write(&mut server).await?;
    tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, driver), &mut server).await.map(drop)
}

async fn pass_to_driver(mut server: impl AsyncRead + Unpin, mut driver: impl AsyncWrite + Unpin) -> io::Result<()> {
    loop {
        let packet = Packet::read(&mut server).await?;
        let ends_login = matches!(packet.payload.first(), Some(&(OK | ERROR)));
        Packet { number: packet.number.wrapping_sub(1), ..packet }.write(&mut driver).await?;
        if ends_login {
            return tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, server), &mut driver)
                .await
                .map(drop);
        }
    }
}

/// Starts TLS with the server, and leaves a task that passes bytes on for as long as both ends are open.
async fn start(listener: UnixListener, host: &str, port: u16, config: ClientConfig) -> mysql_async::Result<()> {
    let (mut driver, _) = listener.accept().await?;
    let mut server = TcpStream::connect((host, port)).await?;
    server.set_nodelay(true)?;
    socket2::SockRef::from(&server).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEPALIVE_IDLE))?;
    let greeting = Packet::read(&mut server).await?;
    // The driver reports a server's refusal itself.
    if greeting.payload.first() == Some(&ERROR) {
        return Ok(greeting.write(&mut driver).await?);
    }
    if !offers_tls(&greeting.payload) {
        return Err(DriverError::NoClientSslFlagFromServer.into());
    }
    greeting.write(&mut driver).await?;
    let mut login = Packet::read(&mut driver).await?.payload;
    login.iter_mut().zip(tls_flag().to_le_bytes()).for_each(|(byte, flag)| *byte |= flag);
    Packet { number: 1, payload: login.iter().copied().take(REQUEST_BYTES).collect() }.write(&mut server).await?;
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut server = TlsConnector::from(Arc::new(config)).connect(name, server).await?;
    Packet { number: 2, payload: login }.write(&mut server).await?;
    let (from_server, to_server) = tokio::io::split(server);
    let (from_driver, to_driver) = driver.into_split();
    tokio::spawn(async move {
        let upwards = std::pin::pin!(pass_to_server(from_driver, to_server));
        futures::future::select(upwards, std::pin::pin!(pass_to_driver(from_server, to_driver))).await;
    });
    Ok(())
}

pub async fn connect(options: OptsBuilder, host: &str, port: u16, config: ClientConfig) -> mysql_async::Result<Conn> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("downflow-").permissions(private).tempdir()?;
    let socket = folder.path().join("socket");
    let starting = start(UnixListener::bind(&socket)?, host, port, config);
    let logging_in = Conn::new(options.socket(Some(socket.to_string_lossy())));
    futures::future::try_join(starting, logging_in).await.map(|((), connection)| connection)
}

//! Connects to an SSH server, checks its host key, and only then logs in.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use russh::client::{AuthResult, Config, Handle, Handler, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::{self, Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use russh::{MethodKind, Preferred, kex};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Login;
use super::known_hosts::KnownHost;
use super::session::Session;
use crate::error::{Error, Result};
use crate::store::driver_error;

const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
const TIME_TO_GREET: Duration = Duration::from_secs(15);
const TIME_TO_LOG_IN: Duration = Duration::from_secs(60);

pub type Ssh = Handle<HostCheck>;

pub struct HostCheck(KnownHost);

impl Handler for HostCheck {
    type Error = Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool> {
        match presented {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.0.check(key).map(|()| true),
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}

impl From<russh::Error> for Error {
    fn from(error: russh::Error) -> Error {
        use russh::Error::*;
        let is_lost = matches!(error, IO(_) | Disconnect | HUP | SendError | RecvError | KeepaliveTimeout);
        driver_error(format!("SSH: {error}"), is_lost)
    }
}

fn config(known: &KnownHost) -> Config {
    let usual = Preferred::default();
    let key = usual.key.iter().cloned().sorted_by_key(|algorithm| !known.has_key_for(algorithm)).collect();
    let curves = [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521];
    let kex = usual.kex.iter().copied().chain(curves).collect();
    let mut config = Config::default();
    config.preferred = Preferred { key, kex, ..usual };
    config.keepalive_interval = Some(Duration::from_secs(15));
    config.nodelay = true;
    config
}

/// The file's name is not shown, since people put the key itself in its place.
fn read_key(file: &Path, password: Option<&str>) -> Result<PrivateKey> {
    keys::load_secret_key(file, password).map_err(|error| {
        let why = match error {
            keys::Error::IO(error) => error.to_string(),
            keys::Error::KeyIsEncrypted => "it is encrypted".into(),
            _ => "it is no private key, or its password is wrong".into(),
        };
        Error::project(format!("cannot read the file that the URL's `key` names: {why}"))
            .hint("write ?key=FILE, and for an encrypted key &key_password=PASSWORD")
    })
}

async fn hash_for(ssh: &Ssh, algorithm: Algorithm) -> Result<Option<HashAlg>> {
    if !algorithm.is_rsa() {
        return Ok(None);
    }
    Ok(ssh.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)))
}

async fn offer_key(ssh: &mut Ssh, user: &str, key: PrivateKey) -> Result<AuthResult> {
    let hash = hash_for(ssh, key.algorithm()).await?;
    Ok(ssh.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::new(key), hash)).await?)
}

/// Some servers take a password only as the answer to a prompt.
async fn offer_password(ssh: &mut Ssh, user: &str, password: &str, last: &AuthResult) -> Result<bool> {
    let offers =
        |kind| matches!(last, AuthResult::Failure { remaining_methods, .. } if remaining_methods.contains(&kind));
    if offers(MethodKind::Password) || !offers(MethodKind::KeyboardInteractive) {
        return Ok(ssh.authenticate_password(user, password).await?.success());
    }
    let mut challenge = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    let mut unsent = Some(password.to_owned());
    while let Challenge::InfoRequest { prompts, .. } = &challenge {
        let answers = prompts.iter().map(|_| unsent.take().unwrap_or_default()).collect();
        challenge = ssh.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Ok(matches!(challenge, Challenge::Success))
}

/// An agent that cannot be reached is passed over, as OpenSSH does.
#[cfg(unix)]
async fn offer_keys_of_agent(ssh: &mut Ssh, user: &str, socket: &Path) -> Result<bool> {
    let Ok(mut agent) = keys::agent::client::AgentClient::connect_uds(socket).await else { return Ok(false) };
    for identity in agent.request_identities().await.unwrap_or_default() {
        let keys::agent::AgentIdentity::PublicKey { key, .. } = identity else { continue };
        let hash = hash_for(ssh, key.algorithm()).await?;
        let answer = ssh.authenticate_publickey_with(user, key, hash, &mut agent).await;
        if answer.map_err(|error| Error::run(format!("the SSH agent has failed: {error}")))?.success() {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(not(unix))]
async fn offer_keys_of_agent(_: &mut Ssh, _: &str, _: &Path) -> Result<bool> {
    Ok(false)
}

/// Uses what the URL gives, of which a server may want both. Only if it gives nothing are the user's own keys tried.
async fn log_in(ssh: &mut Ssh, login: &Login, key: Option<PrivateKey>) -> Result<bool> {
    let user = &login.user;
    let mut last = ssh.authenticate_none(user).await?;
    if let Some(key) = key.filter(|_| !last.success()) {
        last = offer_key(ssh, user, key).await?;
    }
    match &login.password {
        Some(password) if !last.success() => return offer_password(ssh, user, password, &last).await,
        _ if last.success() || login.key.is_some() => return Ok(last.success()),
        _ => {}
    }
    for key in login.usual_keys.iter().filter_map(|file| read_key(file, login.key_password.as_deref()).ok()) {
        if offer_key(ssh, user, key).await?.success() {
            return Ok(true);
        }
    }
    match &login.agent {
        Some(socket) => offer_keys_of_agent(ssh, user, socket).await,
        None => Ok(false),
    }
}

pub async fn connect(login: &Login) -> Result<Session> {
    let known = KnownHost::read(login)?;
    let key = login.key.as_ref().map(|file| read_key(file, login.key_password.as_deref())).transpose()?;
    let unreachable = |why: &dyn std::fmt::Display| {
        driver_error(format!("cannot reach the server: {why}"), true).hint("check the URL's host and port")
    };
    let silent = |_| unreachable(&"it does not answer");
    let connecting = TcpStream::connect((login.host.as_str(), login.port));
    let stream = timeout(TIME_TO_CONNECT, connecting).await.map_err(silent)?.map_err(|error| unreachable(&error))?;
    stream.set_nodelay(true)?;
    let greeting = russh::client::connect_stream(Arc::new(config(&known)), stream, HostCheck(known));
    let mut ssh = timeout(TIME_TO_GREET, greeting).await.map_err(silent)??;
    if !timeout(TIME_TO_LOG_IN, log_in(&mut ssh, login, key)).await.map_err(silent)?? {
        return Err(Error::run("the server has refused the login")
            .hint("check the user; give the URL a password or ?key=FILE, or put a key in ~/.ssh or in the agent"));
    }
    timeout(TIME_TO_LOG_IN, Session::start(ssh)).await.map_err(silent)?
}

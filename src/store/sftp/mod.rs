//! A folder on an SFTP server.

mod connect;
mod known_hosts;
mod login;
mod session;
mod upload;

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

pub use login::Login;

use super::file::FileVersion;
use super::file::remote::server::{Entry, Server, Upload};
use crate::error::{Error, Result};
use session::Session;

/// A refusal is repeated for so long without asking again, since servers ban those who keep failing to log in.
const REFUSAL_LASTS: Duration = Duration::from_secs(30);
/// The requests that have waited for one attempt to connect share its failure.
const FAILURE_LASTS: Duration = Duration::from_millis(200);

enum Link {
    None,
    Open(Arc<Session>),
    Failed { error: Error, until: Instant },
}

/// Connects when it is first used, and again after the connection is lost.
pub struct Sftp {
    login: Login,
    link: tokio::sync::Mutex<Link>,
}

impl Sftp {
    pub fn new(login: Login) -> Sftp {
        Sftp { login, link: Link::None.into() }
    }

    async fn session(&self) -> Result<Arc<Session>> {
        let mut link = self.link.lock().await;
        match &*link {
            Link::Open(session) if !session.is_lost() => return Ok(session.clone()),
            Link::Failed { error, until } if Instant::now() < *until => return Err(error.clone()),
            _ => {}
        }
        let connected = connect::connect(&self.login).await.map(Arc::new).map_err(Error::without_values);
        *link = match &connected {
            Ok(session) => Link::Open(session.clone()),
            Err(error) => {
                let lasts = if error.is_transient() { FAILURE_LASTS } else { REFUSAL_LASTS };
                Link::Failed { error: error.clone(), until: Instant::now() + lasts }
            }
        };
        connected
    }
}

/// Spells a path as the protocol does, in which a relative one starts in the user's home.
fn on_server(path: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
        _ => format!("/{path}"),
    }
}

#[async_trait::async_trait]
impl Server for Sftp {
    async fn version(&self, path: &str) -> Result<Option<FileVersion>> {
        self.session().await?.version(&on_server(path)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<(String, Entry)>> {
        self.session().await?.list(&on_server(folder)).await
    }

    async fn read(&self, path: &str, version: &FileVersion, range: Range<u64>) -> Result<Bytes> {
        self.session().await?.read(&on_server(path), version, range).await
    }

    async fn upload(&self, path: &str, content: File) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::HiddenFile::send(self.session().await?, on_server(path), content).await?))
    }

    async fn rename(&self, from: &str, version: &FileVersion, to: &str) -> Result<bool> {
        let session = self.session().await?;
        let [from, to] = [from, to].map(on_server);
        session.create_folder_of(&to).await?;
        if !session.version(&from).await?.is_some_and(|now| now.is_same_as(version)) {
            return Ok(false);
        }
        match session.replace(&from, &to).await {
            // Another run has moved it first.
            Err(_) if session.version(&from).await?.is_none() => Ok(false),
            replaced => replaced.map(|()| true),
        }
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.session().await?.remove(&on_server(path)).await
    }
}

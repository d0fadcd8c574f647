//! The requests of the SFTP protocol, on one connection. Many are under way at once, so that none waits for another.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, FileType, OpenFlags, Packet, StatusCode};
use tokio::sync::Semaphore;

use super::connect::Ssh;
use crate::error::{Error, Result};
use crate::store::driver_error;
use crate::store::file::FileVersion;
use crate::store::file::remote::server::{Entry, changed};
use crate::store::file::remote::{joined, split};

/// Every server takes reads and writes of this size.
pub const CHUNK_BYTES: u64 = 32 << 10;
pub const CHUNKS_AT_ONCE: usize = 64;
const MOST_OPEN_FILES: usize = 16;
const SECONDS_TO_ANSWER: u64 = 60;
const POSIX_RENAME: &str = "posix-rename@openssh.com";

pub struct Session {
    pub raw: RawSftpSession,
    pub extensions: HashMap<String, String>,
    ssh: Ssh,
    has_failed: AtomicBool,
    open_files: Semaphore,
    /// Bounds the bytes that are asked for, so that no answer is late only because others come first.
    chunks: Semaphore,
}

pub fn has_status(error: &SftpError, code: StatusCode) -> bool {
    matches!(error, SftpError::Status(status) if status.status_code == code)
}

/// Some servers leave out a file's type.
fn entry_of(facts: &FileAttributes) -> Option<Entry> {
    let modified = facts.mtime.map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()));
    let has_type = facts.permissions.is_some_and(|mode| mode >> 12 != 0);
    match facts.file_type() {
        FileType::Dir => Some(Entry::Folder),
        FileType::Symlink | FileType::Other if has_type => None,
        _ => Some(Entry::File(FileVersion { bytes: facts.size?, modified, ..FileVersion::default() })),
    }
}

impl Session {
    pub async fn start(ssh: Ssh) -> Result<Session> {
        let mut channel = ssh.channel_open_session().await?;
        channel.request_subsystem(true, "sftp").await?;
        loop {
            match channel.wait().await {
                Some(russh::ChannelMsg::Success) => break,
                Some(russh::ChannelMsg::Failure) | None => return Err(Error::run("the server does not offer SFTP")),
                Some(_) => {}
            }
        }
        let raw = RawSftpSession::new(channel.into_stream());
        raw.set_timeout(SECONDS_TO_ANSWER);
        let version =
            raw.init().await.map_err(|error| Error::run(format!("the server does not start SFTP: {error}")))?;
        Ok(Session {
            raw,
            extensions: version.extensions,
            ssh,
            has_failed: AtomicBool::new(false),
            open_files: Semaphore::new(MOST_OPEN_FILES),
            chunks: Semaphore::new(2 * CHUNKS_AT_ONCE),
        })
    }

    pub fn is_lost(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || self.ssh.is_closed()
    }

    pub fn error(&self, error: SftpError) -> Error {
        let failure = match error {
            SftpError::Status(status) if status.status_code == StatusCode::PermissionDenied => {
                Error::run("permission denied").hint("check the user's rights on the server")
            }
            SftpError::Status(status) => Error::run(format!("the server answered: {}", status.error_message)),
            other => {
                self.has_failed.store(true, Ordering::Relaxed);
                driver_error(format!("the connection to the server was lost: {other}"), true)
            }
        };
        failure.without_values()
    }

    /// Gives `None` in place of the error for a missing file.
    fn if_present<T>(&self, outcome: Result<T, SftpError>) -> Result<Option<T>> {
        match outcome {
            Err(error) if has_status(&error, StatusCode::NoSuchFile) => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.error(error)),
        }
    }

    pub async fn facts(&self, path: &str) -> Result<Option<FileAttributes>> {
        Ok(self.if_present(self.raw.stat(path).await)?.map(|answer| answer.attrs))
    }

    pub async fn version(&self, path: &str) -> Result<Option<FileVersion>> {
        Ok(match self.facts(path).await?.as_ref().and_then(entry_of) {
            Some(Entry::File(version)) => Some(version),
            _ => None,
        })
    }

    async fn names_in(&self, folder: &str) -> Result<Vec<russh_sftp::protocol::File>> {
        let _turn = self.open_files.acquire().await;
        let Some(opened) = self.if_present(self.raw.opendir(folder).await)? else { return Ok(vec![]) };
        let mut names = Vec::new();
        let end = loop {
            match self.raw.readdir(&opened.handle).await {
                Ok(page) => names.extend(page.files),
                Err(end) => break end,
            }
        };
        _ = self.raw.close(opened.handle).await;
        if has_status(&end, StatusCode::Eof) { Ok(names) } else { Err(self.error(end)) }
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<(String, Entry)>> {
        let mut names = self.names_in(folder).await?;
        // A server's answer must not lead out of the folder.
        names.retain(|file| !["", ".", ".."].contains(&file.filename.as_str()) && !file.filename.contains('/'));
        let with_entry = |file: russh_sftp::protocol::File| async move {
            let entry = match entry_of(&file.attrs) {
                // It may be a link.
                None => match self.facts(&joined(folder, &file.filename)).await?.as_ref().and_then(entry_of) {
                    Some(Entry::Folder) => Some(Entry::LinkToFolder),
                    other => other,
                },
                entry => entry,
            };
            Ok::<_, Error>(entry.map(|entry| (file.filename, entry)))
        };
        let entries: Vec<_> = stream::iter(names).map(with_entry).buffered(CHUNKS_AT_ONCE).try_collect().await?;
        Ok(entries.into_iter().flatten().collect())
    }

    /// A server may give fewer bytes than it is asked for.
    async fn read_chunk(&self, handle: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let _turn = self.chunks.acquire().await;
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::new();
        while bytes.len() < length {
            match self.raw.read(handle, range.start + bytes.len() as u64, (length - bytes.len()) as u32).await {
                Ok(answer) if !answer.data.is_empty() => bytes.extend(answer.data),
                Err(error) if !has_status(&error, StatusCode::Eof) => return Err(self.error(error)),
                _ => return Err(changed()),
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    pub async fn read(&self, path: &str, version: &FileVersion, range: Range<u64>) -> Result<Bytes> {
        let _turn = self.open_files.acquire().await;
        let opened = self.if_present(self.raw.open(path, OpenFlags::READ, FileAttributes::empty()).await)?;
        let handle = opened.ok_or_else(changed)?.handle;
        let end = range.end;
        let chunk = |start: u64| self.read_chunk(&handle, start..end.min(start + CHUNK_BYTES));
        let chunks = stream::iter(range.step_by(CHUNK_BYTES as usize)).map(chunk);
        let bytes = chunks.buffered(CHUNKS_AT_ONCE).try_concat().await;
        let (_, now) = futures::join!(self.raw.close(&handle), self.version(path));
        if now?.is_some_and(|now| now.is_same_as(version)) { bytes.map(Into::into) } else { Err(changed()) }
    }

    pub async fn remove(&self, path: &str) -> Result<()> {
        self.if_present(self.raw.remove(path).await).map(drop)
    }

    pub async fn create_folder_of(&self, path: &str) -> Result<()> {
        let mut missing = Vec::new();
        let mut folder = split(path).0;
        while !folder.is_empty() && self.facts(folder).await?.is_none() {
            missing.push(folder);
            folder = split(folder).0;
        }
        for folder in missing.into_iter().rev() {
            // Another run may have been quicker.
            if let Err(error) = self.raw.mkdir(folder, FileAttributes::empty()).await
                && self.facts(folder).await?.is_none()
            {
                return Err(self.error(error).context(format!("cannot create {folder}")));
            }
        }
        Ok(())
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.raw.rename(from, to).await.map(drop).map_err(|error| self.error(error))
    }

    /// Renames a file over any other. The protocol itself cannot, so a server without OpenSSH's extension takes two steps.
    pub async fn replace(&self, from: &str, to: &str) -> Result<()> {
        if self.extensions.contains_key(POSIX_RENAME) {
            let strings = [from, to].map(|path| [&(path.len() as u32).to_be_bytes(), path.as_bytes()].concat());
            return match self.raw.extended(POSIX_RENAME, strings.concat()).await {
                Ok(Packet::Status(status)) if status.status_code == StatusCode::Ok => Ok(()),
                Ok(Packet::Status(status)) => Err(self.error(status.into())),
                other => Err(self.error(other.err().unwrap_or(SftpError::UnexpectedPacket))),
            };
        }
        if self.version(to).await?.is_none() {
            return self.rename(from, to).await;
        }
        let aside = set_aside(to);
        self.remove(&aside).await?;
        self.rename(to, &aside).await?;
        if let Err(error) = self.rename(from, to).await {
            return self.rename(&aside, to).await.and(Err(error));
        }
        _ = self.remove(&aside).await;
        Ok(())
    }
}

/// Returns the path of a hidden file beside this one.
pub fn hidden(path: &str, ending: &str) -> String {
    let (folder, name) = split(path);
    format!("{folder}/.{name}.{ending}")
}

/// Returns where a file is between the two steps of replacing it.
pub fn set_aside(path: &str) -> String {
    hidden(path, "replaced")
}

//! Writes a file under a hidden name, and then renames it.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use russh_sftp::extensions::FSYNC;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};
use xxhash_rust::xxh3::xxh3_64;

use super::session::{CHUNK_BYTES, CHUNKS_AT_ONCE, Session, has_status, hidden, set_aside};
use crate::error::{Error, Result};
use crate::store::file::remote::server::{Replaces, Upload};
use crate::store::file::remote::split;

/// A run holds a file's lock for a few requests. One that stays for so long was left by a killed run.
const LONGEST_LOCK: Duration = Duration::from_secs(20);
const NEW_FILE: OpenFlags = OpenFlags::WRITE.union(OpenFlags::CREATE).union(OpenFlags::EXCLUDE);

pub struct HiddenFile {
    session: Arc<Session>,
    path: String,
    draft: String,
}

/// Returns how the names of this machine's drafts of a file start.
fn start_of_drafts(path: &str) -> String {
    let machine = format!("{:?} {:?}", whoami::hostname().ok(), std::env::temp_dir());
    hidden(path, &format!("downflow-{:08x}-", xxh3_64(machine.as_bytes()) as u32))
}

impl HiddenFile {
    pub async fn send(session: Arc<Session>, path: String, content: File) -> Result<HiddenFile> {
        let old = session.facts(&path).await?;
        if old.as_ref().is_some_and(|old| old.file_type().is_dir()) {
            return Err(Error::run("it is a folder").hint("remove it, or give the target another name"));
        }
        session.create_folder_of(&path).await?;
        let draft = format!("{}{:08x}", start_of_drafts(&path), uuid::Uuid::new_v4().as_fields().0);
        let mut file = HiddenFile { session, path, draft };
        // A user who may only upload cannot list the folder.
        _ = file.remove_leftovers().await;
        let written = file.write(content, old).await;
        if written.is_err() {
            file.abandon().await;
        }
        written.map(|()| file)
    }

    /// The caller holds this machine's lock on the folder, so its other drafts are from killed runs.
    async fn remove_leftovers(&self) -> Result<()> {
        let start = start_of_drafts(&self.path);
        let (folder, start) = split(&start);
        for (name, _) in self.session.list(&format!("{folder}/")).await? {
            if name.starts_with(start) {
                self.session.remove(&format!("{folder}/{name}")).await?;
            }
        }
        Ok(())
    }

    async fn write(&self, mut content: File, old: Option<FileAttributes>) -> Result<()> {
        let session = &self.session;
        let failed = |error| session.error(error);
        let bytes = content.metadata()?.len();
        let permissions = old.and_then(|old| old.permissions).map(|mode| mode & 0o777);
        let as_before = FileAttributes { permissions, ..FileAttributes::empty() };
        let handle = &session.raw.open(&self.draft, NEW_FILE, as_before.clone()).await.map_err(failed)?.handle;
        let write_chunk = |start: u64| {
            let mut chunk = vec![0; CHUNK_BYTES.min(bytes - start) as usize];
            let read = content.read_exact(&mut chunk);
            async move {
                read?;
                session.raw.write(handle, start, chunk).await.map(drop).map_err(failed)
            }
        };
        let chunks = stream::iter((0..bytes).step_by(CHUNK_BYTES as usize)).map(write_chunk);
        let mut written: Result<()> = chunks.buffer_unordered(CHUNKS_AT_ONCE).try_collect().await;
        // The server's umask has taken some permissions away. Not every server lets them be set.
        if permissions.is_some() {
            _ = session.raw.fsetstat(handle, as_before).await;
        }
        if written.is_ok() && session.extensions.contains_key(FSYNC) {
            written = session.raw.fsync(handle).await.map(drop).map_err(failed);
        }
        written.and(session.raw.close(handle).await.map(drop).map_err(failed))
    }

    /// Creates the file `lock`, once no other run has it.
    async fn lock(&self, lock: &str) -> Result<()> {
        let session = &self.session;
        let mut holder = None;
        let mut since = Instant::now();
        let mut unexplained = 0;
        loop {
            let refusal = match session.raw.open(lock, NEW_FILE, FileAttributes::empty()).await {
                Ok(opened) => {
                    return session.raw.close(opened.handle).await.map(drop).map_err(|error| session.error(error));
                }
                Err(refusal) => refusal,
            };
            // The protocol has no answer that says that a file exists.
            let found = session.version(lock).await?;
            unexplained = if found.is_none() { unexplained + 1 } else { 0 };
            if unexplained > 10 || found.is_none() && has_status(&refusal, StatusCode::PermissionDenied) {
                return Err(session.error(refusal));
            }
            if found != holder {
                holder = found;
                since = Instant::now();
            } else if since.elapsed() > LONGEST_LOCK {
                session.remove(lock).await?;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Times have whole seconds. A new version of the same size needs a later one, or no run could tell the two apart.
    async fn make_distinct(&self) -> Result<()> {
        let session = &self.session;
        if let (Some(old), Some(new)) = (session.facts(&self.path).await?, session.facts(&self.draft).await?)
            && let Some((before, now)) = old.mtime.zip(new.mtime)
            && old.size == new.size
            && (now..now.saturating_add(60)).contains(&before)
        {
            let time = Some(before + 1);
            _ = session
                .raw
                .setstat(&self.draft, FileAttributes { atime: time, mtime: time, ..FileAttributes::empty() })
                .await;
        }
        Ok(())
    }

    async fn rename(&self, replaces: &Replaces) -> Result<bool> {
        let session = &self.session;
        if !replaces.allows(session.version(&self.path).await?.as_ref()) {
            return Ok(false);
        }
        let aside = set_aside(&self.path);
        if matches!(replaces, Replaces::Nothing) && session.version(&aside).await?.is_some() {
            return Err(Error::run(format!("a run was stopped while it replaced the file, which is now {aside}"))
                .hint("give that file its name back, or remove it"));
        }
        self.make_distinct().await?;
        session.replace(&self.draft, &self.path).await.map(|()| true)
    }
}

#[async_trait::async_trait]
impl Upload for HiddenFile {
    /// The protocol has no condition on a rename, so the check and the rename are made under a lock.
    async fn publish(&mut self, replaces: &Replaces) -> Result<bool> {
        if matches!(replaces, Replaces::Anything) {
            return self.rename(replaces).await;
        }
        let lock = hidden(&self.path, "lock");
        self.lock(&lock).await?;
        let renamed = self.rename(replaces).await;
        _ = self.session.remove(&lock).await;
        renamed
    }

    async fn abandon(&mut self) {
        _ = self.session.remove(&self.draft).await;
    }
}

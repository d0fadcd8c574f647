//! A bucket as a folder of files.

use std::fs::File;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use object_store::Error::{NotFound, Precondition};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use super::Bucket;
use super::upload::{ObjectUpload, Parts};
use crate::error::{Error, Result};
use crate::store::file::FileVersion;
use crate::store::file::remote::server::{Entry, Replaces, Server, Upload, changed};

/// S3 copies no larger object in one request.
const LARGEST_COPY: u64 = 5_000_000_000;

fn key(path: &str) -> Result<Path> {
    Path::parse(path).map_err(|_| Error::project("an object's name cannot hold a control character"))
}

fn version_of(object: ObjectMeta) -> FileVersion {
    FileVersion {
        bytes: object.size,
        modified: Some(object.last_modified.into()),
        created: None,
        // Azure leaves out the quotes in a listing.
        tag: object.e_tag.map(|tag| if tag.ends_with('"') { tag } else { format!("\"{tag}\"") }),
        generation: object.version,
    }
}

impl Bucket {
    async fn copy_in_parts(&self, from: &str, version: &FileVersion, to: &str) -> Result<()> {
        let mut parts = Parts::start(self, key(to)?).await?;
        parts.send(version.bytes, |range| self.read(from, version, range)).await?;
        parts.publish(&Replaces::Anything).await.map(drop)
    }

    /// Azure may answer before it has finished a copy, which is empty until then.
    async fn wait_for_copy(&self, path: &str, bytes: u64) -> Result<bool> {
        for _ in 0..600 {
            match self.version(path).await? {
                Some(copy) if copy.bytes == 0 && bytes > 0 => tokio::time::sleep(Duration::from_secs(1)).await,
                copy => return Ok(copy.is_some_and(|copy| copy.bytes == bytes)),
            }
        }
        Err(Error::run("the store has not finished its copy"))
    }
}

#[async_trait::async_trait]
impl Server for Bucket {
    async fn version(&self, path: &str) -> Result<Option<FileVersion>> {
        match self.store.head(&key(path)?).await {
            Ok(object) => Ok(Some(version_of(object))),
            Err(NotFound { .. }) => Ok(None),
            Err(error) => Err(self.error(error)),
        }
    }

    async fn list(&self, folder: &str) -> Result<Vec<(String, Entry)>> {
        let folder = key(folder)?;
        let listed = self.store.list_with_delimiter(Some(&folder)).await.map_err(|error| self.error(error))?;
        let folders = listed.common_prefixes.into_iter().map(|path| (path, Entry::Folder));
        let files = listed.objects.into_iter().map(|object| (object.location.clone(), Entry::File(version_of(object))));
        // Some programs mark a folder with an empty object of its own name.
        let inside = folders.chain(files).filter(|(path, _)| *path != folder);
        Ok(inside.filter_map(|(path, entry)| Some((path.filename()?.to_owned(), entry))).collect())
    }

    async fn read(&self, path: &str, version: &FileVersion, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions::new().with_if_match(version.tag.clone()).with_range(Some(range.clone()));
        let key = key(path)?;
        let get = async {
            let answer = self.store.get_opts(&key, options).await?;
            Ok((answer.meta.size, answer.bytes().await?))
        };
        match get.await {
            Ok((size, bytes)) if size == version.bytes && bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) | Err(NotFound { .. } | Precondition { .. }) => Err(changed()),
            // A store may look at the range before the condition.
            Err(error) if error.to_string().contains("status code: 416") => Err(changed()),
            Err(error) => Err(self.error(error)),
        }
    }

    async fn upload(&self, path: &str, content: File) -> Result<Box<dyn Upload>> {
        ObjectUpload::start(self, key(path)?, content).await
    }

    /// A store can only copy and delete.
    async fn rename(&self, from: &str, version: &FileVersion, to: &str) -> Result<bool> {
        let is_same = |now: &FileVersion| now.is_same_as(version);
        if !self.version(from).await?.is_some_and(|now| is_same(&now)) {
            return Ok(false);
        }
        if version.bytes > LARGEST_COPY {
            self.copy_in_parts(from, version, to).await?;
        } else {
            match self.store.copy(&key(from)?, &key(to)?).await {
                Err(NotFound { .. }) => return Ok(false),
                copied => copied.map_err(|error| self.error(error))?,
            }
        }
        let is_whole = self.wait_for_copy(to, version.bytes).await?;
        match self.version(from).await? {
            // Another run has moved it too.
            None => Ok(is_whole),
            Some(now) if is_same(&now) && is_whole => self.remove(from).await.map(|()| true),
            // The copy may be of the new file, which stays where it is.
            Some(now) if !is_same(&now) => self.remove(to).await.map(|()| false),
            Some(_) => Err(Error::run("its copy is not as long as the file")),
        }
    }

    async fn remove(&self, path: &str) -> Result<()> {
        match self.store.delete(&key(path)?).await {
            Ok(()) | Err(NotFound { .. }) => Ok(()),
            Err(error) => Err(self.error(error)),
        }
    }
}

//! The folder or bucket that a lake is in, and the kernel's way to it.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::{Engine, KernelError};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use futures::{StreamExt, TryStreamExt};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;
use url::Url;

use crate::error::{Error, Fault, Result};
use crate::store::cloud::{self, Bucket};
use crate::store::{Settings, address, real_path};

/// S3 takes no smaller parts.
const PART_BYTES: usize = 5 << 20;

pub struct Storage {
    pub store: Arc<dyn ObjectStore>,
    /// The lake's folder, which ends in a slash.
    pub root: Url,
    pub kernel: Arc<dyn Engine>,
    pub runtime: &'static Runtime,
    bucket: Option<Bucket>,
}

pub fn path_of(url: &Url) -> Result<Path> {
    Path::from_url_path(url.path()).map_err(|error| Error::run(error.to_string()))
}

impl Storage {
    pub fn open(settings: &Settings) -> Result<Storage> {
        let place = settings.url.split_once(':').map_or("", |(_, place)| place);
        let bucket = cloud::is_url(place).then(|| cloud::open(place, settings)).transpose()?;
        let (store, root): (Arc<dyn ObjectStore>, Url) = match &bucket {
            Some(bucket) => (bucket.store.clone(), bucket.url.clone()),
            None if place.contains("://") => {
                return Err(Error::project("Delta tables cannot be kept there")
                    .hint("after `deltalake:`, write a folder, or a URL with s3://, az:// or gs://"));
            }
            None => {
                let folder = real_path(&settings.folder.join(address::local_path(&settings.url)?));
                let root = Url::from_directory_path(&folder)
                    .map_err(|()| Error::project(format!("{} is not the path of a folder", folder.display())))?;
                (Arc::new(LocalFileSystem::new().with_fsync(true)), root)
            }
        };
        let runtime = cloud::runtime()?;
        let executor = Arc::new(TokioMultiThreadExecutor::new(runtime.handle().clone()));
        let kernel = Arc::new(DefaultEngineBuilder::new(store.clone()).with_task_executor(executor).build());
        Ok(Storage { store, root, kernel, runtime, bucket })
    }

    /// Writes a URL for the user. That of a local folder becomes a path.
    pub fn shown(&self, url: &Url) -> String {
        let local = url.to_file_path().ok().filter(|_| self.bucket.is_none());
        local.map_or(url.to_string(), |path| path.display().to_string()).trim_end_matches('/').into()
    }

    pub fn error(&self, error: object_store::Error) -> Error {
        match (error, &self.bucket) {
            // Another program may have replaced the file a moment ago.
            (object_store::Error::NotFound { path, .. }, _) => Error::run(format!("the file {path} is missing"))
                .hint("a VACUUM that keeps too little can remove files that are still being read")
                .blame(Fault::Transient),
            (error, Some(bucket)) => bucket.error(error),
            (error, None) => Error::run(error.to_string()),
        }
    }

    pub fn kernel_error(&self, error: KernelError) -> Error {
        match error {
            KernelError::Backtraced { source, .. } => self.kernel_error(*source),
            KernelError::ObjectStore(error) => self.error(error),
            other => self.message(other),
        }
    }

    /// Wraps the error of a crate that may quote the store's own.
    pub fn message(&self, error: impl std::fmt::Display) -> Error {
        let text = error.to_string();
        Error::run(self.bucket.as_ref().map_or(text.clone(), |bucket| bucket.scrub(&text)))
    }

    /// Returns `None` if there is no such file.
    fn if_there<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<Option<T>> {
        match self.runtime.block_on(request) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).map_err(|error| self.error(error)),
        }
    }

    pub fn read(&self, file: &Path) -> Result<Option<Bytes>> {
        self.if_there(async { self.store.get(file).await?.bytes().await })
    }

    pub fn write(&self, file: &Path, content: Vec<u8>) -> Result<()> {
        self.runtime.block_on(self.store.put(file, content.into())).map(drop).map_err(|error| self.error(error))
    }

    /// Copies a file to `into`, which is then at its start. Returns `false` if there is no such file.
    pub fn download(&self, file: &Path, into: &mut File) -> Result<bool> {
        let Some(answer) = self.if_there(self.store.get(file))? else { return Ok(false) };
        let mut pieces = answer.into_stream();
        while let Some(piece) = self.runtime.block_on(pieces.next()) {
            into.write_all(&piece.map_err(|error| self.error(error))?)?;
        }
        Ok(into.rewind().map(|()| true)?)
    }

    /// The file appears only once the writer has been shut down.
    pub fn writer(&self, file: Path) -> BufWriter {
        BufWriter::with_capacity(self.store.clone(), file, PART_BYTES).with_max_concurrency(2)
    }

    pub fn upload(&self, from: &mut File, file: Path) -> Result<()> {
        let mut writer = self.writer(file);
        let mut piece = vec![0; 1 << 20];
        from.rewind()?;
        while let length @ 1.. = from.read(&mut piece)? {
            self.runtime.block_on(writer.write_all(&piece[..length])).map_err(|error| self.message(error))?;
        }
        self.runtime.block_on(writer.shutdown()).map_err(|error| self.message(error))
    }

    /// Lists the subfolders of a folder, and then its files.
    pub fn list(&self, folder: &Path) -> Result<(Vec<Path>, Vec<Path>)> {
        let listed = self.runtime.block_on(self.store.list_with_delimiter(Some(folder)));
        let listed = listed.map_err(|error| self.error(error))?;
        Ok((listed.common_prefixes, listed.objects.into_iter().map(|file| file.location).collect()))
    }

    pub fn has_files(&self, folder: &Path) -> Result<bool> {
        Ok(self.if_there(async { self.store.list(Some(folder)).try_next().await })?.flatten().is_some())
    }

    /// Deletes files that nothing names any more. One that stays does no harm, so this does not fail.
    pub fn discard(&self, files: Vec<Path>) {
        let files = futures::stream::iter(files).map(Ok).boxed();
        self.runtime.block_on(async { self.store.delete_stream(files).count().await });
    }
}

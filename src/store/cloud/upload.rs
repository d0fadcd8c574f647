//! Writes an object: a small one in one request, and a large one in parts that nobody sees before the last request.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use object_store::Error::{AlreadyExists, NotModified, Precondition};
use object_store::path::Path;
use object_store::{HeaderValue, MultipartUpload, ObjectStoreExt, PutMode, PutResult, UpdateVersion};

use super::Bucket;
use super::http::CONDITION;
use crate::error::{Error, Result};
use crate::store::file::remote::server::{Replaces, Server, Upload};

const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

/// Says whether the object was written, or its condition did not hold.
fn has_won(bucket: &Bucket, outcome: object_store::Result<PutResult>) -> Result<bool> {
    match outcome {
        Ok(_) => Ok(true),
        Err(AlreadyExists { .. } | Precondition { .. } | NotModified { .. }) => Ok(false),
        Err(error) => Err(bucket.error(error)),
    }
}

fn next_bytes(content: &mut File, length: u64) -> Result<Bytes> {
    let mut bytes = vec![0; length as usize];
    content.read_exact(&mut bytes)?;
    Ok(bytes.into())
}

pub struct ObjectUpload {
    bucket: Bucket,
    key: Path,
    content: File,
    bytes: u64,
}

impl ObjectUpload {
    pub async fn start(bucket: &Bucket, key: Path, mut content: File) -> Result<Box<dyn Upload>> {
        let bytes = content.metadata()?.len();
        if bytes <= PART_BYTES {
            return Ok(Box::new(ObjectUpload { bucket: bucket.clone(), key, content, bytes }));
        }
        let mut parts = Parts::start(bucket, key).await?;
        parts.send(bytes, |range| std::future::ready(next_bytes(&mut content, range.end - range.start))).await?;
        Ok(Box::new(parts))
    }
}

#[async_trait::async_trait]
impl Upload for ObjectUpload {
    async fn publish(&mut self, replaces: &Replaces) -> Result<bool> {
        let mode = match replaces {
            Replaces::Anything => PutMode::Overwrite,
            Replaces::Nothing => PutMode::Create,
            Replaces::Version(old) => {
                PutMode::Update(UpdateVersion { e_tag: old.tag.clone(), version: old.generation.clone() })
            }
        };
        let payload = next_bytes(&mut self.content, self.bytes)?.into();
        has_won(&self.bucket, self.bucket.store.put_opts(&self.key, payload, mode.into()).await)
    }

    async fn abandon(&mut self) {}
}

pub struct Parts {
    bucket: Bucket,
    key: Path,
    upload: Box<dyn MultipartUpload>,
}

impl Parts {
    pub async fn start(bucket: &Bucket, key: Path) -> Result<Parts> {
        let upload = bucket.store.put_multipart(&key).await.map_err(|error| bucket.error(error))?;
        Ok(Parts { bucket: bucket.clone(), key, upload })
    }

    /// Sends so many bytes, which `read` gives in their order. After a failure the upload is abandoned.
    pub async fn send<F>(&mut self, bytes: u64, mut read: impl FnMut(Range<u64>) -> F) -> Result<()>
    where
        F: Future<Output = Result<Bytes>>,
    {
        let size = PART_BYTES.max(bytes.div_ceil(MOST_PARTS));
        let failed = |error| self.bucket.error(error);
        let sent = async {
            let mut under_way = FuturesUnordered::new();
            for start in (0..bytes).step_by(size as usize) {
                if under_way.len() == PARTS_AT_ONCE {
                    under_way.try_next().await.map_err(failed)?;
                }
                let part = read(start..bytes.min(start + size)).await?;
                under_way.push(self.upload.put_part(part.into()));
            }
            under_way.try_collect().await.map_err(failed)
        };
        let sent: Result<()> = sent.await;
        if sent.is_err() {
            self.abandon().await;
        }
        sent
    }

    /// Whether the store has another object by now than `replaces` allows.
    async fn is_too_late(&mut self, replaces: &Replaces) -> Result<bool> {
        Ok(!replaces.allows(self.bucket.version(self.key.as_ref()).await?.as_ref()))
    }
}

#[async_trait::async_trait]
impl Upload for Parts {
    async fn publish(&mut self, replaces: &Replaces) -> Result<bool> {
        let (header, value) = match replaces {
            Replaces::Anything => return has_won(&self.bucket, self.upload.complete().await),
            Replaces::Nothing => ("if-none-match", "*"),
            Replaces::Version(old) => ("if-match", old.tag.as_deref().unwrap_or("*")),
        };
        // Not every store heeds the condition.
        if self.is_too_late(replaces).await? {
            return Ok(false);
        }
        let value =
            HeaderValue::from_str(value).map_err(|_| Error::run("the store has given an ETag that is not valid"))?;
        has_won(&self.bucket, CONDITION.scope((header, value), self.upload.complete()).await)
    }

    async fn abandon(&mut self) {
        _ = self.upload.abort().await;
    }
}

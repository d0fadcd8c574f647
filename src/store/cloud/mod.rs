//! Object stores: S3, Azure and GCS.
//!
//! Left without credentials, each of `object_store`'s builders asks the cloud's metadata address for the machine's own.
//! So none is built before it has been given credentials, or the datastore has `instance_credentials: true`.

mod azure;
mod errors;
mod files;
mod gcs;
mod http;
mod s3;
mod upload;
mod variables;

use std::sync::{Arc, LazyLock};

use object_store::ObjectStore;
use object_store::path::Path;
use tokio::runtime::Runtime;
use url::Url;

use super::{Settings, address};
use crate::error::{Error, Result};
use variables::Variables;

#[derive(Clone, Copy, PartialEq)]
enum Cloud {
    S3,
    Azure,
    Gcs,
}

impl Cloud {
    fn of(url: &str) -> Option<Cloud> {
        match url.split_once(':')?.0.to_lowercase().as_str() {
            "s3" => Some(Cloud::S3),
            "az" => Some(Cloud::Azure),
            "gs" => Some(Cloud::Gcs),
            _ => None,
        }
    }
}

/// A folder in an object store.
#[derive(Clone)]
pub struct Bucket {
    /// The whole bucket. `Path::parse` takes a name as it is, whereas `Path::from` would escape a `%` in it.
    pub store: Arc<dyn ObjectStore>,
    pub prefix: Path,
    /// The folder as `scheme://bucket/prefix/`.
    pub url: Url,
    cloud: Cloud,
    /// The values that no message may show.
    secrets: Arc<[String]>,
}

pub fn is_url(url: &str) -> bool {
    Cloud::of(url).is_some()
}

/// Returns the runtime that all object stores and SFTP connections share.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime>> =
        LazyLock::new(|| Ok(tokio::runtime::Builder::new_multi_thread().thread_name("remote").enable_all().build()?));
    RUNTIME.as_ref().map_err(Clone::clone)
}

/// Splits a URL into its bucket and its prefix. Messages show both, so they must hold no login or parameters.
fn parse(url: &str) -> Result<(&str, Path, Url)> {
    let invalid = |what: &str| {
        Error::project(format!("the URL is not valid: {what}")).hint(
            "write s3://BUCKET/PREFIX, az://CONTAINER/PREFIX or gs://BUCKET/PREFIX, \
             and put credentials in the environment or in .env",
        )
    };
    let (scheme, rest) = url.split_once("://").ok_or_else(|| invalid("it lacks `://`"))?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_name = bucket.chars().all(|sign| sign.is_ascii_alphanumeric() || "._-$".contains(sign));
    if !is_name || prefix.contains(['?', '#', ';', '&']) || address::holds_secret(prefix) {
        return Err(invalid("it takes no user, key or parameters"));
    }
    if bucket.is_empty() {
        return Err(invalid("it names no bucket"));
    }
    let prefix = Path::from_url_path(prefix).map_err(|_| invalid("its prefix has an empty part, `.` or `..`"))?;
    let mut folder = Url::parse(&format!("{scheme}://{bucket}/")).map_err(|_| invalid("it names no bucket"))?;
    if let Ok(mut parts) = folder.path_segments_mut() {
        parts.pop_if_empty().extend(prefix.parts()).push("");
    }
    Ok((bucket, prefix, folder))
}

/// Makes no request, so wrong credentials show only when the store is first used.
pub fn open(url: &str, settings: &Settings) -> Result<Bucket> {
    let cloud = Cloud::of(url).ok_or_else(|| Error::project("this is not the URL of an object store"))?;
    let (name, prefix, url) = parse(url)?;
    let mut variables = Variables::new(settings);
    let built = match cloud {
        Cloud::S3 => s3::build(name, &mut variables)?,
        Cloud::Azure => azure::build(name, &mut variables)?,
        Cloud::Gcs => gcs::build(name, &mut variables)?,
    };
    let secrets: Arc<[String]> = variables.into_secrets().into();
    let store = built.map_err(|error| Error::project(errors::scrub(&error.to_string(), &secrets)))?;
    Ok(Bucket { store, prefix, url, cloud, secrets })
}

/// The crate's error is kept apart, since it cannot be shown before all secrets are known.
type Built = object_store::Result<Arc<dyn ObjectStore>>;

fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(store)
}

fn no_credentials(cloud: &str, advice: &str) -> Error {
    Error::project(format!("there are no credentials for {cloud}")).hint(format!(
        "set {advice}, in the environment or in .env; \
         or give the datastore `instance_credentials: true` to use those of this machine"
    ))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_url_is_a_bucket_and_a_prefix() {
        let (bucket, prefix, url) = parse("s3://files/a b/day=1+%25/").unwrap();
        assert_eq!((bucket, prefix.as_ref(), url.as_str()), ("files", "a b/day=1+%", "s3://files/a%20b/day=1+%25/"));
        assert_eq!(parse("az://files").unwrap().2.as_str(), "az://files/");
    }

    #[test]
    fn a_url_with_a_key_is_refused_and_not_shown() {
        for url in ["s3://id:hun/ter2@files/in", "az://files/in?sig=hunter2", "az://files?sig=hunter2"] {
            assert!(!parse(url).unwrap_err().to_string().contains("ter2"));
        }
    }
}

//! The HTTP client of an object store: its patience, and a condition on an upload in parts.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::azure::{AzureAuthorizer, AzureCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, Certificate, ClientOptions, HeaderValue, RetryConfig};

use super::variables::Variables;
use crate::error::{Error, Result};

const LONGEST_SILENCE_IN_READS: Duration = Duration::from_secs(15);
/// This also covers the time in which a part is sent, or the server copies a file.
const LONGEST_SILENCE_IN_WRITES: Duration = Duration::from_secs(10 * 60);

tokio::task_local! {
    /// The header that must hold for an upload in parts to complete. `object_store` has no way to pass one.
    pub static CONDITION: (&'static str, HeaderValue);
}

/// What a store makes of a condition on the request that completes an upload in parts.
#[derive(Clone)]
pub enum Completion {
    Unconditional,
    TakesCondition,
    /// The signature of an Azure account's key covers the condition, so the request is signed again.
    SignsCondition {
        account: String,
        key: Arc<AzureCredential>,
    },
}

impl std::fmt::Debug for Completion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Completion")
    }
}

/// A flow is tried again after a transient error, so a single request gives up within seconds.
pub fn retries() -> RetryConfig {
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(2), base: 3.0 };
    RetryConfig { backoff, max_retries: 4, retry_timeout: Duration::from_secs(6) }
}

/// Plain HTTP is used only if the endpoint says so. `authorities` is a file of further root certificates.
pub fn options(
    endpoint: Option<&str>,
    authorities: Option<PathBuf>,
    variables: &mut Variables,
) -> Result<ClientOptions> {
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http:"));
    let mut options = ClientOptions::new()
        .with_allow_http(is_plain)
        .with_connect_timeout(Duration::from_secs(4))
        .with_timeout_disabled()
        .with_read_timeout(LONGEST_SILENCE_IN_WRITES);
    // A machine's own credentials come over plain HTTP, and must not go through this proxy.
    let uses_proxy = !is_plain && !variables.allows_instance_credentials();
    if let Some(proxy) = variables.get(&["HTTPS_PROXY", "https_proxy"]).filter(|_| uses_proxy) {
        let excluded = variables.get(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        options = options.with_proxy_url(proxy).with_proxy_excludes(excluded);
    }
    if let Some(file) = authorities {
        let unreadable = |error: String| Error::project(format!("cannot read {}: {error}", file.display()));
        let text = std::fs::read(&file).map_err(|error| unreadable(error.to_string()))?;
        let certificates = Certificate::from_pem_bundle(&text).map_err(|error| unreadable(error.to_string()))?;
        options = certificates.into_iter().fold(options, ClientOptions::with_root_certificate);
    }
    Ok(options)
}

#[derive(Debug)]
pub struct Connector(pub Completion);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connector = ReqwestConnector::default();
        Ok(HttpClient::new(Service {
            reads: connector.connect(&options.clone().with_read_timeout(LONGEST_SILENCE_IN_READS))?,
            writes: connector.connect(options)?,
            completion: self.0.clone(),
        }))
    }
}

#[derive(Debug)]
struct Service {
    reads: HttpClient,
    writes: HttpClient,
    completion: Completion,
}

fn completes_upload(request: &HttpRequest) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    parameters.any(|pair| pair == "comp=blocklist" || pair.starts_with("uploadId=") && request.method() == "POST")
}

impl Service {
    fn add_condition(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        let Ok((name, value)) = CONDITION.try_with(Clone::clone) else { return Ok(()) };
        if !completes_upload(request) || matches!(self.completion, Completion::Unconditional) {
            return Ok(());
        }
        request.headers_mut().insert(name, value);
        if let Completion::SignsCondition { account, key } = &self.completion {
            request.headers_mut().remove("authorization");
            AzureAuthorizer::new(key, account).try_authorize(request)?;
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method().is_safe() {
            return self.reads.execute(request).await;
        }
        self.add_condition(&mut request).map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        self.writes.execute(request).await
    }
}

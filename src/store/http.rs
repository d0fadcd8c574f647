//! The one HTTP client. It trusts the system's certificates, follows no redirect, and repeats what may succeed later.

use std::io::ErrorKind::{ConnectionRefused, InvalidData};
use std::sync::Arc;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::http::{Method, Request, StatusCode};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body};

use super::interrupt;

/// What a kind of service asks of its clients.
pub struct RetryRules {
    /// The statuses after which a request is sent again.
    pub statuses: &'static [u16],
    /// The wait before each further try, in milliseconds, unless the answer has a `Retry-After`.
    pub waits: &'static [u64],
    /// No `Retry-After` is followed for longer than this.
    pub longest_wait: Duration,
    /// Whether a POST may be sent again that may have arrived. A GET always may.
    pub repeats_posts: bool,
    /// Whether an answer with status 200 and no body is asked for again.
    pub repeats_if_empty: bool,
    pub largest_answer_mb: u64,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    retry_after: Option<Duration>,
}

/// Why there is no answer. No text here shows the URL, which may hold a password.
#[derive(Debug)]
pub enum Failure {
    /// The URL or a header has a character that HTTP cannot carry.
    InvalidRequest,
    TooLarge,
    /// The connection was lost, or the service was silent for too long.
    BrokeOff(String),
    Unreachable(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Failure::InvalidRequest => f.write_str("the URL or a header is not valid"),
            Failure::TooLarge => f.write_str("the answer is too large"),
            Failure::BrokeOff(why) | Failure::Unreachable(why) => f.write_str(why),
        }
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Failure {
        match &error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => Failure::InvalidRequest,
            ureq::Error::BodyExceedsLimit(_) => Failure::TooLarge,
            ureq::Error::Io(cause) if !matches!(cause.kind(), ConnectionRefused | InvalidData) => {
                Failure::BrokeOff(cause.to_string())
            }
            _ => Failure::Unreachable(error.to_string()),
        }
    }
}

/// Reads a `Retry-After`, which is a number of seconds or a time.
fn retry_after(header: &str) -> Option<Duration> {
    let until = || chrono::DateTime::parse_from_rfc2822(header).ok().map(|time| time.to_utc() - chrono::Utc::now());
    header.trim().parse().ok().map(Duration::from_secs).or_else(|| until()?.to_std().ok())
}

pub struct HttpClient {
    agent: Agent,
    rules: &'static RetryRules,
}

impl HttpClient {
    /// `limits` sets the client's time limits and proxy. A redirect is not followed, since it could leak a password.
    pub fn new(
        rules: &'static RetryRules,
        limits: impl FnOnce(ConfigBuilder<AgentScope>) -> ConfigBuilder<AgentScope>,
    ) -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned())))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = Agent::config_builder().tls_config(tls.build()).max_redirects(0).http_status_as_error(false);
        HttpClient { agent: limits(config).build().into(), rules }
    }

    /// Returns the last answer, whatever its status. Only a POST has a body.
    pub fn send(&self, method: Method, url: &str, headers: &[(&str, &str)], body: &str) -> Result<Answer, Failure> {
        let rules = self.rules;
        let mut waits = rules.waits.iter().copied().map(Duration::from_millis);
        loop {
            let outcome = self.send_once(method.clone(), url, headers, body);
            let may_pass = match &outcome {
                Ok(answer) if answer.status == StatusCode::OK => rules.repeats_if_empty && answer.body.is_empty(),
                Ok(answer) => rules.statuses.contains(&answer.status.as_u16()),
                Err(failure) => {
                    matches!(failure, Failure::BrokeOff(_)) && (method != Method::POST || rules.repeats_posts)
                }
            };
            let Some(wait) = waits.next().filter(|_| may_pass) else { return outcome };
            let asked_for = outcome.ok().and_then(|answer| answer.retry_after);
            std::thread::sleep(asked_for.unwrap_or(wait).min(rules.longest_wait));
            interrupt::stop_if_interrupted();
        }
    }

    pub fn send_once(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Answer, Failure> {
        let request = Request::builder().method(&method).uri(url);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = match method {
            Method::POST => self.agent.run(request.body(body).map_err(ureq::Error::Http)?),
            _ => self.agent.run(request.body(()).map_err(ureq::Error::Http)?),
        }?;
        let status = response.status();
        let retry_after = response.headers().get("Retry-After").and_then(|header| retry_after(header.to_str().ok()?));
        let body =
            Body::into_with_config(response.into_body()).limit(self.rules.largest_answer_mb << 20).read_to_vec()?;
        Ok(Answer { status, body, retry_after })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_time() {
        assert_eq!(retry_after("15"), Some(Duration::from_secs(15)));
        assert!(retry_after("Fri, 31 Dec 2100 23:59:59 GMT").unwrap() > Duration::from_secs(3600));
        assert_eq!([retry_after("Fri, 31 Dec 1999 23:59:59 GMT"), retry_after("soon")], [None; 2]);
    }
}

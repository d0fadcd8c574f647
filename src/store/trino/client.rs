//! Trino's client protocol: <https://trino.io/docs/current/develop/client-protocol.html>.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde::Deserialize;
use ureq::http::Method;
use url::Url;

use crate::error::{Error, Fault, Result};
use crate::store::http::{self, HttpClient, RetryRules};
use crate::store::interrupt::{self, Cancellable};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A coordinator answers each poll within seconds, however long the query takes.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
const RETRIES: RetryRules = RetryRules {
    statuses: &[429, 502, 503, 504],
    waits: &[100, 200, 400, 800, 1600, 3200, 6400],
    // A coordinator abandons a query that is not polled for five minutes.
    longest_wait: Duration::from_secs(240),
    repeats_posts: false,
    repeats_if_empty: true,
    largest_answer_mb: 1024,
};

#[derive(Deserialize)]
pub struct Described {
    pub name: String,
    #[serde(rename = "type")]
    pub declaration: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResultPage {
    next_uri: Option<String>,
    columns: Option<Vec<Described>>,
    data: Option<Vec<Vec<serde_json::Value>>>,
    update_count: Option<u64>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    message: Option<String>,
    error_name: String,
}

#[derive(Default)]
pub struct QueryOutcome {
    pub columns: Vec<Described>,
    pub rows_changed: u64,
}

/// The state that a statement runs in. Trino keeps none between statements.
#[derive(Clone, Default)]
pub struct ClusterSession {
    pub catalog: Option<String>,
    pub schema: Option<String>,
    /// The session properties, each written as `NAME=VALUE`.
    pub properties: Vec<String>,
}

struct Server {
    http: HttpClient,
    root: Url,
    user: String,
    authorization: Option<String>,
    secrets: Vec<String>,
    /// The URL of the running statement's next page, which is also the URL that cancels it.
    running: Mutex<Option<Url>>,
}

pub struct ClusterClient {
    server: Arc<Server>,
    _cancellable: Cancellable,
}

impl Server {
    fn headers<'a>(&'a self, session: &'a ClusterSession) -> Vec<(&'static str, &'a str)> {
        let headers = [
            ("X-Trino-User", Some(self.user.as_str())),
            ("X-Trino-Source", Some("downflow")),
            ("X-Trino-Time-Zone", Some("UTC")),
            ("X-Trino-Language", Some("en-US")),
            // Without this, timestamps are rounded to milliseconds.
            ("X-Trino-Client-Capabilities", Some("PARAMETRIC_DATETIME")),
            ("X-Trino-Catalog", session.catalog.as_deref()),
            ("X-Trino-Schema", session.schema.as_deref()),
            ("Authorization", self.authorization.as_deref()),
        ];
        let properties = session.properties.iter().map(|property| ("X-Trino-Session", property.as_str()));
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(properties).collect()
    }

    fn answer<T: serde::de::DeserializeOwned>(
        &self,
        method: Method,
        url: &Url,
        session: &ClusterSession,
        body: &str,
    ) -> Result<T> {
        let answer =
            self.http.send(method, url.as_str(), &self.headers(session), body).map_err(|failure| match failure {
                http::Failure::InvalidRequest => {
                    Error::project("Trino's user, catalog or schema has a character that HTTP cannot carry")
                }
                failure => Error::run(format!("cannot reach {}: {failure}", self.root)).blame(Fault::Transient),
            })?;
        if !answer.status.is_success() {
            let error = Error::run(format!("{} answered {}{}", self.root, answer.status, self.reason_in(&answer.body)));
            return Err(if answer.status == 401 { error.hint("check the URL's user and password") } else { error });
        }
        serde_json::from_slice(&answer.body)
            .map_err(|error| Error::run(format!("{} does not answer as Trino does: {error}", self.root)))
    }

    /// Returns the start of a refusal's text, after a colon. A proxy's page may repeat the login, so that is blanked.
    fn reason_in(&self, body: &[u8]) -> String {
        let text = String::from_utf8_lossy(body).split_whitespace().join(" ");
        let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
        if text.is_empty() { text } else { format!(": {:.300}", text.replace(char::is_control, "")) }
    }

    fn note_running(&self, next: Option<Url>) -> Option<Url> {
        std::mem::replace(&mut self.running.lock().unwrap_or_else(PoisonError::into_inner), next)
    }

    fn cancel(&self) {
        if let Some(url) = self.note_running(None) {
            _ = self.http.send_once(Method::DELETE, url.as_str(), &self.headers(&ClusterSession::default()), "");
        }
    }

    /// The password goes with every request, so no link may lead elsewhere.
    fn own_link(&self, link: &str) -> Result<Url> {
        Url::parse(link).ok().filter(|url| url.origin() == self.root.origin()).ok_or_else(|| {
            Error::run(format!("{} sent a link to another host, which downflow does not follow", self.root))
                .hint("behind a proxy, Trino needs `http-server.process-forwarded=true`")
        })
    }
}

impl ClusterClient {
    /// Connects to the cluster. `parts` is the URL as `address::parse` returns it.
    pub fn open(parts: &BTreeMap<String, String>) -> Result<ClusterClient> {
        let part = |name: &str| parts.get(name).map(String::as_str);
        let known = ["user", "password", "host", "port", "dbname", "ssl"];
        if parts.keys().any(|name| !known.contains(&name.as_str())) {
            return Err(Error::project("the URL has a parameter other than `ssl`"));
        }
        let (scheme, port) = match (part("ssl"), part("password")) {
            (Some("true"), _) | (None, Some(_)) => ("https", "443"),
            (Some("false") | None, None) => ("http", "8080"),
            (Some("false"), Some(_)) => return Err(Error::project("Trino takes a password only with `ssl=true`")),
            (Some(_), _) => return Err(Error::project("`ssl` is `true` or `false`")),
        };
        let host = part("host").unwrap_or("localhost");
        let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
        let root = Url::parse(&format!("{scheme}://{host}:{}/", part("port").unwrap_or(port)))
            .map_err(|_| Error::project("the URL's host is not valid"))?;
        let user = part("user").unwrap_or("downflow").to_owned();
        let login = |password| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        let authorization = part("password").map(login);
        let server = Arc::new(Server {
            http: HttpClient::new(&RETRIES, |limits| {
                limits.proxy(None).timeout_connect(Some(CONNECT_TIMEOUT)).timeout_per_call(Some(ANSWER_TIMEOUT))
            }),
            secrets: authorization.iter().cloned().chain(part("password").map(Into::into)).collect(),
            authorization,
            running: Mutex::default(),
            root,
            user,
        });
        let watched = server.clone();
        let cancellable = Cancellable::new(move || {
            let server = watched.clone();
            async move { _ = tokio::task::spawn_blocking(move || server.cancel()).await }
        });
        let client = ClusterClient { server, _cancellable: cancellable };
        let info = client.url("v1/info")?;
        client
            .server
            .answer::<serde::de::IgnoredAny>(Method::GET, &info, &ClusterSession::default(), "")
            .map(|_| client)
    }

    fn url(&self, path: &str) -> Result<Url> {
        self.server.root.join(path).map_err(Error::internal)
    }

    pub fn address(&self) -> String {
        self.server.root.to_string()
    }

    pub fn user(&self) -> &str {
        &self.server.user
    }

    /// Runs one statement, and hands its rows to `take`. After any error, the statement is cancelled.
    pub fn run(
        &self,
        sql: &str,
        session: &ClusterSession,
        take: &mut dyn FnMut(&[serde_json::Value]) -> Result<()>,
    ) -> Result<QueryOutcome> {
        let server = &self.server;
        let mut outcome = QueryOutcome::default();
        let mut follow = || {
            let mut page: ResultPage = server.answer(Method::POST, &self.url("v1/statement")?, session, sql)?;
            loop {
                let next = page.next_uri.map(|link| server.own_link(&link)).transpose()?;
                server.note_running(next.clone());
                if let Some(failure) = page.error {
                    interrupt::stop_if_interrupted();
                    return Err(failure.into_error());
                }
                page.data.iter().flatten().try_for_each(|row| take(row))?;
                outcome.columns = page.columns.unwrap_or(std::mem::take(&mut outcome.columns));
                outcome.rows_changed = page.update_count.unwrap_or(outcome.rows_changed);
                let Some(next) = next else { return Ok(()) };
                page = server.answer(Method::GET, &next, &ClusterSession::default(), "")?;
            }
        };
        follow().inspect_err(|_| server.cancel()).map(|()| outcome)
    }
}

impl Failure {
    fn into_error(self) -> Error {
        // These errors mean that a node is starting, stopping or lost.
        const TRANSIENT: [&str; 6] = [
            "SERVER_STARTING_UP",
            "SERVER_SHUTTING_DOWN",
            "NO_NODES_AVAILABLE",
            "REMOTE_HOST_GONE",
            "REMOTE_TASK_MISMATCH",
            "TOO_MANY_REQUESTS_FAILED",
        ];
        let fault = if TRANSIENT.contains(&self.error_name.as_str()) { Fault::Transient } else { Fault::Run };
        let message = self.message.unwrap_or(self.error_name);
        Error::run(format!("{:.1000}", message.lines().map(str::trim).join(" "))).blame(fault)
    }
}

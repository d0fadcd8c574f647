//! Requests to one service: its login, retries, and the rule that no link leads elsewhere.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Method;
use url::Url;

use crate::error::{Error, Result};
use crate::store::address;
use crate::store::http::{Failure, HttpClient, RetryRules};

const RETRIES: RetryRules = RetryRules {
    statuses: &[408, 429, 502, 503, 504],
    waits: &[1000, 2000, 8000, 30_000],
    longest_wait: Duration::from_secs(600),
    repeats_posts: false,
    repeats_if_empty: false,
    largest_answer_mb: 200,
};
/// The timeout is long, since an SAP extractor runs to its end before it sends its first page.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);

pub struct ServiceClient {
    http: HttpClient,
    /// The service's URL, without the login. Its query, such as `sap-client=100`, goes with every request.
    pub root: Url,
    pub user: String,
    authorization: Option<String>,
    /// The passwords and keys in the URL, which are blanked if a service repeats them in an error.
    secrets: Vec<String>,
}

/// An error status that a retry would not change.
pub struct Refusal {
    pub status: u16,
    pub error: Error,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        refusal.error
    }
}

/// Returns the message in a service's error, in the JSON of version 2 or 4.
fn complaint(body: &[u8]) -> Option<String> {
    let message = serde_json::from_slice::<serde_json::Value>(body).ok()?.pointer("/error/message")?.clone();
    Some(message.get("value").unwrap_or(&message).as_str()?.chars().take(500).collect())
}

/// Fails if a piece of a password may be in the host or the path, which messages show.
fn check_parts(root: &Url) -> Result<()> {
    address::check_login(root.username(), root.password().unwrap_or(""))?;
    address::check_host(root.host_str().unwrap_or("").trim_matches(['[', ']']))?;
    // A `/`, `?` or `#` in a password ends the host early, and the real one follows an `@` further on.
    let path = address::decoded(root.path());
    let is_cut = root.fragment().is_some_and(|fragment| fragment.contains('@'))
        || root.path().contains('@')
        || root.query_pairs().any(|(name, value)| name.contains('@') || path == "/" && value.contains('@'));
    if is_cut {
        return Err(address::misplaced("password"));
    }
    if address::holds_secret(&path) || path.contains('&') { Err(address::misplaced("path")) } else { Ok(()) }
}

impl ServiceClient {
    pub fn new(url: &str) -> Result<ServiceClient> {
        let invalid = || Error::project("this is not a valid URL").hint("write odata+https://USER:PASSWORD@HOST/PATH");
        let mut root = Url::parse(url.split_once('+').ok_or_else(invalid)?.1).map_err(|_| invalid())?;
        check_parts(&root)?;
        let user = address::decoded(root.username());
        let password = address::decoded(root.password().unwrap_or(""));
        let in_query = root.query_pairs().filter(|(name, _)| address::is_secret_name(name));
        let secrets = in_query.map(|(_, value)| value.into_owned()).chain([password.clone()]);
        let secrets = secrets.filter(|secret| !secret.is_empty()).collect();
        let authorization =
            (!user.is_empty()).then(|| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        root.set_password(None).and(root.set_username("")).map_err(|()| invalid())?;
        root.set_path(&format!("{}/", root.path().trim_end_matches("$metadata").trim_end_matches('/')));
        let http = HttpClient::new(&RETRIES, |limits| {
            limits.timeout_connect(Some(Duration::from_secs(30))).timeout_per_read(Some(LONGEST_SILENCE))
        });
        Ok(ServiceClient { http, root, user, authorization, secrets })
    }

    /// Returns a resource's URL. `options`, such as `$filter`, are encoded here so that no blank becomes `+`.
    pub fn url(&self, resource: &str, options: &[(&str, String)]) -> Url {
        let mut url = self.root.clone();
        _ = url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().push(resource));
        let options = options.iter().map(|(name, value)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC).to_string().replace("%2C", ","))
        });
        let query = itertools::join(self.root.query().map(String::from).into_iter().chain(options), "&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }

    /// Resolves a link in the answer to `base`, and adds the root's query. Fails if the link leads to another origin.
    pub fn follow(&self, base: &Url, link: &str) -> Result<Url> {
        let mut url = base.join(link).map_err(|error| Error::run(format!("the service sent a bad link: {error}")))?;
        if url.origin() != self.root.origin() {
            let theirs = url.origin().ascii_serialization();
            let ours = self.root.origin().ascii_serialization();
            let message = format!("the service sent a link to {theirs}, and downflow follows only those to {ours}");
            let hint = "behind a proxy, have the service write its links with the proxy's address";
            return Err(Error::run(message).hint(hint));
        }
        for (name, value) in self.root.query_pairs() {
            if url.query_pairs().all(|(known, _)| known != name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        Ok(url)
    }

    /// Returns a link to store, without the root's query, which may hold a password. `follow` adds that again.
    pub fn to_keep(&self, mut url: Url) -> String {
        let is_own = |pair: &&str| self.root.query_pairs().all(|(name, _)| pair.split('=').next() != Some(&name));
        let query = itertools::join(url.query().unwrap_or("").split('&').filter(is_own), "&");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url.into()
    }

    /// Returns a name that tells this service from others, and from the same one under another `sap-client`.
    pub fn name(&self) -> String {
        let options = xxhash_rust::xxh3::xxh3_64(self.root.query().unwrap_or("").as_bytes()) as u32;
        format!("{} {options:08x}", self.to_keep(self.root.clone()))
    }

    pub fn get(&self, url: &Url, headers: &[(&str, &str)]) -> Result<Result<String, Refusal>> {
        let login = self.authorization.as_deref().map(|login| ("Authorization", login));
        let headers: Vec<_> = headers.iter().copied().chain(login).collect();
        let answer =
            self.http.send(Method::GET, url.as_str(), &headers, "").map_err(|failure| unanswered(url, failure))?;
        let status = answer.status.as_u16();
        if status == 200 {
            let not_text = |_| Error::run(format!("the answer of {} is not in UTF-8", url.path()));
            return String::from_utf8(answer.body).map(Ok).map_err(not_text);
        }
        let said = complaint(&answer.body).map_or(String::new(), |said| format!(": {said}"));
        let said = self.secrets.iter().fold(said, |said, secret| said.replace(secret, "***"));
        let error = Error::run(format!("{} answered with status {status}{said}", url.path()));
        match status {
            401 | 403 => Err(error.hint("check the user and password in the datastore's URL")),
            300..=399 => Err(error.hint("downflow follows no redirect; use the service's own URL")),
            _ if RETRIES.statuses.contains(&status) => Err(error),
            _ => Ok(Err(Refusal { status, error })),
        }
    }
}

fn unanswered(url: &Url, failure: Failure) -> Error {
    match failure {
        Failure::TooLarge => {
            Error::run(format!("an answer of {} is above the limit of {} MB", url.path(), RETRIES.largest_answer_mb))
                .hint("have the service send its rows in pages")
        }
        Failure::InvalidRequest => Error::run(format!("the URL of {} is not valid", url.path())),
        Failure::BrokeOff(why) => Error::run(format!("{}: {why}", url.path())),
        Failure::Unreachable(why) => Error::run(format!("{}: {why}", url.origin().ascii_serialization())),
    }
}

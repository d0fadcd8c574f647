//! An object store's errors, without the signatures and keys that its answers may repeat.

use std::sync::LazyLock;

use object_store::client::HttpError;
use regex::{Captures, Regex};

use super::{Bucket, Cloud};
use crate::error::Error;
use crate::secret::STAND_IN;
use crate::store::driver_error;

/// Hiding a shorter text would garble messages.
const SHORTEST_HIDDEN: usize = 6;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Returns the first line of an XML element's text.
fn element<'t>(xml: &'t str, name: &str) -> Option<&'t str> {
    xml.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next().map(str::trim)
}

/// Keeps only the code and the message of an answer, and only the path of a URL.
pub fn scrub(text: &str, secrets: &[String]) -> String {
    static ANSWER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)(?:<\?xml|<Error\b).*?(?:</Error>|$)"));
    static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(https?://)(?:[^\s/]*@)?([^\s?"]*)(?:\?[^\s")]*)?"#));
    static SIGNATURE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?i)\b(sig|signature|credential|[\w-]*token)=[^\s&,"<]+"#));
    let hide = |text: String, secret: &String| text.replace(secret, STAND_IN);
    let text = secrets.iter().filter(|secret| secret.len() >= SHORTEST_HIDDEN).fold(text.to_owned(), hide);
    let summary = |found: &Captures| {
        itertools::join(["Code", "Message"].iter().filter_map(|name| element(&found[0], name)), ": ")
    };
    let text = ANSWER.replace_all(&text, summary);
    let text = URL.replace_all(&text, "$1$2");
    SIGNATURE.replace_all(&text, format!("$1={STAND_IN}")).trim_end_matches([' ', ':', '\n']).into()
}

fn causes(error: &object_store::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source())
}

impl Bucket {
    /// Takes the secrets out of another crate's message, which may wrap one of the store's.
    pub fn scrub(&self, text: &str) -> String {
        scrub(text, &self.secrets)
    }

    pub fn error(&self, error: object_store::Error) -> Error {
        // The crate keeps the type that has the request and the status to itself.
        static REQUEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"Error performing \w+ (https?://[^/\s]+)"));
        static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)non-2xx status code: ((\d+).*)"));
        let text = self.scrub(&error.to_string());
        let server = REQUEST.captures(&text).map_or("the store".to_owned(), |found| found[1].into());
        let [credentials, endpoint] = match self.cloud {
            Cloud::S3 => ["AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL and AWS_REGION"],
            Cloud::Azure => ["the account's key or token", "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ENDPOINT"],
            Cloud::Gcs => ["GOOGLE_APPLICATION_CREDENTIALS", "the network"],
        };
        let failure = if let Some(found) = STATUS.captures(&text) {
            let status: u16 = found[2].parse().unwrap_or_default();
            let answer: String = found[1].lines().next().unwrap_or_default().chars().take(400).collect();
            let failure =
                driver_error(format!("{server} answered {answer}"), matches!(status, 408 | 429 | 500 | 502..));
            match status {
                401 | 403 => failure.hint(format!("check {credentials}, and the rights that they have there")),
                400 | 404 => failure.hint(format!("check the datastore's URL, and {endpoint}")),
                _ => failure,
            }
        } else if causes(&error).any(|cause| cause.is::<HttpError>()) {
            let reason = self.scrub(&causes(&error).last().map(ToString::to_string).unwrap_or_default());
            let is_transient = !reason.contains("certificate");
            driver_error(format!("cannot reach {server}: {reason}"), is_transient).hint(format!("check {endpoint}"))
        } else if text.contains("redirect without LOCATION") {
            Error::run("the bucket is in another region").hint("set AWS_REGION to the bucket's region")
        } else {
            let is_transient = text.contains("SlowDown") || text.contains("InternalError");
            driver_error(text, is_transient)
        };
        failure.without_values()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_signature_or_key_is_left() {
        let text = "GET https://me:hunter2@host/a.csv?sv=1&sig=hunter2 failed: <?xml version=\"1.0\"?><Error>\
                    <Code>Denied</Code><Message>key hunter3 is wrong\nTime:1</Message>\
                    <CanonicalRequest>x-amz-security-token:hunter2</CanonicalRequest></Error>, X-Amz-Signature=hunter2";
        assert_eq!(
            super::scrub(text, &["hunter3".into()]),
            "GET https://host/a.csv failed: Denied: key ******** is wrong, X-Amz-Signature=********"
        );
    }
}

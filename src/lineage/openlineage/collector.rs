//! Posts events from a thread of its own, so that no load waits for a collector.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ureq::http::Method;

use crate::error::{Error, Result};
use crate::store::http::{Failure, HttpClient, RetryRules};

/// These are the statuses after which OpenLineage's own clients try again. An event that arrives twice does no harm.
const RETRIES: RetryRules = RetryRules {
    statuses: &[408, 429, 500, 502, 503, 504],
    waits: &[300, 600, 1200],
    longest_wait: Duration::from_secs(60),
    repeats_posts: true,
    repeats_if_empty: false,
    largest_answer_mb: 16,
};
const LONGEST_REQUEST: Duration = Duration::from_secs(5);
/// How long to wait for the events that are still unsent when the last flow has ended.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct EventCollector {
    events: Sender<String>,
    /// Receives one outcome for each event that the thread tried to post.
    outcomes: Receiver<Result<(), String>>,
    sent: usize,
}

impl EventCollector {
    pub fn new(url: &str, endpoint: Option<&str>, api_key: Option<&str>) -> EventCollector {
        let endpoint = endpoint.unwrap_or("api/v1/lineage").trim_start_matches('/');
        let url = format!("{}/{endpoint}", url.trim_end_matches('/'));
        let bearer = api_key.map(|key| format!("Bearer {key}"));
        let (events, queue) = mpsc::channel::<String>();
        let (report, outcomes) = mpsc::channel();
        let post_all = move || {
            let client = HttpClient::new(&RETRIES, |limits| limits.timeout_global(Some(LONGEST_REQUEST)));
            let login = bearer.as_deref().map(|bearer| ("Authorization", bearer));
            let headers: Vec<_> = [("Content-Type", "application/json")].into_iter().chain(login).collect();
            for event in queue {
                let answer = client.send(Method::POST, &url, &headers, &event);
                _ = report.send(match &answer {
                    Ok(answer) if answer.status.is_success() => Ok(()),
                    Ok(answer) => Err(format!("it answered {}", answer.status)),
                    Err(Failure::InvalidRequest) => Err("its URL or API key is not valid".into()),
                    Err(failure) => Err(failure.to_string()),
                });
                // If the collector is down, each further event would wait for its own timeout.
                if answer.is_err() {
                    break;
                }
            }
        };
        // If the thread cannot start, `close` reports that nothing was delivered.
        _ = std::thread::Builder::new().spawn(post_all);
        EventCollector { events, outcomes, sent: 0 }
    }

    pub fn send(&mut self, event: String) {
        self.sent += 1;
        _ = self.events.send(event);
    }

    pub fn close(self) -> Result<()> {
        drop(self.events);
        let deadline = Instant::now() + LONGEST_WAIT;
        let next = || self.outcomes.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let outcomes: Vec<_> = std::iter::from_fn(next).collect();
        let lost = self.sent - outcomes.iter().flatten().count();
        let why = outcomes.into_iter().find_map(Result::err).unwrap_or("it is too slow".into());
        let message = format!("the collector at OPENLINEAGE_URL did not get {lost} of {} events: {why}", self.sent);
        let hint = "the loads are not affected; --openlineage FILE keeps every event";
        if lost == 0 { Ok(()) } else { Err(Error::run(message).hint(hint)) }
    }
}

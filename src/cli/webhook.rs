//! Posts a run's outcome to the project's webhook. Nothing here fails a run, or sends a value from a row.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use ureq::http::Method;

use super::{log, output};
use crate::error::{Error, Result};
use crate::project::{Notify, Occasion, Project};
use crate::report::{FlowReport, Status};
use crate::store::http::{HttpClient, RetryRules};

/// An alert that arrives twice is better than one that is lost.
const RETRIES: RetryRules = RetryRules {
    statuses: &[408, 429, 500, 502, 503, 504],
    waits: &[500, 2000],
    longest_wait: Duration::from_secs(5),
    repeats_posts: true,
    repeats_if_empty: false,
    largest_answer_mb: 1,
};
const LONGEST_REQUEST: Duration = Duration::from_secs(5);
/// Chat services refuse a much longer text.
const LONGEST_TEXT: usize = 20_000;

pub struct Alert<'a> {
    pub reports: &'a [FlowReport],
    /// The errors that belong to no flow.
    pub errors: &'a [Error],
    pub warnings: &'a [Error],
}

impl Alert<'_> {
    fn is_of(&self, occasion: Occasion) -> bool {
        let has_failed = !self.errors.is_empty() || self.reports.iter().any(|report| report.status == Status::Failed);
        match occasion {
            Occasion::Failure => has_failed,
            Occasion::Warning => !self.warnings.is_empty(),
            Occasion::Success => !has_failed,
        }
    }

    /// Spells each error and warning on a line, if there are any.
    pub fn trouble(&self) -> Option<String> {
        let of_flows = self.reports.iter().filter_map(|report| Some((report.name.as_str(), report.error.as_ref()?)));
        let others = self.errors.iter().map(|error| ("error", error));
        let all = of_flows.chain(others).chain(self.warnings.iter().map(|warning| ("warning", warning)));
        let lines = all.map(|(label, error)| format!("{label}: {}", error.public())).unique().join("\n");
        Some(lines).filter(|lines| !lines.is_empty())
    }

    fn text(&self, project: &Project) -> String {
        let folder = project.folder.canonicalize().unwrap_or_default();
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let environment = project.chosen_environment.as_ref().map(|chosen| format!(" ({})", chosen.name));
        let count = |status| self.reports.iter().filter(|report| report.status == status).count();
        let title = format!(
            "downflow, {name}{}: {} ok, {} failed, {} skipped",
            environment.unwrap_or_default(),
            output::counted(count(Status::Ok), "flow"),
            count(Status::Failed),
            count(Status::Skipped)
        );
        // In Slack, these would call a whole channel or a person.
        let text = [title].into_iter().chain(self.trouble()).join("\n").replace("<!", "< !").replace("<@", "< @");
        text[..text.floor_char_boundary(LONGEST_TEXT)].into()
    }

    /// Posts the alert, if the project wants to hear of such a run.
    pub fn post(&self, notify: &Notify, project: &Project) -> Result<()> {
        if !notify.on.iter().any(|occasion| self.is_of(*occasion)) {
            return Ok(());
        }
        let url = notify.webhook.as_ref().map_err(|error| error.clone().context("nothing was posted"))?;
        let flows = self.reports.iter().map(FlowReport::public).collect_vec();
        let body = log::without_secrets(json!({"text": self.text(project), "flows": flows})).to_string();
        let client = HttpClient::new(&RETRIES, |limits| limits.timeout_global(Some(LONGEST_REQUEST)));
        let why = match client.send(Method::POST, url.as_str(), &[("Content-Type", "application/json")], &body) {
            Ok(answer) if answer.status.is_success() => return Ok(()),
            Ok(answer) => format!("it answered {}", answer.status),
            Err(failure) => failure.to_string(),
        };
        let message = format!("the webhook at {} did not get the run: {why}", url.host_str().unwrap_or_default());
        Err(Error::run(message).hint("the loads are not affected"))
    }
}

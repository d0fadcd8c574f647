//! Messages on standard error, as text or as lines of JSON. Lower layers give theirs through `tracing`.

use std::io::Write;
use std::sync::OnceLock;

use indicatif::HumanCount;
use serde_json::{Map, Value as Json, json};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::{activity, secret};

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default)]
pub struct Log {
    pub format: LogFormat,
    pub is_verbose: bool,
}

static LOG: OnceLock<Log> = OnceLock::new();

pub fn start(log: Log) {
    _ = LOG.set(log);
    _ = tracing::subscriber::set_global_default(log);
}

pub fn is_json() -> bool {
    LOG.get().is_some_and(|log| log.format == LogFormat::Json)
}

/// Whether standard error has so many lines, or such strict ones, that progress bars have no place there.
pub fn is_busy() -> bool {
    is_json() || LOG.get().is_some_and(|log| log.is_verbose)
}

/// A load goes on even if nobody reads its messages any more. One write keeps the threads' lines apart.
pub fn write_line(line: &str) {
    _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}

pub fn without_secrets(value: Json) -> Json {
    match value {
        Json::String(text) => secret::hidden(text).into(),
        Json::Array(items) => items.into_iter().map(without_secrets).collect(),
        Json::Object(fields) => fields.into_iter().map(|(name, value)| (name, without_secrets(value))).collect(),
        other => other,
    }
}

/// Writes one line of the JSON log. `fields` has the `message`, and whatever else there is to say.
pub fn write_json(level: &str, fields: Json) {
    let mut line = json!({"time": now(), "level": level, "flow": activity::flow()});
    if let (Json::Object(line), Json::Object(fields)) = (&mut line, without_secrets(fields)) {
        line.extend(fields.into_iter().filter(|(_, value)| !value.is_null()));
    }
    write_line(&line.to_string());
}

#[derive(Default)]
struct Fields(Map<String, Json>);

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}

/// Spells a phase, or a statement with its datastore and its rows.
fn timed_line(fields: &Json, message: &str) -> String {
    let flow = activity::flow().map(|flow| format!(" {flow}:")).unwrap_or_default();
    let seconds = fields["seconds"].as_f64().unwrap_or_default();
    let statement = fields["datastore"].as_str().map(|datastore| match fields["rows"].as_u64() {
        Some(1) => format!(" in {datastore}, 1 row"),
        Some(rows) => format!(" in {datastore}, {} rows", HumanCount(rows)),
        None => format!(" in {datastore}, failed"),
    });
    format!("{}{flow} {seconds:.3} s{}: {message}", now(), statement.unwrap_or_default()).replace(char::is_control, " ")
}

impl Subscriber for Log {
    /// A driver's own events may quote a statement or a password, so they are left out.
    fn enabled(&self, metadata: &Metadata) -> bool {
        let most_detailed = if self.is_verbose { Level::DEBUG } else { Level::WARN };
        !metadata.is_span() && *metadata.level() <= most_detailed && metadata.target().starts_with("downflow")
    }

    fn event(&self, event: &Event) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let fields = Json::Object(fields.0);
        let message = secret::hidden(fields["message"].as_str().unwrap_or_default().into());
        let is_warning = *event.metadata().level() <= Level::WARN;
        match self.format {
            LogFormat::Json => write_json(if is_warning { "warning" } else { "debug" }, fields),
            LogFormat::Text if is_warning => write_line(&format!("warning: {message}")),
            LogFormat::Text => write_line(&timed_line(&fields, &message)),
        }
    }

    // No span is enabled, so the rest is never called.
    fn new_span(&self, _span: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _span: &Id, _values: &Record) {}
    fn record_follows_from(&self, _span: &Id, _follows: &Id) {}
    fn enter(&self, _span: &Id) {}
    fn exit(&self, _span: &Id) {}
}

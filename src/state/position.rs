//! How far each delta has come, as it is stored.

use serde::{Deserialize, Serialize};

/// How far a target has come. It is saved with the rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_table: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Subscribed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub horizon: Option<Horizon>,
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [
            self.watermark.as_ref().and_then(|mark| Some(format!("watermark {}", mark.value.as_ref()?))),
            self.log_table.as_ref().and_then(|progress| Some(format!("log entry {}", progress.last?))),
            self.cdc.as_ref().map(|cdc| format!("change log {}", cdc.position)),
        ];
        f.write_str(&itertools::join(parts.into_iter().flatten(), ", "))
    }
}

/// A watermark's position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// In PostgreSQL's spelling, at full precision. Without it, every row is read.
    pub value: Option<String>,
    /// How far the source's time zone was ahead of UTC, in microseconds.
    pub offset: i64,
    /// Until this time, a commit may still bring a row that is behind the mark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_until: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<NextMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub witness: Option<Witness>,
}

/// Becomes the mark once these transactions have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextMark {
    pub value: String,
    pub waits_for: Vec<String>,
}

/// The row that had the highest stamp. If it is gone or older, the source may have been put back to a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// A hash of its key.
    pub key: u64,
    pub stamp: String,
    /// A hash of what tells the server's present life from others.
    pub era: u64,
}

/// Numbers of a log table that no entry has had so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub first: i64,
    pub last: i64,
    /// When it was first seen, in microseconds.
    pub seen: i64,
    /// No transaction from this one on can fill it.
    pub before_transaction: Option<u64>,
    /// Whether a transaction that fills it may well be open.
    #[serde(default)]
    pub is_expected: bool,
}

/// A log table's position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub last: Option<i64>,
    pub gaps: Vec<Gap>,
    /// The checksum of the entries numbered `last`.
    pub checksum: Option<u64>,
    /// The log's lowest number, or else the last that was drawn for it.
    pub lowest: Option<i64>,
    pub drawn: Option<i64>,
    pub server_start: Option<String>,
    /// The version of `capture`'s triggers.
    pub triggers: Option<String>,
}

/// A change log's position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscribed {
    pub datastore: String,
    pub name: String,
    pub position: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

/// A key bitmap's position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Horizon {
    /// The signatures' basis when it was saved.
    pub basis: i64,
    /// Every earlier transaction had ended when the rows were read.
    pub transaction: u64,
}

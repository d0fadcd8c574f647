//! How far each delta has come, as it is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// How far a target has read its sources. The position is saved in the same transaction as the rows.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<Links>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<FileLists>,
}

impl Position {
    /// Leaves out what may be a value from a row: a watermark, and a service's link.
    pub fn without_values(&self) -> Position {
        Position { watermark: None, cdc: None, ..self.clone() }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [
            self.watermark.as_ref().and_then(|mark| Some(format!("watermark {}", mark.value.as_ref()?))),
            self.log_table.as_ref().and_then(|progress| Some(format!("log entry {}", progress.last?))),
            self.cdc.as_ref().map(|cdc| format!("change log {}", cdc.position)),
            self.files.as_ref().map(|lists| format!("files loaded: {}", lists.values().flatten().count())),
        ];
        f.write_str(&itertools::join(parts.into_iter().flatten(), ", "))
    }
}

/// A watermark's position.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// The stamp to read on from, as PostgreSQL spells it at full precision. Without one, every row is read.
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

/// A value that becomes the mark once the transactions in `waits_for` have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NextMark {
    pub value: String,
    pub waits_for: Vec<String>,
}

/// The row that had the highest stamp. If it is gone or older, the source may have been put back to a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// A hash of the row's key.
    pub key: u64,
    pub stamp: String,
    /// A hash of the source's era, which changes after a restore or a crash.
    pub era: u64,
}

/// A range of numbers in a log table that no entry has had so far, and that a late commit may still fill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub first: i64,
    pub last: i64,
    /// When the gap was first seen, in microseconds.
    pub seen: i64,
    /// Only a transaction with a lower number than this can fill the gap.
    pub before_transaction: Option<u64>,
    /// Set if a transaction that fills the gap is likely to be open still.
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
    /// The log's lowest number. If the log was empty, `drawn` has the last number that was given out for it.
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
    /// Set if the subscription serves all the tables of a pattern.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}

/// The position of a delta that asks for row versions. Rows that were written from `transaction` on may have changed since the last load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Horizon {
    /// The checksum of the flow's definitions when the horizon was saved. With another one, the horizon is void.
    pub basis: i64,
    /// Every earlier transaction had ended when the rows were read.
    pub transaction: u64,
}

/// What is kept of the values by which the inputs' rows are joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Links {
    /// They are in `_downflow_links`, as long as that has the same `token`.
    Kept { token: u64, inputs: Vec<Buckets> },
    /// Nothing is kept, since the result is small beside the inputs' estimated `rows`.
    TooMany { rows: u64 },
}

/// One input's links: how many bits of a hash pick a bucket, and how many rows all buckets hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buckets {
    pub bits: u32,
    pub rows: u64,
}

/// The files that have been loaded, by their paths from the datastore's folder.
pub type LoadedFiles = BTreeMap<String, LoadedFile>;
/// The loaded files of each datastore.
pub type FileLists = BTreeMap<String, LoadedFiles>;

/// A file as it was when it was loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadedFile {
    pub checksum: String,
    /// While the file has this stamp, its checksum need not be computed.
    pub stamp: String,
    /// Whether its rows were loaded with its name, so that they can be found again.
    pub has_named_rows: bool,
}

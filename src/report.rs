//! What a run says of each flow and target.

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::plan::catalog::Path;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Failed,
    Skipped,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestStatus {
    Ok,
    Warned,
    Failed,
}

impl std::fmt::Display for TestStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// How a test has ended. It holds no value from a row.
#[derive(Clone, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    pub status: TestStatus,
    /// How many rows break the test.
    pub rows: u64,
}

#[derive(Clone, Serialize)]
pub struct FlowReport {
    pub name: String,
    pub status: Status,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// If the flow was skipped, this is the flow whose failure it was skipped for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<String>,
    pub targets: Vec<TargetReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unit_tests: Vec<TestResult>,
}

impl FlowReport {
    /// Returns the report without whatever could hold a value from a row.
    pub fn public(&self) -> FlowReport {
        let target = |target: &TargetReport| TargetReport {
            error: target.error.as_ref().map(Error::public),
            notes: vec![],
            ..target.clone()
        };
        let targets = self.targets.iter().map(target).collect();
        FlowReport { error: self.error.as_ref().map(Error::public), targets, ..self.clone() }
    }
}

/// The rows that were really changed.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl Counts {
    pub fn is_zero(self) -> bool {
        self.inserted + self.updated + self.deleted == 0
    }
}

#[derive(Clone, Default, Serialize)]
pub struct TargetReport {
    pub table: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// How many whole rows entered downflow. Keys and checksums do not count.
    pub rows_read: u64,
    /// What a user would want to know of how it went, such as why everything was compared.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<TestResult>,
    /// The DDL that a dry run has left unsent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ddl: Vec<String>,
    /// Set for a table of a pattern, since each of those takes its own time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// Set for a table of a pattern, since each of those fails by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Set for a table of a pattern whose source this flow did not load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waited_for: Option<String>,
    /// The table, once its load has committed.
    #[serde(skip)]
    pub loaded: Option<Path>,
    /// Set if the run was saved in the load's own transaction.
    #[serde(skip)]
    pub is_recorded: bool,
}

impl TargetReport {
    pub fn untouched(table: &Path) -> TargetReport {
        TargetReport { table: table.to_string(), ..TargetReport::default() }
    }
}

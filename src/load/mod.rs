//! Loads flows: plan each target, bring its changed rows near, apply them, and commit them with the state.

pub mod bound;
mod checks;
mod conversion;
mod explain;
mod failpoint;
mod file;
mod flow;
mod guard;
mod layout;
mod matching;
mod mode;
mod names;
mod planner;
mod route;
mod run;
pub mod runs;
pub mod schedule;
mod schemas;
mod state;
mod subscriptions;
mod table;
mod target;
pub mod upkeep;
mod variables;
mod verify;

use serde::Serialize;

pub use explain::{Explanation, explain};
pub use planner::{FlowPlan, Planner};
pub use run::{FlowReport, Status, run};
pub use variables::Variables;
pub use verify::verify;

#[derive(Clone, Copy)]
pub struct Options {
    /// Ignore the saved state.
    pub full: bool,
    pub allow_deletes: bool,
    pub pushes_down: bool,
    pub memory_limit: usize,
    /// How many flows may run at once.
    pub jobs: usize,
}

/// Hears how a run is going.
pub trait Observer: Sync {
    /// The function is told of each lot of rows that passes for this table, until it is dropped.
    fn target_started(&self, table: &str, expected_rows: Option<u64>) -> Box<dyn Fn(u64)>;

    fn trying_again(&self, flow: &str, error: &crate::error::Error);

    /// Not for a flow that is skipped.
    fn flow_started(&self, flow: &crate::project::Flow);

    /// The planner is one that nothing has used, on the flow's own connections.
    fn flow_finished<'a>(&self, flow: &'a crate::project::Flow, report: &FlowReport, planner: &'a Planner<'a>);
}

/// Rows really changed.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct TargetReport {
    pub table: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// Whole rows that entered downflow, not keys or checksums.
    pub rows_read: u64,
    /// What a user would want to know of how it went, such as why everything was compared.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a table of a pattern, which fails by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<crate::error::Error>,
}

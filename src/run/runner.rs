//! What all the parts of a run share.

use crate::compile::{Planner, Variables};
use crate::error::Error;
use crate::options::Options;
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::FlowReport;

/// Each thread has its own, with its own connections.
pub struct Runner<'a> {
    pub datastores: &'a Datastores<'a>,
    pub variables: &'a Variables,
    pub options: Options,
    pub observer: &'a dyn Observer,
}

/// Hears how a run is going.
pub trait Observer: Sync {
    /// The function is told of each lot of rows that passes for this table, until it is dropped.
    fn target_started(&self, table: &str, expected_rows: Option<u64>) -> Box<dyn Fn(u64)>;

    fn trying_again(&self, flow: &str, error: &Error);

    /// This is not called for a flow that is skipped.
    fn flow_started(&self, flow: &Flow);

    /// The planner is one that nothing has used, on the flow's own connections.
    fn flow_finished<'a>(&self, flow: &'a Flow, report: &FlowReport, planner: &'a Planner<'a>);
}

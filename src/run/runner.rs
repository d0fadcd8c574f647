//! What all the parts of a run share.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::compile::{Planner, Variables};
use crate::delta::SharedLog;
use crate::error::Error;
use crate::options::Options;
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::{FlowReport, TestResult};
use crate::state::Run;

/// What a flow is run with. Each thread has a runner of its own, with its own connections.
pub struct Runner<'a> {
    pub datastores: &'a Datastores<'a>,
    pub variables: &'a Variables,
    pub options: Options,
    pub observer: &'a dyn Observer,
    /// This is set while the tables of a pattern load from one replication slot.
    pub shared_log: Option<&'a SharedLog>,
    /// The results of the running flow's tests, by the target's name. They are reported even if the flow fails.
    pub tested: RefCell<HashMap<String, Vec<TestResult>>>,
}

impl<'a> Runner<'a> {
    pub fn new(
        datastores: &'a Datastores<'a>,
        variables: &'a Variables,
        options: Options,
        observer: &'a dyn Observer,
    ) -> Self {
        Runner { datastores, variables, options, observer, shared_log: None, tested: RefCell::default() }
    }

    pub fn start_run(&self, flow: &Flow) -> Run {
        self.variables.start_run(self.datastores.project, &flow.name)
    }
}

/// Hears how a run is going.
pub trait Observer: Sync {
    /// Returns a function that is called with the size of each batch of rows for this table, until it is dropped.
    fn target_started(&self, table: &str, expected_rows: Option<u64>) -> Box<dyn Fn(u64)>;

    fn trying_again(&self, flow: &str, error: &Error);

    fn warn(&self, warning: &Error);

    /// This is not called for a flow that is skipped.
    fn flow_started(&self, flow: &Flow);

    /// The planner is a fresh one on the flow's own connections, for an observer that reports lineage.
    fn flow_finished<'a>(&self, flow: &'a Flow, report: &FlowReport, planner: &'a Planner<'a>);
}

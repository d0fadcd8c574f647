//! The flows that a signal or a timeout has cut short, or kept from starting.

use std::sync::mpsc;
use std::time::Duration;

use super::record;
use crate::error::Error;
use crate::project::datastores::Datastores;
use crate::project::{Flow, Project};
use crate::report::{FlowReport, Status, TargetReport};
use crate::state::{Journal, Run};
use crate::store::interrupt;

/// The very lock or server that has held up the run may hold up its record too.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub fn report_of_stopped(flow: &Flow, run: &Run, error: &Error) -> FlowReport {
    FlowReport {
        name: flow.name.clone(),
        status: run.status,
        seconds: run.elapsed(),
        error: (run.status == Status::Failed).then(|| error.clone()),
        waited_for: None,
        targets: flow.writes.iter().map(|table| TargetReport::untouched(&table.value)).collect(),
        unit_tests: vec![],
    }
}

/// Records the runs in the journal, and beside their targets as far as that is quick. `then` must end the process,
/// since a record may still be waiting.
pub fn record_stopped(project: &Project, runs: &[(&Flow, Run)], then: impl FnOnce()) {
    for (flow, run) in runs {
        flow.writes.iter().for_each(|table| _ = Journal::of(project).add(&table.value.to_string(), run));
    }
    let (recording, has_ended) = mpsc::channel::<()>();
    let record = move || {
        interrupt::wind_up_here();
        let datastores = Datastores::new(project);
        runs.iter().for_each(|(flow, run)| record::unstarted(&datastores, flow, run));
        drop(recording);
    };
    std::thread::scope(|scope| {
        _ = std::thread::Builder::new().stack_size(crate::STACK_BYTES).spawn_scoped(scope, record);
        _ = has_ended.recv_timeout(LONGEST_WAIT);
        then();
    });
}

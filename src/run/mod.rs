//! Runs flows, and shows what a run would do. From the outside in:
//!
//! - `flows` runs them in their order, and `patterns` makes a flow of each table that a pattern stands for.
//! - `flow` runs one, with its hooks and retries.
//! - `transaction` takes its targets through their phases together, and commits them.
//! - `load` brings one target's delta, steps and state together, and `data_tests` tests its rows before the commit.
//! - `dry_run` stands in for all of these, where nothing may be changed, and `foresee` counts for it.

mod archive;
mod bad_rows;
mod bad_value;
mod connections;
mod data_tests;
mod dry_run;
mod explain;
mod failpoint;
mod flow;
mod flows;
mod foresee;
mod guard;
pub mod history;
mod hooks;
mod indexes;
mod load;
mod memory;
mod patterns;
mod record;
mod renaming;
pub mod rights;
mod runner;
mod shared_slot;
mod stopped;
mod subscriptions;
mod transaction;
pub mod unit_tests;
pub mod upkeep;
mod verify;

pub use archive::writing_options;
pub use data_tests::{TestOutcome, test_as_it_is};
pub use explain::{Explanation, FlowExplanation, explain};
pub use flows::run;
pub use runner::Observer;
pub use stopped::{record_stopped, report_of_stopped};
pub use verify::{verify, why_not_verified};

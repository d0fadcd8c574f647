//! Runs flows, and shows what a run would do. From the outside in:
//!
//! - `flows` runs them in their order, and `patterns` makes a flow of each table that a pattern stands for.
//! - `flow` runs one, with its hooks and retries.
//! - `transaction` takes its targets through their phases together, and commits them.
//! - `load` brings one target's delta, steps and state together.

mod archive;
mod bad_rows;
mod bad_value;
mod connections;
mod explain;
mod failpoint;
mod flow;
mod flows;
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
mod subscriptions;
mod transaction;
pub mod upkeep;
mod verify;

pub use explain::{Explanation, FlowExplanation, explain};
pub use flows::run;
pub use runner::Observer;
pub use verify::{verify, why_not_verified};

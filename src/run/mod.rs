//! Runs flows, and shows what a run would do. From the outside in:
//!
//! - `flows` runs them in their order, and `patterns` makes a flow of each table that a pattern stands for.
//! - `flow` runs one, with its hooks and retries.
//! - `transaction` takes its targets through their phases together, and commits them.
//! - `load` brings one target's delta, steps and state together.

mod connections;
mod explain;
mod failpoint;
mod flow;
mod flows;
mod guard;
mod hooks;
mod load;
mod memory;
mod patterns;
pub mod rights;
mod runner;
mod subscriptions;
mod transaction;
pub mod upkeep;
mod verify;

pub use explain::{Explanation, explain};
pub use flows::run;
pub use runner::Observer;
pub use verify::verify;

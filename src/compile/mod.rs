//! Turns a project's flows into plans: for each target, its result, key, table, placement and delta.
//!
//! This reads catalogs and saved state, and writes nothing.

mod abandoned;
pub mod alter;
pub mod bound;
mod checks;
mod conversion;
mod hooks;
pub mod layout;
pub mod matching;
mod names;
mod planner;
pub mod reads;
pub mod schedule;
mod target;
mod variables;

pub use planner::{FlowPlan, Planner};
pub use target::TargetPlan;
pub use variables::Variables;

//! Turns a project's flows into plans: for each target, its result, key, table, placement and delta.
//!
//! This reads catalogs and saved state, and writes nothing.

mod abandoned;
pub mod alter;
mod attachments;
pub mod bound;
mod checks;
mod conversion;
pub mod files;
mod hooks;
mod key;
pub mod layout;
mod managed;
pub mod matching;
mod member;
mod names;
mod planner;
pub mod reads;
mod roles;
pub mod schedule;
mod scope;
mod settings;
mod target;
mod validity;
mod variables;
mod view;

pub use member::UnknownMember;
pub use planner::{FlowPlan, Planner};
pub use target::TargetPlan;
pub use variables::Variables;
pub use view::{ViewPlan, is_own_view};

//! Turns a project's flows into plans: for each target, its result, key, table, placement and delta.
//!
//! This reads catalogs and saved state, and writes nothing.

mod abandoned;
pub mod alter;
mod attachments;
pub mod bound;
mod checks;
mod conversion;
mod data_tests;
pub mod files;
mod foreseen;
mod hooks;
mod key;
mod lake;
pub mod layout;
mod managed;
pub mod matching;
mod member;
mod names;
mod offline;
mod planner;
pub mod reads;
mod roles;
pub mod schedule;
mod scope;
mod selector;
mod settings;
mod target;
mod unit_tests;
mod validity;
mod variables;
mod view;

pub use data_tests::BoundTest;
pub use member::UnknownMember;
pub use planner::{FlowPlan, Planner};
pub use selector::Selector;
pub use target::TargetPlan;
pub use unit_tests::BoundUnitTest;
pub use variables::Variables;
pub use view::{ViewPlan, is_own_view};

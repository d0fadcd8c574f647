//! A database's table as a target: rows are staged beside it, and set-based statements change it.

mod action;
mod alter;
pub(super) mod checks;
mod lower;
mod remedies;
mod script;
mod staging;
mod strategy;
mod table;
mod target;
mod upkeep;
mod view_target;
mod views;

pub use target::SqlTarget;
pub use view_target::ViewTarget;

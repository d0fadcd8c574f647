//! The log table delta: the keys in entries past the last one read, or in a gap that a late commit may fill.

mod captured;
mod detector;
mod progress;

pub use captured::Captured;
pub use detector::LogTable;

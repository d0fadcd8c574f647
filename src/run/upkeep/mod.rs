//! The commands that look after what loads need and leave behind.

mod capture;
mod erase;
mod prune;
mod reset;
mod status;

pub use capture::capture;
pub use erase::erase;
pub use prune::prune;
pub use reset::reset;
pub use status::{TargetStatus, status};

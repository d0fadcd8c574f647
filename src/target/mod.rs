//! The things that can be loaded. A [`Target`] turns a mode's changes into [`Step`]s, which a run executes and
//! `explain` prints.

mod file;
mod file_changes;
mod interface;
mod lake;
mod open;
mod sql;
mod step;

pub use file_changes::FileChanges;
pub use interface::{LoadRequest, Selection, Target};
pub use open::open;
pub use step::{Feed, Outcome, Phase, Step};

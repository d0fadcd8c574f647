//! A Delta table as a target. The engine works out a mode's changes, and only the files with changed rows are rewritten.

mod load;
mod lower;
mod rewrite;
mod steps;
mod target;
mod view;
mod working;

pub use load::LakeTarget;

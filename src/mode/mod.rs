//! What each mode does to a table: the [`Shape`] that the table needs, and a list of [`Change`]s.
//!
//! Nothing here knows SQL or has a connection. A target carries the changes out.

mod append;
pub mod apply;
mod change;
mod changes;
pub mod history;
mod load;
mod modes;
mod shape;
mod sync;

pub use change::{Action, Change, Condition, Derivation, Effect, NewRows, Pairing, Receiver, Term};
pub use load::Load;
pub use modes::{changes, shape};
pub use shape::{CurrentRows, OldRows, Shape};

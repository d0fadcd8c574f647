//! What each mode does to a table: the [`Shape`] that the table needs, and a list of [`Change`]s.
//!
//! Nothing here knows SQL or has a connection. A target carries the changes out.

mod append;
pub mod apply;
mod change;
mod changes;
mod history;
mod load;
pub mod marks;
mod modes;
mod shape;
mod sync;

pub use change::{Action, Change, Condition, Derivation, Effect, NewRows, Pairing, Receiver, Term};
pub use load::{KeyInOtherScope, Load};
pub use modes::{OwnColumns, changes, shape};
pub use shape::{CurrentRows, OldRows, Shape};

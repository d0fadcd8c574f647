//! What downflow stores beside a target: its state, which commits with the rows, and the history of its runs.
//!
//! Users keep these tables from release to release, so their names and fields may only be added to.

mod journal;
pub mod position;
mod record;
mod row_check;
mod runs;
mod store;

pub use journal::Journal;
pub use position::Position;
pub use record::State;
pub use row_check::RowCheck;
pub use runs::{Run, RunDetails, RunHistory};
pub use store::{DIGESTS, LINKS, StateStore, current_rows_in, current_rows_name, signatures_name};

//! Deltas through joins: from the input rows that have changed to the keys of the result that they reach.
//!
//! `router` proves from the plan that this can be done, and `follow` does it. A join to a primary key needs no memory:
//! the rows that point to a changed key are still there to be found. For other joins, `links` keeps the old values.

mod follow;
mod links;
mod present;
mod route;
mod router;
mod rows;
mod shown;
mod tracer;
mod versions;

pub use router::Obstacle;
pub use tracer::{Traced, Tracer};
pub use versions::{VersionTrace, Versions};

//! Which keys may have changed. Each delta is a [`ChangeDetector`], and only names keys; the load reads those again and
//! compares them, so a false alarm is harmless.
//!
//! [`choose`] picks a target's delta, and asks `proof` whether it is safe.

mod cdc;
mod checksum;
mod choose;
mod compare;
mod detector;
pub mod difference;
mod digests;
mod extraction;
mod files;
mod hash;
mod in_place;
mod key_bitmap;
mod keys;
mod log_table;
mod logged;
mod proof;
mod request;
mod shared_log;
mod signature;
mod sorted;
mod trace;
mod watermark;

pub use cdc::confirm_subscription;
pub use choose::{ChosenDelta, choose};
pub use detector::{ChangeDetector, DeltaContext, FlowContext, Memory, Saved};
pub use extraction::protect_extracted_rows;
pub use files::{FileRequest, NewFiles, has_loaded};
pub use keys::{Changed, Keys, decode as decode_key, encode as encode_key, missing_key, repeated_key};
pub use request::DeltaRequest;
pub use shared_log::{Member, SharedLog};

//! The delta that names every key, and so needs no state.

use std::fmt;

use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{Changed, Keys};
use super::request::DeltaRequest;
use crate::error::Result;
use crate::place::Statement;
use crate::state::Position;

pub struct Compare {
    /// Without a key, every row is loaded without being compared. This only changes the name that `explain` prints.
    pub has_key: bool,
}

impl ChangeDetector for Compare {
    fn memory(&self) -> Memory {
        Memory::Nothing
    }

    fn fingerprint(&self, _request: &DeltaRequest) -> Result<String> {
        Ok("compare".into())
    }

    fn statements(&self, _saved: Option<&Position>, _context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        Ok(Default::default())
    }

    fn changed(&mut self, _saved: Option<Saved>, _context: &DeltaContext) -> Result<Changed> {
        Ok(Changed::EVERYTHING)
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        Ok(Position::default())
    }
}

impl fmt::Display for Compare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.has_key { "compare" } else { "none: every row is loaded" })
    }
}

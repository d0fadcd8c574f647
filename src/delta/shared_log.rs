//! One subscription for all the tables of a pattern. Its log is read once, before any of them loads.
//!
//! Each target saves a position of its own, and the server keeps the log from the lowest one on.

use std::sync::{Mutex, PoisonError};

use itertools::Itertools;

use super::keys::Changed;
use super::logged::{LogCollector, LoggedKeys};
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::state::position::Subscribed;
use crate::store::changes::{LogRead, SharedReader, SharedSubscriptions};

/// A source table, and the position that its target had saved in the shared log.
pub type Member = (Table, Option<Subscribed>);

pub struct SharedLog {
    name: String,
    members: Vec<Member>,
    reads: Vec<LogRead>,
    keys: Mutex<LoggedKeys>,
}

/// What the shared log has for one target.
pub struct Share {
    pub changed: Changed,
    pub subscribed: Subscribed,
}

impl SharedLog {
    pub fn read(log: &dyn SharedSubscriptions, name: &str, members: &[Member]) -> Result<SharedLog> {
        let reader = |(table, saved): &'_ Member| SharedReader {
            table: table.clone(),
            since: saved.as_ref().map(|saved| saved.position.clone()),
            origin: saved.as_ref().and_then(|saved| saved.origin.clone()),
        };
        let mut keys = LogCollector::new(members.iter().map(|(table, _)| table));
        let reads = log.read_shared(name, &members.iter().map(reader).collect_vec(), &mut |change| keys.add(change))?;
        Ok(SharedLog { name: name.into(), members: members.into(), reads, keys: keys.finish()?.into() })
    }

    /// Returns the changes to `table` since the position that is `saved` now, unless the log does not follow it.
    pub(super) fn share(&self, table: &Table, saved: Option<&Subscribed>) -> Result<Option<Share>> {
        let is_it = |(member, _): &Member| (&member.datastore, &member.name) == (&table.datastore, &table.name);
        let Some(position) = self.members.iter().position(is_it) else { return Ok(None) };
        let read = &self.reads[position];
        let changed = match saved {
            Some(_) if saved == self.members[position].1.as_ref() && read.lost.is_none() => {
                self.keys.lock().unwrap_or_else(PoisonError::into_inner).of(position)?
            }
            Some(_) => Changed::Everything { reason: read.lost.clone() },
            None => Changed::EVERYTHING,
        };
        let subscribed = Subscribed {
            datastore: table.datastore.clone(),
            name: self.name.clone(),
            position: read.position.clone(),
            origin: read.origin.clone(),
            is_shared: true,
        };
        Ok(Some(Share { changed, subscribed }))
    }
}

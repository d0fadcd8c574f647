//! The primary keys that a change log names, table by table.

use std::ops::Range;

use super::keys::{self, Changed, Keys};
use super::sorted::{MergedRuns, RunWriter, SortedRun, Sorter};
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::store::changes::Change;
use crate::value::Column;

const NAMES_NO_KEY: &str = "the log has a change that names no key, such as a TRUNCATE";

/// All tables share one sorter, so that memory does not grow with their number.
pub struct LogCollector {
    keys: Vec<Vec<Column>>,
    /// For each table in which any row may have changed, the reason.
    unnamed: Vec<Option<&'static str>>,
    sorter: Sorter,
}

impl LogCollector {
    pub fn new<'a>(tables: impl Iterator<Item = &'a Table>) -> LogCollector {
        let keys: Vec<Vec<Column>> = tables.map(|table| table.key_columns().cloned().collect()).collect();
        LogCollector { unnamed: vec![None; keys.len()], keys, sorter: Sorter::default() }
    }

    pub fn add(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Any => self.unnamed.fill(Some(NAMES_NO_KEY)),
            Change::Table(table) => self.unnamed[table] = Some(NAMES_NO_KEY),
            Change::Row { table, .. } if self.unnamed[table].is_some() => {}
            Change::Row { table, key } => {
                let mut bytes = (table as u32).to_be_bytes().to_vec();
                match keys::encode_logged(&key, &self.keys[table], &mut bytes)? {
                    None => self.sorter.push(&bytes, &[])?,
                    reason => self.unnamed[table] = reason,
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<LoggedKeys> {
        let mut runs = self.sorter.finish()?;
        let mut entries = MergedRuns::new(&mut runs)?;
        let mut all = SortedRun::new();
        let mut ranges = Vec::new();
        for table in 0..self.keys.len() as u32 {
            let mut own = RunWriter::new();
            while let Some(key) = entries.peek().and_then(|entry| entry.key.bytes.strip_prefix(&table.to_be_bytes())) {
                own.push(key, &[])?;
                entries.next_key()?;
            }
            let start = all.bytes;
            let mut own = own.finish()?;
            own.copy_to(0..own.bytes, &mut all)?;
            ranges.push(start..all.bytes);
        }
        Ok(LoggedKeys { all, ranges, unnamed: self.unnamed })
    }
}

pub struct LoggedKeys {
    /// One sorted run after another, and the bytes that each table's takes.
    all: SortedRun,
    ranges: Vec<Range<u64>>,
    unnamed: Vec<Option<&'static str>>,
}

impl LoggedKeys {
    /// Returns a table's changed keys, with their parts in the order of its primary key.
    pub fn of(&mut self, table: usize) -> Result<Changed> {
        if let Some(reason) = self.unnamed[table] {
            return Ok(Changed::Everything { reason: Some(reason.into()) });
        }
        let mut own = SortedRun::new();
        self.all.copy_to(self.ranges[table].clone(), &mut own)?;
        Keys::distinct(vec![own]).map(Changed::Keys)
    }
}

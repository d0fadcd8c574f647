//! Reads a spooled column by row number. That is quick as long as each row is near one of the last few.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;

use crate::error::Result;
use crate::store::engine::forms;
use crate::store::engine::spool::Spool;
use crate::value::Value;
use crate::value::batch::Cells;

pub struct Cursor {
    spool: Arc<Spool>,
    /// The two parts that were read last, the latest first, each with the numbers of its rows.
    loaded: Vec<(Range<usize>, ArrayRef)>,
}

impl Cursor {
    pub fn new(spool: &Arc<Spool>) -> Cursor {
        Cursor { spool: spool.clone(), loaded: vec![] }
    }

    pub fn get(&mut self, row: usize) -> Result<Value<'_>> {
        match self.loaded.iter().position(|(rows, _)| rows.contains(&row)) {
            Some(position) => self.loaded.swap(0, position),
            None => {
                let (part, rows) = self.spool.find(row);
                self.loaded.truncate(1);
                self.loaded.insert(0, (rows, forms::physical(self.spool.batch(part)?.column(0))?));
            }
        }
        let (rows, values) = &self.loaded[0];
        Ok(Cells::new(values)?.get(row - rows.start))
    }
}

//! Loads rows. They go into a temporary table as Arrow batches, and from there into their table by INSERT.
//!
//! DuckDB could take the batches straight into the table, but only with all of its columns, and it would not report a
//! broken constraint among the last rows.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::{DuckdbConnection, Mode, values};
use crate::error::{Error, Result};
use crate::sql::{Dialect, statement};
use crate::store::{Destination, Writer, in_column};
use crate::value::Column;

/// The rows are handed over in parts of about this size.
const PART_BYTES: usize = 32 << 20;

pub struct Load<'a> {
    connection: &'a DuckdbConnection,
    columns: Vec<Column>,
    temporary_table: String,
    create: String,
    pub insert: String,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
    rows: u64,
}

impl<'a> Load<'a> {
    pub fn new(connection: &'a DuckdbConnection, destination: Destination) -> Load<'a> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let dialect = &connection.dialect;
        let temporary_table = format!("_downflow_incoming_{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let definition = |column: &Column| format!("{} {}", dialect.quote(&column.name), values::sent_type(&column.ty));
        let definitions = destination.columns.iter().map(definition).join(", ");
        let names = statement::names(dialect, destination.columns);
        Load {
            connection,
            columns: destination.columns.to_vec(),
            create: format!("CREATE TEMPORARY TABLE {temporary_table} ({definitions})"),
            insert: format!(
                "INSERT INTO {} ({names}) SELECT * FROM {temporary_table}",
                dialect.table(destination.table)
            ),
            temporary_table,
            waiting: Vec::new(),
            waiting_bytes: 0,
            rows: 0,
        }
    }

    fn send_waiting(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.waiting);
        let sent: u64 = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        if sent == 0 {
            return Ok(());
        }
        let arrived = self.connection.with_session(Mode::Write, |session| {
            session.execute(&self.create)?;
            session.append(&self.temporary_table, batches)?;
            let arrived = session.execute(&self.insert)?;
            session.execute(&format!("DROP TABLE {}", self.temporary_table)).map(|_| arrived)
        })?;
        if arrived != sent {
            return Err(Error::run(format!("DuckDB has taken only {arrived} of {sent} rows")));
        }
        self.waiting_bytes = 0;
        self.rows += sent;
        Ok(())
    }
}

impl Writer for Load<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut arrays = Vec::new();
        for (array, column) in batch.columns().iter().zip(&self.columns) {
            arrays.push((&column.name, values::sent(array, &column.ty).map_err(in_column(column))?, true));
        }
        let batch = RecordBatch::try_from_iter_with_nullable(arrays)?;
        self.waiting_bytes += batch.get_array_memory_size();
        self.waiting.push(batch);
        if self.waiting_bytes >= PART_BYTES { self.send_waiting() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        self.send_waiting().map(|()| self.rows)
    }
}

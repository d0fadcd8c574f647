//! A table's rows during a load. No row is changed in place: the old one is marked as dead, and the new one is added.

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::view::{ROW_BITS, Stored, View};
use crate::error::Result;
use crate::plan::catalog::Table;
use crate::plan::{Plan, rules};
use crate::store::PlanReader;
use crate::store::engine::{Engine, Input, Spool};
use crate::store::lake::DataFile;
use crate::value::{Column, Type, batch};

/// A data file, or the rows that one change has added.
pub struct Segment {
    pub rows: Stored,
    pub live: BooleanBuffer,
    /// The rows whose key the load has read. `None` stands for all.
    near: Option<BooleanBuffer>,
    pub has_lost_rows: bool,
}

/// The rows that a query looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    All,
    /// These are all that can match a new row or a key that was read.
    Near,
    Added,
}

pub struct WorkingTable {
    engine: Rc<Engine>,
    /// The engine knows it by this table, whose last column is each row's address. No type has a length or a scale.
    pub table: Table,
    /// The columns with the types that the files have.
    columns: Vec<Column>,
    /// The table's files come first, in their order.
    pub segments: Vec<Segment>,
}

pub fn unbounded(columns: &[Column]) -> Vec<Column> {
    columns.iter().map(|column| Column::new(&column.name, column.ty.unbounded())).collect()
}

/// The rows that a query has named by their addresses.
struct Marks(Vec<Option<BooleanBufferBuilder>>);

impl Marks {
    fn add(&mut self, batch: &RecordBatch, segments: &[Segment]) {
        for address in batch.column(0).as_primitive::<Int64Type>().values() {
            let segment = (address >> ROW_BITS) as usize;
            let marks = self.0[segment].get_or_insert_with(|| {
                let mut unset = BooleanBufferBuilder::new(segments[segment].live.len());
                unset.append_n(segments[segment].live.len(), false);
                unset
            });
            marks.set_bit((address & ((1 << ROW_BITS) - 1)) as usize, true);
        }
    }
}

impl WorkingTable {
    pub fn new(engine: &Rc<Engine>, name: &str, columns: &[Column], files: &[DataFile]) -> Result<Self> {
        let with_address = [unbounded(columns), vec![Column::new("\0address", Type::BigInt)]].concat();
        let segment = |file: &DataFile| {
            Ok(Segment { live: file.live()?, rows: Stored::File(file.clone()), near: None, has_lost_rows: false })
        };
        let segments = files.iter().map(segment).collect::<Result<_>>()?;
        Ok(WorkingTable {
            engine: engine.clone(),
            table: Table::held(name.into(), with_address),
            columns: columns.to_vec(),
            segments,
        })
    }

    pub fn columns(&self) -> &[Column] {
        &self.table.columns[..self.columns.len()]
    }

    /// Returns a plan that reads the rows as they are now. It holds until the table is next changed.
    pub fn scan(&self, reach: Reach) -> Plan {
        let visible = |segment: &Segment| match (reach, &segment.rows, &segment.near) {
            (Reach::Added, Stored::File(_), _) => BooleanBuffer::new_unset(0),
            (Reach::Near, _, Some(near)) => &segment.live & near,
            _ => segment.live.clone(),
        };
        let view = View::new(&self.columns, self.segments.iter().map(|segment| (&segment.rows, visible(segment))));
        let table = Table::held(format!("{} {}", self.table.name, reach as u8), self.table.columns.clone());
        self.engine.attach(&table, Arc::new(view));
        table.scan()
    }

    pub fn count(&self) -> u64 {
        self.segments.iter().map(|segment| segment.live.count_set_bits() as u64).sum()
    }

    fn no_marks(&self) -> Marks {
        Marks(self.segments.iter().map(|_| None).collect())
    }

    /// Narrows `Reach::Near` to the rows with these addresses, and to those that are added later.
    pub fn narrow(&mut self, addresses: Plan) -> Result<()> {
        let mut marks = self.no_marks();
        self.engine.read(&rules::simplify(addresses), &mut |batch| {
            marks.add(&batch, &self.segments);
            Ok(())
        })?;
        for (segment, marks) in self.segments.iter_mut().zip(marks.0) {
            segment.near = Some(marks.map_or(BooleanBuffer::new_unset(segment.live.len()), |mut marks| marks.finish()));
        }
        Ok(())
    }

    /// Deletes every row without reading any, and returns their number.
    pub fn clear(&mut self) -> u64 {
        let rows = self.count();
        for segment in &mut self.segments {
            segment.live = BooleanBuffer::new_unset(segment.live.len());
            segment.has_lost_rows = true;
        }
        rows
    }

    /// Takes a query that gives addresses, and perhaps a row to put in each one's place. Returns the number of rows.
    pub fn replace(&mut self, changes: Plan) -> Result<u64> {
        let values = (1..changes.fields.len()).collect_vec();
        let mut marks = self.no_marks();
        let mut added = Spool::new(batch::schema(self.columns()), None);
        let mut rows = 0;
        self.engine.read(&rules::simplify(changes), &mut |batch| {
            rows += batch.num_rows() as u64;
            marks.add(&batch, &self.segments);
            if values.is_empty() { Ok(()) } else { push(&mut added, &batch.project(&values)?) }
        })?;
        for (segment, marks) in self.segments.iter_mut().zip(marks.0) {
            if let Some(mut marks) = marks {
                segment.live = &segment.live & &!&marks.finish();
                segment.has_lost_rows = true;
            }
        }
        self.add(added);
        Ok(rows)
    }

    /// Adds the rows of a query that has all the table's columns, and returns their number.
    pub fn insert(&mut self, rows: Plan) -> Result<u64> {
        let mut added = Spool::new(batch::schema(self.columns()), None);
        self.engine.read(&rules::simplify(rows), &mut |batch| push(&mut added, &batch))?;
        Ok(self.add(added))
    }

    fn add(&mut self, added: Spool) -> u64 {
        let rows = added.rows();
        let live = BooleanBuffer::new_set(rows);
        self.segments.push(Segment { rows: Stored::Added(added.into()), live, near: None, has_lost_rows: false });
        rows as u64
    }

    /// Lists the table's files, each with its segment.
    pub fn files(&self) -> impl Iterator<Item = (&DataFile, &Segment)> {
        self.segments.iter().map_while(|segment| match &segment.rows {
            Stored::File(file) => Some((file, segment)),
            Stored::Added(_) => None,
        })
    }
}

fn push(spool: &mut Spool, batch: &RecordBatch) -> Result<()> {
    spool.push(RecordBatch::try_new(spool.schema.clone(), batch.columns().to_vec())?)
}

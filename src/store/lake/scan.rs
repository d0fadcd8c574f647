//! Lets the engine read a table's files by itself, and skip those that the log's statistics rule out.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde_json::Value as Json;

use super::data_file::DataFile;
use super::types;
use crate::error::Result;
use crate::store::engine::{BatchIterator, Input};
use crate::value::batch::Cells;
use crate::value::{Column, Owned, Type, cast};

/// Writers cut a longer text in the statistics, and not all of them mark that.
const LONGEST_UNCUT_TEXT: usize = 31;
/// The statistics of timestamps are cut to the millisecond.
const MILLISECOND: i64 = 1000;

/// The lowest and the highest value of each column, where they are known.
pub type Ranges = Vec<Option<[Owned; 2]>>;

fn from_statistics(statistics: &Json, name: &str, ty: &Type) -> Option<[Owned; 2]> {
    let [lowest, highest] = ["minValues", "maxValues"].map(|end| &statistics[end][name]);
    let parsed = |end: &Json| cast::cast(&end.as_str()?.into(), &Type::TEXT, ty).ok();
    match ty {
        _ if ty.is_integer() => Some([lowest.as_i64()?.into(), highest.as_i64()?.into()]),
        Type::Date => Some([parsed(lowest)?, parsed(highest)?]),
        Type::Text(_) if highest.as_str()?.len() <= LONGEST_UNCUT_TEXT => {
            Some([lowest.as_str()?.to_owned().into(), highest.as_str()?.to_owned().into()])
        }
        Type::Timestamp | Type::TimestampTz => {
            let lowest = parsed(lowest)?.int().ok()?.saturating_sub(MILLISECOND);
            Some([lowest.into(), parsed(highest)?.int().ok()?.saturating_add(MILLISECOND).into()])
        }
        // Statistics leave out a float's NaN, and some writers round decimals.
        _ => None,
    }
}

impl DataFile {
    pub fn ranges_of(&self, columns: &[Column]) -> Ranges {
        let layout = &self.layout;
        let statistics =
            self.statistics.as_ref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or(Json::Null);
        let range = |column: &Column| {
            let field = layout.field(&column.name).filter(|field| types::is_plain(field.data_type()))?;
            if !layout.partition_by.contains(field.name()) {
                return from_statistics(&statistics, field.physical_name(layout.mapping), &column.ty);
            }
            let values = types::to_own(&self.partition_values(field, 1).ok()?).ok()?;
            let value = Cells::new(&values).ok()?.get(0).into_owned();
            let is_ordered = !column.ty.is_float() && !column.ty.is_decimal() && column.ty != Type::Bytes;
            (is_ordered && !value.is_null()).then(|| [value.clone(), value])
        };
        columns.iter().map(range).collect()
    }
}

pub struct TableScan {
    files: Arc<[DataFile]>,
    columns: Vec<Column>,
    ranges: Vec<Ranges>,
}

impl TableScan {
    pub fn new(files: Arc<[DataFile]>, columns: Vec<Column>) -> TableScan {
        TableScan { ranges: files.iter().map(|file| file.ranges_of(&columns)).collect(), files, columns }
    }
}

impl Input for TableScan {
    fn parts(&self) -> usize {
        self.files.len()
    }

    fn rows_in(&self, part: usize) -> usize {
        self.files[part].live_rows()
    }

    fn read(&self, part: usize, columns: &[usize], batch_rows: usize) -> Result<BatchIterator> {
        let file = &self.files[part];
        let columns = columns.iter().map(|position| self.columns[*position].clone()).collect_vec();
        let for_engine = |array: &ArrayRef| match array.data_type() {
            DataType::Decimal128(..) => Ok(("column", array.clone())),
            _ => types::to_own(array).map(|array| ("column", array)),
        };
        Ok(Box::new(file.read(&columns, &file.live()?, batch_rows)?.map(move |arrays| {
            Ok(RecordBatch::try_from_iter(arrays?.iter().map(for_engine).collect::<Result<Vec<_>>>()?)?)
        })))
    }

    fn fixed_decimal(&self, column: usize) -> Option<DataType> {
        let Type::Decimal { precision, scale } = self.columns[column].ty else { return None };
        Some(DataType::Decimal128(precision?.try_into().ok()?, scale?.try_into().ok()?))
    }

    fn range(&self, part: usize, column: usize) -> Option<&[Owned; 2]> {
        self.ranges[part][column].as_ref()
    }

    fn is_external(&self) -> bool {
        true
    }
}

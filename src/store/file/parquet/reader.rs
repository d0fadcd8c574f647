//! Reads some row groups of a file, and checks each value on its way to its column's type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Decimal128Type};
use bigdecimal::BigDecimal;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::footer::Footer;
use super::types::Reading;
use super::values::{Stored, convert};
use crate::error::Result;
use crate::store::file::Located;
use crate::store::{in_column, transfer};
use crate::value::{Column, batch, decimal, fit};

pub struct Wanted {
    pub column: Column,
    /// `Utf8View` or a `Decimal128`, if the values are to come in that, and not in their physical form.
    /// The file must hold them in the column's own type.
    pub native: Option<DataType>,
}

pub struct Reader {
    file: Located,
    footer: Arc<Footer>,
    /// Each column with its position in the file, unless the file lacks it.
    wanted: Vec<(Wanted, Option<usize>)>,
    main: ParquetRecordBatchReader,
    rest: Option<ParquetRecordBatchReader>,
    /// The positions of the columns that `main` gives, and of those that `rest` gives.
    read: Vec<usize>,
    read_twice: Vec<usize>,
    listed_rows: u64,
    rows: u64,
}

impl Reader {
    pub fn new(
        file: &Located,
        footer: &Arc<Footer>,
        wanted: Vec<Wanted>,
        groups: Range<usize>,
        batch_rows: usize,
    ) -> Result<Reader> {
        let positions = wanted.iter().map(|wanted| footer.table.column_for(&wanted.column.name)).collect_vec();
        let read = positions.iter().flatten().copied().sorted().dedup().collect_vec();
        let read_twice = read.iter().copied().filter(|position| footer.has_rest(*position)).collect_vec();
        let wanted = wanted.into_iter().zip(positions).collect_vec();
        let as_views = wanted.iter().filter(|(wanted, _)| wanted.native == Some(DataType::Utf8View));
        let as_views = as_views.filter_map(|(_, position)| *position).collect_vec();
        let start = |positions: &[usize], reading| -> Result<_> {
            let reader = footer.reader(file, groups.clone(), positions, &as_views, reading)?;
            Ok(reader.with_batch_size(batch_rows).build()?)
        };
        Ok(Reader {
            main: start(&read, Reading::Main)?,
            rest: (!read_twice.is_empty()).then(|| start(&read_twice, Reading::Rest)).transpose()?,
            listed_rows: footer.groups()[groups].iter().map(|group| group.num_rows().unsigned_abs()).sum(),
            file: file.clone(),
            footer: footer.clone(),
            rows: 0,
            wanted,
            read,
            read_twice,
        })
    }

    /// Returns the next rows, as an array for each wanted column.
    pub fn next_arrays(&mut self) -> Result<Option<Vec<ArrayRef>>> {
        let unreadable = |error| self.file.explain(self.file.blame(error));
        let Some(main) = self.main.next().transpose().map_err(unreadable)? else {
            let miscount = format!("its footer lists {} rows, but it holds {}", self.listed_rows, self.rows);
            return if self.rows == self.listed_rows {
                Ok(None)
            } else {
                Err(self.file.blame(miscount).hint("write the file again"))
            };
        };
        let rest = self.rest.as_mut().and_then(Iterator::next).transpose().map_err(unreadable)?;
        self.rows += main.num_rows() as u64;
        let array = |(wanted, position): &(Wanted, Option<usize>)| match position {
            Some(position) => self.values(wanted, *position, &main, rest.as_ref()),
            None => Ok(new_null_array(&batch::arrow_type(wanted.column.ty.form()), main.num_rows())),
        };
        self.wanted.iter().map(array).collect::<Result<_>>().map(Some)
    }

    fn values(
        &self,
        wanted: &Wanted,
        position: usize,
        main: &RecordBatch,
        rest: Option<&RecordBatch>,
    ) -> Result<ArrayRef> {
        let main = main.column(self.read.partition_point(|read| *read < position));
        let rest =
            rest.zip(self.read_twice.binary_search(&position).ok()).map_or(main, |(rest, index)| rest.column(index));
        let stored = &self.footer.table.columns[position];
        let values = match &wanted.native {
            Some(native) => convert(main, native).and_then(|values| within_precision(values, stored)),
            None => Stored { field: &self.footer.fields()[position], main, rest }.values(),
        };
        let values = values.map_err(|error| in_column(stored)(error).context(&self.file.shown))?;
        if wanted.native.is_some() || stored.ty == wanted.column.ty && !stored.ty.is_decimal() {
            return Ok(values);
        }
        let stored = std::slice::from_ref(stored);
        let batch = RecordBatch::try_new(batch::schema(stored), vec![values])?;
        Ok(transfer::convert(&batch, stored, std::slice::from_ref(&wanted.column))?.column(0).clone())
    }
}

/// Nothing keeps a file from holding decimals with more digits than it declares.
fn within_precision(values: ArrayRef, column: &Column) -> Result<ArrayRef> {
    let DataType::Decimal128(precision, scale) = values.data_type() else { return Ok(values) };
    let limit = 10u128.pow((*precision).into());
    let decimals = values.as_primitive::<Decimal128Type>();
    // All their bits together are no less than any one of them, which settles it in one quick pass for most columns.
    let bound = decimals.values().iter().fold(0, |bits, units| bits | (units ^ units >> 127)).unsigned_abs() + 1;
    match (bound >= limit).then(|| decimals.iter().flatten().find(|units| units.unsigned_abs() >= limit)).flatten() {
        Some(units) => Err(fit::misfit(&decimal::format(&BigDecimal::new(units.into(), (*scale).into())), column)),
        None => Ok(values),
    }
}

//! Writing Parquet.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::footer::Footer;
use super::types::{self, column_of, field_of};
use super::values::convert;
use crate::error::{Error, Result};
use crate::store::file::Located;
use crate::store::{Writer, in_column};
use crate::value::{Column, fit};

const ROW_GROUP_BYTES: usize = 64 << 20;

struct ParquetOutput {
    out: ArrowWriter<File>,
    schema: SchemaRef,
    rows: u64,
}

/// Returns the fields of a file that is appended to, which keep their types.
fn kept_fields(earlier: &Located, columns: &[Column]) -> Result<Vec<Field>> {
    let footer = Footer::of(earlier)?;
    let field = |column: &Column| match footer.table.column_for(&column.name).map(|position| &footer.fields()[position])
    {
        Some(field) if !types::can_be_written(field) => Err(earlier
            .blame(format!("appending would change the type of column {}", column.name))
            .hint("write each run's rows to a file of their own, and read them all by a pattern")),
        Some(field) if !field.data_type().is_null() => Ok(Field::clone(field).with_nullable(true)),
        _ => Ok(field_of(column)),
    };
    columns.iter().map(field).collect()
}

pub fn writer(file: File, columns: &[Column], earlier: Option<&Located>) -> Result<Box<dyn Writer>> {
    let fields =
        earlier.map_or_else(|| Ok(columns.iter().map(field_of).collect()), |earlier| kept_fields(earlier, columns))?;
    let schema = Arc::new(Schema::new(fields));
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut output =
        ParquetOutput { out: ArrowWriter::try_new(file, schema.clone(), Some(properties))?, schema, rows: 0 };
    earlier.map_or(Ok(()), |earlier| super::read(earlier, columns, &mut |batch| output.write(&batch)))?;
    Ok(Box::new(ParquetOutput { rows: 0, ..output }))
}

/// Another program's field may be narrower than downflow's own for the column, as with times in milliseconds.
fn to_stored(array: &ArrayRef, column: &Column, field: &Field) -> Result<ArrayRef> {
    let own = convert(array, field_of(column).data_type())?;
    if own.data_type() == field.data_type() {
        return Ok(own);
    }
    let stored = convert(&own, field.data_type())?;
    match *convert(&stored, own.data_type())? == *own {
        true => Ok(stored),
        false => {
            Err(Error::run(format!("a value does not fit the file's {}", field.data_type()))
                .hint("round it in the flow"))
        }
    }
}

impl Writer for ParquetOutput {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = self.schema.fields().iter().map(|field| column_of(field)).collect_vec();
        fit::check_bounds(batch, &columns)?;
        let stored = itertools::izip!(batch.columns(), &columns, self.schema.fields());
        let arrays = stored.map(|(array, column, field)| to_stored(array, column, field).map_err(in_column(column)));
        self.out.write(&RecordBatch::try_new(self.schema.clone(), arrays.try_collect()?)?)?;
        self.rows += batch.num_rows() as u64;
        if self.out.memory_size() > ROW_GROUP_BYTES { Ok(self.out.flush()?) } else { Ok(()) }
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        self.out.close()?;
        Ok(self.rows)
    }
}

//! Parquet files.

mod chunks;
mod footer;
mod reader;
mod scan;
pub mod types;
pub mod values;
mod write;

use std::sync::Arc;

use arrow::array::RecordBatch;

pub use scan::ParquetScan;
pub use write::writer;

use super::Located;
use super::remote::{RemoteFile, fetched_ahead};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::value::batch::{self, Consumer};
use crate::value::{Column, Type};
use footer::Footer;
use reader::{Reader, Wanted};

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Error {
        Error::run(error.to_string())
    }
}

/// Returns a type for both. A `real` holds few integers or decimals exactly, so with them it becomes a double.
fn common_type(one: &Type, other: &Type) -> Option<Type> {
    one.common(other).map(|common| if common == Type::Real && one != other { Type::Double } else { common })
}

/// Returns the files' columns and their total of rows. Each column's type holds its values in all the files that have it.
pub fn describe(files: &[Located]) -> Result<(Vec<Column>, u64)> {
    let mut columns = Footer::of(&files[0])?.table.columns;
    // For each column, the first file in which it has a value.
    let mut typed_by: Vec<Option<&Located>> = vec![None; columns.len()];
    let mut rows = 0;
    let hint = "narrow the pattern, and join the tables with `union all`";
    for file in fetched_ahead(files, RemoteFile::tail) {
        let footer = Footer::of(file)?;
        let own = &footer.table;
        let known = Table { columns: columns.clone(), ..Table::default() };
        columns.extend(own.columns.iter().filter(|column| known.column_for(&column.name).is_none()).cloned());
        typed_by.resize(columns.len(), None);
        for (column, typed_by) in columns.iter_mut().zip(&mut typed_by) {
            let Some(position) = own.column_for(&column.name) else { continue };
            let ty = &own.columns[position].ty;
            if *ty == column.ty && typed_by.is_some() || footer.has_no_value(position) {
                continue;
            }
            column.ty = match typed_by {
                None => ty.clone(),
                Some(first) => common_type(&column.ty, ty).ok_or_else(|| {
                    let Column { name, ty: earlier, .. } = &*column;
                    Error::run(format!("column {name} is {earlier} in {}, but {ty} in {}", first.shown, file.shown))
                        .hint(hint)
                })?,
            };
            typed_by.get_or_insert(file);
        }
        rows += footer.rows();
    }
    Ok((columns, rows))
}

/// Reads `columns` from the file. A column that the file lacks is NULL.
pub fn read(file: &Located, columns: &[Column], consumer: Consumer) -> Result<()> {
    let footer = Arc::new(Footer::of(file)?);
    let wanted = columns.iter().map(|column| Wanted { column: column.clone(), native: None }).collect();
    let schema = batch::schema(columns);
    let mut reader = Reader::new(file, &footer, wanted, 0..footer.groups().len(), batch::BATCH_ROWS)?;
    while let Some(arrays) = reader.next_arrays()? {
        consumer(RecordBatch::try_new(schema.clone(), arrays)?)?;
    }
    Ok(())
}

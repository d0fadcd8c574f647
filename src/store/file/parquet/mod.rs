//! Parquet files.

mod footer;
mod types;
mod values;
mod write;

use arrow::array::{RecordBatch, new_null_array};
use itertools::Itertools;

pub use write::writer;

use super::Located;
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::store::{in_column, transfer};
use crate::value::batch::{self, Consumer};
use crate::value::{Column, Type};
use footer::Footer;
use types::Reading;
use values::Stored;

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
    for file in files {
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
    let footer = Footer::of(file)?;
    let own = &footer.table;
    let positions = columns.iter().map(|column| own.column_for(&column.name)).collect_vec();
    let as_stored = |(position, column): (&Option<usize>, _)| position.map_or(column, |at| &own.columns[at]).clone();
    let stored = positions.iter().zip(columns).map(as_stored).collect_vec();
    let read = positions.iter().flatten().copied().sorted().dedup().collect_vec();
    let read_twice = read.iter().copied().filter(|position| footer.has_rest(*position)).collect_vec();
    let mut rests = (!read_twice.is_empty()).then(|| footer.batches(file, &read_twice, Reading::Rest)).transpose()?;
    let mut rows = 0;
    for batch in footer.batches(file, &read, Reading::Main)? {
        let batch = batch.map_err(|error| file.blame(error))?;
        let rest = rests.as_mut().and_then(Iterator::next).transpose().map_err(|error| file.blame(error))?;
        let values = |(position, column): (&Option<usize>, &Column)| {
            let index_in = |list: &[usize]| list.iter().position(|listed| Some(*listed) == *position);
            let Some(index) = index_in(&read) else {
                return Ok(new_null_array(&batch::arrow_type(column.ty.form()), batch.num_rows()));
            };
            let main = batch.column(index);
            let rest = rest.as_ref().zip(index_in(&read_twice)).map_or(main, |(rest, index)| rest.column(index));
            let values = Stored { field: &footer.fields()[read[index]], main, rest }.values();
            values.map_err(|error| in_column(column)(error).context(&file.shown))
        };
        let arrays = positions.iter().zip(&stored).map(values).try_collect()?;
        rows += batch.num_rows() as u64;
        consumer(transfer::convert(&RecordBatch::try_new(batch::schema(&stored), arrays)?, &stored, columns)?)?;
    }
    match rows == footer.rows() {
        true => Ok(()),
        false => Err(file
            .blame(format!("its footer lists {} rows, but it holds {rows}", footer.rows()))
            .hint("write the file again")),
    }
}

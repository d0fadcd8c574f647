//! Lets the engine read Parquet files by itself: a row group at a time on each thread, and only those that it needs.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;

use super::footer::Footer;
use super::reader::{Reader, Wanted};
use crate::error::Result;
use crate::store::engine::{BatchIterator, Input};
use crate::store::file::{Located, check_unchanged, folders};
use crate::value::batch::Cells;
use crate::value::{Column, Owned, Type};

struct RowGroup {
    file: usize,
    number: usize,
    rows: usize,
    /// One for each column.
    ranges: Vec<Option<[Owned; 2]>>,
}

pub struct ParquetScan {
    files: Vec<Located>,
    columns: Vec<Column>,
    fixed_decimals: Vec<Option<DataType>>,
    /// The names of the columns that the files' folders give.
    from_folders: Vec<String>,
    /// The column that is read where only the rows' number is needed.
    counted: Column,
    groups: Vec<RowGroup>,
    /// The footer that was used last, with its file's number. Keeping all of them could take much memory.
    footer: Mutex<Option<(usize, Arc<Footer>)>>,
}

/// Returns the `Decimal128` that can hold the column as the file has it, if there is one.
fn fixed_decimal(footer: &Footer, column: &Column) -> Option<DataType> {
    use DataType::*;
    let position = footer.table.column_for(&column.name).filter(|at| footer.table.columns[*at].ty == column.ty)?;
    match footer.fields()[position].data_type() {
        Decimal32(precision, scale @ 0..) | Decimal64(precision, scale @ 0..) | Decimal128(precision, scale @ 0..) => {
            (*precision <= 38 && scale.unsigned_abs() <= *precision).then_some(Decimal128(*precision, *scale))
        }
        _ => None,
    }
}

/// Repeats the value that a file's folders give for a column.
fn folder_values(file: &Located, column: &Column, rows: usize) -> Result<ArrayRef> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let rows = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options)?;
    let batch = folders::complete(&rows, file, std::slice::from_ref(column), std::slice::from_ref(&column.name))?;
    Ok(batch.column(0).clone())
}

impl ParquetScan {
    pub fn new(
        files: Vec<Located>,
        columns: Vec<Column>,
        from_folders: Vec<String>,
        counted: Column,
    ) -> Result<ParquetScan> {
        let fixed_decimals = vec![None; columns.len()];
        let mut scan = ParquetScan {
            files,
            columns,
            fixed_decimals,
            from_folders,
            counted,
            groups: vec![],
            footer: Mutex::default(),
        };
        let listed = (0..scan.files.len()).try_for_each(|file| scan.list_groups(file));
        // A change also explains whatever is wrong with a footer.
        scan.check_unchanged().and(listed).map(|()| scan)
    }

    fn list_groups(&mut self, file: usize) -> Result<()> {
        let footer = self.footer_of(file)?;
        for (known, column) in self.fixed_decimals.iter_mut().zip(&self.columns) {
            *known = fixed_decimal(&footer, column).filter(|own| file == 0 || Some(own) == known.as_ref());
        }
        let ranges = self.columns.iter().map(|column| self.ranges(&self.files[file], &footer, column)).collect_vec();
        self.groups.extend(footer.groups().iter().enumerate().map(|(number, group)| RowGroup {
            file,
            number,
            rows: group.num_rows().unsigned_abs() as usize,
            ranges: ranges.iter().map(|of_column| of_column.as_ref()?[number].clone()).collect(),
        }));
        Ok(())
    }

    fn ranges(&self, file: &Located, footer: &Footer, column: &Column) -> Option<Vec<Option<[Owned; 2]>>> {
        if self.from_folders.contains(&column.name) {
            let values = folder_values(file, column, 1).ok()?;
            let value = Cells::new(&values).ok()?.get(0).into_owned();
            let is_plain = column.ty.is_integer() || column.ty.is_text() || column.ty == Type::Date;
            return (is_plain && !value.is_null()).then(|| vec![Some([value.clone(), value]); footer.groups().len()]);
        }
        let position = footer.table.column_for(&column.name)?;
        let own = &footer.table.columns[position].ty;
        let is_unchanged = own.unbounded() == column.ty.unbounded() || own.is_integer() && column.ty.is_integer();
        footer.ranges(position).filter(|_| is_unchanged)
    }

    fn footer_of(&self, file: usize) -> Result<Arc<Footer>> {
        let last = || self.footer.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, footer)) = last().as_ref().filter(|(known, _)| *known == file) {
            return Ok(footer.clone());
        }
        let footer = Footer::of(&self.files[file]);
        // The row groups' numbers hold only for the file as it was. A remote one gives no other version's bytes.
        if footer.is_err() || self.files[file].remote.is_none() {
            check_unchanged(&self.files[file..=file])?;
        }
        let footer = Arc::new(footer?);
        *last() = Some((file, footer.clone()));
        Ok(footer)
    }

    fn wanted(&self, footer: &Footer, position: usize) -> Wanted {
        let column = self.columns[position].clone();
        let is_text =
            column.ty == Type::TEXT && footer.table.column_for(&column.name).is_some_and(|at| footer.is_plain_text(at));
        Wanted { column, native: if is_text { Some(DataType::Utf8View) } else { self.fixed_decimal(position) } }
    }
}

impl Input for ParquetScan {
    fn parts(&self) -> usize {
        self.groups.len()
    }

    fn rows_in(&self, part: usize) -> usize {
        self.groups[part].rows
    }

    fn read(&self, part: usize, columns: &[usize], batch_rows: usize) -> Result<BatchIterator> {
        let group = &self.groups[part];
        let file = self.files[group.file].clone();
        let footer = self.footer_of(group.file)?;
        let from_folders =
            |position: &usize| Some(&self.columns[*position]).filter(|column| self.from_folders.contains(&column.name));
        let stored = columns.iter().filter(|position| from_folders(position).is_none());
        let mut wanted = stored.map(|position| self.wanted(&footer, *position)).collect_vec();
        if wanted.is_empty() {
            wanted.push(Wanted { column: self.counted.clone(), native: None });
        }
        let mut reader = Reader::new(&file, &footer, wanted, group.number..group.number + 1, batch_rows)?;
        let from_folders = columns.iter().map(|position| from_folders(position).cloned()).collect_vec();
        let complete = move |stored: Vec<ArrayRef>| {
            let rows = stored[0].len();
            let mut stored = stored.into_iter();
            let array = |column: &Option<Column>| {
                column.as_ref().map(|column| folder_values(&file, column, rows)).or_else(|| stored.next().map(Ok))
            };
            let arrays: Vec<ArrayRef> = from_folders.iter().filter_map(array).try_collect()?;
            Ok(RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("column", array)))?)
        };
        let batches = std::iter::from_fn(move || reader.next_arrays().transpose()).map(move |arrays| complete(arrays?));
        Ok(Box::new(batches.take_while_inclusive(Result::is_ok)))
    }

    fn fixed_decimal(&self, column: usize) -> Option<DataType> {
        self.fixed_decimals[column].clone()
    }

    fn range(&self, part: usize, column: usize) -> Option<&[Owned; 2]> {
        self.groups[part].ranges[column].as_ref()
    }

    fn is_external(&self) -> bool {
        true
    }

    fn check_unchanged(&self) -> Result<()> {
        check_unchanged(&self.files)
    }
}

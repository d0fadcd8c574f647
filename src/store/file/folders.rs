//! The columns that Spark and Hive leave out of their files, and put in the names of folders: `region=north/`.

use std::path::Path;

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::spelling::Spelling;
use super::{FileOptions, Located};
use crate::error::{Error, Result};
use crate::plan::catalog::Name;
use crate::store::{address, in_column};
use crate::value::batch::{self, ArrayBuilder};
use crate::value::{Column, Type, Value, text};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Whether Spark or Hadoop has left the file beside its data, or has not finished it.
pub fn is_bookkeeping(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ["_SUCCESS", "_metadata", "_common_metadata"].contains(&&*name)
        || ["_committed_", "_started_"].iter().any(|start| name.starts_with(start))
        || path.iter().any(|folder| folder == "_temporary")
}

/// Lists the names and values in the folders above a file.
fn assignments(file: &Located) -> Vec<(String, Option<String>)> {
    let folders = Path::new(&file.shown).parent().into_iter().flatten();
    let assignment = |folder: &str| {
        let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
        Some((address::decoded(name), (value != NULL).then(|| address::decoded(value))))
    };
    folders.filter_map(|folder| assignment(folder.to_str()?)).collect()
}

/// Returns the value that the file's path gives a column: a folder's, or the whole path for the `file_column`.
fn value_in(file: &Located, column: &str) -> Option<String> {
    if file.file_column.as_deref() == Some(column) {
        return Some(file.shown.clone());
    }
    assignments(file).into_iter().rfind(|(name, _)| name == column)?.1
}

/// Returns a type only if each value would be written again just as it is.
fn type_of(values: &[String]) -> Type {
    let holds = |ty: &Type, value: &str| {
        text::parse(value, ty).is_ok_and(|read| text::format(&read, ty).is_ok_and(|written| written == value))
    };
    let mut types = [Type::BigInt, Type::Date].into_iter().filter(|_| !values.is_empty());
    types.find(|ty| values.iter().all(|value| holds(ty, value))).unwrap_or(Type::TEXT)
}

/// Returns the columns that the files' folders give. Fails unless all files are in folders of the same names.
pub fn columns(files: &[Located], options: &FileOptions) -> Result<Vec<Column>> {
    let names = |file: &Located| assignments(file).into_iter().map(|(name, _)| name).unique().collect_vec();
    let Some(first) = files.first() else { return Ok(vec![]) };
    let expected = names(first);
    if let Some(other) = files.iter().find(|other| names(other) != expected) {
        return Err(Error::run(format!(
            "the folders of {} and of {} give different columns",
            first.shown, other.shown
        ))
        .hint("narrow the pattern, and join the tables with `union all`"));
    }
    let column = |name: String| {
        let declared = options.columns.iter().find(|(declared, _)| Name::loose(*declared).matches(&name));
        let found = || type_of(&files.iter().filter_map(|file| value_in(file, &name)).collect_vec());
        Column::new(&name, declared.map_or_else(found, |(_, ty)| ty.clone()))
    };
    Ok(expected.into_iter().map(column).collect())
}

/// Returns a batch of `columns`. Those that are named in `from_folders` come from there, and the others from `own`.
pub fn complete(own: &RecordBatch, file: &Located, columns: &[Column], from_folders: &[String]) -> Result<RecordBatch> {
    let mut own_arrays = own.columns().iter().cloned();
    let array = |column: &Column| {
        if !from_folders.contains(&column.name) {
            return own_arrays.next().ok_or_else(|| Error::internal("a file's column is missing"));
        }
        let written = value_in(file, &column.name);
        let value = written.as_deref().map(|written| Spelling::own(&column.ty).read(written, column)).transpose();
        let value = value.map_err(|error| in_column(column)(error).context(&file.shown))?.unwrap_or(Value::Null);
        let mut builder = ArrayBuilder::new(column.ty.form());
        (0..own.num_rows()).try_for_each(|_| builder.push(&value)).map(|()| builder.finish())
    };
    Ok(RecordBatch::try_new(batch::schema(columns), columns.iter().map(array).try_collect()?)?)
}

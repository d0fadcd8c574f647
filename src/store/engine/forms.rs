//! The arrays that the engine computes on, and their conversion from and to the five physical forms.
//!
//! Booleans, integers, floats and bytes are the same as outside. Text is `Utf8View`, so that picking rows copies no
//! characters. Decimals are as [`super::decimals`] says.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions, StringBuilder, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{ByteViewType, DataType, Field, Schema, SchemaRef};

use super::decimals::{Decimals, Packer};
use crate::error::{Error, Result};
use crate::value::batch::{self, ArrayBuilder};
use crate::value::{Form, Owned, Type};

pub fn arrow_type(ty: &Type) -> DataType {
    match ty.form() {
        Form::Text if ty.is_decimal() => DataType::BinaryView,
        Form::Text => DataType::Utf8View,
        form => batch::arrow_type(form),
    }
}

pub fn schema(types: impl IntoIterator<Item = DataType>) -> SchemaRef {
    let fields = types.into_iter().enumerate().map(|(position, ty)| Field::new(format!("c{position}"), ty, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Makes a batch, which may have rows without having columns.
pub fn batch_of(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}

/// Puts the same values into an array of another type.
pub fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        _ if array.logical_null_count() == array.len() => new_null_array(to, array.len()),
        (Decimal128(..), BinaryView) => {
            let decimals = Decimals::new(array)?;
            Packer::collect(array.len(), array.nulls().cloned(), |row| decimals.number(row))
                .ok_or_else(|| Error::internal("a decimal could not be packed"))?
        }
        (Decimal128(..) | BinaryView, _) => convert(&spelled(array)?, to)?,
        // The text is parsed only if something computes on it.
        (_, BinaryView) => Arc::new(convert(array, &Utf8View)?.as_string_view().clone().to_binary_view()),
        _ => cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}

fn spelled(array: &ArrayRef) -> Result<ArrayRef> {
    let decimals = Decimals::new(array)?;
    let mut texts = StringBuilder::with_capacity(array.len(), array.len() * 8);
    let mut text = String::new();
    for row in 0..array.len() {
        text.clear();
        decimals.write(row, &mut text);
        texts.append_option(array.is_valid(row).then_some(&text));
    }
    Ok(Arc::new(texts.finish()))
}

pub fn convert_batch(batch: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch> {
    let arrays = batch.columns().iter().zip(to.fields()).map(|(array, field)| convert(array, field.data_type()));
    batch_of(to, arrays.collect::<Result<_>>()?, batch.num_rows())
}

/// Returns the array in its physical form, from which `Cells` can read it.
pub fn physical(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Utf8View | DataType::BinaryView | DataType::Decimal128(..) => convert(array, &DataType::Utf8),
        _ => Ok(array.clone()),
    }
}

pub fn array_of<'a>(values: impl IntoIterator<Item = &'a Owned>, ty: &Type) -> Result<ArrayRef> {
    let mut builder = ArrayBuilder::new(ty.form());
    values.into_iter().try_for_each(|value| builder.push(value))?;
    from_physical(&builder.finish(), ty)
}

/// Converts values that are about to be computed on, so decimals are parsed at once.
pub fn from_physical(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let Some(texts) = array.as_string_opt::<i32>().filter(|_| ty.is_decimal()) else {
        return convert(array, &arrow_type(ty));
    };
    let mut packer = Packer::with_capacity(texts.len());
    texts.iter().for_each(|text| packer.push_text(text.unwrap_or("0")));
    packer.finish(texts.nulls().cloned())
}

/// Counts the bytes of the batch's own rows, without the rest of the buffers that they lie in.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    let of_array = |array: &ArrayRef| match array.data_type() {
        DataType::Utf8View => 16 * array.len() + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * array.len() + array.as_binary_view().total_buffer_bytes_used(),
        _ => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
    };
    batch.columns().iter().map(of_array).sum()
}

/// Copies texts out of buffers that are mostly other rows', so that keeping the batch does not keep those.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    fn if_sparse<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let kept: usize = views.data_buffers().iter().map(|buffer| buffer.capacity().max(buffer.len())).sum();
        (kept > 0 && kept > views.total_buffer_bytes_used() / 4 * 5).then(|| Arc::new(views.gc()) as ArrayRef)
    }
    let compacted = |array: &ArrayRef| {
        let copy = match array.data_type() {
            DataType::Utf8View => if_sparse(array.as_string_view()),
            DataType::BinaryView => if_sparse(array.as_binary_view()),
            _ => None,
        };
        copy.unwrap_or_else(|| array.clone())
    };
    batch_of(batch.schema_ref(), batch.columns().iter().map(compacted).collect(), batch.num_rows())
}

/// Cuts a batch into compact pieces of about this many bytes. One without rows gives none.
pub fn pieces(batch: RecordBatch, bytes: usize) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
    let rows = batch.num_rows();
    let step = rows.div_ceil(used_bytes(&batch).div_ceil(bytes).max(1)).max(1);
    (0..rows).step_by(step).map(move |start| compact(&batch.slice(start, step.min(rows - start))))
}

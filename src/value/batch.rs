//! Rows in Arrow batches: building them value by value, and reading them back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, BooleanBuilder, Float64Array, Float64Builder,
    Int64Array, Int64Builder, RecordBatch, StringArray, StringBuilder,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::{Column, Form, Owned, Value};
use crate::error::{Error, Result};

pub const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

/// Takes a stream of batches, one at a time.
pub type Consumer<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

pub fn arrow_type(form: Form) -> DataType {
    match form {
        Form::Bool => DataType::Boolean,
        Form::Int => DataType::Int64,
        Form::Float => DataType::Float64,
        Form::Text => DataType::Utf8,
        Form::Bytes => DataType::Binary,
    }
}

pub fn schema(columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| Field::new(&column.name, arrow_type(column.ty.form()), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub enum ArrayBuilder {
    Bool(BooleanBuilder),
    Int(Int64Builder),
    Float(Float64Builder),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
}

impl ArrayBuilder {
    pub fn new(form: Form) -> Self {
        match form {
            Form::Bool => Self::Bool(BooleanBuilder::new()),
            Form::Int => Self::Int(Int64Builder::new()),
            Form::Float => Self::Float(Float64Builder::new()),
            Form::Text => Self::Text(StringBuilder::new()),
            Form::Bytes => Self::Bytes(BinaryBuilder::new()),
        }
    }

    pub fn push(&mut self, value: &Value) -> Result<()> {
        let present = Some(value).filter(|value| !value.is_null());
        match self {
            Self::Bool(builder) => builder.append_option(present.map(Value::bool).transpose()?),
            Self::Int(builder) => builder.append_option(present.map(Value::int).transpose()?),
            Self::Float(builder) => builder.append_option(present.map(Value::float).transpose()?),
            Self::Text(builder) => builder.append_option(present.map(Value::text).transpose()?),
            Self::Bytes(builder) => builder.append_option(present.map(Value::bytes).transpose()?),
        }
        Ok(())
    }

    /// Like `finish`, and makes room for as much again, which spares the next array from growing bit by bit.
    fn finish_and_reserve(&mut self) -> ArrayRef {
        let array = self.finish();
        match self {
            Self::Int(builder) => *builder = Int64Builder::with_capacity(array.len()),
            Self::Text(builder) => {
                let bytes = array.as_string::<i32>().value_data().len();
                *builder = StringBuilder::with_capacity(array.len(), bytes + bytes / 8)
            }
            _ => {}
        }
        array
    }

    pub fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Bool(builder) => Arc::new(builder.finish()),
            Self::Int(builder) => Arc::new(builder.finish()),
            Self::Float(builder) => Arc::new(builder.finish()),
            Self::Text(builder) => Arc::new(builder.finish()),
            Self::Bytes(builder) => Arc::new(builder.finish()),
        }
    }
}

/// Collects rows, and hands on a batch whenever one is full.
pub struct BatchBuilder<'a> {
    schema: SchemaRef,
    arrays: Vec<ArrayBuilder>,
    rows: usize,
    bytes: usize,
    consumer: Consumer<'a>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(columns: &[Column], consumer: Consumer<'a>) -> Self {
        let arrays = columns.iter().map(|column| ArrayBuilder::new(column.ty.form())).collect();
        BatchBuilder { schema: schema(columns), arrays, rows: 0, bytes: 0, consumer }
    }

    pub fn push(&mut self, column: usize, value: &Value) -> Result<()> {
        self.bytes += match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 8,
        };
        self.arrays[column].push(value)
    }

    /// Pushes an integer without making a `Value` of it, which is quicker than `push`.
    #[inline]
    pub fn push_int(&mut self, column: usize, value: i64) -> Result<()> {
        let ArrayBuilder::Int(builder) = &mut self.arrays[column] else { return self.push(column, &value.into()) };
        builder.append_value(value);
        self.bytes += 8;
        Ok(())
    }

    /// Pushes a text without making a `Value` of it, which is quicker than `push`.
    #[inline]
    pub fn push_text(&mut self, column: usize, text: &str) -> Result<()> {
        let ArrayBuilder::Text(builder) = &mut self.arrays[column] else { return self.push(column, &text.into()) };
        builder.append_value(text);
        self.bytes += text.len();
        Ok(())
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.rows += 1;
        if self.rows == BATCH_ROWS || self.bytes >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn push_row(&mut self, row: &[Value]) -> Result<()> {
        row.iter().enumerate().try_for_each(|(column, value)| self.push(column, value))?;
        self.end_row()
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let finish = if self.rows == BATCH_ROWS { ArrayBuilder::finish_and_reserve } else { ArrayBuilder::finish };
        self.rows = 0;
        self.bytes = 0;
        let arrays = self.arrays.iter_mut().map(finish).collect();
        (self.consumer)(RecordBatch::try_new(self.schema.clone(), arrays)?)
    }
}

/// One array, ready to be read by row.
pub enum Cells<'a> {
    Null,
    Bool(&'a BooleanArray),
    Int(&'a Int64Array),
    Float(&'a Float64Array),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Null => Cells::Null,
            DataType::Boolean => Cells::Bool(array.as_boolean()),
            DataType::Int64 => Cells::Int(array.as_primitive()),
            DataType::Float64 => Cells::Float(array.as_primitive()),
            DataType::Utf8 => Cells::Text(array.as_string()),
            DataType::Binary => Cells::Bytes(array.as_binary()),
            other => return Err(Error::internal(format!("an array of {other}"))),
        })
    }

    pub fn of(batch: &'a RecordBatch) -> Result<Vec<Self>> {
        batch.columns().iter().map(|array| Cells::new(array)).collect()
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value<'a> {
        match *self {
            Cells::Bool(array) if array.is_valid(row) => Value::Bool(array.value(row)),
            Cells::Int(array) if array.is_valid(row) => Value::Int(array.value(row)),
            Cells::Float(array) if array.is_valid(row) => Value::Float(array.value(row)),
            Cells::Text(array) if array.is_valid(row) => Value::Text(array.value(row).into()),
            Cells::Bytes(array) if array.is_valid(row) => Value::Bytes(array.value(row).into()),
            _ => Value::Null,
        }
    }
}

pub fn rows(batch: &RecordBatch) -> Result<Vec<Vec<Owned>>> {
    let cells = Cells::of(batch)?;
    Ok((0..batch.num_rows()).map(|row| cells.iter().map(|column| column.get(row).into_owned()).collect()).collect())
}

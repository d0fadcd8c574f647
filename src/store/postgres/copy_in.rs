//! Writing with COPY: binary, unless a column has a type that only the server can read.

use std::pin::Pin;

use arrow::array::{Array, Int64Array, RecordBatch, StringArray};
use bytes::{BufMut, Bytes};
use futures::SinkExt;
use tokio_postgres::CopyInSink;

use super::copy_out::LOT_BYTES;
use super::{PostgresConnection, codec};
use crate::error::Result;
use crate::sql::{Dialect, statement};
use crate::store::{Destination, Writer, in_column, statement_log};
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value, text};

struct Copy<'a> {
    connection: &'a PostgresConnection,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    columns: Vec<Column>,
    is_binary: bool,
}

pub fn start<'a>(
    connection: &'a PostgresConnection,
    destination: Destination,
    is_binary: bool,
) -> Result<Box<dyn Writer + 'a>> {
    let table = connection.dialect.table(destination.table);
    let names = statement::names(&connection.dialect, destination.columns);
    // Frozen rows need no later vacuum to rewrite them.
    let options = format!("FORMAT {}, FREEZE {}", if is_binary { "binary" } else { "text" }, destination.is_new);
    let sql = format!("COPY {table} ({names}) FROM STDIN ({options})");
    let sink = Box::pin(connection.runtime.block_on(connection.client.copy_in(&sql))?);
    let mut copy = Copy { connection, sink, columns: destination.columns.to_vec(), is_binary };
    if is_binary {
        copy.write_raw(codec::HEADER.into())?;
    }
    Ok(statement_log::writing(connection, sql, Box::new(copy)))
}

pub fn writer<'a>(connection: &'a PostgresConnection, destination: Destination) -> Result<Box<dyn Writer + 'a>> {
    start(connection, destination, destination.columns.iter().all(|column| !matches!(column.ty, Type::Other(_))))
}

fn encode_text(value: &Value, ty: &Type, out: &mut Vec<u8>) -> Result<()> {
    if value.is_null() {
        out.put_slice(b"\\N");
    }
    for byte in codec::without_nul(&text::format(value, ty)?)?.bytes() {
        match byte {
            b'\\' => out.put_slice(b"\\\\"),
            b'\t' => out.put_slice(b"\\t"),
            b'\n' => out.put_slice(b"\\n"),
            b'\r' => out.put_slice(b"\\r"),
            _ => out.put_u8(byte),
        }
    }
    Ok(())
}

/// How one column of a batch is written in binary. The usual kinds need no look at the type for each value.
enum Encoder<'a> {
    Int(&'a Int64Array),
    BigInt(&'a Int64Array),
    Date(&'a Int64Array),
    /// Text that is known to have no NUL character.
    Text(&'a StringArray),
    Decimal(&'a StringArray),
    Other(&'a Cells<'a>, &'a Column),
}

impl<'a> Encoder<'a> {
    fn new(cells: &'a Cells<'a>, column: &'a Column) -> Self {
        match (cells, &column.ty) {
            (Cells::Int(array), Type::Int) if array.values().iter().all(|value| i32::try_from(*value).is_ok()) => {
                Encoder::Int(array)
            }
            (Cells::Int(array), Type::BigInt) => Encoder::BigInt(array),
            (Cells::Int(array), Type::Date) => Encoder::Date(array),
            (Cells::Text(array), Type::Decimal { .. }) => Encoder::Decimal(array),
            (Cells::Text(array), ty) if ty.is_text() && memchr::memchr(0, array.value_data()).is_none() => {
                Encoder::Text(array)
            }
            _ => Encoder::Other(cells, column),
        }
    }

    #[inline]
    fn encode(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Encoder::Int(array) if array.is_valid(row) => {
                codec::put_field((array.value(row) as i32).to_be_bytes(), out)
            }
            Encoder::BigInt(array) if array.is_valid(row) => codec::put_field(array.value(row).to_be_bytes(), out),
            Encoder::Date(array) if array.is_valid(row) => codec::put_date(array.value(row), out),
            Encoder::Text(array) if array.is_valid(row) => codec::put_bytes(array.value(row).as_bytes(), out),
            Encoder::Decimal(array) if array.is_valid(row) => codec::put_decimal(array.value(row), out),
            Encoder::Other(cells, column) => {
                codec::encode(&cells.get(row), &column.ty, out).map_err(in_column(column))?
            }
            _ => codec::put_null(out),
        }
        Ok(())
    }
}

fn encode_text_row(cells: &[Cells], columns: &[Column], row: usize, out: &mut Vec<u8>) -> Result<()> {
    for (position, (cells, column)) in cells.iter().zip(columns).enumerate() {
        encode_text(&cells.get(row), &column.ty, out).map_err(in_column(column))?;
        out.push(if position + 1 == columns.len() { b'\n' } else { b'\t' });
    }
    Ok(())
}

impl Writer for Copy<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let columns = self.columns.clone();
        let encoders: Vec<_> = cells.iter().zip(&columns).map(|(cells, column)| Encoder::new(cells, column)).collect();
        let new_lot = || Vec::with_capacity(LOT_BYTES + LOT_BYTES / 8);
        let mut lot = new_lot();
        for row in 0..batch.num_rows() {
            if self.is_binary {
                lot.extend_from_slice(&(cells.len() as i16).to_be_bytes());
                encoders.iter().try_for_each(|encoder| encoder.encode(row, &mut lot))?;
            } else {
                encode_text_row(&cells, &columns, row, &mut lot)?;
            }
            if lot.len() >= LOT_BYTES {
                self.write_raw(std::mem::replace(&mut lot, new_lot()).into())?;
            }
        }
        self.write_raw(lot.into())
    }

    fn write_raw(&mut self, bytes: Bytes) -> Result<()> {
        Ok(self.connection.runtime.block_on(self.sink.send(bytes))?)
    }

    fn finish(mut self: Box<Self>) -> Result<u64> {
        if self.is_binary {
            self.write_raw(codec::TRAILER.into())?;
        }
        Ok(self.connection.runtime.block_on(self.sink.as_mut().finish())?)
    }
}

//! Writing with COPY: binary, unless a column has a type that only the server can read.

use std::pin::Pin;

use arrow::array::RecordBatch;
use bytes::{BufMut, Bytes, BytesMut};
use futures::SinkExt;
use tokio_postgres::CopyInSink;

use super::copy_out::LOT_BYTES;
use super::{PostgresConnection, codec};
use crate::error::Result;
use crate::sql::{Dialect, statement};
use crate::store::{Destination, Writer, in_column};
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
    Ok(Box::new(copy))
}

pub fn writer<'a>(connection: &'a PostgresConnection, destination: Destination) -> Result<Box<dyn Writer + 'a>> {
    start(connection, destination, destination.columns.iter().all(|column| !matches!(column.ty, Type::Other(_))))
}

fn encode_text(value: &Value, ty: &Type, out: &mut BytesMut) -> Result<()> {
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

impl Writer for Copy<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let mut lot = BytesMut::with_capacity(LOT_BYTES * 2);
        for row in 0..batch.num_rows() {
            if self.is_binary {
                lot.put_i16(cells.len() as i16);
            }
            for (position, (cells, column)) in cells.iter().zip(&self.columns).enumerate() {
                if self.is_binary {
                    codec::encode(&cells.get(row), &column.ty, &mut lot).map_err(in_column(column))?;
                } else {
                    encode_text(&cells.get(row), &column.ty, &mut lot).map_err(in_column(column))?;
                    lot.put_u8(if position + 1 == self.columns.len() { b'\n' } else { b'\t' });
                }
            }
            if lot.len() >= LOT_BYTES {
                self.write_raw(lot.split().freeze())?;
            }
        }
        self.write_raw(lot.freeze())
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

//! Reading with binary COPY.

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use itertools::Itertools;

use super::catalog::type_of;
use super::{PostgresConnection, codec};
use crate::error::{Error, Result};
use crate::store::in_column;
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::{Column, Type};

/// Rows are handed on in lots of about this size.
pub const LOT_BYTES: usize = 256 << 10;

pub fn wire_types(connection: &PostgresConnection, sql: &str) -> Result<Vec<u32>> {
    let statement = connection.runtime.block_on(connection.client.prepare(sql))?;
    Ok(statement.columns().iter().map(|column| column.type_().oid()).collect())
}

/// Returns the type to cast a column to, if its type on the `wire` is not the one that `ty` is decoded from.
pub fn needed_cast(ty: &Type, wire: u32) -> Option<Type> {
    let wanted = ty.unbounded();
    let sent = type_of(wire, -1, "").unbounded();
    match wanted {
        _ if matches!(ty, Type::Char(_)) && wire == 1042 => None,
        Type::Other(_) | Type::Unknown => (sent != Type::TEXT).then_some(Type::TEXT),
        _ => (wanted != sent).then_some(wanted),
    }
}

/// Wraps the query in the casts that its columns need, from position `first` on.
pub fn decodable(sql: &str, columns: &[Column], wire: &[u32], first: usize) -> String {
    let cast = |position: usize| needed_cast(&columns[position].ty, wire[position]).filter(|_| position >= first);
    if (0..columns.len()).all(|position| cast(position).is_none()) {
        return sql.into();
    }
    let items = (0..columns.len())
        .map(|position| cast(position).map_or(format!("c{position}"), |ty| format!("CAST(c{position} AS {ty})")));
    let names = (0..columns.len()).map(|position| format!("c{position}"));
    format!("SELECT {} FROM ({sql}) AS result({})", items.format(", "), names.format(", "))
}

/// Hands rows to `take` in lots, each row without its count of fields. The server sends one message for each row.
pub fn copy(connection: &PostgresConnection, sql: &str, take: &mut dyn FnMut(&[Bytes]) -> Result<()>) -> Result<()> {
    let stream =
        connection.runtime.block_on(connection.client.copy_out(&format!("COPY ({sql}) TO STDOUT (FORMAT binary)")))?;
    let mut stream = std::pin::pin!(stream);
    let mut header = codec::HEADER.len();
    let mut rows = Vec::new();
    let mut is_finished = false;
    while !is_finished {
        let filled = connection.runtime.block_on(async {
            let mut size = 0;
            while size < LOT_BYTES {
                let Some(mut message) = stream.try_next().await? else { return Ok(true) };
                if message.len() < header + 2 {
                    return Err(codec::malformed());
                }
                message.advance(std::mem::take(&mut header));
                size += message.len();
                rows.extend((message.get_i16() >= 0).then_some(message));
            }
            Ok::<_, Error>(false)
        });
        is_finished = filled?;
        take(&rows).inspect_err(|_| connection.abandon_statement())?;
        rows.clear();
    }
    Ok(())
}

fn decode_row(mut row: &[u8], columns: &[Column], builder: &mut BatchBuilder) -> Result<()> {
    for (position, column) in columns.iter().enumerate() {
        match codec::next_field(&mut row)? {
            Some(bytes) if column.ty.is_integer() => builder.push_int(position, codec::integer(bytes)?)?,
            field => builder.push(position, &codec::decode_field(field, &column.ty).map_err(in_column(column))?)?,
        }
    }
    builder.end_row()
}

pub fn read(connection: &PostgresConnection, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
    let sql = decodable(sql, columns, &wire_types(connection, sql)?, 0);
    let mut builder = BatchBuilder::new(columns, consumer);
    copy(connection, &sql, &mut |rows| rows.iter().try_for_each(|row| decode_row(row, columns, &mut builder)))?;
    builder.flush()
}

//! Writing rows: by LOAD DATA LOCAL where the server allows it, and else by INSERTs of many rows.

use arrow::array::RecordBatch;
use futures::StreamExt;
use itertools::Itertools;

use super::MysqlConnection;
use super::bounds::Bounds;
use crate::error::{Error, Result};
use crate::sql::dialect::mysql::string;
use crate::sql::{Dialect, Sql, statement};
use crate::store::{Connection, Destination, Writer, in_column};
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value, decimal, fit, text, time};

/// A packet has about this many bytes, unless the server's `max_allowed_packet` asks for fewer.
const PACKET_BYTES: usize = 1 << 20;

pub struct MysqlLoad<'a> {
    connection: &'a MysqlConnection,
    table: String,
    columns: Vec<Column>,
    rows: u64,
}

/// Returns the text that MySQL reads as this value. Bytes are written in hex.
fn spelled<'a>(value: &'a Value, ty: &Type) -> Result<std::borrow::Cow<'a, str>> {
    let written = text::format(value, if *ty == Type::TimestampTz { &Type::Timestamp } else { ty })?;
    let is_beyond = match value {
        Value::Bytes(bytes) => return Ok(hex::encode(bytes).into()),
        Value::Bool(value) => return Ok(if *value { "1" } else { "0" }.into()),
        Value::Float(number) if number.is_finite() => return Ok(format!("{number:e}").into()),
        Value::Float(_) => true,
        Value::Text(number) if ty.is_decimal() && decimal::is_finite(number) => {
            return Ok(decimal::with_places(number, 0));
        }
        Value::Text(_) => ty.is_decimal(),
        Value::Int(moment) if *ty == Type::Date || ty.is_timestamp() => !time::is_in_usual_years(*moment, ty),
        _ => false,
    };
    if is_beyond { Err(Error::run(format!("MySQL cannot store {written}"))) } else { Ok(written) }
}

impl<'a> MysqlLoad<'a> {
    pub fn new(connection: &'a MysqlConnection, Destination { table, columns, .. }: Destination) -> Self {
        MysqlLoad { connection, table: connection.dialect.table(table), columns: columns.to_vec(), rows: 0 }
    }

    /// Returns the SQL template that converts text for a column, unless the column can read the text as it is.
    fn conversion(column: &Column) -> Option<&'static str> {
        match column.ty {
            Type::Bytes => Some("UNHEX({0})"),
            _ => column.is(|native| native.declaration.starts_with("bit")).then_some("CAST({0} AS UNSIGNED)"),
        }
    }

    fn packet_bytes(&self) -> usize {
        self.connection.dialect.largest_packet.map_or(PACKET_BYTES, |limit| PACKET_BYTES.min(limit / 2))
    }

    fn check_bounds(&self, batch: &RecordBatch) -> Result<()> {
        for (cells, column) in Cells::of(batch)?.iter().zip(&self.columns) {
            let bounds = Bounds::of(column);
            let rows = if matches!(bounds, Bounds::None) { 0 } else { batch.num_rows() };
            if let Some(value) = (0..rows).map(|row| cells.get(row)).find(|value| !bounds.keep(value)) {
                return Err(in_column(column)(fit::misfit(&text::show(&value, &column.ty), column)));
            }
        }
        Ok(())
    }

    fn load_data(&self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let mut data = Vec::new();
        for row in 0..batch.num_rows() {
            for (position, column) in self.columns.iter().enumerate() {
                let value = cells[position].get(row);
                data.extend(if value.is_null() { &b"\\N"[..] } else { b"" });
                for byte in spelled(&value, &column.ty).map_err(in_column(column))?.bytes() {
                    data.extend(matches!(byte, b'\\' | b'\t' | b'\n').then_some(b'\\'));
                    data.push(byte);
                }
                data.push(if position + 1 == self.columns.len() { b'\n' } else { b'\t' });
            }
        }
        let mut fields = Vec::new();
        let mut assignments = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let name = self.connection.dialect.quote(&column.name);
            let variable = format!("@field_{position}");
            let conversion = Self::conversion(column).map(|template| Sql::fill(template, &[Sql::atom(&variable)]));
            assignments.extend(conversion.as_ref().map(|value| format!("{name} = {value}")));
            fields.push(if conversion.is_some() { variable } else { name });
        }
        let set = if assignments.is_empty() { String::new() } else { format!(" SET {}", assignments.join(", ")) };
        let chunks =
            data.chunks(self.packet_bytes()).map(|chunk| Ok(bytes::Bytes::copy_from_slice(chunk))).collect_vec();
        self.connection.inner.borrow_mut().set_infile_handler(async move { Ok(futures::stream::iter(chunks).boxed()) });
        let into = format!("{} CHARACTER SET utf8mb4 ({})", self.table, fields.join(", "));
        self.connection.execute(&format!("LOAD DATA LOCAL INFILE 'rows' INTO TABLE {into}{set}")).map(drop)
    }

    fn insert(&self, batch: &RecordBatch) -> Result<()> {
        let names = statement::names(&self.connection.dialect, &self.columns);
        let start = format!("INSERT INTO {} ({names}) VALUES ", self.table);
        let cells = Cells::of(batch)?;
        let send = |rows: &mut String| match std::mem::take(rows).strip_prefix(',') {
            Some(rows) => self.connection.execute(&format!("{start}{rows}")).map(drop),
            None => Ok(()),
        };
        let mut rows = String::new();
        for row in 0..batch.num_rows() {
            let literal = |(cells, column): (&Cells, &Column)| {
                let value = cells.get(row);
                let written = string(&spelled(&value, &column.ty).map_err(in_column(column))?);
                let template = Self::conversion(column).unwrap_or("{0}");
                Ok(if value.is_null() { Sql::atom("NULL") } else { Sql::fill(template, &[written]) })
            };
            let literals = cells.iter().zip(&self.columns).map(literal).collect::<Result<Vec<_>>>()?;
            let values = Sql::call("", literals).text;
            if rows.len() + values.len() > self.packet_bytes() {
                send(&mut rows)?;
            }
            rows.push(',');
            rows += &values;
        }
        send(&mut rows)
    }
}

impl Writer for MysqlLoad<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check_bounds(batch)?;
        self.rows += batch.num_rows() as u64;
        if self.connection.takes_local_files { self.load_data(batch) } else { self.insert(batch) }
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.rows)
    }
}

//! Writes rows as INSERTs of many rows each. An array of parameters could fail in part, with only a warning.

use arrow::array::RecordBatch;
use itertools::Itertools;
use odbc_api::parameter::{InputParameter, VarBinaryBox, VarWCharBox};

use super::OdbcConnection;
use crate::error::{Error, Result};
use crate::sql::{Dialect, statement};
use crate::store::{Destination, TableRules, ValueTest, Writer, in_column};
use crate::value::batch::Cells;
use crate::value::{Column, Type, Value, fit, text};

const MOST_PARAMETERS: usize = 1000;

pub struct OdbcInsert<'a> {
    connection: &'a OdbcConnection,
    head: String,
    /// The parameter marks of one row, such as `(?, ?)`.
    row: String,
    columns: Vec<Column>,
    bounds: Vec<Option<ValueTest>>,
    rows: u64,
}

/// A driver's own conversions may round, so all but bytes go as text, which the statement casts.
fn parameter(value: &Value, column: &Column, bounds: &Option<ValueTest>) -> Result<Box<dyn InputParameter>> {
    let ty = &column.ty;
    Ok(match value {
        _ if bounds.as_ref().is_some_and(|fits| !fits(value)) => {
            return Err(fit::misfit(&text::show(value, ty), column));
        }
        Value::Bytes(bytes) => Box::new(VarBinaryBox::from_vec(bytes.to_vec())),
        Value::Null if *ty == Type::Bytes => Box::new(VarBinaryBox::null()),
        Value::Null => Box::new(VarWCharBox::null()),
        Value::Text(text) if text.contains('\0') => return Err(Error::run("a driver may cut text at a NUL character")),
        _ => Box::new(VarWCharBox::from_str_slice(&text::format(value, ty)?)),
    })
}

impl<'a> OdbcInsert<'a> {
    pub fn new(connection: &'a OdbcConnection, Destination { table, columns, .. }: Destination) -> Self {
        let dialect = &connection.dialect;
        let mark = |column: &Column| match column.ty.is_text() || column.ty == Type::Bytes {
            true => "?".into(),
            false => format!("CAST(? AS {})", dialect.declaration(&column.ty)),
        };
        let head = format!("INSERT INTO {} ({}) VALUES", dialect.table(table), statement::names(dialect, columns));
        let row = format!("({})", columns.iter().map(mark).join(", "));
        let bounds = columns.iter().map(|column| connection.hidden_bounds(column)).collect();
        OdbcInsert { connection, head, row, columns: columns.into(), bounds, rows: 0 }
    }
}

impl Writer for OdbcInsert<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        for rows in &(0..batch.num_rows()).chunks((MOST_PARAMETERS / self.columns.len().max(1)).max(1)) {
            let rows = rows.collect_vec();
            let mut parameters = Vec::new();
            for (row, at) in rows.iter().cartesian_product(0..self.columns.len()) {
                let column = &self.columns[at];
                parameters.push(parameter(&cells[at].get(*row), column, &self.bounds[at]).map_err(in_column(column))?);
            }
            let sql = format!("{} {}", self.head, rows.iter().map(|_| &self.row).join(", "));
            self.connection.inner.execute(&sql, &parameters[..], None)?;
            self.rows += rows.len() as u64;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.rows)
    }
}

//! Reads a query's rows, which the server sends as text.

use std::cell::Cell;

use arrow::array::RecordBatch;
use itertools::Itertools;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};
use tokio_util::sync::CancellationToken;

use super::MysqlConnection;
use crate::error::{Error, Result};
use crate::store::in_column;
use crate::store::read_ahead::read_ahead;
use crate::value::batch::{BatchBuilder, Consumer};
use crate::value::usual::Shortcut;
use crate::value::{Column, Type, Value, decimal, text};

fn shortcut(column: &Column) -> Shortcut {
    match column.ty {
        Type::Decimal { scale, .. } => Shortcut::Decimal { places: Some(scale.unwrap_or(0).into()) },
        _ => Shortcut::of(&column.ty),
    }
}

fn decode<'a>(written: &'a str, ty: &Type) -> Result<Value<'a>> {
    match ty {
        Type::Real => Ok(f64::from(text::parse(written, &Type::Double)?.float()? as f32).into()),
        // MySQL gives the places of the widest value that the expression could have.
        Type::Decimal { scale, .. } => {
            Ok(decimal::with_places(&decimal::parse(written)?, scale.unwrap_or(0).into()).into_owned().into())
        }
        Type::Date | Type::Timestamp | Type::TimestampTz if written.contains("-00") => {
            Err(text::invalid(written, ty).hint("`zero_dates: null` on the datastore reads such dates as NULL"))
        }
        _ => text::parse(written, ty),
    }
}

fn push_row(row: &Row, columns: &[Column], shortcuts: &[Shortcut], builder: &mut BatchBuilder) -> Result<()> {
    for (position, (column, shortcut)) in columns.iter().zip(shortcuts).enumerate() {
        match row.as_ref(position) {
            Some(mysql_async::Value::Bytes(bytes)) if let Some(number) = shortcut.number(bytes) => {
                builder.push_int(position, number)?
            }
            Some(mysql_async::Value::Bytes(bytes)) if matches!(column.ty, Type::Bytes) => {
                builder.push(position, &Value::Bytes(bytes.into()))?
            }
            Some(mysql_async::Value::Bytes(bytes)) => {
                let not_utf8 = |_| in_column(column)(Error::run("the text is not valid UTF-8"));
                let written = std::str::from_utf8(bytes).map_err(not_utf8)?;
                match shortcut.keeps(written) {
                    true => builder.push_text(position, written)?,
                    false => builder.push(position, &decode(written, &column.ty).map_err(in_column(column))?)?,
                }
            }
            _ => builder.push(position, &Value::Null)?,
        }
    }
    builder.end_row()
}

/// Hands on each full batch, and returns the rows that are left. `is_open` is set while the server has more to send.
async fn receive(
    connection: &mut Conn,
    sql: &str,
    columns: &[Column],
    is_open: &mut bool,
    consumer: Consumer<'_>,
) -> Result<Option<RecordBatch>> {
    let mut result = connection.query_iter(sql).await?;
    *is_open = true;
    let is_last = Cell::new(false);
    let mut last = None;
    let mut take = |batch| {
        if !is_last.get() {
            return consumer(batch);
        }
        last = Some(batch);
        Ok(())
    };
    let mut builder = BatchBuilder::new(columns, &mut take);
    let shortcuts = columns.iter().map(shortcut).collect_vec();
    while let Some(row) = result.next().await? {
        push_row(&row, columns, &shortcuts, &mut builder)?;
    }
    *is_open = false;
    is_last.set(true);
    builder.flush()?;
    Ok(last)
}

pub fn rows(connection: &MysqlConnection, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
    let runtime = &connection.runtime;
    let mut borrowed = connection.inner.borrow_mut();
    let inner = &mut *borrowed;
    let mut is_open = false;
    // Without this, a consumer that has failed would wait for the server to fill another batch.
    let unwanted = CancellationToken::new();
    let read = |consumer: Consumer| {
        let receiving = unwanted.run_until_cancelled(receive(inner, sql, columns, &mut is_open, consumer));
        runtime.block_on(receiving).unwrap_or(Ok(None))
    };
    let last = read_ahead(read, &mut |batch| consumer(batch).inspect_err(|_| unwanted.cancel()));
    drop(borrowed);
    connection.is_abandoned.set(connection.is_abandoned.get() || is_open);
    let last = last?;
    connection.fail_on_warnings()?;
    last.map_or(Ok(()), consumer)
}

//! Writes rows: in bulk where the driver can, and otherwise as constants.

use arrow::array::RecordBatch;
use itertools::Itertools;
use tiberius::{SqlBulkCopyOption, TokenRow};

use super::MssqlConnection;
use super::values::{self, Bulk};
use crate::error::Result;
use crate::sql::dialect::mssql::Mssql;
use crate::sql::{Dialect, Sql, statement};
use crate::store::vendor::values::misfit;
use crate::store::{Connection, Destination, TableRules, ValueTest, Writer, in_column};
use crate::value::Column;
use crate::value::batch::Cells;

/// SQL Server takes up to 1,000 rows in one INSERT, but compiles shorter statements faster.
const ROWS_PER_INSERT: usize = 200;

pub struct MssqlLoad<'a> {
    connection: &'a MssqlConnection,
    table: String,
    columns: Vec<Column>,
    bounds: Vec<Option<ValueTest>>,
    bulk: Option<Vec<Bulk>>,
    rows: u64,
}

impl<'a> MssqlLoad<'a> {
    pub fn new(connection: &'a MssqlConnection, Destination { table, columns, .. }: Destination) -> MssqlLoad<'a> {
        MssqlLoad {
            connection,
            table: Mssql.table(table),
            columns: columns.into(),
            bounds: columns.iter().map(|column| connection.hidden_bounds(column)).collect(),
            bulk: columns.iter().map(Bulk::of).collect(),
            rows: 0,
        }
    }

    /// Sends a bulk load. Without its options, it would skip constraints and triggers, and put defaults for NULLs.
    fn in_bulk(&self, cells: &[Cells], count: usize, bulk: &[Bulk]) -> Result<u64> {
        let row = |row| {
            let mut values = TokenRow::with_capacity(cells.len());
            for ((cells, bulk), column) in cells.iter().zip(bulk).zip(&self.columns) {
                values.push(values::encode(cells.get(row), *bulk, column).map_err(in_column(column))?);
            }
            Ok(values)
        };
        let rows: Vec<TokenRow> = (0..count).map(row).collect::<Result<_>>()?;
        let names = self.columns.iter().map(|column| Mssql.quote(&column.name)).collect_vec();
        let names = names.iter().map(String::as_str).collect_vec();
        let options =
            SqlBulkCopyOption::CheckConstraints | SqlBulkCopyOption::FireTriggers | SqlBulkCopyOption::KeepNulls;
        let mut client = self.connection.client.borrow_mut();
        self.connection.is_abandoned.set(true);
        let sent = self.connection.runtime.block_on(async {
            let mut request = client.bulk_insert_with_options(&self.table, &names, options, &[]).await?;
            for row in rows {
                request.send(row).await?;
            }
            request.finalize().await
        });
        self.connection.is_abandoned.set(sent.is_err());
        Ok(sent.map(|_| count as u64)?)
    }

    fn as_constants(&self, cells: &[Cells], count: usize) -> Result<u64> {
        let row = |row| {
            let constant = |(cells, column): (&Cells, &Column)| {
                let value = cells.get(row);
                // Decimals are cast, since the server would otherwise bring a column's constants to a common type.
                let constant = match (Mssql.literal_in_context(&value, &column.ty), &column.ty) {
                    (Ok(number), ty) if ty.is_decimal() => Ok(number.cast(ty)),
                    (constant, _) => constant,
                };
                constant.map_err(|_| in_column(column)(misfit(&value, column)))
            };
            let constants: Result<Vec<_>> = cells.iter().zip(&self.columns).map(constant).collect();
            constants.map(|values| Sql::call("", values))
        };
        let names = statement::names(&Mssql, &self.columns);
        (0..count).chunks(ROWS_PER_INSERT).into_iter().try_fold(0, |written, rows| {
            let rows = rows.map(row).process_results(|mut rows| rows.join(",\n"))?;
            let sql = format!("INSERT INTO {} ({names}) VALUES {rows}", self.table);
            self.connection.execute(&sql).map(|inserted| written + inserted)
        })
    }
}

impl Writer for MssqlLoad<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        let count = batch.num_rows();
        let mut has_long = false;
        for ((cells, keeps), column) in cells.iter().zip(&self.bounds).zip(&self.columns) {
            for value in (0..count).map(|row| cells.get(row)) {
                if keeps.as_ref().is_some_and(|keeps| !keeps(&value)) {
                    return Err(in_column(column)(misfit(&value, column)));
                }
                has_long |= values::is_long(&value);
            }
        }
        self.rows += match &self.bulk {
            Some(bulk) if count > 0 && !has_long => self.in_bulk(&cells, count, bulk)?,
            _ => self.as_constants(&cells, count)?,
        };
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.rows)
    }
}

//! downflow's own tables, which stand in a target's schema and hold rows for each target there.

use itertools::Itertools;

use super::capabilities::Need;
use super::{Database, Destination};
use crate::error::Result;
use crate::plan::catalog::{Table, TableName};
use crate::sql::statement;
use crate::value::batch::{self, BatchBuilder, Consumer};
use crate::value::{Column, Owned, Type};

/// The layout of one such table. Its first column is always `target`, the name of a target table.
pub struct Ledger {
    pub name: &'static str,
    /// The names of the integer columns that tell one target's rows apart.
    pub key: &'static [&'static str],
    pub values: &'static [(&'static str, Type)],
}

/// One target's rows in a ledger.
pub struct Entries<'a> {
    database: &'a dyn Database,
    table: Table,
    target: String,
}

/// Some values of a ledger's first number.
#[derive(Clone, Copy)]
pub enum Numbers<'a> {
    Listed(&'a [i64]),
    Between(i64, i64),
}

impl Ledger {
    pub fn beside(&self, target: &TableName) -> TableName {
        TableName { schema: target.schema.clone(), name: self.name.into() }
    }

    pub fn needs(&self, target: &TableName) -> [Need; 3] {
        ["SELECT", "INSERT", "DELETE"].map(|privilege| Need::Table(privilege, self.beside(target)))
    }

    pub fn of<'a>(&self, database: &'a dyn Database, target: &TableName) -> Entries<'a> {
        let numbers = self.key.iter().map(|name| Column::new(*name, Type::BigInt));
        let values = self.values.iter().map(|(name, ty)| Column::new(*name, ty.clone()));
        let columns = [Column::new("target", Type::Text(Some(255)))].into_iter().chain(numbers).chain(values);
        let key = (0..=self.key.len()).collect_vec();
        let name = self.beside(target);
        let declare = |(at, column)| database.dialect().declare_own(&column, usize::from(key.contains(&at)));
        let columns = columns.enumerate().map(declare).collect();
        Entries { database, table: Table { name, columns, key, ..Table::default() }, target: target.name.clone() }
    }
}

impl Entries<'_> {
    pub fn exist(&self) -> Result<bool> {
        let TableName { schema, name } = &self.table.name;
        let schema = schema.clone().or_else(|| self.database.default_schemas().into_iter().next());
        Ok(self.database.table_names(&schema.unwrap_or_default())?.contains(name))
    }

    /// Creates the ledger. It is no error if another run creates it at the same moment.
    pub fn create(&self) -> Result<()> {
        let dialect = self.database.dialect();
        match self.database.create_table(&self.table, &statement::create(dialect, &self.table, true)) {
            Err(_) if self.exist()? => return Ok(()),
            created => created.map_err(|error| error.context(format!("cannot create {}", self.table.name)))?,
        };
        dialect.after_creating_ledger(&self.table).map_or(Ok(()), |sql| self.database.execute(&sql).map(drop))
    }

    fn own_rows_clause(&self) -> Result<String> {
        let dialect = self.database.dialect();
        let target = dialect.literal(&self.target.as_str().into(), &Type::TEXT)?;
        Ok(format!("FROM {} WHERE target = {target}", dialect.table(&self.table)))
    }

    /// Reads the rows in the order of their key, without the `target` column.
    pub fn read(&self, consumer: Consumer) -> Result<()> {
        self.read_from(&self.own_rows_clause()?, consumer)
    }

    pub fn read_numbered(&self, numbers: Numbers, consumer: Consumer) -> Result<()> {
        self.read_from(&self.numbered_rows_clause(numbers)?, consumer)
    }

    pub fn delete_numbered(&self, numbers: Numbers) -> Result<()> {
        self.database.execute(&format!("DELETE {}", self.numbered_rows_clause(numbers)?)).map(drop)
    }

    fn numbered_rows_clause(&self, numbers: Numbers) -> Result<String> {
        let test = match numbers {
            Numbers::Listed(numbers) => format!("IN ({})", numbers.iter().format(", ")),
            Numbers::Between(first, last) => format!("BETWEEN {first} AND {last}"),
        };
        Ok(format!("{} AND {} {test}", self.own_rows_clause()?, self.table.columns[1].name))
    }

    /// Whether another target has a row whose last value has this word of letters, digits and underscores in it.
    pub fn is_named_by_another(&self, word: &str) -> Result<bool> {
        let dialect = self.database.dialect();
        let [target, pattern] =
            [self.target.clone(), format!("%{word}%")].map(|text| dialect.literal(&text.into(), &Type::TEXT));
        let value = statement::names(dialect, &self.table.columns[self.table.columns.len() - 1..]);
        let ledger = dialect.table(&self.table);
        let limit = dialect.limit(Some(1), 0, false)?;
        let sql = format!("SELECT 1 FROM {ledger} WHERE target <> {} AND {value} LIKE {} {limit}", target?, pattern?);
        Ok(self.database.number(&sql)? > 0)
    }

    fn read_from(&self, rows: &str, consumer: Consumer) -> Result<()> {
        let dialect = self.database.dialect();
        let columns = &self.table.columns;
        let order = statement::names(dialect, &columns[..self.table.key.len()]);
        let sql = format!("SELECT {} {rows} ORDER BY {order}", statement::names(dialect, &columns[1..]));
        self.database.read(&sql, &columns[1..], consumer)
    }

    /// Lists every target that has rows in this ledger.
    pub fn targets(&self) -> Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT target FROM {}", self.database.dialect().table(&self.table));
        self.database.rows(&sql, &[Type::TEXT])?.iter().flatten().map(|name| name.text().map(Into::into)).collect()
    }

    pub fn rows(&self) -> Result<Vec<Vec<Owned>>> {
        let mut rows = Vec::new();
        self.read(&mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    /// Returns the `count` rows with the highest first number, the highest first, without the `target` column.
    pub fn latest(&self, count: u64) -> Result<Vec<Vec<Owned>>> {
        let dialect = self.database.dialect();
        let columns = &self.table.columns[1..];
        let sql = format!(
            "SELECT {} {} ORDER BY {} DESC {}",
            statement::names(dialect, columns),
            self.own_rows_clause()?,
            statement::names(dialect, &columns[..1]),
            dialect.limit(Some(count), 0, true)?
        );
        self.database.rows(&sql, &columns.iter().map(|column| column.ty.clone()).collect_vec())
    }

    pub fn insert(&self, rows: &mut dyn Iterator<Item = Result<Vec<Owned>>>) -> Result<()> {
        let mut writer =
            self.database.writer(Destination { table: &self.table, columns: &self.table.columns, is_new: false })?;
        let mut write = |batch| writer.write(&batch);
        let mut builder = BatchBuilder::new(&self.table.columns, &mut write);
        for row in rows {
            builder.push_row(&[self.target.as_str().into()].into_iter().chain(row?).collect_vec())?;
        }
        builder.flush()?;
        writer.finish().map(drop)
    }

    pub fn copy_from(&self, other: &Entries) -> Result<()> {
        let dialect = self.database.dialect();
        let target = dialect.literal(&self.target.as_str().into(), &Type::TEXT)?;
        let rest = statement::names(dialect, &self.table.columns[1..]);
        let table = dialect.table(&self.table);
        let sql = format!("INSERT INTO {table} (target, {rest}) SELECT {target}, {rest} {}", other.own_rows_clause()?);
        self.database.execute(&sql).map(drop)
    }

    pub fn delete(&self) -> Result<()> {
        self.database.execute(&format!("DELETE {}", self.own_rows_clause()?)).map(drop)
    }

    /// Deletes the rows whose first number is below `oldest`, or is `also`.
    pub fn delete_older(&self, oldest: i64, also: i64) -> Result<()> {
        let number = &self.table.columns[1].name;
        let sql = format!("DELETE {} AND ({number} < {oldest} OR {number} = {also})", self.own_rows_clause()?);
        self.database.execute(&sql).map(drop)
    }

    /// Returns each target's `count` rows with the highest first number, the highest first.
    pub fn latest_of_all(&self, count: usize) -> Result<Vec<Vec<Owned>>> {
        let names = self.table.columns.iter().map(|column| &column.name).join(", ");
        let number = &self.table.columns[1].name;
        let alias = self.database.dialect().grammar().alias;
        let ledger = self.database.dialect().table(&self.table);
        let sql = format!(
            "SELECT {names} FROM (
                SELECT {names}, row_number() OVER (PARTITION BY target ORDER BY {number} DESC) AS age FROM {ledger}
            ){alias}runs WHERE age <= {count} ORDER BY age"
        );
        self.database.rows(&sql, &self.table.columns.iter().map(|column| column.ty.clone()).collect_vec())
    }
}

//! An H2 database that stands in for Oracle or HANA: it gets their dialect's statements, and has their types.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use downflow::error::{Error, Result};
use downflow::plan::catalog::{Name, Routine, Table, TableKind, TableName};
use downflow::sql::dialect::{hana, oracle};
use downflow::sql::{Dialect, statement};
use downflow::store::{Access, Catalog, Connection, Database, Destination, Identity, TableRules, Transactions, Writer};
use downflow::value::batch::{self, BatchBuilder, Consumer};
use downflow::value::{Column, Type, Value, decimal, text};
use itertools::Itertools;
use regex::Regex;

/// What H2 spells in another way.
const REWRITTEN: [(&str, &str); 9] = [
    (r"(?s)GLOBAL TEMPORARY TABLE (.*) ON COMMIT DELETE ROWS", "LOCAL TEMPORARY TABLE $1 TRANSACTIONAL"),
    (r"(?s)LOCAL TEMPORARY COLUMN TABLE (.*)", "LOCAL TEMPORARY TABLE $1 TRANSACTIONAL"),
    (r"(?s)(WHEN MATCHED) (THEN UPDATE SET.*?)\nWHERE(.*)", "$1 AND $3 $2"),
    (r"\bVARCHAR2\((\d+) CHAR\)", "VARCHAR($1)"),
    (r"\) IN \(\(", ") IN (VALUES ("),
    (r"\bHEXTORAW\(", "RAW_OF_HEX("),
    (r"\bDBMS_LOB\.COMPARE\(", "COMPARE_LOBS("),
    (r"'SYYYYMMDD", "'YYYYMMDD"),
    (r"ROUND\(([^,]*, \d+), ROUND_HALF_UP\)", "ROUND($1)"),
];

struct Bridge {
    process: Child,
    answers: BufReader<ChildStdout>,
    rewritten: Vec<(Regex, &'static str)>,
    scratch: Vec<String>,
    in_transaction: bool,
    sent: Vec<String>,
}

impl Drop for Bridge {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[derive(Clone)]
pub struct H2 {
    bridge: Arc<Mutex<Bridge>>,
    oracle: Option<oracle::Oracle>,
    identity: Identity,
}

type Cells = Vec<Option<String>>;

impl H2 {
    pub fn start(dialect: &str) -> H2 {
        let jar = std::env::var("DOWNFLOW_TEST_H2").expect("DOWNFLOW_TEST_H2 is not set: use scripts/test");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/h2/Bridge.java");
        let mut command = Command::new("java");
        command
            .args(["-XX:TieredStopAtLevel=1", "-cp", &jar, source, dialect])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let rewritten = REWRITTEN.iter().map(|(pattern, new)| (Regex::new(pattern).unwrap(), *new)).collect();
        let bridge = Bridge { process, answers, rewritten, scratch: vec![], in_transaction: false, sent: vec![] };
        let oracle = (dialect == "oracle").then(oracle::Oracle::default);
        H2 { bridge: Arc::new(Mutex::new(bridge)), oracle, identity: Identity::new("H2", "") }
    }

    /// Every statement so far, as downflow wrote it.
    pub fn sent(&self) -> Vec<String> {
        self.bridge.lock().unwrap().sent.clone()
    }

    fn ask(&self, sql: &str) -> Result<(Vec<Cells>, u64)> {
        let mut bridge = self.bridge.lock().unwrap();
        bridge.sent.push(sql.into());
        let sql = bridge.rewritten.iter().fold(sql.to_owned(), |sql, (old, new)| old.replace_all(&sql, *new).into());
        writeln!(bridge.process.stdin.as_ref().unwrap(), "{}", hex::encode(sql))?;
        let decoded = |cell: &str| String::from_utf8(hex::decode(cell).unwrap()).unwrap();
        let mut rows = Vec::new();
        for line in (&mut bridge.answers).lines() {
            match line?.split_at(1) {
                ("=", count) => return Ok((rows, count.parse().unwrap())),
                ("!", message) => return Err(Error::run(decoded(message))),
                (_, cells) => rows.push(cells.split(' ').map(|cell| (cell != "-").then(|| decoded(cell))).collect()),
            }
        }
        panic!("H2 has ended");
    }

    fn texts(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        Ok(self.ask(sql)?.0.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect())
    }

    fn column(&self, facts: &[String]) -> Column {
        let [name, ty, length, precision, scale] = facts else { unreachable!() };
        let (as_oracle, as_hana) = match ty.as_str() {
            "CHARACTER VARYING" => (format!("VARCHAR2({length} CHAR)"), format!("NVARCHAR({length})")),
            "CHARACTER LARGE OBJECT" => ("CLOB".into(), "NCLOB".into()),
            "BINARY VARYING" => (format!("RAW({length})"), format!("VARBINARY({length})")),
            "BINARY LARGE OBJECT" => ("BLOB".into(), "BLOB".into()),
            "NUMERIC" if scale == "0" => (format!("NUMBER({precision})"), format!("DECIMAL({precision},0)")),
            "NUMERIC" => (format!("NUMBER({precision},{scale})"), format!("DECIMAL({precision},{scale})")),
            "DECFLOAT" => ("NUMBER".into(), "DECIMAL".into()),
            "REAL" => ("BINARY_FLOAT".into(), "REAL".into()),
            "DOUBLE PRECISION" => ("BINARY_DOUBLE".into(), "DOUBLE".into()),
            "TIMESTAMP" => ("TIMESTAMP(6)".into(), "TIMESTAMP".into()),
            other => (other.into(), other.into()),
        };
        if self.oracle.is_some() { oracle::column(name, &as_oracle) } else { hana::column(name, &as_hana) }
    }
}

impl Connection for H2 {
    fn dialect(&self) -> &dyn Dialect {
        self.oracle.as_ref().map_or(&hana::Hana as &dyn Dialect, |oracle| oracle)
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn execute(&self, sql: &str) -> Result<u64> {
        let count = self.ask(sql)?.1;
        let must_commit = !self.bridge.lock().unwrap().in_transaction;
        if must_commit { self.commit().map(|()| count) } else { Ok(count) }
    }

    fn create_table(&self, table: &Table, sql: &str) -> Result<u64> {
        self.bridge
            .lock()
            .unwrap()
            .scratch
            .extend((table.kind == TableKind::Scratch).then(|| self.dialect().table(table)));
        self.execute(sql)
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.execute(sql).map(drop)
    }

    fn read(&self, sql: &str, columns: &[Column], consumer: Consumer) -> Result<()> {
        let mut builder = BatchBuilder::new(columns, consumer);
        for row in self.ask(sql)?.0 {
            let value = |(cell, column): (Option<String>, &Column)| match (cell, &column.ty) {
                (None, _) => Ok(Value::Null),
                (Some(cell), _) if cell == oracle::EMPTY => Ok("".into()),
                (Some(cell), ty) if ty.is_integer() => {
                    text::parse(&decimal::with_places(&cell, 0), ty).map(Value::into_owned)
                }
                (Some(cell), ty) => text::parse(&cell, ty).map(Value::into_owned),
            };
            builder.push_row(&row.into_iter().zip(columns).map(value).collect::<Result<Vec<_>>>()?)?;
        }
        builder.flush()
    }

    fn writer(&self, Destination { table, columns, .. }: Destination) -> Result<Box<dyn Writer + '_>> {
        let head =
            format!("INSERT INTO {} ({})", self.dialect().table(table), statement::names(self.dialect(), columns));
        Ok(Box::new(Insert { database: self, head, columns: columns.into(), rows: 0 }))
    }
}

/// Stands in for the driver's bound values.
struct Insert<'a> {
    database: &'a H2,
    head: String,
    columns: Vec<Column>,
    rows: u64,
}

impl Writer for Insert<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let literal = |(value, column): (&Value, &Column)| match value {
            Value::Null => "NULL".into(),
            Value::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
            Value::Bool(is_true) => is_true.to_string(),
            _ => format!("'{}'", text::format(value, &column.ty).unwrap().replace('\'', "''")),
        };
        for row in batch::rows(rows)? {
            let values = row.iter().zip(&self.columns).map(literal).join(", ");
            self.rows += self.database.execute(&format!("{} VALUES ({values})", self.head))?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.rows)
    }
}

impl Catalog for H2 {
    fn default_schemas(&self) -> Vec<String> {
        vec!["PUBLIC".into()]
    }

    fn schemas(&self) -> Result<Vec<String>> {
        Ok(self.default_schemas())
    }

    fn table_names(&self, _schema: &str) -> Result<Vec<String>> {
        let sql = "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.TABLES WHERE TABLE_SCHEMA = 'PUBLIC' AND TABLE_TYPE = 'BASE TABLE'";
        Ok(self.texts(sql)?.concat())
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        let its = format!("WHERE TABLE_SCHEMA = 'PUBLIC' AND TABLE_NAME = '{}' ORDER BY ORDINAL_POSITION", name.name);
        let facts = "COLUMN_NAME, DATA_TYPE, CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION, NUMERIC_SCALE";
        let listed = self.texts(&format!("SELECT {facts} FROM INFORMATION_SCHEMA.COLUMNS {its}"))?;
        let columns = listed.iter().map(|facts| self.column(facts)).collect_vec();
        let primary = "(SELECT * FROM INFORMATION_SCHEMA.INDEX_COLUMNS WHERE INDEX_NAME LIKE 'PRIMARY%')";
        let key = self.texts(&format!("SELECT COLUMN_NAME FROM {primary} {its}"))?.concat();
        let key = key.iter().filter_map(|part| columns.iter().position(|column| column.name == *part)).collect();
        let table = Table {
            name: name.clone(),
            kind: TableKind::Stored,
            columns,
            key,
            key_is_enforced: true,
            ..Table::default()
        };
        Ok((!listed.is_empty()).then_some(table))
    }

    fn describe_query(&self, _sql: &str) -> Result<Vec<Column>> {
        Err(Error::project("no native SQL is sent to H2"))
    }

    fn routine(&self, _schema: Option<&str>, _name: &Name, _args: &[Type]) -> Result<Option<Routine>> {
        Ok(None)
    }

    fn use_schema(&self, _schema: Option<&str>) -> Result<()> {
        Ok(())
    }
}

impl TableRules for H2 {
    fn can_stage(&self) -> bool {
        false
    }
}

impl Transactions for H2 {
    /// Only one run reaches this database.
    fn lock(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn begin(&self, _access: Access, _tables: &[&Table]) -> Result<()> {
        self.bridge.lock().unwrap().in_transaction = true;
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        self.bridge.lock().unwrap().in_transaction = false;
        self.ask("COMMIT").map(drop)
    }

    fn release(&self) -> Result<()> {
        self.ask("ROLLBACK")?;
        self.commit()?;
        let scratch = std::mem::take(&mut self.bridge.lock().unwrap().scratch);
        scratch.iter().try_for_each(|name| self.execute(&format!("DROP TABLE IF EXISTS {name}")).map(drop))
    }
}

impl Database for H2 {}

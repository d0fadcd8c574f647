//! Logs each statement with its time and rows, for `-v`. Its constants are left out, since they may be rows' values.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Instant;

use arrow::array::RecordBatch;
use regex::Regex;
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::{Catalog, Identity, Writer};
use crate::activity;
use crate::error::Result;
use crate::value::batch::Consumer;

const LONGEST_SHOWN: usize = 4000;

/// The datastore through which each place was first opened.
static NAMES: Mutex<BTreeMap<Identity, String>> = Mutex::new(BTreeMap::new());

pub fn name_place(place: &Identity, datastore: &str) {
    NAMES.lock().unwrap_or_else(PoisonError::into_inner).entry(place.clone()).or_insert_with(|| datastore.into());
}

/// Puts the statement on one line, with a `?` for each constant and without its comments.
fn without_constants(sql: &str, grammar: &dyn Dialect) -> String {
    static LIST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:, ?\?){3,}").expect("a valid pattern"));
    let Ok(tokens) = Tokenizer::new(grammar, sql).tokenize() else {
        return format!("{} ...", sql.trim_start().chars().take_while(char::is_ascii_alphabetic).collect::<String>());
    };
    let mut shown = String::new();
    for token in tokens {
        let text = token.to_string();
        match token {
            Token::Whitespace(_) if shown.is_empty() || shown.ends_with(' ') => {}
            Token::Whitespace(_) => shown.push(' '),
            Token::Word(_) => shown += &text,
            _ if text.contains(|sign: char| sign.is_alphanumeric() || "'\"$".contains(sign)) => shown.push('?'),
            _ => shown += &text,
        }
    }
    let shown = LIST.replace_all(shown.trim_end(), ", ...");
    let end = shown.floor_char_boundary(LONGEST_SHOWN);
    format!("{}{}", &shown[..end], if end < shown.len() { " ..." } else { "" })
}

/// `rows` is `None` for a statement that has failed.
fn log(database: &dyn Catalog, sql: &str, start: Instant, rows: Option<u64>) {
    if !activity::is_verbose() {
        return;
    }
    let seconds = activity::seconds_since(start);
    // The statements that set a connection up come before it has a name.
    let datastore = NAMES.lock().unwrap_or_else(PoisonError::into_inner).get(database.identity()).cloned();
    if let Some(datastore) = datastore {
        let sql = without_constants(sql, database.catalog_queries().grammar);
        tracing::debug!(datastore, seconds, rows, "{sql}");
    }
}

/// Runs a statement, for which `run` gives the number of rows.
pub(super) fn executing(database: &dyn Catalog, sql: &str, run: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let start = Instant::now();
    let rows = run();
    log(database, sql, start, rows.as_ref().ok().copied());
    rows
}

/// Runs a query, and counts the rows on their way to `consumer`.
pub(super) fn reading(
    database: &dyn Catalog,
    sql: &str,
    consumer: Consumer,
    read: impl FnOnce(Consumer) -> Result<()>,
) -> Result<()> {
    let counted = || {
        let mut rows = 0;
        read(&mut |batch| {
            rows += batch.num_rows() as u64;
            consumer(batch)
        })?;
        Ok(rows)
    };
    executing(database, sql, counted).map(drop)
}

/// Returns a writer that is logged as `sql` when it has finished.
pub(super) fn writing<'a>(
    database: &'a dyn Catalog,
    sql: String,
    writer: Box<dyn Writer + 'a>,
) -> Box<dyn Writer + 'a> {
    Box::new(LoggedWriter { database, sql, start: Instant::now(), writer })
}

struct LoggedWriter<'a> {
    database: &'a dyn Catalog,
    sql: String,
    start: Instant,
    writer: Box<dyn Writer + 'a>,
}

impl Writer for LoggedWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch)
    }

    fn write_raw(&mut self, bytes: bytes::Bytes) -> Result<()> {
        self.writer.write_raw(bytes)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        let LoggedWriter { database, sql, start, writer } = *self;
        let rows = writer.finish();
        log(database, &sql, start, rows.as_ref().ok().copied());
        rows
    }
}

//! JSON Lines: an object on each line, whose keys are the columns.

use std::io::BufRead;

use indexmap::IndexSet;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::record::{FieldMark, Lines, Record};
use super::sheet::{MOST_COLUMNS, SheetRows, too_many_columns};
use crate::error::{Error, Result};

pub struct Objects<R> {
    lines: Lines<R>,
    shown: String,
    known: IndexSet<String>,
    names: Vec<String>,
    record: Record,
}

/// Takes one JSON value off the front of `rest`. Returns it both parsed and as it was written.
fn take<'t, T: DeserializeOwned>(rest: &mut &'t str) -> Option<(T, &'t str)> {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter();
    let value = values.next()?.ok()?;
    let (written, after) = rest.split_at(values.byte_offset());
    *rest = after.trim_start();
    Some((value, written.trim_start()))
}

/// Splits an object into keys and values. Values stay as written, since serde_json would round a long number.
fn members(line: &str) -> Option<Vec<(String, &str)>> {
    let mut rest = line.trim().strip_prefix('{')?.trim_start();
    let mut members = Vec::new();
    while rest != "}" {
        rest = if members.is_empty() { rest } else { rest.strip_prefix(',')? };
        let (key, _) = take::<String>(&mut rest)?;
        rest = rest.strip_prefix(':')?;
        members.push((key, take::<IgnoredAny>(&mut rest)?.1));
    }
    Some(members)
}

impl<R: BufRead> Objects<R> {
    pub fn new(lines: Lines<R>, shown: String) -> Self {
        Objects { lines, shown, known: IndexSet::new(), names: vec![], record: Record::default() }
    }

    fn read(&mut self) -> Result<bool> {
        let members = loop {
            match self.lines.next()? {
                None => return Ok(false),
                Some(line) if line.trim().is_empty() => {}
                Some(line) => {
                    break members(line).ok_or_else(|| {
                        Error::run("the line is not one whole JSON object")
                            .hint("JSON Lines has an object on each line; `jq -c '.[]'` makes that of an array")
                    })?;
                }
            }
        };
        let mut values = vec![None; self.names.len()];
        for (key, value) in members {
            let (position, is_new) = self.known.insert_full(key);
            if position >= MOST_COLUMNS {
                return Err(too_many_columns());
            } else if is_new {
                self.names.push(self.known[position].clone());
                values.push(None);
            }
            if values[position].replace(value).is_some() {
                return Err(Error::run(format!("the object has the key `{}` twice", self.names[position])));
            }
        }
        self.record.clear();
        for value in values {
            match value.unwrap_or("null") {
                "null" => self.record.push("", FieldMark::Bare),
                quoted if quoted.starts_with('"') => {
                    let text: String = serde_json::from_str(quoted).map_err(|error| Error::run(error.to_string()))?;
                    self.record.push(&text, FieldMark::Text);
                }
                nested if nested.starts_with(['{', '[']) => self.record.push(nested, FieldMark::Text),
                other => self.record.push(other, FieldMark::Typed),
            }
        }
        Ok(true)
    }
}

impl<R: BufRead> SheetRows for Objects<R> {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn advance(&mut self) -> Result<bool> {
        let read = self.read();
        self.record.line = self.lines.number;
        read.map_err(|error| error.context(format!("{}:{}", self.shown, self.lines.number)))
    }

    fn record(&self) -> &Record {
        &self.record
    }
}

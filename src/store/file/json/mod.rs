//! JSON: each object is a row, whose keys are the columns. The objects are a file's lines, or an array's elements.

mod document;
mod write;

use std::io::BufRead;

use indexmap::IndexSet;
use serde::de::{DeserializeOwned, IgnoredAny};

pub use write::writer;

use super::record::{FieldMark, Lines, Record, RecordSource};
use super::sheet::{MOST_COLUMNS, SheetRows, too_many_columns};
use super::{FileOptions, Format, Located};
use crate::error::{Error, Result};
use document::Elements;

/// `flatten` follows objects within objects this deep.
const DEEPEST: usize = 32;

pub struct Objects {
    /// Its records hold nothing but each object as it is written.
    source: Box<dyn RecordSource>,
    is_document: bool,
    flattens: bool,
    shown: String,
    known: IndexSet<String>,
    names: Vec<String>,
    record: Record,
}

struct FilledLines<R>(Lines<R>);

impl<R: BufRead> RecordSource for FilledLines<R> {
    fn advance(&mut self, record: &mut Record) -> Result<bool> {
        while self.0.next(record)?.is_some() {
            if !record.written.trim().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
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

/// Adds an object's members to `found`, and in place of a nested object its own, under names that start with its key.
fn flatten<'t>(members_of: Vec<(String, &'t str)>, depth: usize, found: &mut Vec<(String, &'t str)>) -> Result<()> {
    if depth > DEEPEST {
        return Err(Error::run(format!(
            "the objects are nested more than {DEEPEST} deep, which is the limit of `flatten`"
        )));
    }
    for (key, value) in members_of {
        let Some(inner) = value.starts_with('{').then(|| members(value)).flatten() else {
            found.push((key, value));
            continue;
        };
        flatten(inner.into_iter().map(|(own, value)| (format!("{key}_{own}"), value)).collect(), depth + 1, found)?;
    }
    Ok(())
}

impl Objects {
    pub fn open(file: &Located, options: &FileOptions) -> Result<Objects> {
        let (mut input, mut line) = file.text(options)?;
        let first = document::skip_blanks(&mut input, &mut line).map_err(|error| error.context(&file.shown))?;
        let is_array = first == Some(b'[') && options.format_of(&file.path)? == Format::Json;
        let is_document = is_array || !options.records.is_empty();
        let source: Box<dyn RecordSource> = match is_document {
            true => Box::new(Elements::new(input, line, options.records.clone())),
            false => Box::new(FilledLines(Lines::new((input, line)))),
        };
        Ok(Objects {
            source,
            is_document,
            flattens: options.flattens,
            shown: file.shown.clone(),
            known: IndexSet::new(),
            names: vec![],
            record: Record::default(),
        })
    }

    fn not_an_object(&self) -> Error {
        match self.is_document {
            true => Error::run("the element is not a valid JSON object"),
            false => Error::run("the line is not one whole JSON object").hint(
                "JSON Lines has an object on each line; for a document, set `format: json` under the datastore's \
                 `tables:`, and `records` to the path of its array",
            ),
        }
    }

    /// Fills the record's fields from an object.
    fn split(&mut self, object: &str) -> Result<()> {
        let mut members = members(object).ok_or_else(|| self.not_an_object())?;
        if self.flattens {
            flatten(std::mem::take(&mut members), 0, &mut members)?;
        }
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
        Ok(())
    }
}

impl SheetRows for Objects {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn advance(&mut self) -> Result<bool> {
        let found = self.source.advance(&mut self.record);
        let found = found.map_err(|error| error.context(format!("{}:{}", self.shown, self.record.line)))?;
        if found && self.record.fault.is_none() {
            let object = std::mem::take(&mut self.record.written);
            self.record.fault = self.split(&object).err();
            self.record.written = object;
        }
        Ok(found)
    }

    fn record(&self) -> &Record {
        &self.record
    }
}

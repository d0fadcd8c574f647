//! A table's ledgers are files beside it. A load works on copies in a temporary database, as it would in any other.

use std::io::{BufReader, Seek};

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::manifest::{OwnFolder, file_name};
use crate::error::{Error, Result};
use crate::store::ledger::Entries;
use crate::store::sqlite::SqliteConnection;
use crate::store::{Connection, temporary};
use crate::value::batch;

/// SQLite takes an empty name for a file of its own, which is gone however the process ends.
pub fn temporary_database() -> Result<SqliteConnection> {
    let database = SqliteConnection::open("".into())?;
    database.run_script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000")?;
    Ok(database)
}

/// Fills `entries` from a file, and says whether it could. If they stay empty, the load compares every row.
pub fn fetch(folder: &OwnFolder, name: Option<&String>, entries: &Entries) -> Result<bool> {
    if !entries.exist()? {
        entries.create()?;
    }
    entries.delete()?;
    let Some(name) = name else { return Ok(false) };
    let mut copy = tempfile::tempfile().map_err(temporary::failure)?;
    if !folder.storage.download(&folder.file(name), &mut copy)? || !name.ends_with(&ending(&mut copy)?) {
        return Ok(false);
    }
    let batches = StreamReader::try_new(BufReader::new(copy), None)?;
    entries.insert(&mut batches.map(|batch| batch::rows(&batch?)).flatten_ok()).map(|()| true)
}

/// A file's name ends in the checksum of its content. This leaves the file at its start.
fn ending(file: &mut std::fs::File) -> Result<String> {
    let mut checksum = Xxh3::new();
    let mut piece = vec![0; 1 << 20];
    file.rewind()?;
    while let length @ 1.. = std::io::Read::read(file, &mut piece)? {
        checksum.update(&piece[..length]);
    }
    file.rewind()?;
    Ok(format!("{:032x}.arrow", checksum.digest128()))
}

/// Saves `entries` for this version, unless there are none, and returns their file. `former` stays if it is the same.
pub fn save(folder: &OwnFolder, entries: &Entries, version: u64, former: Option<&String>) -> Result<Option<String>> {
    let mut copy = tempfile::tempfile().map_err(temporary::failure)?;
    let mut writer = None;
    entries.read(&mut |batch| {
        let writer = match &mut writer {
            Some(writer) => writer,
            unopened => unopened.insert(StreamWriter::try_new(&copy, &batch.schema())?),
        };
        writer.write(&batch).map_err(|error| temporary::failure(Error::from(error)))
    })?;
    let Some(mut writer) = writer else { return Ok(None) };
    writer.finish()?;
    let ending = ending(&mut copy)?;
    if let Some(former) = former.filter(|former| former.ends_with(&ending)) {
        return Ok(Some(former.clone()));
    }
    let name = file_name(version, &ending);
    folder.storage.upload(&mut copy, folder.file(&name)).map(|()| Some(name))
}

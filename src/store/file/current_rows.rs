//! What a file in mode `changes` has been told so far: each current key, with the checksum of its row.
//!
//! Whoever reads the file may take it away, so this is kept in a hidden SQLite database in the datastore's folder.
//! Its commit decides a load. The file gets its name after that, from the next run if need be.
//! In a remote folder, the load works on a copy of the database, and commits by putting that in its place.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};
use xxhash_rust::xxh3::xxh3_64;

use super::folder::Folder;
use super::remote::DatabaseCopy;
use super::{Draft, Files};
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::TableName;

const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// `unnamed` is the file that the last load has committed, until that has its name.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS last_load (key_columns TEXT NOT NULL, run INTEGER NOT NULL, unnamed TEXT);
    CREATE TABLE IF NOT EXISTS current_rows (key BLOB PRIMARY KEY, checksum BLOB NOT NULL, run INTEGER NOT NULL) WITHOUT ROWID";

/// How a row of the result compares with the current ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    New,
    Changed,
    Same,
    /// This load has had the key before.
    Again,
}

enum Keeping {
    /// The database is in this folder.
    Local(PathBuf),
    Remote(Box<DatabaseCopy>),
}

/// An open transaction. Dropping it undoes all that was noted.
pub struct CurrentRows {
    connection: Connection,
    keeping: Keeping,
    /// The target's file, from the datastore's folder.
    file: String,
    key_columns: String,
    /// The number of this load, which is higher than any before.
    pub run: i64,
    /// Set if no load has been committed yet.
    pub is_new: bool,
}

fn unnamed_path(file: &Path) -> PathBuf {
    file.with_file_name(format!(".{}.committed", file.file_name().unwrap_or_default().to_string_lossy()))
}

/// Gives a committed file its name, and says whether there was one.
fn finish_last_load(connection: &Connection, folder: &Path) -> Result<bool> {
    connection.execute_batch("BEGIN IMMEDIATE")?;
    let file = last_unnamed(connection)?.map(|file| folder.join(file)).filter(|file| unnamed_path(file).exists());
    if let Some(file) = &file {
        let failed = |error| Error::run(format!("cannot write {}: {error}", file.display()));
        std::fs::rename(unnamed_path(file), file).map_err(failed)?;
    }
    connection.execute_batch("UPDATE last_load SET unnamed = NULL WHERE unnamed IS NOT NULL; COMMIT")?;
    Ok(file.is_some())
}

fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(LONGEST_WAIT)?;
    connection.execute_batch(TABLES)?;
    Ok(connection)
}

fn open_copy(path: &Path) -> Result<Connection> {
    let connection = open("".as_ref())?;
    if path.exists() {
        connection.execute("ATTACH ?1 AS kept", [path.to_string_lossy()])?;
        connection.execute_batch(
            "BEGIN; INSERT INTO main.last_load SELECT * FROM kept.last_load;
            INSERT INTO main.current_rows SELECT * FROM kept.current_rows; COMMIT; DETACH kept",
        )?;
    }
    Ok(connection)
}

fn last_unnamed(connection: &Connection) -> Result<Option<String>> {
    Ok(connection.query_row("SELECT unnamed FROM last_load", [], |row| row.get(0)).optional()?.flatten())
}

impl Files {
    /// The rows belong to the target's name as it is written, whatever its variables are.
    fn name_of_current_rows(&self, name: &TableName) -> String {
        format!(".downflow_{:016x}.db", xxh3_64(self.written_path(name).as_bytes()))
    }

    fn open_current_rows(&self, name: &TableName, is_trial: bool) -> Result<(Connection, Keeping)> {
        let database = self.name_of_current_rows(name);
        let path = self.folder.path_of(&database);
        let opened = match &self.folder {
            Folder::Remote(folder) => {
                let copy = DatabaseCopy::fetch(folder, &database)?;
                open(copy.path()).map(|connection| (connection, Keeping::Remote(Box::new(copy))))
            }
            Folder::Local(folder) => {
                let connection = if is_trial { open_copy(&path) } else { open(&path) };
                connection.map(|connection| (connection, Keeping::Local(folder.clone())))
            }
        };
        opened.map_err(|error| error.context(path.display()))
    }

    /// Like `current_rows`, on a temporary copy, for a load that is only counted.
    pub fn copy_of_current_rows(&self, name: &TableName, key_columns: String, moment: i64) -> Result<CurrentRows> {
        let (connection, keeping) = self.open_current_rows(name, true)?;
        self.start_load(connection, keeping, name, key_columns, moment)
    }

    /// Starts a load at `moment`.
    pub fn current_rows(&self, name: &TableName, key_columns: String, moment: i64) -> Result<CurrentRows> {
        let (connection, keeping) = self.open_current_rows(name, false)?;
        let has_named_file = match &keeping {
            Keeping::Local(folder) => finish_last_load(&connection, folder)?,
            Keeping::Remote(copy) => {
                last_unnamed(&connection)?.map_or(Ok(false), |unnamed| copy.give_name(&unnamed))?
            }
        };
        if has_named_file {
            return Err(Error::run("a run that was stopped had left the file unfinished")
                .without_values()
                .blame(Fault::Transient));
        }
        self.start_load(connection, keeping, name, key_columns, moment)
    }

    fn start_load(
        &self,
        connection: Connection,
        keeping: Keeping,
        name: &TableName,
        key_columns: String,
        moment: i64,
    ) -> Result<CurrentRows> {
        let path = self.folder.path_of(&self.name_of_current_rows(name));
        connection.execute_batch("BEGIN IMMEDIATE")?;
        let last =
            connection.query_row("SELECT key_columns, run FROM last_load", [], |row| Ok((row.get(0)?, row.get(1)?)));
        let last: Option<(String, i64)> = last.optional()?;
        if let Some((earlier, _)) = last.as_ref().filter(|(earlier, _)| *earlier != key_columns) {
            return Err(Error::project(format!(
                "its changes were written by the key {earlier}, and not by {key_columns}"
            ))
            .hint(format!("keep the key; or to start again, remove the file and {}", path.display())));
        }
        Ok(CurrentRows {
            connection,
            keeping,
            file: self.options(name).path,
            key_columns,
            run: last.as_ref().map_or(moment, |(_, run)| moment.max(run + 1)),
            is_new: last.is_none(),
        })
    }
}

impl CurrentRows {
    fn put(&self, key: &[u8], checksum: u128, run: i64) -> Result<()> {
        let mut put = self.connection.prepare_cached("INSERT OR REPLACE INTO current_rows VALUES (?1, ?2, ?3)")?;
        Ok(put.execute((key, checksum.to_be_bytes(), run)).map(drop)?)
    }

    /// Notes a change that an earlier load has written. Without a checksum, the key was deleted.
    pub fn restore(&mut self, key: &[u8], checksum: Option<u128>, run: i64) -> Result<()> {
        self.run = self.run.max(run.saturating_add(1));
        match checksum {
            Some(checksum) => self.put(key, checksum, run),
            None => Ok(self
                .connection
                .prepare_cached("DELETE FROM current_rows WHERE key = ?1")?
                .execute([key])
                .map(drop)?),
        }
    }

    /// Notes a row of the result.
    pub fn see(&self, key: &[u8], checksum: u128) -> Result<Seen> {
        let mut find = self.connection.prepare_cached("SELECT checksum, run FROM current_rows WHERE key = ?1")?;
        let old: Option<([u8; 16], i64)> = find.query_row([key], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        self.put(key, checksum, self.run)?;
        Ok(match old {
            None => Seen::New,
            Some((_, run)) if run == self.run => Seen::Again,
            Some((old, _)) if old == checksum.to_be_bytes() => Seen::Same,
            Some(_) => Seen::Changed,
        })
    }

    /// Hands over each key that this load has not seen, and forgets it.
    pub fn take_gone(&self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut find = self.connection.prepare("SELECT key FROM current_rows WHERE run <> ?1")?;
        find.query_map([self.run], |row| row.get::<_, Vec<u8>>(0))?.try_for_each(|key| take(&key?))?;
        Ok(self.connection.execute("DELETE FROM current_rows WHERE run <> ?1", [self.run]).map(drop)?)
    }

    /// Does all that comes before the commit, in place of the draft's own `save`.
    pub fn save(&mut self, draft: &mut Draft) -> Result<()> {
        match (&mut self.keeping, draft) {
            (Keeping::Remote(copy), Draft::Remote(draft)) => {
                let unnamed = DatabaseCopy::unnamed(&self.file);
                draft.redirect(&unnamed);
                draft.save()?;
                end_transaction(&self.connection, (&self.key_columns, self.run, &unnamed))?;
                copy.save()
            }
            (_, draft) => draft.save(),
        }
    }

    /// Commits the load, and then gives the draft the file's name.
    pub fn commit(self, draft: Draft) -> Result<()> {
        match (self.keeping, draft) {
            (Keeping::Local(folder), Draft::Local(draft)) => {
                draft.keep_as(&unnamed_path(&folder.join(&self.file)))?;
                end_transaction(&self.connection, (&self.key_columns, self.run, &self.file))?;
                finish_last_load(&self.connection, &folder).map(drop)
            }
            (Keeping::Remote(copy), Draft::Remote(draft)) => {
                let unnamed = last_unnamed(&self.connection)?.unwrap_or_default();
                draft.commit()?;
                copy.commit(&unnamed, |stored| last_unnamed(&open(stored)?))
            }
            _ => Err(Error::internal("a draft is from another folder")),
        }
    }
}

fn end_transaction(connection: &Connection, last_load: (&str, i64, &str)) -> Result<()> {
    connection.execute("DELETE FROM last_load", [])?;
    connection.execute("INSERT INTO last_load VALUES (?1, ?2, ?3)", last_load)?;
    Ok(connection.execute_batch("COMMIT")?)
}

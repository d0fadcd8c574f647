//! The last image of each key in one read of an extractor, in a temporary file.

use std::sync::Mutex;

use rusqlite::{Connection, OptionalExtension};

use super::pages::Entity;
use super::query::ServiceQuery;
use crate::error::{Error, Result};

/// What an entity of an extractor says of its key's row.
#[derive(Clone, Copy, PartialEq)]
pub enum Image {
    Before,
    After,
    Deletion,
}

pub struct Spool {
    /// The positions of the key's columns in the entity set.
    key: Vec<usize>,
    file: Mutex<Connection>,
}

fn failed(error: rusqlite::Error) -> Error {
    Error::run(format!("cannot keep the extractor's rows in a temporary file: {error}"))
}

fn key_text(key: &[String]) -> Result<String> {
    serde_json::to_string(key).map_err(Error::internal)
}

impl Spool {
    pub fn new(key: &[usize]) -> Result<Spool> {
        // Without a path, SQLite makes a private file, and deletes it when it is closed.
        let file = Connection::open("").map_err(failed)?;
        let set_up = "PRAGMA journal_mode = OFF; BEGIN;
            CREATE TABLE images (key TEXT PRIMARY KEY, entity TEXT);
            CREATE TABLE before_images (key TEXT PRIMARY KEY, shown TEXT)";
        file.execute_batch(set_up).map_err(failed)?;
        Ok(Spool { key: key.into(), file: file.into() })
    }

    fn with_file<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        work(&*self.file.lock().map_err(Error::internal)?)
    }

    fn write(&self, sql: &str, key: &[String], value: Option<&str>) -> Result<usize> {
        let values = (key_text(key)?, value);
        self.with_file(|file| file.prepare_cached(sql).and_then(|mut insert| insert.execute(values)).map_err(failed))
    }

    /// Keeps a row, or with `None` a deletion. Returns `false` if the key has one already and `replaces` is not set.
    pub fn put(&self, key: &[String], entity: Option<&Entity>, replaces: bool) -> Result<bool> {
        let json = entity.map(serde_json::to_string).transpose().map_err(Error::internal)?;
        let sql = format!("INSERT OR {} INTO images VALUES (?, ?)", if replaces { "REPLACE" } else { "IGNORE" });
        Ok(self.write(&sql, key, json.as_deref())? > 0)
    }

    pub fn note_before_image(&self, key: &[String], shown: &str) -> Result<()> {
        self.write("INSERT OR IGNORE INTO before_images VALUES (?, ?)", key, Some(shown)).map(drop)
    }

    /// Returns a key that has a before image and nothing else, as it was shown.
    pub fn lone_before_image(&self) -> Result<Option<String>> {
        let sql = "SELECT shown FROM before_images WHERE key NOT IN (SELECT key FROM images)";
        self.with_file(|file| file.query_row(sql, [], |row| row.get(0)).optional().map_err(failed))
    }

    /// Hands over at least those rows that the query keeps.
    pub fn read(&self, query: &ServiceQuery, take: &mut dyn FnMut(Entity) -> Result<()>) -> Result<()> {
        self.with_file(|file| {
            let mut hand_over = |condition: &str, key: Option<String>| {
                let sql = format!("SELECT entity FROM images WHERE entity IS NOT NULL{condition}");
                let mut select = file.prepare_cached(&sql).map_err(failed)?;
                let mut rows = select.query(rusqlite::params_from_iter(key)).map_err(failed)?;
                while let Some(row) = rows.next().map_err(failed)? {
                    let json: String = row.get(0).map_err(failed)?;
                    take(serde_json::from_str(&json).map_err(Error::internal)?)?;
                }
                Ok(())
            };
            match query.keys_asked_for(&self.key) {
                Some(keys) => keys.iter().try_for_each(|key| hand_over(" AND key = ?", Some(key_text(key)?))),
                None => hand_over("", None),
            }
        })
    }
}

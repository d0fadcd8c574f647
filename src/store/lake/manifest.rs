//! What downflow keeps beside a table, in its folder `_downflow`, which VACUUM leaves alone.
//!
//! A load writes its files there, and then commits with a number that names their manifest. A load that changes no row
//! makes no commit. It leaves its manifest under a fixed name, and that says which version it belongs to.

use std::collections::BTreeMap;

use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::log::{APPLICATION, Version};
use super::storage::{Storage, path_of};
use crate::error::{Error, Result};

pub const OWN_FOLDER: &str = "_downflow";
const WITHOUT_COMMIT: &str = "unchanged.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// The table's version that the state describes.
    pub version: u64,
    /// The number that downflow's last commit has.
    pub commit: Option<i64>,
    /// The table's id, in a manifest that no commit names.
    pub table: String,
    pub key: Vec<String>,
    pub state: Option<SavedState>,
    /// The name of each ledger's file.
    pub ledgers: BTreeMap<String, String>,
    /// The files with the current rows, for a mode that keeps those apart.
    pub current_rows: Option<Vec<OwnFile>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedState {
    pub format: i64,
    pub json: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnFile {
    pub name: String,
    pub bytes: u64,
    pub rows: usize,
}

/// Returns a number that rises with the version, and that no other run which tries for that version has.
pub fn commit_number(version: u64) -> i64 {
    (version << 32 | u64::from(uuid::Uuid::new_v4().as_fields().0)) as i64
}

/// Every name starts with the version that its load has tried for. That tells which files no running load can need.
pub fn file_name(version: u64, rest: &str) -> String {
    format!("{version:010}-{rest}")
}

fn manifest_name(commit: i64) -> String {
    file_name(commit.unsigned_abs() >> 32, &format!("{:08x}.json", commit as u32))
}

pub struct OwnFolder<'a> {
    pub storage: &'a Storage,
    pub path: Path,
}

impl<'a> OwnFolder<'a> {
    pub fn of(storage: &'a Storage, table: &url::Url) -> Result<Self> {
        Ok(OwnFolder { storage, path: path_of(table)?.join(OWN_FOLDER) })
    }

    pub fn file(&self, name: &str) -> Path {
        self.path.clone().join(name)
    }

    /// State is a cache, so a manifest that cannot be parsed is as good as none.
    fn read(&self, name: &str) -> Result<Option<Manifest>> {
        Ok(self.storage.read(&self.file(name))?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Returns the number of downflow's last commit up to this version, and the latest manifest since.
    pub fn find(&self, version: &Version) -> Result<(Option<i64>, Option<Manifest>)> {
        let commit = version.snapshot.get_app_id_version(APPLICATION, &*self.storage.kernel);
        let commit = commit.map_err(|error| self.storage.kernel_error(error))?;
        let is_later = |later: &Manifest| {
            later.table == version.table_id() && later.commit == commit && later.version <= version.number()
        };
        Ok(match (self.read(WITHOUT_COMMIT)?.filter(is_later), commit) {
            (None, Some(number)) => (commit, self.read(&manifest_name(number))?),
            (later, _) => (commit, later),
        })
    }

    fn write(&self, name: &str, manifest: &Manifest) -> Result<Path> {
        let json = serde_json::to_vec(manifest).map_err(Error::internal)?;
        self.storage.write(&self.file(name), json).map(|()| self.file(name))
    }

    pub fn write_for_commit(&self, commit: i64, manifest: &Manifest) -> Result<Path> {
        self.write(&manifest_name(commit), manifest)
    }

    /// Also deletes the ledgers of the `former` manifest that this one replaces.
    pub fn write_without_commit(&self, manifest: &Manifest, former: &Manifest) -> Result<()> {
        self.write(WITHOUT_COMMIT, manifest)?;
        let replaced = former.ledgers.values().filter(|name| manifest.ledgers.values().all(|kept| kept != *name));
        self.storage.discard(replaced.map(|name| self.file(name)).collect());
        Ok(())
    }

    /// Deletes what earlier loads have left, once this manifest has been committed.
    pub fn tidy(&self, manifest: &Manifest) -> Result<()> {
        let own = manifest.commit.map(manifest_name);
        let current = manifest.current_rows.iter().flatten().map(|file| &file.name);
        let needed: Vec<&String> = own.iter().chain(manifest.ledgers.values()).chain(current).collect();
        let is_obsolete = |file: &Path| {
            let name = file.filename().unwrap_or_default();
            let version = name.split_once('-').and_then(|(version, _)| version.parse::<u64>().ok());
            version.is_some_and(|version| version <= manifest.version) && needed.iter().all(|needed| *needed != name)
        };
        let (_, files) = self.storage.list(&self.path)?;
        self.storage.discard(files.into_iter().filter(is_obsolete).collect());
        Ok(())
    }
}

//! A datastore's folder, on this machine or on another. Names start from it.

use std::path::PathBuf;
use std::sync::Arc;

use super::remote::server::Replaces;
use super::remote::{RemoteDraft, RemoteFolder};
use super::{Draft, FileOptions, Located, draft, listing};
use crate::error::Result;
use crate::store::{Settings, StoreKind, address, real_path};

pub enum Folder {
    Local(PathBuf),
    Remote(Arc<RemoteFolder>),
}

impl Folder {
    pub fn open(settings: &Settings) -> Result<Folder> {
        Ok(match StoreKind::of(&settings.url)? {
            StoreKind::RemoteFiles => Folder::Remote(RemoteFolder::open(settings)?),
            _ => Folder::Local(settings.folder.join(address::local_path(&settings.url)?)),
        })
    }

    /// Returns a file's path or URL, as messages show it.
    pub fn path_of(&self, name: &str) -> PathBuf {
        match self {
            Folder::Local(folder) => folder.join(name),
            Folder::Remote(folder) => folder.url_of(name),
        }
    }

    /// Returns the one spelling that all a file's names have.
    pub fn real_path_of(&self, name: &str) -> PathBuf {
        match self {
            Folder::Local(folder) => real_path(&folder.join(name)),
            Folder::Remote(folder) => folder.url_of(name),
        }
    }

    /// Lists what is directly in the folder.
    pub fn names(&self) -> Result<Vec<String>> {
        match self {
            Folder::Local(folder) => {
                let entries = folder.read_dir().into_iter().flatten().flatten();
                Ok(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
            }
            Folder::Remote(folder) => folder.names(),
        }
    }

    /// Returns the file of exactly that name in the subfolder `within`, or else those that the name matches there.
    pub fn find(&self, within: Option<&str>, wanted: &str, options: &FileOptions) -> Result<Vec<Located>> {
        let found = match (self, within) {
            (Folder::Local(folder), None) => listing::find(folder, wanted)?,
            (Folder::Local(folder), Some(within)) => listing::find(&folder.join(within), wanted)?,
            (Folder::Remote(folder), within) => folder.find(within.unwrap_or_default(), wanted)?,
        };
        let data = found.into_iter().filter(|file| file.shown == wanted || listing::is_data(&file.path));
        let is_archived = options.archive.is_some();
        Ok(data.map(|file| Located { file_column: options.file_column.clone(), is_archived, ..file }).collect())
    }

    /// Returns the file that a draft of this name would replace, if there is one.
    pub fn replaced_file(&self, name: &str) -> Result<Option<Located>> {
        match self {
            Folder::Local(_) => {
                let path = self.real_path_of(name);
                draft::existing(&path)?.map(|_| Located::new(self.path_of(name), name.into())).transpose()
            }
            Folder::Remote(folder) => folder.file(name),
        }
    }

    /// Starts a new version of a file. A local one needs no `replaces`, since every run that writes it takes one lock.
    pub fn draft(&self, name: &str, replaces: Replaces) -> Result<Draft> {
        Ok(match self {
            Folder::Local(_) => Draft::Local(draft::LocalDraft::create(self.real_path_of(name))?),
            Folder::Remote(folder) => Draft::Remote(RemoteDraft::new(folder, name, replaces, tempfile::tempfile()?)),
        })
    }
}

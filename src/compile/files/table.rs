//! A table of a folder, with its options.

use std::rc::Rc;

use crate::compile::reads;
use crate::error::{Error, Result};
use crate::plan::catalog::{Path, Table, TableName};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Flow, TargetConfig};
use crate::store::file::{FileOptions, Files};

#[derive(Clone)]
pub struct FileTable {
    pub opened: Rc<Opened>,
    pub name: TableName,
    pub options: FileOptions,
    /// Set if its files move to an archive, be it by the option of another name for the same files.
    pub is_archived: bool,
}

fn folder_named(datastores: &Datastores, datastore: &str) -> Option<Rc<Opened>> {
    datastores.kind(datastore).filter(|kind| kind.has_tables_option())?;
    datastores.get(datastore).ok()
}

impl FileTable {
    fn new(opened: Rc<Opened>, name: TableName) -> Option<FileTable> {
        let folder = opened.store.folder()?;
        Some(FileTable {
            options: folder.options(&name),
            is_archived: folder.archive_of(&name).is_some(),
            name,
            opened,
        })
    }

    /// Returns `None` for a table of any other kind of datastore, without connecting to that.
    pub fn at(datastores: &Datastores, path: &Path) -> Option<FileTable> {
        FileTable::new(folder_named(datastores, &path.datastore)?, datastores.resolve(path).ok()?)
    }

    pub fn of(datastores: &Datastores, table: &Table) -> Option<FileTable> {
        FileTable::new(folder_named(datastores, &table.datastore)?, table.name.clone())
    }

    /// Lists the tables of folders that a target's result is made from.
    pub fn read_by(datastores: &Datastores, flow: &Flow, target: &TargetConfig) -> Vec<FileTable> {
        let paths = reads::of_target(datastores.project, flow, target);
        paths.iter().filter_map(|path| FileTable::at(datastores, path)).collect()
    }

    pub fn folder(&self) -> Result<&Files> {
        self.opened.store.folder().ok_or_else(|| Error::internal("a table of files has no folder"))
    }

    /// Whether the table is such that files come to it one after another.
    pub fn gets_arrivals(&self) -> bool {
        self.options.is_pattern() || self.is_archived || self.options.replaces_resent
    }

    pub fn is(&self, table: &Table) -> bool {
        self.opened.name == table.datastore && self.name == table.name
    }
}

impl PartialEq for FileTable {
    fn eq(&self, other: &FileTable) -> bool {
        self.opened.name == other.opened.name && self.name == other.name
    }
}

impl std::fmt::Display for FileTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.opened.name, self.name)
    }
}

//! Lists the lines that a flow's readers have set aside.

use std::path::PathBuf;
use std::rc::Rc;

use crate::compile::files::FileTable;
use crate::compile::reads;
use crate::error::Result;
use crate::project::Flow;
use crate::project::datastores::{Datastores, Opened};

fn open_datastores(datastores: &Datastores) -> Vec<Rc<Opened>> {
    let names = datastores.project.datastores.keys().filter(|name| datastores.is_open(name));
    names.filter_map(|name| datastores.get(name).ok()).collect()
}

fn may_write(datastores: &Datastores, opened: &Opened) -> bool {
    !opened.read_only && datastores.project.schema_prefix().is_none()
}

/// Lists the folders that the flow must lock before it can `save`.
pub fn folders(datastores: &Datastores, flow: &Flow) -> Vec<PathBuf> {
    let named = reads::named(datastores.project, flow);
    let tables = named.iter().filter_map(|path| FileTable::at(datastores, path));
    let writable = tables.filter(|table| may_write(datastores, &table.opened));
    writable.filter_map(|table| table.folder().ok()?.bad_rows_folder(&table.name)).collect()
}

/// Drops what an earlier flow or try has set aside without saving it, or has copied of files that may have changed.
pub fn forget(datastores: &Datastores) {
    open_datastores(datastores).iter().filter_map(|opened| opened.store.folder()).for_each(|it| it.start_flow());
}

/// Saves the lists, and describes each. This comes before the commit, since a loaded file may never be read again.
pub fn save(datastores: &Datastores) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for opened in open_datastores(datastores).iter().filter(|opened| may_write(datastores, opened)) {
        let Some(folder) = opened.store.folder() else { continue };
        for (list, count) in folder.save_bad_rows()? {
            let lines = if count == 1 { "line" } else { "lines" };
            notes.push(format!("set {count} {lines} aside, in {list} of `{}`", opened.name));
        }
    }
    Ok(notes)
}

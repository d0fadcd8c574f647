//! Moves each file that all its readers have loaded to its table's `archive`.
//!
//! This comes after the run's last flow, and rests only on the targets' committed lists of files. So a run that is
//! killed before it has moved a file leaves that to the next.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use itertools::Itertools;

use super::runner::Observer;
use crate::compile::files::{self, FileTable, LoadedList, Reader};
use crate::compile::{Variables, reads};
use crate::delta::has_loaded;
use crate::error::Result;
use crate::project::Flow;
use crate::project::datastores::Datastores;
use crate::report::FlowReport;
use crate::state::StateStore;
use crate::state::position::LoadedFiles;
use crate::store::file::Located;

/// The rows are in by now, and no file is loaded twice, so a failure is only worth a warning.
pub fn archive(datastores: &Datastores, reports: &mut [FlowReport], observer: &dyn Observer) {
    if datastores.project.schema_prefix().is_some() {
        return;
    }
    let mut folders = datastores.project.datastores.values().flatten();
    if !folders.any(|folder| folder.settings.files.values().any(|options| options.archive.is_some())) {
        return;
    }
    datastores.release_all();
    let readers = files::readers(datastores);
    let mut done = Vec::new();
    for reader in readers.iter().rev().filter(|reader| reader.table.is_archived) {
        let of_flow = reports.iter_mut().filter(|report| report.name == reader.flow.name);
        let mut targets = of_flow.flat_map(|report| &mut report.targets);
        let is_it =
            |loaded: &_| datastores.table_identity(loaded).ok() == datastores.table_identity(&reader.target).ok();
        let Some(report) = targets.find(|target| target.loaded.as_ref().is_some_and(is_it)) else { continue };
        if done.contains(&&reader.table) {
            continue;
        }
        done.push(&reader.table);
        match move_files(datastores, &reader.table, &readers) {
            Ok(notes) => report.notes.extend(notes),
            Err(error) => observer.warn(&error.context(format!("the files of {} were not archived", reader.table))),
        }
    }
    datastores.release_all();
}

/// Names the options of the flow's files that write in their folder, for a run that must leave that alone.
pub fn writing_options(datastores: &Datastores, flow: &Flow) -> Vec<String> {
    let named = reads::named(datastores.project, flow).into_iter();
    let of_patterns = flow.patterns.iter().flat_map(|pattern| {
        let is_folder = FileTable::at(datastores, &pattern.from.value).is_some();
        let names = is_folder.then(|| datastores.beside(&pattern.from.value).ok()).flatten().unwrap_or_default();
        names.into_iter().filter(|name| pattern.takes(name)).map(|name| pattern.source_path(&name))
    });
    let options = |table: FileTable| {
        let given = [("archive", table.is_archived), ("bad_rows", table.options.bad_rows.is_some())];
        given.into_iter().filter(|(_, is_given)| *is_given).map(move |(key, _)| format!("`{key}` of {table}"))
    };
    named.chain(of_patterns).filter_map(|path| FileTable::at(datastores, &path)).flat_map(options).collect()
}

/// Lists a table's files by their real paths, since two datastores may name one folder.
fn files_of(datastores: &Datastores, table: &FileTable) -> Result<HashMap<PathBuf, Located>> {
    let files = table.folder()?.locate_for_any(&table.name, &Variables::names(datastores.project))?;
    Ok(files.into_iter().map(|file| (file.real_path(), file)).collect())
}

fn loaded_by(datastores: &Datastores, reader: &Reader) -> Result<LoadedFiles> {
    let opened = datastores.get(&reader.target.datastore)?;
    let name = datastores.resolve(&reader.target)?;
    let state = StateStore::of(datastores, &opened, &name).map(|store| store.read()).transpose()?.flatten();
    Ok(LoadedList::of(datastores.project, &reader.table.opened.name, state.as_ref()).unwrap_or_default().files)
}

/// Returns notes on the files that have moved, and on those that wait for a flow.
fn move_files(datastores: &Datastores, table: &FileTable, readers: &[Reader]) -> Result<Vec<String>> {
    let folder = table.folder()?;
    let Some(archive) = folder.archive_of(&table.name) else { return Ok(vec![]) };
    let files = files_of(datastores, table)?;
    let mut waiting = BTreeMap::<&PathBuf, &str>::new();
    // Nothing is known of what a flow with a mistake reads.
    let datastore = table.opened.name.to_lowercase();
    let mut broken = datastores.project.flows.values().filter(|flow| !flow.mistakes.is_empty());
    if let Some(flow) = broken.find(|flow| flow.span.file.text.to_lowercase().contains(&datastore)) {
        waiting.extend(files.keys().map(|path| (path, flow.name.as_str())));
    }
    for reader in readers {
        let Some(their_folder) = reader.table.folder().ok().filter(|theirs| folder.may_overlap(theirs)) else {
            continue;
        };
        let theirs = match files_of(datastores, &reader.table) {
            // A server that does not answer has not said that the flow has no such file.
            Err(error) if their_folder.is_remote() && !error.is_mistake() => return Err(error),
            theirs => theirs.unwrap_or_default(),
        };
        let shared = files.keys().filter_map(|path| Some((path, theirs.get(path)?))).collect_vec();
        let loaded = if shared.is_empty() { LoadedFiles::new() } else { loaded_by(datastores, reader)? };
        for (path, file) in shared {
            if !has_loaded(&loaded, file)? {
                waiting.insert(path, &reader.flow.name);
            }
        }
    }
    let ready = files.iter().filter(|(path, _)| !waiting.contains_key(path)).map(|(_, file)| file);
    let moved = folder.archive(&ready.sorted_by_key(|file| &file.shown).collect_vec(), archive)?;
    let counted = |count: usize| format!("{count} {}", if count == 1 { "file" } else { "files" });
    let left = waiting.into_values().counts().into_iter().sorted();
    let left = left.map(|(flow, count)| format!("left {} for `{flow}`", counted(count)));
    Ok((moved > 0).then(|| format!("moved {} to {archive}", counted(moved))).into_iter().chain(left).collect())
}

//! `delta: files`: only the files that the target has not loaded are read.
//!
//! The list of loaded files commits with the rows. Unlike other state it is no cache, since under `append` nothing else
//! keeps a file from being loaded twice. So it outlasts an edit of the flow, and is held against the folder while the
//! flow is planned, under the target's lock. The plan then reads no other file.

use std::collections::BTreeSet;
use std::fmt;

use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{Changed, KeyCollector, Keys};
use super::request::DeltaRequest;
use crate::error::{Error, Result};
use crate::place::Statement;
use crate::state::Position;
use crate::state::position::{FileLists, LoadedFile, LoadedFiles};
use crate::store::file::{Located, check_unchanged};

/// Whether the list has the file with the very bytes that it has now.
pub fn has_loaded(loaded: &LoadedFiles, file: &Located) -> Result<bool> {
    let Some(known) = loaded.get(&file.shown) else { return Ok(false) };
    Ok(!known.stamp.is_empty() && known.stamp == file.stamp()? || known.checksum == file.checksum()?)
}

/// What is known of a target and its folder.
pub struct FileRequest {
    pub datastore: String,
    /// The files that the plan would read. Some that are loaded may have been left out already.
    pub files: Vec<Located>,
    pub in_folder: Vec<Located>,
    pub loaded: LoadedFiles,
    pub of_other_folders: FileLists,
    /// The files that the table's rows name, if the list has been lost.
    pub named_by_rows: BTreeSet<String>,
    /// Whether the result has each row's file in a column.
    pub names_rows: bool,
    /// Whether loading a file again would repeat its rows.
    pub appends: bool,
    pub replaces_resent: bool,
    /// Whether the loaded files are read too.
    pub rereads: bool,
    /// Whether the table must be created or altered, even if there is no file to read.
    pub changes_table: bool,
}

pub struct NewFiles {
    /// The files to read.
    pub unread: Vec<Located>,
    /// Those of them whose earlier rows must be deleted first.
    pub resent: Vec<String>,
    /// The files whose rows the table has, though the list lacks them.
    adopted: Vec<Located>,
    request: FileRequest,
}

fn changed_since_loaded(file: &Located, could_be_replaced: bool) -> Error {
    let hint = match could_be_replaced {
        true => "its rows were loaded without the `file_column`: delete them yourself, and give the file a new name",
        false => {
            "give it a new name to append its rows too, or take it away; \
             with a `file_column`, `resent: replace` under the datastore's `tables:` replaces its earlier rows"
        }
    };
    file.blame("the file has changed since it was loaded, so appending it could repeat rows").hint(hint)
}

impl FileRequest {
    /// A file that has only been touched or copied gets its new stamp, so that no later run need read it.
    fn renew_stamps(&mut self) -> Result<()> {
        for file in &self.in_folder {
            // The stamp comes first, so that a write during the checksum is noticed by the next run.
            let stamp = file.stamp()?;
            if has_loaded(&self.loaded, file)? {
                self.loaded.entry(file.shown.clone()).and_modify(|known| known.stamp = stamp);
            }
        }
        Ok(())
    }

    /// Fails if the rows of another folder's file have this one's name too.
    fn resent(&self, file: &Located) -> Result<String> {
        match self.of_other_folders.iter().find(|(_, files)| files.contains_key(&file.shown)) {
            Some((other, _)) => Err(file
                .blame(format!(
                    "the file has changed, and its rows cannot be told from those of its namesake in `{other}`"
                ))
                .hint("delete its rows yourself, and give the file a new name")),
            None => Ok(file.shown.clone()),
        }
    }
}

impl NewFiles {
    pub fn find(mut request: FileRequest) -> Result<NewFiles> {
        request.renew_stamps()?;
        let mut unread = Vec::new();
        let mut resent = Vec::new();
        let mut adopted = Vec::new();
        for file in std::mem::take(&mut request.files) {
            match request.loaded.get(&file.shown) {
                _ if !request.rereads && has_loaded(&request.loaded, &file)? => continue,
                _ if !request.appends => {}
                Some(known) if request.replaces_resent && known.has_named_rows => resent.push(request.resent(&file)?),
                Some(_) => return Err(changed_since_loaded(&file, request.replaces_resent)),
                None if !request.named_by_rows.contains(&file.shown) => {}
                None if request.replaces_resent => resent.push(file.shown.clone()),
                None => {
                    adopted.push(file);
                    continue;
                }
            }
            unread.push(file);
        }
        // A file that is no longer there may yet be sent again. No checksum is empty, so it then counts as changed.
        for name in std::mem::take(&mut request.named_by_rows) {
            let unknown = LoadedFile { checksum: String::new(), stamp: String::new(), has_named_rows: true };
            request.loaded.entry(name).or_insert(unknown);
        }
        Ok(NewFiles { unread, resent, adopted, request })
    }
}

impl ChangeDetector for NewFiles {
    /// It keeps nothing that an edit of the flow would outdate.
    fn memory(&self) -> Memory {
        Memory::Nothing
    }

    fn fingerprint(&self, _request: &DeltaRequest) -> Result<String> {
        Ok("files".into())
    }

    fn statements(&self, _saved: Option<&Position>, _context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        Ok(Default::default())
    }

    fn changed(&mut self, _saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        match self.unread.is_empty() && !self.request.changes_table {
            true => KeyCollector::new(context.key.clone()).finish_however_many(),
            false => Ok(Changed::EVERYTHING),
        }
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        let mut loaded = self.request.loaded.clone();
        for file in Located::for_checksums(self.unread.iter().chain(&self.adopted)) {
            let stamp = file.stamp()?;
            let checksum = file.checksum()?;
            loaded.insert(file.shown.clone(), LoadedFile { checksum, stamp, has_named_rows: self.request.names_rows });
        }
        check_unchanged(&self.unread)?;
        check_unchanged(&self.adopted)?;
        let mut lists = self.request.of_other_folders.clone();
        lists.insert(self.request.datastore.clone(), loaded);
        Ok(Position { files: Some(lists), ..Position::default() })
    }
}

impl fmt::Display for NewFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "files: {} to read", self.unread.len())?;
        if self.resent.is_empty() { Ok(()) } else { write!(f, ", of which {} resent", self.resent.len()) }
    }
}

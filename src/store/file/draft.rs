//! The next version of a target's file. Foreseeable failures come while it is written, before any database commits.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::remote::RemoteDraft;
use crate::error::{Error, Result};

/// A temporary file that replaces the target's file only at `commit`.
pub enum Draft {
    Local(LocalDraft),
    Remote(RemoteDraft),
}

impl Draft {
    pub(super) fn output(&self) -> Result<File> {
        match self {
            Draft::Local(draft) => draft.output(),
            Draft::Remote(draft) => draft.output(),
        }
    }

    /// Flushes or sends the draft. Call this once all rows are written, since a full disk may show only now.
    pub fn save(&mut self) -> Result<()> {
        match self {
            Draft::Local(draft) => draft.save(),
            Draft::Remote(draft) => draft.save(),
        }
    }

    pub fn commit(self) -> Result<()> {
        match self {
            Draft::Local(draft) => draft.commit(),
            Draft::Remote(draft) => draft.commit(),
        }
    }
}

pub struct LocalDraft {
    file: NamedTempFile,
    path: PathBuf,
}

fn about(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::run(format!("cannot write {}: {error}", path.display()))
}

/// Returns the metadata of the file that a target would replace, if there is one.
pub fn existing(path: &Path) -> Result<Option<Metadata>> {
    match path.metadata() {
        Ok(facts) if facts.is_file() => Ok(Some(facts)),
        Ok(facts) => {
            let what = if facts.is_dir() { "a folder" } else { "not an ordinary file" };
            Err(Error::run(format!("cannot write {}: it is {what}", path.display()))
                .hint("remove it, or give the target another name"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(about(path)(error)),
    }
}

/// Returns why `new` could not be renamed over `old`, although it could be created in `folder`.
#[cfg(unix)]
fn obstacle(old: &Metadata, new: &Metadata, folder: &Metadata) -> Option<&'static str> {
    use std::os::unix::fs::MetadataExt;
    const STICKY: u32 = 0o1000;
    const ROOT: u32 = 0;
    let is_protected = folder.mode() & STICKY != 0 && ![ROOT, old.uid(), folder.uid()].contains(&new.uid());
    is_protected.then_some("it is another user's, in a folder where only its owner may replace it")
}

#[cfg(not(unix))]
fn obstacle(old: &Metadata, _: &Metadata, _: &Metadata) -> Option<&'static str> {
    old.permissions().readonly().then_some("it is read-only")
}

impl LocalDraft {
    /// Starts a draft. The caller holds the folder's lock, so any older draft is from a killed run and is removed.
    pub(super) fn create(path: PathBuf) -> Result<LocalDraft> {
        let folder = path.parent().unwrap_or(&path);
        let name = format!(".{}.downflow", path.file_name().unwrap_or_default().to_string_lossy());
        _ = std::fs::remove_file(folder.join(&name));
        let created =
            tempfile::Builder::new().prefix(&name).rand_bytes(0).make_in(folder, |path| File::create_new(path));
        let file = created.map_err(about(&path))?;
        if let Some(old) = existing(&path)? {
            if let Some(obstacle) = obstacle(&old, &file.as_file().metadata()?, &folder.metadata()?) {
                return Err(Error::run(format!("cannot write {}: {obstacle}", path.display())));
            }
            file.as_file().set_permissions(old.permissions()).map_err(about(&path))?;
        }
        Ok(LocalDraft { file, path })
    }

    fn output(&self) -> Result<File> {
        self.file.as_file().try_clone().map_err(about(&self.path))
    }

    fn save(&self) -> Result<()> {
        self.file.as_file().sync_all().map_err(about(&self.path))?;
        existing(&self.path).map(drop)
    }

    /// Gives the finished draft another name, under which it outlasts this process.
    pub(super) fn keep_as(self, path: &Path) -> Result<()> {
        self.file.persist(path).map(drop).map_err(|failure| about(&self.path)(failure.error))
    }

    fn commit(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).map_err(|failure| about(&self.path)(failure.error))
    }
}

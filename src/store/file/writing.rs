//! Writes targets as files in a folder.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::remote::server::Replaces;
use super::sheet::SheetRows;
use super::{Depth, Draft, Files, Footer, Format, Located, csv, fixed, json, parquet, paths, workbook};
use crate::error::{Error, Fault, Result};
use crate::plan::catalog::TableName;
use crate::store::{FileWriter, Writer};
use crate::value::Column;

/// Returns the local folder that is locked for a remote one.
///
/// That keeps only this machine's runs apart. Against the others, a draft says which version it may replace.
fn stand_in(url: &Path) -> PathBuf {
    let hash = |text: &[u8]| format!("{:016x}", xxh3_64(text));
    let user = hash(whoami::username().unwrap_or_default().as_bytes());
    std::env::temp_dir().join(format!("downflow-locks-{user}")).join(hash(url.as_os_str().as_encoded_bytes()))
}

/// Waits until no other run writes in the folder, which may be a URL. The lock lasts until the returned file is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let is_url = folder.is_relative() && folder.to_string_lossy().contains("://");
    let local = if is_url { stand_in(folder) } else { folder.into() };
    let opened = std::fs::create_dir_all(&local).and_then(|()| File::open(&local));
    let locked = opened.and_then(|opened| {
        if opened.try_lock().is_err() {
            wait_for_lock(&opened, folder)?;
        }
        Ok(opened)
    });
    locked.map_err(|error| Error::run(format!("{}: {error}", local.display())))
}

/// Tells the user if the wait is not over in a moment.
fn wait_for_lock(opened: &File, folder: &Path) -> std::io::Result<()> {
    const PAUSE: Duration = Duration::from_millis(50);
    const SILENT_TRIES: usize = 60;
    for _ in 0..SILENT_TRIES {
        std::thread::sleep(PAUSE);
        if opened.try_lock().is_ok() {
            return Ok(());
        }
    }
    crate::activity::waiting_for(format!("another run that writes in {}", folder.display()));
    opened.lock()
}

impl FileWriter for Files {
    fn target_path(&self, name: &TableName) -> Result<PathBuf> {
        let options = self.options(name);
        let path = &options.path;
        paths::check_inside(path)?;
        if path.contains(['*', '?']) {
            return Err(Error::project(format!("`{path}` is a pattern, but a target is one file")));
        }
        options.format_of(path.as_ref())?;
        let only_for_reading = [
            ("a footer", options.skip_footer.is_some_and(|footer| footer != Footer::Rows(0))),
            ("`escape: backslash`", options.escapes_with_backslash),
            ("`subtotals: skip`", options.skips_subtotals == Some(true)),
            ("a `file_column`", options.file_column.is_some()),
            ("an `archive`", options.archive.is_some()),
            ("`bad_rows`", options.bad_rows.is_some()),
        ];
        match only_for_reading.iter().find(|(_, is_set)| *is_set) {
            Some((what, _)) => Err(Error::project(format!("{path}: a target cannot have {what}"))
                .hint("name the file twice under `tables:`, once to write it and once to read it")),
            None => Ok(self.folder.real_path_of(path)),
        }
    }

    fn has_target(&self, name: &TableName) -> Result<bool> {
        let found = self.target_file(name)?;
        self.planned.borrow_mut().insert(self.options(name).path, found.as_ref().map(|file| file.version.clone()));
        Ok(found.is_some_and(|file| self.can_be_extended(name, &file)))
    }

    fn count_rows(&self, name: &TableName) -> Result<u64> {
        let files = self.locate(name)?;
        match self.options(name).format_of(&self.target_path(name)?)? {
            _ if files.is_empty() => Ok(0),
            Format::Parquet => parquet::describe(&files).map(|(_, rows)| rows),
            _ => Ok(self.survey(name, &files, Depth::EveryRow)?.rows),
        }
    }

    fn draft(&self, name: &TableName, columns: &[Column], append: bool) -> Result<(Draft, Box<dyn Writer>)> {
        let path = self.options(name).path;
        let found = if append { self.target_file(name)? } else { self.target_path(name).map(|_| None)? };
        let version = found.as_ref().map(|file| file.version.clone());
        let planned = self.planned.borrow().get(&path).cloned().filter(|_| append && self.is_remote());
        // The plan's columns are those of the file as it was.
        if planned.is_some_and(|planned| !Replaces::only(planned).allows(version.as_ref())) {
            return Err(Error::run(format!("{path} has just been written by another run or program"))
                .without_values()
                .blame(Fault::Transient));
        }
        let draft = self.folder.draft(&path, if append { Replaces::only(version) } else { Replaces::Anything })?;
        let earlier = found.filter(|file| self.can_be_extended(name, file));
        let writer = self.writer(name, draft.output()?, columns, earlier.as_ref());
        Ok((draft, writer.map_err(|error| earlier.iter().fold(error, |error, file| file.explain(error)))?))
    }
}

impl Files {
    fn target_file(&self, name: &TableName) -> Result<Option<Located>> {
        self.target_path(name)?;
        self.folder.replaced_file(&self.options(name).path)
    }

    /// JSON without rows has no columns either, and so nothing to go on from.
    fn can_be_extended(&self, name: &TableName, file: &Located) -> bool {
        let options = self.options(name);
        let has_no_row =
            || json::Objects::open(file, &options).and_then(|mut rows| rows.advance()).is_ok_and(|has| !has);
        !(options.records.is_empty() && options.format_of(&file.path).is_ok_and(Format::is_json) && has_no_row())
    }

    fn writer(
        &self,
        name: &TableName,
        out: File,
        columns: &[Column],
        earlier: Option<&Located>,
    ) -> Result<Box<dyn Writer>> {
        let options = self.options(name);
        let survey = |earlier| self.survey(name, std::slice::from_ref(earlier), Depth::EveryRow);
        match (options.format_of(options.path.as_ref())?, earlier) {
            (Format::Parquet, earlier) => parquet::writer(out, columns, earlier),
            (Format::Workbook, earlier) => workbook::writer(out, columns, earlier, &options),
            (Format::JsonLines | Format::Json, earlier) => json::writer(out, columns, earlier, &options),
            (Format::FixedWidth, None) => fixed::writer(out, columns, None, &options),
            (Format::FixedWidth, Some(earlier)) => {
                fixed::writer(out, columns, Some((earlier, &*survey(earlier)?)), &options)
            }
            (Format::Csv, None) => csv::create(out, columns, &options),
            (Format::Csv, Some(earlier)) => csv::extend(out, earlier, &*survey(earlier)?, columns, &options),
        }
    }
}

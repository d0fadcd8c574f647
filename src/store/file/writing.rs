//! Writes targets as files in a folder.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sheet::SheetRows;
use super::{Depth, Draft, Files, Footer, Format, Located, csv, draft, fixed, json, parquet, paths, workbook};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;
use crate::store::{FileWriter, Writer, real_path};
use crate::value::Column;

/// Waits until no other run writes in the folder. The lock lasts until the returned file is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let opened = std::fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let locked = opened.and_then(|opened| {
        if opened.try_lock().is_err() {
            wait_for_lock(&opened, folder)?;
        }
        Ok(opened)
    });
    locked.map_err(|error| Error::run(format!("{}: {error}", folder.display())))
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
            None => Ok(real_path(&self.folder.join(path))),
        }
    }

    fn has_target(&self, name: &TableName) -> Result<bool> {
        let path = self.target_path(name)?;
        let options = self.options(name);
        // JSON without rows has no columns either, and so nothing to go on from.
        let is_empty_json = || {
            let file = Located::new(path.clone(), options.path.clone());
            options.format_of(&path).is_ok_and(Format::is_json)
                && file.and_then(|file| json::Objects::open(&file, &options)?.advance()).is_ok_and(|has_row| !has_row)
        };
        Ok(draft::existing(&path)?.is_some() && !(options.records.is_empty() && is_empty_json()))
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
        let options = self.options(name);
        let draft = Draft::create(self.target_path(name)?)?;
        let out = draft.output()?;
        let earlier = if append && self.has_target(name)? { self.locate(name)?.pop() } else { None };
        let survey = |earlier| self.survey(name, std::slice::from_ref(earlier), Depth::EveryRow);
        let writer = match (options.format_of(options.path.as_ref())?, &earlier) {
            (Format::Parquet, earlier) => parquet::writer(out, columns, earlier.as_ref())?,
            (Format::Workbook, earlier) => workbook::writer(out, columns, earlier.as_ref(), &options)?,
            (Format::JsonLines | Format::Json, earlier) => json::writer(out, columns, earlier.as_ref(), &options)?,
            (Format::FixedWidth, None) => fixed::writer(out, columns, None, &options)?,
            (Format::FixedWidth, Some(earlier)) => {
                fixed::writer(out, columns, Some((earlier, &*survey(earlier)?)), &options)?
            }
            (Format::Csv, None) => csv::create(out, columns, &options)?,
            (Format::Csv, Some(earlier)) => csv::extend(out, earlier, &*survey(earlier)?, columns, &options)?,
        };
        Ok((draft, writer))
    }
}

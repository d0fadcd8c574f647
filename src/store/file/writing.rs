//! Writes targets as files in a folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Depth, Draft, Files, Format, csv, draft, parquet, paths};
use crate::error::{Error, Result};
use crate::plan::catalog::TableName;
use crate::store::{FileWriter, Writer, real_path};
use crate::value::Column;

/// Waits until no other run writes in the folder. The lock lasts until the returned file is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let opened = std::fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let locked = opened.and_then(|folder| folder.lock().map(|()| folder));
    locked.map_err(|error| Error::run(format!("{}: {error}", folder.display())))
}

impl FileWriter for Files {
    fn target_path(&self, name: &TableName) -> Result<PathBuf> {
        let options = self.options(name);
        let path = &options.path;
        paths::check_inside(path)?;
        if path.contains(['*', '?']) {
            return Err(Error::project(format!("`{path}` is a pattern, but a target is one file")));
        }
        match options.format_of(path.as_ref())? {
            _ if options.skip_footer > Some(0) => Err(Error::project(format!("{path}: a target cannot have a footer"))),
            _ if options.escapes_with_backslash => {
                Err(Error::project(format!("{path}: a target cannot have `escape: backslash`")))
            }
            Format::Csv | Format::Parquet => Ok(real_path(&self.folder.join(path))),
            _ => Err(Error::project(format!("{path}: downflow reads this format, but does not write it"))
                .hint("write CSV or Parquet; `spreadsheet_safe: true` suits CSV that is opened in Excel")),
        }
    }

    fn has_target(&self, name: &TableName) -> Result<bool> {
        Ok(draft::existing(&self.target_path(name)?)?.is_some())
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
        let writer = match (options.format_of(options.path.as_ref())?, earlier) {
            (Format::Parquet, earlier) => parquet::writer(out, columns, earlier.as_ref())?,
            (_, None) => csv::create(out, columns, &options)?,
            (_, Some(earlier)) => csv::extend(
                out,
                &earlier,
                &*self.survey(name, std::slice::from_ref(&earlier), Depth::EveryRow)?,
                columns,
                &options,
            )?,
        };
        Ok((draft, writer))
    }
}

//! Finds the local files that a name or a pattern stands for.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Located, folders};
use crate::error::{Error, Result};

/// Returns the file of exactly that name in the folder, or else those that the name matches as a pattern.
pub fn find(folder: &Path, wanted: &str) -> Result<Vec<Located>> {
    let plain = folder.join(wanted);
    if plain.is_file() {
        return Ok(vec![Located::new(plain, wanted.into())?]);
    }
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(wanted);
    let matching = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), matching)
        .map_err(|error| Error::project(format!("{wanted}: {error}")))?;
    let found: Vec<PathBuf> = found.try_collect().map_err(|error: glob::GlobError| Error::run(error.to_string()))?;
    let locate = |path: PathBuf| {
        let without_dot = folder.strip_prefix(".").unwrap_or(folder);
        let inside = path.strip_prefix(folder).or(path.strip_prefix(without_dot));
        let shown = inside.unwrap_or(&path).display().to_string();
        Located::new(path, shown)
    };
    found.into_iter().filter(|path| path.is_file() && is_data(path)).map(locate).collect()
}

/// Whether a pattern takes the file. Excel keeps a lock beside a workbook that is open.
pub fn is_data(path: &Path) -> bool {
    let is_lock = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("~$"));
    !is_lock && !folders::is_bookkeeping(path)
}

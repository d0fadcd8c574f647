//! Keeps the names of files inside their datastore's folder.

use std::path::{Component, Path};

use crate::error::{Error, Result};

pub fn leads_out(path: &str) -> bool {
    Path::new(path).components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(super) fn check_inside(path: &str) -> Result<()> {
    if leads_out(path) {
        return Err(Error::project(format!("`{path}` leads out of the datastore's folder"))
            .hint("give the other folder a datastore of its own"));
    }
    Ok(())
}

/// Fails unless a source table's name is safe in a file's name. Anyone who can create a table controls that name.
pub fn check_table_name(name: &str) -> Result<()> {
    if name.is_empty() || name.starts_with('.') || name.contains(['/', '\\', '*', '?', '\0']) {
        return Err(Error::run(format!("the table {name:?} cannot give its name to a file"))
            .hint("leave it out of the pattern with `except`, and give it a target of its own"));
    }
    Ok(())
}

/// Whether a pattern matches a file. Leading folders that both share are taken literally, even with wildcards.
pub fn pattern_takes(pattern: &str, file: &str) -> bool {
    let mut pattern = Path::new(pattern).components();
    let mut file = Path::new(file).components();
    while pattern.clone().next().is_some_and(|part| Some(part) == file.clone().next()) {
        pattern.next();
        file.next();
    }
    glob::Pattern::new(&pattern.as_path().to_string_lossy()).is_ok_and(|pattern| pattern.matches_path(file.as_path()))
}

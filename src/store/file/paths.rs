//! Keeps the names of files inside their datastore's folder.

use std::ops::Range;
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

/// Whether the path lies in this subfolder, or is that very file. Both start from the same folder.
pub(super) fn is_within(path: &str, other: &str) -> bool {
    let parts = |path| Path::new(path).components().filter(|part| *part != Component::CurDir).collect::<Vec<_>>();
    parts(path).starts_with(&parts(other))
}

/// Finds each `$name` in a file's name, with the bytes that it takes. The longest of `names` that fits is meant, so that
/// `$year_$month.csv` holds two.
pub fn variables_in<'n>(path: &str, names: &[&'n str]) -> Vec<(Range<usize>, &'n str)> {
    let variable = |(dollar, _)| {
        let rest: &str = &path[dollar + 1..];
        let fits = |name: &&&str| {
            let is_whole = |after: &str| !after.starts_with(char::is_alphanumeric);
            rest.split_at_checked(name.len())
                .is_some_and(|(start, after)| start.eq_ignore_ascii_case(name) && is_whole(after))
        };
        names.iter().filter(fits).max_by_key(|name| name.len()).map(|name| (dollar..dollar + 1 + name.len(), *name))
    };
    path.match_indices('$').filter_map(variable).collect()
}

/// Returns the pattern that takes a file's name whatever these variables are.
pub(super) fn with_wildcards(path: &str, names: &[&str]) -> String {
    let mut pattern = path.to_owned();
    for (range, _) in variables_in(path, names).into_iter().rev() {
        // Two stars in a row would stand for folders.
        let is_beside_star = pattern[..range.start].ends_with('*') || pattern[range.end..].starts_with('*');
        pattern.replace_range(range, if is_beside_star { "" } else { "*" });
    }
    pattern
}

/// Fails unless a variable's value names no other folder, no hidden file and no pattern.
pub(super) fn check_variable(name: &str, value: &str) -> Result<()> {
    let is_unsafe = |character: char| character.is_control() || "/\\*?[".contains(character);
    if value.is_empty() || value.starts_with('.') || value.contains(is_unsafe) {
        return Err(Error::project(format!("the value of `${name}` cannot stand in a file's name"))
            .hint("it must not be empty, start with a dot, or hold `/`, `\\`, `*`, `?` or `[`"));
    }
    Ok(())
}

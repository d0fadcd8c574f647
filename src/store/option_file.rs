//! Files of `NAME=VALUE` lines under `[GROUP]` headings: libpq's services, and MySQL's option files.

use std::path::Path;

use crate::error::{Error, Result};

pub struct Entry {
    pub name: String,
    /// The value is `None` for a line that has only a name.
    pub value: Option<String>,
    /// The file and the line. Messages show this in place of the text, which may be a password.
    pub place: String,
}

/// Returns the group's entries in their order, or `None` if the file has no such group.
pub fn group(file: &Path, wanted: &str) -> Result<Option<Vec<Entry>>> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| Error::run(format!("cannot read {}: {error}", file.display())))?;
    let mut entries = None::<Vec<Entry>>;
    let mut is_inside = false;
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let place = format!("{}:{}", file.display(), index + 1);
        if line.starts_with('!') {
            return Err(Error::project(format!("{place}: downflow does not follow `!include`"))
                .hint("name the file that holds the options"));
        }
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = heading == wanted;
            if is_inside {
                entries.get_or_insert_default();
            }
        } else if is_inside && !line.is_empty() && !line.starts_with(['#', ';']) {
            let (name, value) = line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value)));
            let entry = Entry { name: name.trim().into(), value: value.map(|value| value.trim().into()), place };
            entries.get_or_insert_default().push(entry);
        }
    }
    Ok(entries)
}

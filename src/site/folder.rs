//! The site's folder. No file that downflow did not write is replaced or removed.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub const INDEX: &str = "index.html";
/// The tag that `page.html` puts in every page, by which downflow knows its own pages.
const MARK: &str = r#"<meta name="generator" content="downflow">"#;
const LONGEST_STEM: usize = 80;

/// Returns a file name that is safe in a URL and on any file system. A hash keeps altered names apart.
pub fn page_name(name: &str) -> String {
    let is_safe = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let safe = |character: char| if is_safe(character) { character.to_ascii_lowercase() } else { '_' };
    let stem: String = name.chars().map(safe).take(LONGEST_STEM).collect();
    if stem == name && !stem.starts_with('.') {
        return format!("{stem}.html");
    }
    format!("{}~{:012x}.html", stem.trim_start_matches('.'), xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 16)
}

pub struct Folder<'a> {
    root: &'a Path,
    written: HashSet<PathBuf>,
}

fn is_our_page(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|html| html.contains(MARK))
}

fn about(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Error::from(error).context(path.display())
}

impl<'a> Folder<'a> {
    pub fn open(root: &'a Path) -> Result<Folder<'a>> {
        let taken =
            [INDEX, "assets", "flow", "table"].map(|name| root.join(name)).into_iter().find(|path| path.exists());
        match taken.filter(|_| !is_our_page(&root.join(INDEX))) {
            Some(taken) => Err(Error::project(format!("{} exists, and downflow did not write it", taken.display()))
                .hint("give --out a folder of its own")),
            None => Ok(Folder { root, written: HashSet::new() }),
        }
    }

    pub fn write(&mut self, name: &str, text: &str) -> Result<()> {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.root)).map_err(about(&path))?;
        fs::write(&path, text).map_err(about(&path))?;
        self.written.insert(path);
        Ok(())
    }

    /// Removes downflow's pages that were not written this time, since their flows and tables are gone.
    pub fn remove_other_pages(&self, folders: &[&str]) -> Result<()> {
        let entries = folders.iter().flat_map(|folder| self.root.join(folder).read_dir()).flatten().flatten();
        let mut stale =
            entries.map(|entry| entry.path()).filter(|path| !self.written.contains(path) && is_our_page(path));
        stale.try_for_each(|path| fs::remove_file(&path).map_err(about(&path)))
    }
}

//! What git knows of the project's folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Error, Result};

/// Runs git in the folder, and returns what it prints.
fn ask(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| Error::project(format!("git cannot be run: {error}")))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Error::project(format!("git says: {}", complaint.lines().next().unwrap_or("no"))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn commit_named(folder: &Path, revision: &str) -> Result<String> {
    let named = ask(folder, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])?;
    Ok(named.trim().into())
}

/// Returns the commit that is checked out, if the folder is in a repository and git is installed.
pub fn commit(folder: &Path) -> Option<String> {
    folder.canonicalize().ok()?.ancestors().find(|above| above.join(".git").exists())?;
    commit_named(folder, "HEAD").ok()
}

/// Lists the files in the folder that differ from a revision, or are new since, by their paths from the folder.
pub fn changed_files(folder: &Path, revision: &str) -> Result<Vec<PathBuf>> {
    let commit = commit_named(folder, revision).map_err(|error| {
        error.hint(
            "name a branch, tag or commit of the project's repository; a shallow clone may have to fetch it first",
        )
    })?;
    let tracked = ask(folder, &["diff", "--name-only", "--relative", "--no-renames", "-z", &commit, "--"])?;
    let untracked = ask(folder, &["ls-files", "--others", "--exclude-standard", "-z"])?;
    Ok([tracked, untracked].iter().flat_map(|listed| listed.split_terminator('\0')).map(PathBuf::from).collect())
}

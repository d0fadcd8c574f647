//! What git knows of the project's folder.

use std::path::Path;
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

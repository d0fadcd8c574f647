//! `downflow init`: writes the example project.

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;

use super::editor::FileKind;
use super::output;
use crate::error::{Error, Result};

macro_rules! example {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../../examples/shop/", $path)))),*]
    };
}

const FILES: [(&str, &str); 6] = example!(
    "downflow.yaml",
    "flows/customers.yaml",
    "flows/orders.yaml",
    "flows/revenue.yaml",
    "data/customers.csv",
    "data/orders.csv"
);

/// Writes the files and returns their paths, or fails if one exists. `ignored` fills a missing `.gitignore`.
pub fn write_project(
    folder: &Path,
    files: &[(impl AsRef<str>, impl AsRef<str>)],
    ignored: &str,
) -> Result<Vec<String>> {
    let mut files: Vec<_> = files.iter().map(|(path, text)| (path.as_ref(), text.as_ref())).collect();
    if let Some((taken, _)) = files.iter().find(|(path, _)| folder.join(path).exists()) {
        let message = format!("{} already exists", folder.join(taken).display());
        return Err(Error::project(message).hint("name a new folder"));
    }
    files.extend(Some((".gitignore", ignored)).filter(|(path, _)| !folder.join(path).exists()));
    for (name, text) in &files {
        let path = folder.join(name);
        let written =
            std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| std::fs::write(&path, text));
        written.map_err(|error| Error::from(error).context(path.display()))?;
    }
    Ok(files.into_iter().map(|(path, _)| path.into()).collect())
}

/// Returns the example's files. Each YAML file names its schema, and VS Code's settings cover new flows too.
fn files(folder: &Path) -> Vec<(&'static str, String)> {
    let project = FileKind::Project.schema_path();
    let flow = FileKind::Flow.schema_path();
    let wired = FILES.map(|(path, text)| match path {
        crate::project::CONFIG_FILE => (path, format!("# yaml-language-server: $schema={project}\n{text}")),
        _ if path.starts_with("flows/") => (path, format!("# yaml-language-server: $schema=../{flow}\n{text}")),
        _ => (path, text.into()),
    });
    let schemas = [FileKind::Project, FileKind::Flow].map(|kind| (kind.schema_path(), kind.schema() + "\n"));
    let settings = json!({"yaml.schemas": {format!("./{flow}"): "flows/**/*.yaml"}});
    let settings =
        Some((".vscode/settings.json", format!("{settings:#}\n"))).filter(|(path, _)| !folder.join(path).exists());
    wired.into_iter().chain(schemas).chain(settings).collect()
}

pub fn init(folder: &Path, json: bool) -> Result<ExitCode> {
    let files = write_project(folder, &files(folder), ".env\nwarehouse.db\n")?;
    if json {
        output::json(&json!({"folder": folder.to_string_lossy(), "files": files}));
    }
    let shown =
        folder.strip_prefix(".").ok().filter(|inside| !inside.as_os_str().is_empty()).unwrap_or(folder).display();
    output::note(format!("Wrote a project in {shown}. Load it with: downflow -C {shown} run"));
    Ok(ExitCode::SUCCESS)
}

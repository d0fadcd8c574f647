//! `downflow import`.

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;

use super::{init, output};
use crate::error::Result;
use crate::import::{self, REPORT_FILE, ScriptDialect};

pub fn import(file: &Path, folder: &Path, dialect: Option<ScriptDialect>, json: bool) -> Result<ExitCode> {
    let draft = import::convert(file, dialect)?;
    let files = init::write_project(folder, &draft.files()?, ".env\n")?;
    let unconverted = draft.unconverted();
    if json {
        let folder = folder.to_string_lossy();
        let flows = Vec::from_iter(draft.flows.keys());
        output::json(
            &json!({"folder": folder, "files": files, "flows": flows, "unconverted": unconverted, "notes": draft.notes}),
        );
    }
    unconverted.iter().for_each(|item| output::note(format!("not converted: {}", output::printable(item))));
    let flows = output::counted(draft.flows.len(), "flow");
    let things = output::counted(unconverted.len(), "thing");
    output::note(format!("Wrote {flows}, with {things} left to do. Read {} next.", folder.join(REPORT_FILE).display()));
    Ok(ExitCode::SUCCESS)
}

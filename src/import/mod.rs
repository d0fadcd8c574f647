//! Turns a SQL script or a Data Services export into a project. What cannot be converted is never left out silently.

mod draft;
mod export;
mod script;

use std::path::Path;

pub use draft::{DraftProject, REPORT_FILE};
pub use script::ScriptDialect;

use crate::error::{Error, Result};
use crate::project::read_text;

const LARGEST_FILE: u64 = 128 << 20;

pub fn convert(path: &Path, dialect: Option<ScriptDialect>) -> Result<DraftProject> {
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let text = read_text(path, &path.to_string_lossy(), LARGEST_FILE)?.replace("\r\n", "\n");
    let is_atl = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("atl"));
    let mut draft = match text.trim_start() {
        start if start.starts_with('<') => export::xml::read(start).map(|export| export::convert(&export)),
        start if is_atl || start.starts_with("#__AW_") => {
            export::atl::read(&text).map(|export| export::convert(&export))
        }
        _ => script::convert(
            &text,
            &path.file_stem().unwrap_or_default().to_string_lossy(),
            dialect.unwrap_or(ScriptDialect::Unsaid),
        ),
    }
    .map_err(|error| error.context(&file_name))?;
    if draft.flows.is_empty() {
        return Err(Error::project(format!("{file_name} holds nothing that would be a flow"))
            .hint("flows are made of dataflows, and of INSERT ... SELECT and CREATE TABLE ... AS; `--dialect` says whose SQL a script is"));
    }
    draft.source = file_name.into();
    Ok(draft)
}

//! The one list of kinds of target.

use super::file::FileTarget;
use super::file_changes::FileChanges;
use super::interface::Target;
use super::lake::LakeTarget;
use super::sql::{SqlTarget, ViewTarget};
use crate::compile::TargetPlan;
use crate::error::Result;
use crate::place::Executor;
use crate::project::Mode;

/// Opens a target, and writes nothing yet. `is_also_read` is set if the flow may read one of its own targets.
pub fn open<'a>(plan: &'a TargetPlan, executor: &'a Executor, is_also_read: bool) -> Result<Box<dyn Target + 'a>> {
    Ok(match plan.opened.store.file_writer() {
        Some(_) if let Some(folder) = plan.opened.store.folder().filter(|_| plan.target.mode == Mode::Changes) => {
            Box::new(FileChanges::new(plan, folder, executor))
        }
        Some(files) => Box::new(FileTarget::new(plan, files, executor)),
        None if let Some(lake) = plan.opened.store.lake() => Box::new(LakeTarget::new(plan, lake, executor)?),
        None if let Some(view) = &plan.view => Box::new(ViewTarget::new(plan, view, executor)?),
        None => Box::new(SqlTarget::new(plan, executor, is_also_read)?),
    })
}

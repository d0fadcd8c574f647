//! The files that a target has loaded, as its state lists them.

use crate::compile::Planner;
use crate::error::Result;
use crate::place;
use crate::plan::catalog::Table;
use crate::plan::{Expr, Field};
use crate::project::{Mode, Project, TargetConfig};
use crate::state::State;
use crate::state::position::{FileLists, LoadedFiles};
use crate::value::Type;

#[derive(Default)]
pub struct LoadedList {
    pub files: LoadedFiles,
    /// What further flows have loaded into the table from other folders.
    pub of_other_folders: FileLists,
}

/// A target's table and state as they are before the load.
pub struct StoredTarget<'a> {
    pub target: &'a TargetConfig,
    pub existing: Option<&'a Table>,
    pub state: Option<&'a State>,
}

impl LoadedList {
    /// Returns `None` if the state has no list. That of a datastore which is gone is taken for this one's former name.
    pub fn of(project: &Project, datastore: &str, state: Option<&State>) -> Option<LoadedList> {
        let url = |name: &str| project.datastores.get(name).map(|read| read.as_ref().ok().map(|it| &it.settings.url));
        let lists = state?.position.files.clone()?.into_iter();
        let (own, of_other_folders): (FileLists, FileLists) =
            lists.partition(|(name, _)| url(name).is_none() || url(name) == url(datastore));
        Some(LoadedList { files: own.into_values().flatten().collect(), of_other_folders })
    }

    /// Like `of`, but a table that has been dropped or emptied starts again with an empty list.
    pub(super) fn in_force(planner: &Planner, datastore: &str, stored: &StoredTarget) -> Result<Option<LoadedList>> {
        let project = planner.datastores.project;
        let Some(table) = stored.existing else { return Ok(Some(LoadedList::default())) };
        // Under `apply`, the files themselves may have deleted every row.
        let may_be_empty =
            stored.target.mode == Mode::Apply && stored.state.is_some_and(|state| state.describes(table));
        if !may_be_empty && project.dialect_override.is_none() {
            let any_row = table.scan().project([(Field::new("one", Type::BigInt), Expr::bigint(1))]).limit(1);
            if place::rows_in(planner.datastores, &table.datastore, any_row)?.is_empty() {
                return Ok(Some(LoadedList::default()));
            }
        }
        Ok(LoadedList::of(project, datastore, stored.state))
    }
}

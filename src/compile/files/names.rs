//! The files that a name stands for in this run: its variables get their values, and there may be none.

use itertools::Itertools;

use super::FileTable;
use super::readers::check_reader;
use crate::compile::{Planner, Variables, reads, schedule};
use crate::error::{Error, Result};
use crate::plan::catalog::Path;
use crate::project::{Flow, TargetConfig, Variable};
use crate::secret;
use crate::store::file::paths;
use crate::value::text;

impl<'a> Planner<'a> {
    /// Gives the variables in a file's name their values. For any other table, this does nothing.
    pub fn name_file(&'a self, path: &Path) -> Result<()> {
        let Some(table) = FileTable::at(self.datastores, path) else { return Ok(()) };
        let folder = table.folder()?;
        let names = Variables::names(self.datastores.project);
        for (_, name) in paths::variables_in(folder.written_path(&table.name), &names) {
            folder.set_variable(name, self.value_in_file_name(name)?)?;
        }
        if folder.options(&table.name).path != table.options.path {
            self.datastores.forget();
        }
        Ok(())
    }

    /// Returns `None` where a plan is only shown, and the value is not known yet.
    fn value_in_file_name(&'a self, name: &str) -> Result<Option<String>> {
        let is_secret = || Error::project(format!("`${name}` is secret, so it cannot stand in a file's name"));
        if let Ok((_, Variable::Secret(_))) = Variables::declared(self.datastores.project, name) {
            return Err(is_secret());
        }
        if !self.naming.borrow_mut().insert(name.into()) {
            return Err(Error::project(format!("the query of `${name}` needs its own value")));
        }
        let evaluated = self.value_of(name);
        self.naming.borrow_mut().remove(name);
        match evaluated? {
            (value, ty) if !value.is_null() => match text::format(&value, &ty)? {
                written if secret::is_in(&written) => Err(is_secret()),
                written => Ok(Some(written.into())),
            },
            _ if self.looks_ahead || self.variables.withholds_values => Ok(None),
            _ => Err(Error::run(format!("`${name}` is NULL, so it cannot stand in a file's name")).without_values()),
        }
    }

    /// Returns a warning if the target's file has a `$name` that is no variable.
    pub(in crate::compile) fn stray_dollar(&self, target: &TargetConfig) -> Option<Error> {
        let table = FileTable::at(self.datastores, &target.table.value)?;
        let written = table.folder().ok()?.written_path(&table.name);
        let known = paths::variables_in(written, &Variables::names(self.datastores.project)).len();
        let dollars = written.split('$').skip(1).filter(|rest| rest.starts_with(char::is_alphabetic)).count();
        let warning = Error::project(format!("a `$` in {written} starts no variable, and stays in the file's name"));
        (dollars > known).then(|| warning.at(&target.table.span).hint("declare it under `variables:` in downflow.yaml"))
    }

    /// Whether this is a table with `if_none: skip` that has no file.
    pub fn is_without_files(&'a self, path: &Path) -> Result<bool> {
        match FileTable::at(self.datastores, path).filter(|table| table.options.skips_if_none) {
            Some(table) => self.name_file(path).and_then(|()| Ok(table.folder()?.locate(&table.name)?.is_empty())),
            None => Ok(false),
        }
    }

    /// Says why the flow has nothing to do, if it has not. A flow with a mistake is never idle, so that it is reported.
    pub fn why_idle(&'a self, flow: &'a Flow) -> Option<String> {
        let mut folders = self.datastores.project.datastores.values().flatten();
        let may_be_idle = folders.any(|folder| folder.settings.files.values().any(|options| options.skips_if_none));
        may_be_idle.then(|| self.lacking_files(flow, &[])).flatten().map(|path| format!("{path} has no file"))
    }

    /// Finds a table without files that the flow reads, or that keeps a table which it reads from being created.
    fn lacking_files(&'a self, flow: &'a Flow, visited: &[&str]) -> Option<Path> {
        let datastores = self.datastores;
        let is_sound = flow.mistakes.is_empty()
            && flow.targets.iter().all(|target| check_reader(datastores, flow, target).is_ok());
        if !is_sound || visited.contains(&flow.name.as_str()) {
            return None;
        }
        let named = reads::named(datastores.project, flow);
        if let Some(own) = named.iter().find(|path| self.is_without_files(path).unwrap_or(false)) {
            return Some(own.clone());
        }
        let visited = [visited, &[flow.name.as_str()]].concat();
        named.iter().find_map(|path| {
            let writers = schedule::writers(datastores, path).into_iter();
            let lacking = writers.map(|(writer, _)| self.lacking_files(writer, &visited)).collect_vec();
            let first = lacking.into_iter().collect::<Option<Vec<_>>>()?.into_iter().next()?;
            let is_missing = datastores.resolve(path).and_then(|name| datastores.describe(&path.datastore, &name));
            is_missing.is_ok_and(|described| described.is_none()).then_some(first)
        })
    }
}

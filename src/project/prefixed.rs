//! Where tables are under an environment's `schema_prefix`. Without one, everything here leaves a name as it is.

use std::collections::HashMap;

use super::datastores::Datastores;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path};

/// PostgreSQL would cut a longer name short, and so might take two schemas for one.
const LONGEST_NAME: usize = 63;

impl Datastores<'_> {
    /// Returns the table of this name in the prefixed schema, or `None` if no prefix applies to its datastore.
    pub fn prefixed(&self, path: &Path) -> Result<Option<Path>> {
        let Some(prefix) = self.project.schema_prefix().filter(|_| self.project.has_schemas(&path.datastore)) else {
            return Ok(None);
        };
        let own = match &path.schema {
            Some(schema) => schema.clone(),
            None => {
                let found = self.resolve(path)?.schema.unwrap_or_default();
                let needs_no_quotes = self.get(&path.datastore)?.new_name(&Name::loose(&found)) == found
                    && !found.contains(|sign: char| sign.is_whitespace() || ".\"".contains(sign));
                Name { text: found, quoted: !needs_no_quotes }
            }
        };
        Ok(Some(Path { schema: Some(Name { text: format!("{prefix}{}", own.text), ..own }), ..path.clone() }))
    }

    /// Returns production's table for one of the environment's targets, if a prefix applies to it.
    pub fn unprefixed(&self, target: &Path) -> Option<Path> {
        let schema = target.schema.as_ref().filter(|_| self.project.has_schemas(&target.datastore))?;
        let text = schema.text.strip_prefix(self.project.schema_prefix()?)?.into();
        Some(Path { schema: Some(Name { text, quoted: schema.quoted }), ..target.clone() })
    }

    /// Returns where the environment loads a target.
    fn moved(&self, path: &Path) -> Result<Path> {
        let Some(environment) =
            self.project.chosen_environment.as_ref().filter(|chosen| chosen.schema_prefix.is_some())
        else {
            return Ok(path.clone());
        };
        match self.prefixed(path)? {
            Some(moved) if moved.schema.iter().any(|schema| schema.text.len() > LONGEST_NAME) => {
                Err(Error::project(format!("the schema of {moved} is longer than {LONGEST_NAME} bytes"))
                    .hint("choose a shorter `schema_prefix`"))
            }
            Some(moved) => Ok(moved),
            None if environment.relocated.contains(&path.datastore) => Ok(path.clone()),
            None => Err(Error::project(format!("{path} has no schema that `schema_prefix` could be put before")).hint(
                format!(
                    "give `{}` another URL under `datastores:` of the environment `{}`",
                    path.datastore, environment.name
                ),
            )),
        }
    }

    /// Returns where the environment loads each of production's targets. None may land in a schema of another.
    pub(super) fn places_in_environment(&self, targets: Vec<Path>) -> HashMap<Path, Result<Path>> {
        let place = |target: &Path| {
            let moved = self.moved(target)?;
            let is_production = |other: &&Path| {
                let schemas = other.schema.as_ref().zip(moved.schema.as_ref());
                other.datastore == moved.datastore && schemas.is_some_and(|(one, other)| one.folded() == other.folded())
            };
            match targets.iter().find(is_production).filter(|_| moved != *target) {
                Some(other) => Err(Error::project(format!("`schema_prefix` would put {target} beside {other}"))
                    .hint("choose a prefix that no schema of production starts with")),
                None => Ok(moved),
            }
        };
        targets.iter().map(|target| (target.clone(), place(target))).collect()
    }

    /// Returns the environment's own table for a name on the command line, which may have the prefix already.
    pub fn in_environment(&self, path: &Path) -> Result<Path> {
        let has_prefix = path.schema.as_ref().is_some_and(|schema| self.has_prefix(&schema.text));
        if has_prefix && self.project.has_schemas(&path.datastore) && self.is_target(path) {
            return Ok(path.clone());
        }
        self.moved(path)
    }

    fn has_prefix(&self, schema: &str) -> bool {
        self.project.schema_prefix().is_some_and(|prefix| schema.to_lowercase().starts_with(prefix))
    }

    /// Whether the environment's runs may write in this schema.
    pub fn is_own_schema(&self, datastore: &str, schema: &str) -> bool {
        match &self.project.chosen_environment {
            Some(environment) if environment.schema_prefix.is_some() => match self.project.has_schemas(datastore) {
                true => self.has_prefix(schema),
                false => environment.relocated.contains(datastore),
            },
            _ => true,
        }
    }

    fn is_target(&self, path: &Path) -> bool {
        let is_beside = |written: &Path| {
            let namesake = Path { name: path.name.clone(), ..written.clone() };
            let place = |path| self.table_identity(path).ok();
            namesake == *path || place(path).is_some_and(|found| Some(found) == place(&namesake))
        };
        self.project.flows.values().any(|flow| {
            let single = flow.writes.iter().map(|written| &written.value);
            let single = single.filter(|written| Name::loose(&written.name.text).matches(&path.name.text));
            let patterns = flow.patterns.iter().filter(|pattern| pattern.source_of(&path.name.text).is_some());
            single.chain(patterns.map(|pattern| &pattern.template.table.value)).any(is_beside)
        })
    }

    /// Returns the environment's own copy of a table that a flow reads, if some flow loads one. It need not exist yet.
    pub fn own_copy(&self, path: &Path) -> Option<Path> {
        self.prefixed(path).ok()?.filter(|copy| self.is_target(copy))
    }

    /// Returns the name under which the flows of this environment load a table that is read as `path`.
    pub fn as_loaded_here(&self, path: &Path) -> Path {
        self.own_copy(path).unwrap_or_else(|| path.clone())
    }

    /// Lists the environment's own copies of tables in the path's schema.
    pub(super) fn own_copies_beside(&self, path: &Path) -> Result<Vec<String>> {
        let Some(prefixed) = self.prefixed(path)? else { return Ok(vec![]) };
        let opened = self.get(&path.datastore)?;
        let schema = self.schemas(&prefixed)?.into_iter().next().unwrap_or_default();
        let is_copy = |name: &&String| self.is_target(&Path { name: Name::exact(*name), ..prefixed.clone() });
        Ok(self.listing(&opened, Some(&schema))?.iter().filter(is_copy).cloned().collect())
    }
}

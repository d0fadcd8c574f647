//! What a NAME on the command line stands for: a flow, a job, a tag, a folder or a git revision, perhaps with the flows
//! before or after those.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;

use super::schedule;
use crate::error::{Error, Result};
use crate::project::datastores::Datastores;
use crate::project::{CONFIG_FILE, Flow, each, git};

type Names<'a> = BTreeSet<&'a str>;

pub struct Selector<'a> {
    datastores: &'a Datastores<'a>,
    /// The flows that each one needs. Finding them may take the catalogs, so it waits until a name asks for it.
    needs: OnceCell<BTreeMap<&'a str, Names<'a>>>,
}

impl<'a> Selector<'a> {
    pub fn new(datastores: &'a Datastores<'a>) -> Self {
        Selector { datastores, needs: OnceCell::new() }
    }

    /// Returns the flows that `names` stand for, or else every flow, less those that `excluded` stand for.
    pub fn flows(&self, names: &[String], excluded: &[String]) -> Result<Vec<&'a Flow>> {
        let named: Names = each(names, |name| self.select(name))?.into_iter().flatten().collect();
        let excluded: Names = each(excluded, |name| self.select(name))?.into_iter().flatten().collect();
        let is_chosen = |name: &str| (names.is_empty() || named.contains(name)) && !excluded.contains(name);
        Ok(self.datastores.project.flows.values().filter(|flow| is_chosen(&flow.name)).collect())
    }

    fn needs(&self) -> &BTreeMap<&'a str, Names<'a>> {
        self.needs.get_or_init(|| {
            let all = self.datastores.project.flows.values().collect_vec();
            let order = schedule::order(self.datastores, &all).into_iter();
            order.map(|scheduled| (scheduled.flow.name.as_str(), scheduled.after.into_keys().collect())).collect()
        })
    }

    /// Returns these flows with all that depend on them.
    pub fn with_dependants(&self, flows: Names<'a>) -> Names<'a> {
        reach(flows, |flow| {
            self.needs().iter().filter(|(_, needed)| needed.contains(flow)).map(|(other, _)| *other).collect()
        })
    }

    /// A flow or a job whose own name looks like a selector is meant by it.
    fn select(&self, name: &str) -> Result<Names<'a>> {
        let project = self.datastores.project;
        let is_known = |name: &str| project.flows.contains_key(name) || project.jobs.contains_key(name);
        let without_end = name.strip_suffix('+').filter(|_| !is_known(name));
        let rest = without_end.unwrap_or(name);
        let without_start = rest.strip_prefix('+').filter(|_| !is_known(rest));
        let core = without_start.unwrap_or(rest);
        let flows = match core.split_once(':') {
            _ if is_known(core) => project.select(&[core.into()]),
            Some(("tag", tag)) => self.tagged(tag),
            Some(("changed", revision)) => self.changed(revision),
            _ if core.ends_with('/') => self.in_folder(core),
            _ => project.select(&[core.into()]),
        };
        let mut names: Names = flows?.into_iter().map(|flow| flow.name.as_str()).collect();
        let before = without_start.map(|_| reach(names.clone(), |flow| self.needs()[flow].clone()));
        if without_end.is_some() {
            names = self.with_dependants(names);
        }
        names.extend(before.into_iter().flatten());
        Ok(names)
    }

    fn tagged(&self, tag: &str) -> Result<Vec<&'a Flow>> {
        let all = self.datastores.project.flows.values();
        // A flow whose file cannot be read must not drop out of its tag unnoticed.
        let may_have_it =
            |flow: &Flow| flow.tags.is_empty() && !flow.mistakes.is_empty() && flow.span.file.text.contains(tag);
        let tagged =
            all.clone().filter(|flow| flow.tags.iter().any(|own| own == tag) || may_have_it(flow)).collect_vec();
        if tagged.is_empty() {
            let known = all.flat_map(|flow| &flow.tags).unique().map(|tag| format!("tag:{tag}"));
            let error = Error::project(format!("no flow matches `tag:{tag}`")).suggest(&format!("tag:{tag}"), known);
            return Err(error.hint("give a flow `tags: [NAME]`"));
        }
        Ok(tagged)
    }

    /// A shell completes the folder's name with `flows/` before it, so that is taken too.
    fn in_folder(&self, folder: &str) -> Result<Vec<&'a Flow>> {
        let all = self.datastores.project.flows.values();
        let places = [Path::new("flows").join(folder), folder.trim_start_matches("./").into()];
        let is_within = |flow: &&Flow| places.iter().any(|place| Path::new(&flow.file).starts_with(place));
        let within = all.clone().filter(is_within).collect_vec();
        if within.is_empty() || folder == "./" {
            let folders = all.filter_map(|flow| Path::new(&flow.file).parent()?.strip_prefix("flows").ok()).unique();
            let known = folders.map(|folder| format!("{}/", folder.display())).filter(|folder| folder != "/");
            return Err(Error::project(format!("no flow is in the folder `{folder}` of flows/")).suggest(folder, known));
        }
        Ok(within)
    }

    fn changed(&self, revision: &str) -> Result<Vec<&'a Flow>> {
        let project = self.datastores.project;
        let files = git::changed_files(&project.folder, revision);
        let files = files.map_err(|error| error.context(format!("`changed:{revision}`")))?;
        let has_changed = |file: &str| files.iter().any(|changed| changed == Path::new(file));
        if has_changed(CONFIG_FILE) {
            tracing::warn!("{CONFIG_FILE} differs from {revision} too, which may affect flows that are not chosen");
        }
        let is_changed = |flow: &&Flow| {
            let mut of_steps = flow.steps.iter().filter_map(|step| step.sql.span.as_ref());
            has_changed(&flow.file) || of_steps.any(|span| has_changed(&span.file.path))
        };
        Ok(project.flows.values().filter(is_changed).collect())
    }
}

/// Returns these flows, and all that `next` leads to from them.
fn reach<'a>(start: Names<'a>, next: impl Fn(&str) -> Names<'a>) -> Names<'a> {
    let mut waiting = start.iter().copied().collect_vec();
    let mut reached = start;
    while let Some(flow) = waiting.pop() {
        waiting.extend(next(flow).into_iter().filter(|other| reached.insert(other)));
    }
    reached
}

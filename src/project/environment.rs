//! `environments:` in `downflow.yaml`: other datastores and variables, and schemas of one's own.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::config::expanded;
use super::datastores::Datastores;
use super::yaml::{Content, YamlNode, each};
use super::{Delta, Flow, Placed, Project};
use crate::error::{Cause, Error, Result};
use crate::plan::catalog::Path;
use crate::store::{StoreKind, local_place};

pub const VARIABLE: &str = "DOWNFLOW_ENV";

pub struct Environment {
    pub name: String,
    pub schema_prefix: Option<String>,
    /// The datastores to which it gives another URL.
    pub relocated: BTreeSet<String>,
}

/// Makes an entry that the file does not have. Its key stands at the place of `beside`, another key.
fn entry(key: &str, beside: &YamlNode, value: &YamlNode) -> (YamlNode, YamlNode) {
    let content = Content::Scalar { text: key.into(), is_plain: true };
    (YamlNode { content, span: beside.span.clone() }, value.clone())
}

/// Returns the map `base` with each of these entries in place of its own.
fn with_entries(base: &YamlNode, entries: &[(YamlNode, YamlNode)]) -> YamlNode {
    let mut all = base.entries().unwrap_or_default().to_vec();
    for (key, value) in entries {
        match all.iter_mut().find(|(known, _)| known.text().ok() == key.text().ok()) {
            Some((_, own)) => *own = value.clone(),
            None => all.push((key.clone(), value.clone())),
        }
    }
    YamlNode { content: Content::Map(all), span: base.span.clone() }
}

/// A datastore keeps the options that the environment does not give.
fn datastore(name: &YamlNode, base: &YamlNode, given: &YamlNode) -> YamlNode {
    let as_entries = |node: &YamlNode| node.entries().map_or_else(|_| vec![entry("url", name, node)], <[_]>::to_vec);
    let base = YamlNode { content: Content::Map(as_entries(base)), span: given.span.clone() };
    with_entries(&base, &as_entries(given))
}

/// A secret variable stays secret.
fn variable(name: &YamlNode, base: &YamlNode, given: &YamlNode) -> YamlNode {
    match given.entries() {
        _ if base.get("secret").is_none() || given.get("sql").is_some() => given.clone(),
        Ok(entries @ [_, ..]) => with_entries(base, entries),
        _ => with_entries(base, &[entry("value", name, given)]),
    }
}

/// Returns a section of `root` as the environment has it. A mistyped name must not leave production's value in use.
fn section(
    root: &YamlNode,
    name: &str,
    given: &YamlNode,
    merge: fn(&YamlNode, &YamlNode, &YamlNode) -> YamlNode,
) -> Result<Option<(YamlNode, YamlNode)>> {
    let base = root.get(name).cloned().unwrap_or(YamlNode { content: Content::Null, span: given.span.clone() });
    let entries = given.each_entry(|key, value| {
        let key_text = key.key()?;
        let unknown = || {
            let known = base.entries().unwrap_or_default().iter().filter_map(|(known, _)| known.text().ok());
            key.mistake(format!("`{key_text}` is not among the project's `{name}`")).suggest(key_text, known)
        };
        Ok((key.clone(), merge(key, base.get(key_text).ok_or_else(unknown)?, value)))
    })?;
    Ok(entries.first().map(|(key, _)| entry(name, key, &with_entries(&base, &entries))))
}

fn schema_prefix(node: &YamlNode) -> Result<String> {
    let text = node.text()?;
    match !text.is_empty() && text.chars().all(|sign| sign.is_alphanumeric() || sign == '_') {
        true => Ok(text.to_lowercase()),
        false => Err(node.mistake("a `schema_prefix` is made of letters, digits and underscores, such as dev_")),
    }
}

/// Returns the file's content as the environment `chosen` has it. Every environment's keys and names are checked.
pub fn apply(
    root: &YamlNode,
    chosen: Option<&str>,
    variables: &HashMap<String, String>,
    folder: &std::path::Path,
) -> Result<(YamlNode, Option<Environment>)> {
    let listed = root.get("environments").map_or(Ok(&[][..]), YamlNode::entries)?;
    let versions = each(listed, |(name, node)| {
        let mut fields = node.fields(&["datastores", "variables", "schema_prefix"]);
        let datastores = fields.or_default("datastores", |node| section(root, "datastores", node, datastore));
        let variables = fields.or_default("variables", |node| section(root, "variables", node, variable));
        let merged = with_entries(root, &datastores.into_iter().chain(variables).collect_vec());
        fields.finish(Some((name.key()?, node, merged)))
    })?;
    let Some(name) = chosen else { return Ok((root.clone(), None)) };
    let Some((_, node, merged)) = versions.iter().find(|(known, ..)| *known == name) else {
        let error =
            Error::project(format!("--env or {VARIABLE} names `{name}`, which is no environment of the project"));
        return Err(error.suggest(name, versions.iter().map(|(known, ..)| known)).hint("add it under `environments:`"));
    };
    let place = |root: &YamlNode, datastore: &str| {
        let node = root.get("datastores")?.get(datastore)?;
        let url = expanded(node.get("url").unwrap_or(node), variables).ok()?.string().ok()?;
        Some(local_place(&url, folder).unwrap_or(url))
    };
    let named = node.get("datastores").into_iter().flat_map(|given| given.entries().unwrap_or_default());
    let named = named.filter_map(|(datastore, _)| datastore.string().ok());
    let environment = Environment {
        name: name.into(),
        schema_prefix: node.get("schema_prefix").map(|node| schema_prefix(&expanded(node, variables)?)).transpose()?,
        relocated: named.filter(|datastore| place(root, datastore) != place(merged, datastore)).collect(),
    };
    Ok((merged.clone(), Some(environment)))
}

impl Flow {
    /// Lists every place at which the flow names a table that it loads or renames.
    fn written_mut(&mut self) -> impl Iterator<Item = &mut Placed<Path>> {
        let targets = self.targets.iter_mut().chain(self.patterns.iter_mut().map(|pattern| &mut pattern.template));
        targets
            .flat_map(|target| [&mut target.table].into_iter().chain(&mut target.renamed_from))
            .chain(&mut self.writes)
    }

    fn skip_hooks(&mut self, why: &str) {
        for (key, hooks) in [("before", &mut self.before), ("after", &mut self.after)] {
            if !std::mem::take(hooks).is_empty() {
                self.notes.push(format!("`{key}:` of `{}` is skipped {why}", self.name));
            }
        }
    }

    /// A replication slot, or a subscription to an extractor, would be outside the environment's schemas.
    fn do_without_cdc(&mut self) {
        let targets = self.targets.iter_mut().chain(self.patterns.iter_mut().map(|pattern| &mut pattern.template));
        for target in targets.filter(|target| matches!(target.delta, Delta::Cdc)) {
            target.delta = Delta::Hash;
            self.notes
                .push(format!("{} has `delta: hash` in place of `cdc` under `schema_prefix`", target.table.value));
        }
    }
}

impl Project {
    pub fn schema_prefix(&self) -> Option<&str> {
        self.chosen_environment.as_ref()?.schema_prefix.as_deref()
    }

    /// Fails for a command that would write outside the environment's schemas.
    pub fn check_may_write_anywhere(&self, command: &str) -> Result<()> {
        let refusal = |_| {
            Error::project(format!("`{command}` would write outside the schemas of `schema_prefix`"))
                .hint(format!("run it without --env and {VARIABLE}"))
        };
        self.schema_prefix().map(refusal).map_or(Ok(()), Err)
    }

    /// Gives each target its place under the `schema_prefix`, if there is one, and takes out of the flows whatever
    /// would write elsewhere. A datastore whose targets cannot be moved is closed to every write.
    pub fn move_into_environment(&mut self) {
        if self.schema_prefix().is_none() {
            return;
        }
        self.datastores.values_mut().flatten().for_each(|datastore| datastore.settings.leaves_types_alone = true);
        let written = self.flows.values_mut().flat_map(Flow::written_mut).map(|written| written.value.clone());
        let written = written.unique().collect_vec();
        let places = Datastores::new(self).places_in_environment(written);
        for flow in self.flows.values_mut() {
            let mut refusals = Vec::new();
            for written in flow.written_mut() {
                match &places[&written.value] {
                    Ok(place) => written.value = place.clone(),
                    Err(error) => refusals.push((written.value.datastore.clone(), error.clone().at(&written.span))),
                }
            }
            for (name, error) in refusals {
                let Some(entry) = self.datastores.get_mut(&name) else { continue };
                match entry {
                    Ok(datastore) if error.is_mistake() => {
                        datastore.read_only = true;
                        flow.mistakes.push(error);
                    }
                    _ => *entry = Err(error),
                }
            }
            flow.skip_hooks("under `schema_prefix`");
            flow.do_without_cdc();
        }
    }

    pub fn prepare_for_dry_run(&mut self) {
        self.flows.values_mut().for_each(|flow| flow.skip_hooks("in a dry run"));
    }

    /// Makes every datastore, and whatever reads an unset variable, fail with `Cause::Offline`.
    pub fn disconnect(&mut self) {
        let offline = Error::project("this is not known offline").caused_by(Some(Cause::Offline));
        self.datastores.values_mut().for_each(|datastore| *datastore = Err(offline.clone()));
        let is_reported = |error: &Error| self.mistakes.iter().any(|mistake| mistake.to_string() == error.to_string());
        let variables = self.variables.values_mut().filter_map(|variable| variable.as_mut().err());
        let errors = variables.chain(self.functions.values_mut().filter_map(|function| function.as_mut().err()));
        errors.filter(|error| !is_reported(error)).for_each(|error| *error = offline.clone());
    }

    /// Whether the prefix applies to the datastore. It is taken to, if even its kind is not known.
    pub(super) fn has_schemas(&self, datastore: &str) -> bool {
        self.kind_of(datastore).is_none_or(StoreKind::has_schemas)
    }
}

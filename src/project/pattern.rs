//! A target that stands for many: `{table: dwh.raw.*, from: erp.*}`.

use itertools::Itertools;

use super::flow::{TableNames, dotted};
use super::yaml::{YamlNode, each};
use super::{Delta, Mode, Placed, TargetConfig, target};
use crate::error::Result;
use crate::plan::catalog::{Name, Path};

const USUALLY_AT_ONCE: usize = 4;
const MOST_AT_ONCE: usize = 64;

#[derive(Clone)]
pub struct Pattern {
    /// Each table's target is a copy of this template, with the table's name in place of the `*`.
    pub template: TargetConfig,
    pub from: Placed<Path>,
    wanted: glob::Pattern,
    except: Vec<glob::Pattern>,
    /// How many tables load at the same time.
    pub at_once: usize,
}

/// Returns whether a target stands for many tables. A `*` in quotes is a pattern of files, which is one table.
pub fn is_pattern(target: &YamlNode) -> bool {
    let last = |key| target.get(key).and_then(|node| dotted(node).ok()?.pop()).filter(|name| name.text.contains('*'));
    last("from").is_some_and(|name| !name.quoted) || last("table").is_some_and(|name| !name.quoted)
}

/// Compiles a pattern in which only `*` and `?` are special, and letter case is ignored.
fn wildcard(node: &YamlNode, text: &str) -> Result<glob::Pattern> {
    let escaped = text.to_lowercase().chars().dedup_by(|one, next| *one == '*' && *next == '*').join("");
    glob::Pattern::new(&escaped.replace('[', "[[]")).map_err(|error| node.mistake(error.msg))
}

pub fn read(node: &YamlNode, names: &TableNames) -> Result<Pattern> {
    let template = target::read(node, names, None)?;
    let from = names.table(node.get("from").unwrap_or(node))?;
    if template.table.value.name.text.matches('*').count() != 1 || !from.value.name.text.contains('*') {
        let mistake = node.mistake("for many tables, `from` needs a `*` and `table` needs one, for each name");
        return Err(mistake.hint("write `{table: dwh.raw.*, from: erp.*}`"));
    }
    if let Delta::LogTable { .. } = template.delta {
        return Err(node.mistake("a `log_table` is for one table").hint("give that table a target of its own"));
    }
    if template.renamed_columns.as_ref().is_some_and(|columns| !columns.is_empty()) {
        return Err(node.mistake("`renamed_columns` is for one table").hint("give that table a target of its own"));
    }
    if template.renamed_from.as_ref().is_some_and(|from| from.value.name.text.matches('*').count() != 1) {
        return Err(node.mistake("for many tables, `renamed_from` needs a `*`, for each name"));
    }
    let except = each(node.get("except").map_or(&[][..], YamlNode::items), |item| wildcard(item, item.text()?))?;
    let at_once = node.get("at_once").map_or(Ok(USUALLY_AT_ONCE), |node| {
        let count = node.text()?.parse().ok().filter(|count| (1..=MOST_AT_ONCE).contains(count));
        count.ok_or_else(|| node.mistake(format!("expected a number from 1 to {MOST_AT_ONCE}")))
    })?;
    Ok(Pattern { wanted: wildcard(node, &from.value.name.text)?, template, from, except, at_once })
}

/// Returns a name that is quoted only if it needs to be.
fn spelled(name: &str) -> Name {
    Some(Name::loose(name)).filter(|loose| loose.folded() == loose.in_sql()).unwrap_or(Name::exact(name))
}

impl Pattern {
    pub fn takes(&self, source: &str) -> bool {
        let name = source.to_lowercase();
        let is_excepted = self.except.iter().any(|except| except.matches(&name));
        self.wanted.matches(&name) && !name.starts_with("_downflow_") && !is_excepted
    }

    pub fn source_path(&self, source: &str) -> Path {
        Path { name: spelled(source), ..self.from.value.clone() }
    }

    pub fn target_name(&self, source: &str) -> String {
        self.template.table.value.name.folded().replace('*', source)
    }

    pub fn target_path(&self, name: &str) -> Path {
        Path { name: spelled(name), ..self.template.table.value.clone() }
    }

    /// Returns the name of the source table that this pattern would load into the table `target`.
    pub fn source_of<'n>(&self, target: &'n str) -> Option<&'n str> {
        let (prefix, suffix) = self.template.table.value.name.text.split_once('*')?;
        let (before, rest) = target.split_at_checked(prefix.len())?;
        let (source, after) = rest.split_at_checked(rest.len().checked_sub(suffix.len())?)?;
        (Name::loose(prefix).matches(before) && Name::loose(suffix).matches(after) && self.takes(source))
            .then_some(source)
    }

    /// Returns the target for one source table. If there is no key to find changes by, `sync` becomes `replace`.
    pub fn target(&self, source: &str, name: &str, has_key: bool) -> TargetConfig {
        let Path { datastore, schema, name: table } = self.source_path(source);
        let mut target = self.template.clone();
        target.from.value = [Name::exact(datastore)].into_iter().chain(schema).chain([table]).collect();
        target.table.value = self.target_path(name);
        if let Some(former) = &mut target.renamed_from {
            former.value.name = spelled(&former.value.name.folded().replace('*', source));
        }
        if target.mode != Mode::Sync {
            return target;
        }
        let replaced = TargetConfig {
            mode: Mode::Replace,
            delta: Delta::Hash,
            surrogate_key: None,
            unknown_member: None,
            ..target.clone()
        };
        if has_key { TargetConfig { without_key: Some(replaced.into()), ..target } } else { replaced }
    }
}

//! Which of a target's keys apply to which targets. Elsewhere a key is a mistake, and a default is passed over.

use itertools::Itertools;

use super::Mode::{self, Append, Apply, Changes, History, Replace, Sync, Upsert, View};
use super::flow::TableNames;
use super::pattern;
use super::yaml::{Content, YamlNode};
use crate::error::{Error, Result};
use crate::store::StoreKind;

/// The keys that only a pattern takes.
const OF_PATTERNS: [&str; 3] = ["sql", "except", "at_once"];
const OF_DATABASES: [&str; 5] = ["scope", "unknown_member", "indexes", "grants", "on_schema_change"];
const WITH_ROWS: &[Mode] = &[Sync, Upsert, Replace, Append, History, Changes, Apply];

/// Returns the modes that take a key, unless all do.
fn modes_of(key: &str) -> Option<&'static [Mode]> {
    Some(match key {
        "track" | "effective" | "overwrite" | "validity" => &[History],
        "operation" | "sequence" => &[Apply],
        "surrogate_key" => &[Sync, Upsert, History],
        "scope" => &[Sync, Replace],
        "unknown_member" => &[Sync, Upsert, Replace, History, Apply],
        "delta" | "audit" | "indexes" | "on_schema_change" | "by_position" | "renamed_from" | "renamed_columns" => {
            WITH_ROWS
        }
        _ => return None,
    })
}

/// What decides whether a key applies to a target. `None` stands for a value that could not be read.
#[derive(Clone, Copy)]
pub struct TargetKind {
    mode: Option<Mode>,
    store: Option<StoreKind>,
    is_pattern: bool,
}

impl TargetKind {
    pub fn of(target: &YamlNode, names: &TableNames) -> TargetKind {
        let table = target.get("table").and_then(|table| names.table(table).ok());
        TargetKind {
            mode: target.get("mode").map_or(Some(Sync), |mode| Mode::named(&mode.text().ok()?.to_lowercase())),
            store: table.and_then(|table| names.project.kind_of(&table.value.datastore)),
            is_pattern: pattern::is_pattern(target),
        }
    }

    fn is_file(self) -> bool {
        self.store.is_some_and(StoreKind::has_tables_option)
    }

    /// Fails if the target cannot take this key with this value.
    pub fn check(self, key: &str, value: &YamlNode) -> Result<()> {
        let names_changes = is_one_of(value, &["hash", "compare", "cdc"]) || value.get("log_table").is_some();
        let mistake = match (self.mode, modes_of(key)) {
            (Some(View), Some(WITH_ROWS)) => {
                Error::project(format!("`mode: view` stores no rows, so it takes no `{key}`"))
            }
            (Some(mode), Some(modes)) if !modes.contains(&mode) => {
                let modes = modes.iter().map(|mode| format!("`mode: {mode}`")).join(" or ");
                Error::project(format!("only {modes} takes this")).hint(format!("remove `{key}`, or change the mode"))
            }
            (Some(Replace), _) if key == "delta" => {
                Error::project("mode `replace` loads every row, so it takes no `delta`")
            }
            (Some(Append), _) if key == "delta" && names_changes => {
                Error::project("mode `append` takes no `delta` but a watermark or `files`")
                    .hint("`mode: changes` adds a row for each change")
            }
            (Some(Sync | History | Changes), _) if key == "delta" && is_one_of(value, &["files"]) => {
                Error::project("this mode needs all of the result, and `delta: files` reads only the new files")
                    .hint("use `mode: append`, `upsert` or `apply`")
            }
            _ if !self.is_pattern && OF_PATTERNS.contains(&key) => {
                Error::project(format!("only a target for many tables takes `{key}`"))
                    .hint("such a target has a `*` in `table` and `from`; one table's query belongs under `steps:`")
            }
            _ if self.is_file() && OF_DATABASES.contains(&key) => {
                Error::project(format!("a file takes no `{key}`")).hint("remove it, or load a table")
            }
            _ if key == "indexes" && self.store == Some(StoreKind::DeltaLake) => {
                Error::project("a Delta table takes no `indexes`").hint("remove them; `partition_by` may serve instead")
            }
            _ if key == "partition_by" && self.store.is_some_and(|store| store != StoreKind::DeltaLake) => {
                Error::project("only a Delta table takes `partition_by`")
                    .hint("remove it, or partition the table yourself")
            }
            _ if key == "grants" && self.store.is_some_and(|store| !store.has_users()) => {
                Error::project("this database has no users, so it takes no `grants`")
                    .hint("remove them, or put them under `defaults:`, where they apply only to databases that have")
            }
            _ => return Ok(()),
        };
        Err(mistake.at(&value.span))
    }

    fn takes_default(self, key: &str, value: &YamlNode) -> bool {
        match key {
            "mode" if self.is_file() => is_one_of(value, &["replace", "append", "changes"]),
            "delta" if self.is_file() => false,
            _ => self.check(key, value).is_ok(),
        }
    }
}

fn is_one_of(value: &YamlNode, words: &[&str]) -> bool {
    value.text().is_ok_and(|text| words.contains(&text.to_lowercase().as_str()))
}

/// Returns the target's map with each of the project's `defaults` that it lacks and can take.
pub fn with_defaults(target: &YamlNode, names: &TableNames) -> YamlNode {
    let defaults = names.project.defaults.iter().flat_map(|map| map.entries()).flatten();
    let mut filled = target.clone();
    // The mode comes first, since it decides on the others.
    for (key, value) in defaults.sorted_by_key(|(key, _)| !is_one_of(key, &["mode"])) {
        let kind = TargetKind::of(&filled, names);
        if key.text().is_ok_and(|key| filled.get(key).is_none() && kind.takes_default(key, value))
            && let Content::Map(entries) = &mut filled.content
        {
            entries.push((key.clone(), value.clone()));
        }
    }
    filled
}
